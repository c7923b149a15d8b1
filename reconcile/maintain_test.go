package reconcile_test

import (
	"errors"
	"strings"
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

func TestARetirementWaitsForAnotherManagersMaintenance(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		managers := b.managers(4)
		b.TaskStop = 2 * time.Minute
		b.AddService("web", nil, managers[0])
		b.keeper(b.Control).serve(false)
		if _, err := b.keeper(b.Control).Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{managers[0].ID}}); err != nil {
			t.Fatal(err)
		}
		b.patch(managers[1])
		if wait(30 * time.Minute); b.Look(managers[0]).Role != fleet.Manager {
			t.Error("it was demoted during the maintenance")
		}
		b.SetState(managers[1], fleet.NodeDown) // it is rebooted
		wait(2 * time.Minute)
		b.SetState(managers[1], fleet.NodeReady)
		b.edit(managers[1], fleet.Active, map[string]string{fleet.LabelIgnore: "true"}) // so its label stays for good
		wait(time.Hour)
		b.expectRemoved(true, managers[0])
	})
}

func TestNoManagerIsRetiredWhileAnotherIsInMaintenance(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.settings.MinManagers = 1
		managers := b.managers(2)
		b.patch(managers[0])
		_, err := b.keeper(b.Control).Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{managers[1].ID}, Wait: time.Minute})
		if err == nil || !strings.Contains(err.Error(), "maintenance") {
			t.Error(err)
		}
	})
}
