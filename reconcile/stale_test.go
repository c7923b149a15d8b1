package reconcile_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// In these tests something that a decision rests on is older than it seems.

func TestAMachineFromAWarmPoolCountsAsBooting(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		pool := b.nodes[5:]
		for _, n := range pool {
			b.Do(func() { n.Machine.Lifecycle = "Warmed:Stopped" })
			b.Stop(n.Machine)
			b.SetState(n, fleet.NodeDown)
		}
		wait(time.Hour)
		b.scales(3, 20)
		b.keeper(b.Control).serve(false)
		b.deploy("web", 6, 5) // one more machine is needed
		for range 45 {
			wait(time.Second)
			b.Do(func() {
				for ; b.group.Owed > 0 && len(pool) > 0; pool = pool[1:] {
					m := pool[0].Machine
					b.group.Owed--
					m.Lifecycle, m.Power, m.Started = "Pending", sim.Starting, time.Now()
				}
			})
		}
		b.expectResizes(6)
	})
}

func TestNoSecondGroupGrowsWhileTheFirstCannotBeRead(t *testing.T) {
	for _, how := range []string{"error", "takeover"} {
		t.Run(how, func(t *testing.T) {
			onBed(t, sim.Uniform, func(b *bed) {
				second := b.AddGroup(sim.Uniform, "second")
				b.Populate(second, 1)
				b.keeper(b.Control).pass()
				b.settings.Scale.Groups = []policy.GroupLimits{{Name: "agents", Least: 1, Greatest: 20}, {Name: "second", Least: 1, Greatest: 20}}
				k := b.keeper(b.Control).serve(false)
				b.deploy("web", 14, 5)
				wait(time.Minute)
				b.expectResizes(13)
				b.Fill(b.group)
				var once atomic.Bool
				around := func(call sim.Call, proceed func() error) error {
					if call.Name == "SetVMs" && strings.HasSuffix(call.About, "agents") {
						if how == "error" && !once.Swap(true) {
							return sim.Refusal(http.StatusServiceUnavailable, "Unavailable")
						}
						if how == "takeover" {
							time.Sleep(4 * time.Second)
						}
					}
					return proceed()
				}
				if how == "error" {
					k.intercept(around)
				} else {
					k.stop()
					b.keeper(b.Control).intercept(around).serve(false)
				}
				wait(time.Minute)
				b.Do(func() {
					if len(second.Resizes) > 0 {
						b.t.Errorf("agents %v, and second too: %v", b.group.Resizes, second.Resizes)
					}
				})
			})
		})
	}
}

func TestACopyThatLeadsAgainReadsTheCloudFirst(t *testing.T) {
	onBed(t, sim.Flexible, func(b *bed) {
		b.settings.Rules[policy.ScaledIn] = policy.Rule{Action: policy.Remove, Grace: 10 * time.Minute}
		other := b.managers(2)[0]
		node, old := b.nodes[5], b.machine(b.nodes[5])
		first := b.keeper(b.Control).serve(false)
		second := b.keeper(other).serve(false)
		b.Kill(node)
		wait(time.Minute)
		first.intercept(func(call sim.Call, proceed func() error) error {
			if !call.Cloud {
				return errors.New("no engine answers")
			}
			return proceed()
		})
		wait(2 * time.Minute)
		operator := b.Connect(b.Control)
		if err := store.WritePause(b.t.Context(), operator, fleet.Pause{By: "an operator"}); err != nil {
			b.t.Fatal(err)
		}
		first.slow(2*time.Second, listings)
		restored := b.Launch(b.group, 77)
		b.Do(func() {
			restored.Name, restored.Hostname = old.Name, old.Hostname
			restored.Power, node.Machine = sim.Stopped, restored
		})
		wait(time.Minute)
		if _, err := store.Resume(b.t.Context(), operator); err != nil {
			b.t.Fatal(err)
		}
		wait(3 * time.Hour)
		if b.Look(node).Removed || !second.leads() {
			b.t.Fatal("the second copy does not lead, or has removed the node")
		}
		second.stop()
		wait(2 * time.Minute)
		b.expectRemoved(false, node)
	})
}

