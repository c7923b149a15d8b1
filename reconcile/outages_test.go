package reconcile_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// awaitingReplacements gives two managers, and no worker that could take their seats.
func (b *bed) awaitingReplacements(hookTimeout time.Duration) []*sim.Node {
	b.group.Hooks, b.group.HookTimeout = []string{hook}, hookTimeout
	managers := b.promoting()
	for _, n := range b.nodes[2:] {
		b.edit(n, fleet.Active, map[string]string{fleet.LabelPromote: "false"})
	}
	return managers
}

func TestAPausedManagerThatTheQuorumNeedsLeavesRaftThoughTheCloudIsUnread(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		managers := b.awaitingReplacements(30 * time.Second)
		b.edit(b.Control, fleet.Drained, nil)
		b.AddReplicated("proxy", nil, []string{"node.role==manager"}, managers...)
		var unreadable atomic.Bool
		b.keeper(b.Control).intercept(func(c sim.Call, proceed func() error) error {
			if c.Cloud && !c.Write && unreadable.Load() {
				return sim.Refusal(503, "Unavailable")
			}
			return proceed()
		}).serve(false)
		b.giveNotice(managers...)
		wait(40 * time.Minute)
		unreadable.Store(true)
		wait(10 * time.Minute) // no hook lasts longer than 100 time-outs
		for _, n := range managers {
			b.Kill(n)
		}
		wait(time.Minute)
		if !b.HasQuorum() {
			t.Error("the quorum is lost")
		}
	})
}

func TestAHeartbeatShowsThatANoticeWasWithdrawn(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		managers := b.awaitingReplacements(30 * time.Second)
		b.edit(b.Control, fleet.Drained, nil)
		b.AddReplicated("proxy", nil, []string{"node.role==manager"}, managers...)
		k := b.keeper(b.Control).serve(false)
		b.giveNotice(managers...)
		wait(20 * time.Minute)
		k.failing("Groups", sim.Refusal(503, "Unavailable"))
		wait(time.Minute)
		paused := slices.DeleteFunc(slices.Clone(managers), func(n *sim.Node) bool { return b.Look(n).Availability != fleet.Paused })
		if len(paused) == 0 {
			t.Fatal("no manager is paused")
		}
		b.Do(func() { paused[0].Machine.Lifecycle = "" })
		if wait(time.Hour); b.Look(paused[0]).Availability != fleet.Paused {
			t.Error("it was drained")
		}
	})
}

func TestAHookOfUnreadTimeOutKeepsItsManager(t *testing.T) {
	for name, disturb := range map[string]func(*bed, *keeper){
		"the read of the hook is throttled": func(_ *bed, k *keeper) {
			k.failing("Hooks", sim.Refusal(400, "Throttling"))
		},
		"the first read after a restart is slow": func(b *bed, k *keeper) {
			k.stop()
			b.keeper(b.Control).before("Groups", func() { time.Sleep(2 * time.Second) }).serve(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				managers := b.awaitingReplacements(15 * time.Minute)
				k := b.keeper(b.Control).serve(false)
				b.giveNotice(managers[0])
				wait(time.Minute)
				k.failing("Hooks", sim.Refusal(400, "Throttling")) // so the other's operation begins without it
				wait(6 * time.Minute)
				b.giveNotice(managers[1])
				wait(time.Minute)
				k.intercept(nil)
				wait(50 * time.Minute)
				disturb(b, k)
				wait(3 * time.Minute)
				for _, n := range managers {
					if role := b.Look(n).Role; role != fleet.Manager || b.machine(n).HooksCompleted > 0 {
						t.Errorf("%s is a %s, and %d hooks were completed", n.Hostname, role, b.machine(n).HooksCompleted)
					}
				}
			})
		})
	}
}

func TestANodeIsNotUnneededWhileTheTasksAreUnread(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.scales(1, 20)
		b.deploy("web", 10, 1)
		k := b.keeper(b.Control).serve(false)
		wait(time.Minute)
		k.failing("Tasks", errors.New("too slow"))
		wait(15 * time.Minute)
		k.intercept(nil)
		wait(5 * time.Minute)
		early := b.deleted()
		if wait(15 * time.Minute); early > 0 || b.deleted() == 0 {
			t.Errorf("%d machines were deleted before scale.in_after, and %d after it", early, b.deleted())
		}
	})
}

func TestAShortListingForgetsNoMachineThatHadData(t *testing.T) {
	onBed(t, sim.Flexible, func(b *bed) {
		b.scales(9, 20)
		node := b.nodes[0]
		db := b.deploy("db", 1, 1, func(s *fleet.Service) { s.WritesLocally, s.Constraints = true, []string{"node.id==" + node.ID} })
		for _, other := range b.nodes[1:] {
			b.edit(other, fleet.Active, map[string]string{fleet.LabelScale: "false"})
		}
		b.keeper(b.Control).serve(false)
		wait(time.Minute)
		b.Scale(db, 0)
		wait(time.Minute)
		b.Do(func() { b.Tasks = nil })
		b.SetState(node, fleet.NodeDown)
		wait(3 * time.Hour)
		b.expectRemoved(true, node)
		b.Do(func() { node.Machine.Unlisted = true })
		wait(6 * time.Minute)
		b.Do(func() { node.Machine.Unlisted = false })
		b.Join(node.Machine)
		if wait(40 * time.Minute); b.machine(node).Deleting {
			t.Error("the machine with the volume was deleted")
		}
	})
}
