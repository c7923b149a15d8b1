package reconcile_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
)

func TestACopyThatCannotReadTheCloudGivesUpTheLease(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		other := b.managers(2)[0]
		blind := b.keeper(b.Control).failing("Groups", sim.Refusal(http.StatusForbidden, "AccessDenied")).serve(false)
		sighted := b.keeper(other).serve(false)
		b.Kill(b.nodes[9])
		if wait(45 * time.Second); !blind.leads() {
			b.t.Error("it gave up within a minute")
		}
		if wait(time.Minute); blind.leads() || !sighted.leads() {
			b.t.Error("the lease has not moved")
		}
		b.expectRemoved(true, b.nodes[9])
	})
}

func TestABlindCopyWithNoOtherTakesTheLeaseBack(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		k := b.keeper(b.Control).failing("Groups", sim.Refusal(http.StatusForbidden, "AccessDenied")).serve(false)
		b.Kill(b.nodes[9])
		wait(70 * time.Second)
		k.intercept(nil)
		wait(5 * time.Minute)
		b.expectRemoved(true, b.nodes[9])
	})
}

func TestADryRunDividesItsPollsAmongTheManagers(t *testing.T) {
	for dryRun, want := range map[bool]int{false: 12, true: 4} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			b.group.Hooks = []string{hook}
			b.managers(2)
			k := b.keeper(b.Control).serve(dryRun)
			wait(time.Minute)
			k.count(cloudCalls)
			wait(3 * time.Minute)
			if polls := k.count(cloudCalls); polls != want {
				b.t.Errorf("with dry run %v, one of three managers made %d polls, want %d", dryRun, polls, want)
			}
		})
	}
}
