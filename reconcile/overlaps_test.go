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

// In these tests one operation meets another, or a notice.

func (b *bed) patch(node *sim.Node) {
	b.t.Helper()
	if _, err := b.keeper(b.Control).Maintain(b.t.Context(), reconcile.Maintenance{NodeID: node.ID, For: time.Hour, Wait: time.Minute}); err != nil {
		b.t.Fatal(err)
	}
}

func TestAHookIsKeptForTheQuorumBesideAManagerInMaintenance(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks = []string{hook}
		managers := b.managers(2)
		b.patch(b.Control)
		b.keeper(b.Control).serve(false)
		b.SetState(managers[0], fleet.NodeDown)
		b.giveNotice(managers[1])
		wait(10 * time.Minute)
		if b.cloudsGoOn(); !b.HasQuorum() {
			b.t.Error("the quorum is lost")
		}
	})
}

func TestNoDemotionCountsOnAManagerThatHasANoticeAndKeepsItsSeat(t *testing.T) {
	for name, doom := range map[string]func(*bed, *sim.Node){
		"it is ignored": func(b *bed, node *sim.Node) {
			b.edit(node, fleet.Active, map[string]string{fleet.LabelIgnore: "true"})
			b.giveNotice(node)
		},
		"it is ignored once its drain has begun": func(b *bed, node *sim.Node) {
			b.Do(func() { b.TaskStop = 10 * time.Minute })
			b.AddService("web", nil, node)
			b.giveNotice(node)
			wait(20 * time.Second)
			b.Edit(node, ignored)
		},
		"it is another owner's": func(b *bed, node *sim.Node) {
			b.edit(node, fleet.Active, map[string]string{fleet.LabelOwner: "other"})
			b.Do(func() { node.Machine.Spot = sim.Interrupted })
		},
		"it shows Down": func(b *bed, node *sim.Node) {
			b.Do(func() { node.State, node.Machine.Spot = fleet.NodeDown, sim.Interrupted })
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.group.Hooks, b.group.HookTimeout = []string{hook}, 2*time.Minute
				managers := b.managers(2)
				b.keeper(b.Control).serve(false)
				doom(b, managers[0])
				b.giveNotice(managers[1])
				wait(90 * time.Second)
				b.Kill(managers[0])
				b.Do(func() { managers[0].Raft = fleet.RaftUnreachable })
				wait(2 * time.Minute)
				if b.cloudsGoOn(); !b.HasQuorum() {
					b.t.Error("the quorum is lost")
				}
			})
		})
	}
}

func TestARepairAfterAMaintenanceLeavesTheNodeAvailable(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.settings.Rules[policy.Failed] = policy.Rule{Action: policy.Repair, Grace: time.Hour}
		node := b.nodes[0]
		b.patch(node)
		b.SetState(node, fleet.NodeDown)
		b.keeper(b.Control).serve(false)
		if wait(125 * time.Minute); b.machine(node).Repairs != 1 {
			b.t.Error("it was not repaired")
		}
		b.SetState(node, fleet.NodeReady)
		wait(time.Minute)
		b.expectAvailability(fleet.Active, node)
	})
}

func TestANewRootVolumeCallsAReplacementOff(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks = []string{hook}
		b.scales(3, 20)
		b.settings.Scale.InAfter = 100 * time.Hour
		b.deploy("web", 10, 5)
		node := b.nodes[0]
		order := reconcile.Retirement{NodeIDs: []string{node.ID}, Replace: true, Cascade: true, Wait: time.Second}
		if _, err := b.keeper(b.Control).Retire(b.t.Context(), order); err != nil {
			b.t.Fatal(err)
		}
		b.keeper(b.Control).serve(false)
		b.Do(func() { node.Machine.Lifecycle = "ReplacingRootVolume:Wait" })
		wait(time.Minute)
		b.Do(func() { node.Machine.Lifecycle = "" })
		if wait(30 * time.Minute); b.machine(node).HooksCompleted != 1 || node.Machine.Doomed() {
			b.t.Errorf("with no new node, its machine is %+v", b.machine(node))
		}
		b.expectAvailability(fleet.Active, node)
	})
}

func TestRetiringAWorkerWhosePromotionWasLostStopsNoOther(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.promoting()
		b.settings.ManagerCount = 5
		var chosen string
		b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
			if call.Name != "UpdateNode" {
				return proceed()
			}
			chosen = call.About
			return errors.New("the connection was reset")
		}).pass()
		k := b.keeper(b.Control).serve(false)
		if _, err := b.keeper(b.Control).Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{chosen}, Wait: time.Minute}); err != nil {
			b.t.Fatal(err)
		}
		if wait(time.Hour); len(k.lastTurn().Report.Alerts) > 0 {
			b.t.Error(k.lastTurn().Report.Alerts)
		}
	})
}
