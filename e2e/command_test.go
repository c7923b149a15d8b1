//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/providers/command"
)

// hetzner is the manual's script, beside an hcloud that prints a file.
type hetzner struct {
	tb     testing.TB
	folder string
}

func newHetzner(tb testing.TB) *hetzner {
	tb.Helper()
	page, err := os.ReadFile("../docs/command.md")
	if err != nil {
		tb.Fatal(err)
	}
	_, script, _ := strings.Cut(string(page), "```bash\n")
	script, _, _ = strings.Cut(script, "```")
	h := &hetzner{tb, tb.TempDir()}
	h.write("list", script)
	h.write("hcloud", "#!/bin/sh\n[ \"$*\" = 'server list --output json' ] && cat \"${0%/*}/servers.json\"\n")
	return h
}

func (h *hetzner) write(name, content string) {
	h.tb.Helper()
	if err := os.WriteFile(filepath.Join(h.folder, name), []byte(content), 0o700); err != nil {
		h.tb.Fatal(err)
	}
}

func (h *hetzner) path() string { return "PATH=" + h.folder + ":" + os.Getenv("PATH") }

func (h *hetzner) program() []string {
	return []string{"env", h.path(), "bash", filepath.Join(h.folder, "list")}
}

func (h *hetzner) list(servers ...map[string]any) {
	h.tb.Helper()
	listing, err := json.Marshal(servers)
	if err != nil {
		h.tb.Fatal(err)
	}
	h.write("servers.json", string(listing))
}

func server(v *vm, status, group string) map[string]any {
	return map[string]any{
		"id": 4700 + v.machine.Number, "name": v.Name, "status": status, "created": time.Now().Add(-time.Hour),
		"labels": map[string]string{"swarm-group": group}, "private_net": []any{map[string]any{"ip": v.machine.Addr}},
	}
}

func TestTheManualsScriptReadsHetznersListing(t *testing.T) {
	h := newHetzner(t)
	servers, err := os.ReadFile("testdata/hcloud-servers.json")
	if err != nil {
		t.Fatal(err)
	}
	h.write("servers.json", string(servers))
	part := command.New(command.Options{List: h.program(), Timeout: time.Minute}).Parts(nil)[0]
	listing, err := part.List(t.Context(), cloud.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	survey := listing.Survey()
	if len(survey.Groups) != 2 || len(survey.Groups[0].Instances) != 0 || len(survey.Others) != 2 {
		t.Fatalf("want an empty group of managers, the workers, and two other machines: %+v", survey)
	}
	var states []fleet.MachineState
	for _, m := range survey.Groups[1].Instances {
		states = append(states, m.State)
		if m.Zone != "fsn1" || m.Size != "cx32" || len(m.Addresses) == 0 {
			t.Errorf("%s lacks its zone, size or address: %+v", m.Name, m)
		}
	}
	want := []fleet.MachineState{
		fleet.Running, fleet.Starting, fleet.Starting, fleet.Stopped, fleet.Stopped, fleet.Terminating, fleet.Present, fleet.Present, fleet.Present,
	}
	if !slices.Equal(states, want) {
		t.Errorf("the states are %v, not %v", states, want)
	}
	if first := survey.Groups[1].Instances[0]; first.ID != "58000001" || fmt.Sprint(first.Addresses) != "[10.0.1.1 203.0.113.1]" {
		t.Errorf("the first worker is %+v", first)
	}

	h.write("hcloud", "#!/bin/sh\ncat \"${0%/*}/servers.json\"; echo 'rate limit exceeded' >&2; exit 1\n")
	if _, err := part.List(t.Context(), cloud.ListOptions{}); err == nil || !strings.Contains(err.Error(), "rate limit exceeded") {
		t.Errorf("a failure of hcloud gives %v", err)
	}
}

func TestNodeOfADeletedServerGoesWithTheCommandProvider(t *testing.T) {
	t.Parallel()
	r, h := newRig(t, sim.Uniform), newHetzner(t)
	program, err := json.Marshal(h.program())
	if err != nil {
		t.Fatal(err)
	}
	h.write("settings.yaml", "command:\n  list: "+string(program)+"\n")
	r.env = []string{"PATH=" + os.Getenv("PATH"), "NODEKEEPER_CONFIG=" + filepath.Join(h.folder, "settings.yaml")}
	deleted, untagged := r.join(fleet.Worker), r.join(fleet.Worker)
	r.first.AwaitState(deleted.NodeID, fleet.NodeReady)
	r.first.AwaitState(untagged.NodeID, fleet.NodeReady)
	h.list(server(r.first, "running", "managers"), server(deleted, "running", "workers"), server(untagged, "running", "workers"))
	r.run(r.first, 0, "cleanup")
	r.awaitAdoption(r.first, r.first, deleted, untagged)

	deleted.PowerOff()
	untagged.PowerOff()
	h.list(server(r.first, "running", "managers"), server(untagged, "off", ""))
	r.first.AwaitState(deleted.NodeID, fleet.NodeDown)
	r.first.AwaitState(untagged.NodeID, fleet.NodeDown)
	r.run(r.first, 0, "cleanup", "--grace", "0s")
	if !r.first.Lacks(deleted.NodeID) || r.first.Lacks(untagged.NodeID) {
		t.Fatalf("want only the deleted server's node gone:\n%s", r.first.Docker("node", "ls"))
	}
	r.expect(untagged.NodeID, "stopped none")
}