func TestNoMachineIsDeletedOnTheFirstPageOfASlowListing(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		node := b.nodes[0]
		order := reconcile.Retirement{NodeIDs: []string{node.ID}, Cascade: true, Force: true}
		if _, err := b.keeper(b.Control).failing("Tasks", errors.New("slow")).Retire(b.t.Context(), order); err != nil {
			b.t.Fatal(err)
		}
		var at time.Time
		b.OnWrite = func(w sim.Write) {
			if w.Call == "Delete" && w.Machine.Protected {
				b.t.Errorf("deleted %v after it was protected", time.Since(at))
			}
		}
		b.keeper(b.Control).slow(100*time.Second, func(c sim.Call) bool { return c.Name == "Instances" }).serve(false)
		at = time.Now()
		b.Do(func() { node.Machine.Protected = true })
		wait(5 * time.Minute)
	})
}

func TestANodeThatIsDrainedAgainHasItsTasksWaitedFor(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		node := b.nodes[0]
		b.group.Hooks, b.group.HookTimeout = []string{hook}, time.Hour
		k := b.keeper(b.Control).failing("CompleteHook", sim.Refusal(http.StatusServiceUnavailable, "Unavailable")).serve(false)
		b.giveNotice(node)
		wait(20 * time.Second)
		b.Edit(node, activated)
		b.TaskStop = time.Minute
		b.AddService("web", nil, node)
		k.intercept(nil)
		wait(time.Minute)
		b.OnWrite = func(w sim.Write) {
			if w.Call == "CompleteHook" && b.Tasks[0].State == fleet.TaskRunning {
				b.t.Error("the hook was completed while the node's task ran")
			}
		}
		if b.machine(node).HooksCompleted > 0 {
			b.t.Fatal("the hook of an active node was completed")
		}
		b.edit(node, fleet.Drained, nil)
		wait(2 * time.Minute)
		if b.machine(node).HooksCompleted != 1 {
			b.t.Error("the hook was not completed once its task had stopped")
		}
	})
}

func TestASecondTryAtAHookChecksTheNodeFirst(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		node := b.nodes[0]
		b.giveNotice(node)
		b.keeper(b.Control).failing("CompleteHook", sim.Refusal(http.StatusServiceUnavailable, "Unavailable")).pass()
		b.keeper(b.Control).before("Groups", func() {
			b.Edit(node, activated)
			b.AddService("web", nil, node)
			time.Sleep(45 * time.Second)
		}).pass()
		if b.machine(node).HooksCompleted > 0 {
			b.t.Errorf("the hook was completed, and the node is %s", b.Look(node).Availability)
		}
	})
}

func TestAReplacementThatGivesWayToANoticeAnswersTheHook(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks = []string{hook}
		b.scales(3, 20)
		b.settings.Scale.InAfter = 100 * time.Hour
		node := b.nodes[0]
		b.edit(node, fleet.Active, map[string]string{"db": "true"})
		b.AddService("db", []string{"node.labels.db==true"}, node)
		order := reconcile.Retirement{NodeIDs: []string{node.ID}, Replace: true, Cascade: true, Force: true, Wait: time.Second}
		if _, err := b.keeper(b.Control).Retire(b.t.Context(), order); err != nil {
			b.t.Fatal(err)
		}
		b.edit(node, fleet.Paused, map[string]string{"db": ""})
		k := b.keeper(b.Control).serve(false)
		b.Do(func() { node.Machine.Lifecycle = "ReplacingRootVolume:Wait" })
		wait(2 * time.Minute)
		if m := b.machine(node); m.HooksCompleted+m.Heartbeats == 0 {
			b.t.Errorf("its hook has no answer, and it is %s", classOf(k.lastTurn().Report, node))
		}
	})
}
