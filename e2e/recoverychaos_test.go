//go:build e2e && chaos

package e2e

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// One swarm loses all of its managers, and two of them, in either order. Each time the recovering machine loses its power partway.
func TestChaosOfRecovery(t *testing.T) {
	dice := rand.New(rand.NewPCG(*chaosSeed, 1))
	r := newDisaster(t, []sim.Kind{sim.Uniform, sim.AutoScaling}[*chaosSeed%2])
	interrupt := func(candidates ...*agentVM) {
		at := -1
		r.await(recoveryPatience, "a recovery has begun", func() bool {
			at = slices.IndexFunc(candidates, func(v *agentVM) bool { return strings.Contains(v.agent.log(), "recovering swarm") })
			return at >= 0
		})
		time.Sleep(time.Duration(dice.IntN(3000)) * time.Millisecond)
		v := candidates[at]
		v.powerOff()
		t.Logf("power cut of %s, after:\n%s", v.Name, v.agent.log())
		v.Boot()
		r.startUnits(v)
	}
	for round, kind := range dice.Perm(2) {
		if kind == 0 {
			r.loseEveryManager(round+1, func(replacements []*agentVM) { interrupt(replacements...) })
		} else {
			r.loseTwoManagers(round+1, func(survivor *agentVM) {
				survivor.agent.kill() // its log may tell of the last round
				survivor.agent = r.spawn(survivor, "agent")
				interrupt(survivor)
			})
		}
		r.awaitBackup()
	}
	r.rebootEachManager()
}

// The second survivor must give its word first, and is then taken back into raft by Docker.
func TestChaosOfRecoveryWithTwoSurvivorsOfFive(t *testing.T) {
	r := newDisaster(t, sim.AutoScaling)
	r.boot(r.order(r.managers, 2)...)
	for _, v := range r.liveManagers() {
		v.keeper.kill()
	}
	r.env = append(r.env, "NODEKEEPER_MANAGERS_COUNT=5")
	for _, v := range r.liveManagers() {
		v.keeper = r.spawn(v, "run")
	}
	r.count = 5
	r.awaitWhole(r.count)
	r.awaitBackup()
	lostNodes := r.lose(r.liveManagers()[:3]...)
	r.boot(r.order(r.managers, 3)...)
	r.awaitRecovered(lostNodes, 1)
	entries, err := backup.List(t.Context(), backup.Folder(r.store), r.cluster)
	survivors := map[string]bool{}
	for _, entry := range entries {
		survivors[entry.Survivor] = true
	}
	if delete(survivors, ""); len(survivors) != 2 {
		t.Errorf("the data of %v was saved: %v", survivors, err)
	}
}
