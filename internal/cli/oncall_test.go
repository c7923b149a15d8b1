package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

func TestEventsTellTheNight(t *testing.T) {
	s := newShell(t, 3)
	s.Kill(s.nodes[0])
	s.Advance(time.Minute)
	s.run(0, "cleanup --dry-run")
	s.run(0, "cleanup")
	s.Advance(24 * time.Hour)
	s.run(0, "pause --reason disks\x1b[2J")
	s.run(0, "resume")
	s.run(0, "resume")
	s.run(0, "retire ip-10-1-0-5 --yes")
	for line, want := range map[string]string{
		"events": "removed paused resumed drained removed", "events --since 12h": "paused resumed drained removed",
		"events ip-10-1-0-4": "removed", "events " + s.nodes[1].ID[:5]: "drained removed", "events nobody": "",
	} {
		var document struct{ Events []store.Event }
		var types []string
		if err := json.Unmarshal([]byte(s.run(0, line+" -o json")), &document); err != nil || document.Events == nil {
			t.Fatal(line, err)
		}
		for _, event := range document.Events {
			types = append(types, event.Type)
		}
		if got := strings.Join(types, " "); got != want {
			t.Errorf("%s gives %q, not %q", line, got, want)
		}
	}
	if out := s.run(0, "events"); !strings.Contains(out, `disks\x1b[2J`) || !strings.Contains(out, "removed ip-10-1-0-4 (scaled-in)") {
		t.Error(out)
	}
	if out := s.run(0, "history --since 12h"); strings.Contains(out, "ip-10-1-0-4") || !strings.Contains(out, "ip-10-1-0-5") {
		t.Error(out)
	}
	for _, line := range []string{"events --since 0", "history --since 12", "pause --reason " + strings.Repeat("x", 501), "demo --listen :1", "demo --serve --listen 80"} {
		s.run(2, line)
	}
}

func TestStatusShowsTroubleFirst(t *testing.T) {
	s := newShell(t, 8)
	s.Promote(s.nodes[0])
	s.Promote(s.nodes[1])
	s.run(0, "cleanup")
	for _, node := range s.nodes[1:6] {
		s.SetState(node, fleet.NodeDown)
	}
	const quorum = "Quorum at risk: 2 of 3 managers Reachable, and 0 more can be lost.\n"
	if out := s.run(0, "status"); !strings.HasPrefix(out, quorum+"error quorum: ") || !strings.Contains(out, "error held-node: ip-10-1-0-") || !strings.Contains(out, "brake:") {
		t.Error(out)
	}
	var status, doctor struct{ Trouble, Findings, Holds []map[string]any }
	if err := errors.Join(json.Unmarshal([]byte(s.run(0, "status -o json")), &status), json.Unmarshal([]byte(s.run(3, "doctor -o json")), &doctor)); err != nil {
		t.Fatal(err)
	}
	needsPerson := slices.DeleteFunc(doctor.Findings, func(f map[string]any) bool { return f["severity"] == "info" })
	if fmt.Sprint(status.Trouble) != fmt.Sprint(needsPerson) || len(status.Holds) != 1 {
		t.Errorf("status has %v, and doctor %v", status, needsPerson)
	}
	s.cloud.Answer("DescribeInstances", standin.AWSError(http.StatusForbidden, "UnauthorizedOperation", "no"))
	if out := s.run(0, "status"); !strings.HasPrefix(out, quorum) || !strings.Contains(out, "error cloud-access: workers: ") {
		t.Error(out)
	}
	t.Setenv("NODEKEEPER_AWS_GROUPS", "")
	if out := s.run(0, "status"); !strings.HasPrefix(out, quorum) || !strings.Contains(out, "Groups and holds were not checked: no cloud is set.") {
		t.Error(out)
	}
}

func TestDoctorAsksTheCloudAboutLostManagers(t *testing.T) {
	for kind, want := range map[sim.Kind]string{
		sim.AutoScaling: "10.2.0.4 is gone; 10.2.0.5 is gone; 10.2.0.6 (i-0000000000000000",
		sim.Uniform:     "10.2.0.4 is gone; 10.2.0.5 is gone; 10.2.0.6 (managers_2) is running",
	} {
		t.Run(fmt.Sprint("group kind ", kind), func(t *testing.T) {
			s := newShell(t, 0)
			managers := s.Populate(s.AddGroup(kind, "managers"), 3)
			if t.Setenv("NODEKEEPER_AWS_GROUPS", "managers"); kind == sim.Uniform {
				t.Setenv("NODEKEEPER_AWS_GROUPS", "")
				standin.Azure(t, s.World).Setenv(t)
			}
			var peers []map[string]string
			for _, node := range append([]*sim.Node{s.Control}, managers...) {
				peers = append(peers, map[string]string{"NodeID": node.ID, "Addr": node.Addr.String() + ":2377"})
			}
			s.Advance(time.Hour)
			s.Kill(managers[0])
			s.Kill(managers[1])
			s.engine.Answer("GET /info", func(w http.ResponseWriter, _ *http.Request) {
				swarm := map[string]any{"NodeID": s.Control.ID, "Error": "The swarm does not have a leader.", "RemoteManagers": peers}
				if err := json.NewEncoder(w).Encode(map[string]any{"Swarm": swarm}); err != nil {
					t.Error(err)
				}
			})
			out := strings.Join(strings.Fields(s.run(3, "doctor")), " ")
			if !strings.Contains(out, want) || !strings.Contains(out, "1 error, 0 warnings.") {
				t.Errorf("want %q: %s", want, out)
			}
		})
	}
}

func TestFixTakesOnlyTheFlagsOfItsCommand(t *testing.T) {
	s := newShell(t, 1)
	s.run(0, "pause")
	if out := s.run(0, "doctor --aws-group workers -o json"); !strings.Contains(out, `nodekeeper resume"`) {
		t.Error(out)
	}
}
