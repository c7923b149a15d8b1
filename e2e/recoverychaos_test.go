//go:build e2e && chaos

package e2e

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// One swarm loses all of its managers, and two of them, in either order. Each time the recovering machine loses its power partway.
func TestChaosOfRecovery(t *testing.T) {
	dice := rand.New(rand.NewPCG(*chaosSeed, 1))
	r := newDisaster(t, []sim.Kind{sim.Uniform, sim.AutoScaling}[*chaosSeed%2])
	interrupt := func(candidates ...*agentVM) {
		at := -1
		r.await(recoveryPatience, "a recovery has begun", func() bool {
			at = slices.IndexFunc(candidates, func(v *agentVM) bool { return strings.Contains(v.agent.log(), "recovery-started") })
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
