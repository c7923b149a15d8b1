package reconcile_test

import (
	"errors"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func TestAMaintenanceSucceedsOnlyOnceTheTasksHaveStopped(t *testing.T) {
	for name, c := range map[string]struct {
		state  fleet.NodeState
		length time.Duration
	}{"after an election": {fleet.NodeUnknown, time.Hour}, "when its time runs out": {fleet.NodeReady, 5 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.TaskStop = time.Hour
				b.AddService("web", nil, b.nodes[0])
				b.SetState(b.nodes[0], c.state)
				report, err := b.keeper(b.Control).Maintain(b.t.Context(), reconcile.Maintenance{NodeID: b.nodes[0].ID, For: c.length, Wait: 10 * time.Second})
				if err != nil || report.Awaited == "" && len(report.Failures()) == 0 {
					t.Errorf("%+v, %v", report, err)
				}
			})
		})
	}
}

func TestAMaintenanceIsExtendedOnlyWithAVoteToSpare(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		managers := b.managers(2)
		b.patch(managers[0])
		b.SetState(managers[1], fleet.NodeDown)
		_, err := b.keeper(b.Control).Maintain(b.t.Context(), reconcile.Maintenance{NodeID: managers[0].ID, For: 2 * time.Hour})
		if !errors.Is(err, policy.ErrNoVoteToSpare) {
			t.Error(err)
		}
	})
}
