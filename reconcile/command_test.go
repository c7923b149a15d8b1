package reconcile_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/command"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func TestAGroupIsNotResizedOnAListingThatLacksLiveMachines(t *testing.T) {
	resized := filepath.Join(t.TempDir(), "resized")
	synctest.Test(t, func(t *testing.T) {
		world := sim.New()
		nodes := world.Populate(world.AddGroup(sim.Uniform, "agents"), 10)
		cleanup := func(listed []*sim.Node, least int) string {
			var machines []map[string]any
			for _, node := range listed {
				m := node.Machine
				machines = append(machines, map[string]any{"id": m.ID, "name": m.Hostname, "addresses": []any{m.Addr}, "state": "running", "created": m.Created})
			}
			listing, _ := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "agents", "machines": machines}}})
			provider := command.New(command.Options{
				List: []string{"echo", string(listing)}, Resize: []string{"sh", "-c", `printf %s "$2" >"$0"`, resized}, Timeout: time.Minute,
			})
			settings := policy.Defaults()
			settings.Scale.Groups = []policy.GroupLimits{{Name: "agents", Least: least, Greatest: 20}}
			r := reconcile.New(reconcile.Config{Swarm: world.Connect(world.Control), Providers: []cloud.Provider{provider}, Settings: settings})
			if _, err := r.Pass(t.Context(), reconcile.Options{}); err != nil {
				t.Fatal(err)
			}
			size, _ := os.ReadFile(resized)
			return string(size)
		}
		cleanup(nodes, 6)
		if size := cleanup(nodes[:4], 6); size != "" {
			t.Errorf("ten nodes are Ready, and their group was resized to %s", size)
		}
		if size := cleanup(nodes, 11); size != "11" {
			t.Errorf("on a whole listing it was resized to %q", size)
		}
	})
}
