package reconcile_test

import (
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

func TestNoGroupIsScaledWhileARestoreHoldsThat(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.backups = true
		b.scales(10, 11)
		restored := fleet.Recovery{Restored: time.Now(), HeldUntil: time.Now().Add(10 * time.Minute)}
		if err := store.WriteRecovery(b.t.Context(), b.Connect(b.Control), restored); err != nil {
			b.t.Fatal(err)
		}
		b.deploy("web", 11, 5)
		b.keeper(b.Control).serve(false)
		wait(9 * time.Minute)
		b.expectResizes()
		wait(4 * time.Minute)
		b.expectResizes(11)
	})
}
