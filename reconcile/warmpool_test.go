package reconcile_test

import (
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

func warmPoolReads(call sim.Call) bool { return call.Name == "WarmPool" }

func TestNodeThatEntersAWarmPoolWaitsForThePoolToBeRead(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.Launch(b.group, 20).Lifecycle = "Warmed:Stopped"
		k, pooled := b.keeper(b.Control).serve(false), b.nodes[0]
		k.slow(20*time.Second, warmPoolReads).count(warmPoolReads)
		b.Do(func() { pooled.Machine.Lifecycle = "Warmed:Running" })
		b.SetState(pooled, fleet.NodeDown)
		wait(5 * time.Second)
		if k.count(warmPoolReads) != 1 {
			t.Error("the pool was not read again")
		}
		for _, row := range k.lastTurn().Report.Nodes {
			if row.ID == pooled.ID && row.Class != "unknown" {
				t.Errorf("before the pool has answered, it is %s: %s", row.Class, row.Reason)
			}
		}
	})
}

func TestAnOldReadingOfAWarmPoolRemovesNoFailedNode(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.Launch(b.group, 20).Lifecycle = "Warmed:Stopped"
		k := b.keeper(b.Control).serve(false)
		b.SetState(b.nodes[0], fleet.NodeDown)
		wait(59 * time.Minute)
		k.slow(time.Hour, warmPoolReads)
		wait(90 * time.Second)
		b.expectRemoved(false, b.nodes[0])
	})
}
