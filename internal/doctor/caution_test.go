package doctor

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

func TestNoFixRestsOnAGuess(t *testing.T) {
	database := func(s *scene) { s.web.Constraints, s.web.Details.HasLocalData = []string{"node.labels.db==true"}, true }
	hadLabel := func(s *scene, instance string) {
		s.History = []store.Removal{{ID: "old", Hostname: "n3", Class: "superseded", Time: now, Labels: map[string]string{"db": "true", fleet.LabelInstance: instance}}}
	}
	expect(t, []checkCase{
		{"leaving-managers", "", func(s *scene) {
			s.findings["n1"] = fleet.Finding{Match: fleet.Presumed, Groups: []string{"g"}, NamedIn: []string{"g"}, Machine: fleet.Instance{State: fleet.Gone}}
		}},
		{"unschedulable", "error | excludes the last | node ls", func(s *scene) { database(s); s.Workload.Tasks = nil }},
		{"unschedulable", "error | contradict | ps --no-trunc web", func(s *scene) {
			database(s)
			s.web.Constraints, s.Workload.Tasks = []string{"node.hostname==n3", "node.hostname==n4"}, nil
		}},
		{"unschedulable", "error | but Down: n4 | explain n4", func(s *scene) {
			database(s)
			hadLabel(s, "n3")
			s.worker.Labels = map[string]string{"db": "true"}
			s.down(s.worker, fleet.Running)
		}},
		{"unschedulable", "error | which was removed | explain old", func(s *scene) { database(s); hadLabel(s, "another") }},
		{"unschedulable", "error | drained or paused: n3 | explain n3", func(s *scene) {
			s.web.Details.HasLocalData, s.nodes[3].Availability = true, fleet.Drained
			s.down(s.worker, fleet.Running)
		}},

		{"held-network", "info | leaves n4 | --pretty n4", func(s *scene) { s.stray(map[string]string{fleet.LabelOwner: "default"}); s.HasCloud = false }},
		{"held-network", "info | cannot come back: n4 | retire n4", func(s *scene) {
			s.down(s.worker, fleet.Gone)
			s.down(&s.nodes[3], fleet.Running)
			s.nodes[3].Updated = now
		}},
	})
}

func TestANewClusterIsNotForcedOnALeavingManagerOrBesideLiveOnes(t *testing.T) {
	gone, held := fleet.Instance{State: fleet.Gone}, fleet.Instance{State: fleet.Terminating, AwaitsHook: true}
	for _, machines := range [][]fleet.Instance{{held, gone, gone}, {{State: fleet.Running}, held, held}} {
		s := &newScene(3).Snapshot
		for i, machine := range machines {
			s.Managers = append(s.Managers, Manager{KnownManager: fleet.KnownManager{Local: i == 0, Addr: netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 4)})}, Machine: machine})
		}
		if fix := lostQuorum(s).Fix; strings.Contains(fix, "force") {
			t.Errorf("%+v: %s", machines, fix)
		}
	}
}
