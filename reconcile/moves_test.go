package reconcile_test

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// In these tests an operator moves a machine or a disk.

// duringPause runs the service, pauses it, and has it see a node's machine go before the work is done.
func (b *bed) duringPause(node *sim.Node, work func()) {
	b.t.Helper()
	b.keeper(b.Control).serve(false)
	operator := b.Connect(b.Control)
	if err := store.WritePause(b.t.Context(), operator, fleet.Pause{By: "an operator"}); err != nil {
		b.t.Fatal(err)
	}
	b.Kill(node)
	wait(2 * time.Minute)
	work()
	if _, err := store.Resume(b.t.Context(), operator); err != nil {
		b.t.Fatal(err)
	}
	wait(time.Minute)
}

func TestADiskThatIsRestoredDuringAPauseKeepsItsNode(t *testing.T) {
	t.Run("in a sibling set", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			node, sibling := b.nodes[0], b.AddGroup(sim.Uniform, "sibling")
			sibling.Prefix = b.group.Prefix
			b.Join(b.Launch(sibling, 30))
			b.duringPause(node, func() {
				restored := b.Launch(sibling, 0)
				b.Do(func() { restored.Power, node.Machine = sim.Starting, restored })
				wait(20 * time.Second)
			})
			b.expectRemoved(false, node)
		})
	})
	t.Run("on a plain VM of the same name", func(t *testing.T) {
		onBed(t, sim.Flexible, func(b *bed) {
			node, old := b.nodes[0], b.machine(b.nodes[0])
			b.duringPause(node, func() {
				restored := b.Launch(b.group, 77)
				b.Do(func() {
					restored.Name, restored.Hostname, restored.Detached = old.Name, old.Hostname, true
					restored.Power, node.Machine = sim.Stopped, restored
				})
				wait(time.Hour)
			})
			b.expectRemoved(false, node)
		})
	})
	t.Run("and one that is not restored goes", func(t *testing.T) {
		onBed(t, sim.Flexible, func(b *bed) {
			b.duringPause(b.nodes[0], func() {})
			b.expectRemoved(true, b.nodes[0])
		})
	})
}

// moveDisk starts a node's disk in a new machine of its group, and keeps the old machine.
func (b *bed) moveDisk(node *sim.Node) (from, to *sim.Machine) {
	from, to = node.Machine, b.Launch(b.group, 40)
	b.SetState(node, fleet.NodeDown)
	wait(5 * time.Minute)
	node.Machine, node.Addr, node.Hostname = to, to.Addr, to.Hostname
	b.SetState(node, fleet.NodeReady)
	wait(time.Hour)
	return from, to
}

func TestNeitherMachineOfAMovedDiskIsTouched(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks = []string{hook}
		from, to := b.moveDisk(b.nodes[0])
		order := reconcile.Retirement{NodeIDs: []string{b.nodes[0].ID}, Cascade: true, Wait: time.Minute}
		if _, err := b.keeper(b.Control).Retire(b.t.Context(), order); err == nil || from.Doomed() {
			b.t.Errorf("a cascade took the machine that the node has left: %v", err)
		}
		to.Lifecycle = sim.Waiting
		if b.keeper(b.Control).pass(); to.HooksCompleted > 0 {
			b.t.Error("the hook of the machine that it runs on was completed")
		}
	})
	for _, action := range []policy.Action{policy.Remove, policy.Repair} {
		onBed(t, sim.Flexible, func(b *bed) {
			b.settings.Rules[policy.Failed] = policy.Rule{Action: action, Grace: time.Hour}
			from, to := b.moveDisk(b.nodes[0])
			b.Stop(to)
			b.fail(b.nodes[0])
			b.keeper(b.Control).pass()
			if b.expectRemoved(false, b.nodes[0]); from.Repairs > 0 {
				b.t.Error("the machine that it has left was reimaged")
			}
		})
	}
}

func TestAMovedDiskIsAdoptedAgainOnceItsOldMachineIsGone(t *testing.T) {
	onBed(t, sim.Flexible, func(b *bed) {
		from, to := b.moveDisk(b.nodes[0])
		b.Destroy(from, sim.CauseScaleIn)
		b.keeper(b.Control).pass()
		if got := b.Look(b.nodes[0]).Labels[fleet.LabelInstance]; got != to.ID {
			b.t.Errorf("it is on %s", got)
		}
	})
}

func TestAVMThatAnotherSetListsIsNotGone(t *testing.T) {
	onBed(t, sim.Flexible, func(b *bed) {
		node, other := b.nodes[0], b.AddGroup(sim.Flexible, "other")
		other.Subnet, node.Machine.Group = b.group.Subnet, other
		b.Stop(node.Machine)
		b.SetState(node, fleet.NodeDown)
		wait(time.Minute)
		b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
			if call.Name == "VM" && strings.HasSuffix(call.About, node.Machine.Name) { // as in the resource group that it has left
				return sim.Refusal(http.StatusNotFound, "ResourceNotFound")
			}
			return proceed()
		}).pass()
		b.expectRemoved(false, node)
	})
}

func TestAMovedMachineCountsTowardTheBrakeOfItsNewGroup(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		other := b.AddGroup(sim.AutoScaling, "other")
		moved, native := b.nodes[0], b.Join(b.Launch(other, 1))
		b.keeper(b.Control).pass()
		moved.Machine.Group = other
		wait(time.Hour)
		b.SetState(native, fleet.NodeDown)
		b.fail(moved)
		b.keeper(b.Control).pass()
		b.expectRemoved(false, native, moved)
	})
}

func TestTheLookalikeThatStartedLastSetsTheGrace(t *testing.T) {
	onBed(t, sim.Flexible, func(b *bed) {
		node, old := b.nodes[0], b.machine(b.nodes[0])
		b.Kill(node)
		b.Launch(b.group, 0).Detached = true // an unrelated VM takes the address
		wait(2 * time.Hour)
		restored := b.Launch(b.group, 77)
		restored.Name, restored.Hostname, node.Machine = old.Name, old.Hostname, restored
		wait(20 * time.Second)
		b.keeper(b.Control).pass()
		b.expectRemoved(false, node)
	})
}

func TestANameAndATimeDoNotOverruleTheEngineLabel(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		sibling := b.AddGroup(sim.Uniform, "sibling")
		sibling.Prefix = b.group.Prefix
		own := b.Launch(sibling, 20)
		wait(time.Hour)
		namesake := b.Launch(b.group, 20)
		wait(time.Minute)
		node := b.Join(own)
		node.Addr, node.EngineLabels = netip.MustParseAddr("192.0.2.1"), map[string]string{fleet.LabelInstance: own.ID}
		if b.keeper(b.Control).pass(); b.Look(node).Labels[fleet.LabelInstance] == namesake.ID {
			b.t.Error("it was adopted on its namesake")
		}
	})
}

func TestAMovedManagerKeepsItsSeatWhileItsOldMachineIsDeleted(t *testing.T) {
	for _, kind := range []sim.Kind{sim.Flexible, sim.AutoScaling} {
		onBed(t, kind, func(b *bed) {
			manager := b.managers(2)[0]
			from, _ := b.moveDisk(manager)
			b.keeper(b.Control).serve(false)
			b.Do(func() { from.Deleting = true })
			if wait(6 * time.Minute); b.Look(manager).Role != fleet.Manager {
				b.t.Error("it was demoted")
			}
		})
	}
}
