package reconcile_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func (b *bed) pause() {
	if err := store.WritePause(b.t.Context(), b.Connect(b.Control), fleet.Pause{By: "a test", Since: time.Now()}); err != nil {
		b.t.Error(err)
	}
}

func TestRemovalIsReportedAndRemembered(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.AddService("web", nil, b.nodes[0], b.nodes[1])
		b.Attach(b.nodes[0], "backend")
		b.Kill(b.nodes[0])
		time.Sleep(time.Minute)
		k := b.keeper(b.Control)
		report := k.pass()
		history, err := store.History(b.t.Context(), b.Connect(b.Control))
		if report.Released != (reconcile.Released{Tasks: 1, Attachments: 1}) || err != nil || len(history) != 1 || history[0].Class != "scaled-in" {
			b.t.Errorf("released %+v; history %+v, %v", report.Released, history, err)
		}
		k.count(writes)
		if k.pass(); k.count(writes) > 0 {
			b.t.Error("a second pass wrote")
		}
	})
}

// Each of these happens after the verdict, at the latest moment at which anything can still notice.
func TestLateChangesSpareTheNode(t *testing.T) {
	for name, c := range map[string]struct {
		at     string
		change func(b *bed, node *sim.Node)
	}{
		"it comes back":      {"RemoveNode", func(b *bed, node *sim.Node) { b.SetState(node, fleet.NodeReady) }},
		"it is Unknown":      {"Node", func(b *bed, node *sim.Node) { b.SetState(node, fleet.NodeReady); b.Elect() }},
		"an operator pauses": {"Tasks", func(b *bed, _ *sim.Node) { b.pause() }},
		"the reading grows old": {"Tasks", func(b *bed, node *sim.Node) {
			b.Do(func() { node.Machine.Power = sim.Stopped })
			time.Sleep(time.Minute)
		}},
		"the last read is held up": {"Node", func(b *bed, node *sim.Node) {
			b.Do(func() { node.Machine.Power = sim.Stopped })
			time.Sleep(time.Minute)
		}},
		"an operator has it ignored": {"Node", func(b *bed, node *sim.Node) {
			b.Edit(node, func(s fleet.Spec) fleet.Spec { return s.WithLabels(map[string]string{fleet.LabelIgnore: "true"}) })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.Uniform, func(b *bed) {
				b.fail(b.nodes[0])
				report := b.keeper(b.Control).before(c.at, func() { c.change(b, b.nodes[0]) }).pass()
				if b.expectRemoved(false, b.nodes[0]); len(report.Failures()) > 0 {
					b.t.Errorf("that is no failure: %v", report.Failures())
				}
			})
		})
	}
}

func TestNodeThatIsBackIsSparedThoughItsMachineSeemsGone(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.Kill(b.nodes[0])
		time.Sleep(time.Minute)
		b.keeper(b.Control).before("RemoveNode", func() { b.SetState(b.nodes[0], fleet.NodeReady) }).pass()
		b.expectRemoved(false, b.nodes[0])
	})
}

func TestHookIsNotReleasedOnAnOldListOfNodes(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks = []string{hook}
		b.TaskStop = time.Hour
		machine := b.Launch(b.group, 20)
		machine.Lifecycle = sim.Waiting
		var joined *sim.Node
		b.keeper(b.Control).before("Instances", func() {
			joined = b.Join(machine)
			b.AddService("web", nil, joined)
		}).pass()
		if b.machine(joined).HooksCompleted > 0 {
			b.t.Error("the machine was let go with its task running")
		}
	})
}

func TestHookIsNotReleasedForANodeThatHasJustComeBack(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		node := b.nodes[0]
		b.group.Hooks, b.TaskStop, node.Machine.Lifecycle = []string{hook}, time.Hour, sim.Waiting
		b.AddService("web", nil, node)
		b.SetState(node, fleet.NodeDown)
		b.keeper(b.Control).before("Instances", func() { b.SetState(node, fleet.NodeReady) }).pass()
		if b.machine(node).HooksCompleted > 0 {
			b.t.Error("the machine was let go with its task running")
		}
	})
}

func TestWaitingMachinesNodeIsReadAgain(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks, b.nodes[0].Machine.Lifecycle = []string{hook}, sim.Waiting
		b.fail(b.nodes[0])
		b.keeper(b.Control).before("Tasks", func() { b.SetState(b.nodes[0], fleet.NodeReady); b.Elect() }).pass()
		b.expectRemoved(false, b.nodes[0])
	})
}

func TestNodeIsReadAgainIfItsDiskMayBeOnAWaitingMachine(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		node := b.nodes[0]
		b.group.Hooks = []string{hook}
		b.keeper(b.Control).pass()
		b.Kill(node)
		time.Sleep(time.Hour)
		node.Machine = b.Launch(b.group, node.Machine.Number)
		node.Machine.Lifecycle = sim.Waiting
		b.keeper(b.Control).before("Tasks", func() { b.SetState(node, fleet.NodeReady); b.Elect() }).pass()
		b.expectRemoved(false, node)
	})
}

func TestPauseThatIsWrittenWhileItsReadIsHeldUp(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.Kill(b.nodes[0])
		b.Kill(b.nodes[1])
		time.Sleep(time.Minute)
		reads := 0

		b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
			err := proceed()
			if call.About == store.PauseName {
				if reads++; reads == 2 {
					b.pause()
					time.Sleep(20 * time.Second)
				}
			}
			return err
		}).pass()
		b.expectRemoved(false, b.nodes[0], b.nodes[1])
	})
}

func TestUnreadablePauseStopsEverything(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.Kill(b.nodes[0])
		time.Sleep(time.Minute)
		k := b.keeper(b.Control).failing("Records", errors.New("broken"))
		if _, err := k.Pass(b.t.Context(), reconcile.Options{}); err == nil || k.count(writes) > 0 {
			b.t.Errorf("it went on: %v", err)
		}
	})
}

func TestRemovalsNeedNoTasks(t *testing.T) {
	for _, broken := range []string{"Tasks", "Services"} {
		onBed(t, sim.Uniform, func(b *bed) {
			b.Kill(b.nodes[0])
			time.Sleep(time.Minute)
			report := b.keeper(b.Control).failing(broken, errors.New("broken")).pass()
			if b.expectRemoved(true, b.nodes[0]); len(report.Warnings) != 1 || len(report.Failures()) > 0 {
				b.t.Errorf("%s: want one warning, got %q and %q", broken, report.Warnings, report.Failures())
			}
		})
	}
}

func TestWarnsOfTasksThatWereNotReleased(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.Attach(b.nodes[0], "backend")
		b.Kill(b.nodes[0])
		time.Sleep(time.Minute)
		attachment := b.Tasks[0]
		outliveNode := func() { b.Do(func() { b.Tasks = append(b.Tasks, attachment) }) }
		report := b.keeper(b.Control).before("DeleteRecord", outliveNode).pass()
		if report.Released.Attachments != 0 || !strings.Contains(strings.Join(report.Warnings, ""), "did not release") {
			b.t.Errorf("released %+v, warnings %q", report.Released, report.Warnings)
		}
	})
}

func TestManagersGoOneAtATimeAndFirst(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		dead := append(slices.Clone(b.managers(4)[:2]), b.nodes[9])
		for _, node := range dead {
			b.Kill(node)
		}
		time.Sleep(time.Minute)
		var order []string
		b.OnWrite = func(w sim.Write) {
			order = append(order, w.Call+" "+map[bool]string{true: "in raft", false: "out"}[w.Node.InRaft()]+map[bool]string{true: " worker"}[w.Node == b.nodes[9]])
		}
		b.keeper(b.Control).pass()
		if got := strings.Join(order, ", "); got != "UpdateNode in raft, RemoveNode out, UpdateNode in raft, RemoveNode out, RemoveNode out worker" {
			b.t.Error(got)
		}
	})
}

func TestManagerWithNoHookLeavesRaftFirst(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks, b.TaskStop = []string{hook}, time.Minute
		managers := b.managers(2)
		waiting, dying := managers[0], managers[1]
		b.AddService("web", nil, dying)
		b.Do(func() { waiting.Machine.Lifecycle, dying.Machine.Deleting = sim.Waiting, true })
		b.keeper(b.Control).serve(false)
		wait(30 * time.Second)
		if b.Kill(dying); !b.HasQuorum() {
			b.t.Error("the quorum went with it")
		}
	})
}

func TestManagerTrouble(t *testing.T) {
	twoDead := func(b *bed) []*sim.Node {
		dead := b.managers(4)[:2]
		b.Kill(dead[0])
		b.Kill(dead[1])
		time.Sleep(time.Minute)
		return dead
	}
	t.Run("a busy lock holds them until it runs out", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			dead := twoDead(b)
			if _, err := store.Lock(b.t.Context(), b.Connect(b.Control), "another", time.Now()); err != nil {
				b.t.Fatal(err)
			}
			report := b.keeper(b.Control).pass()
			if b.expectRemoved(false, dead...); report.Nodes[0].Rule != policy.GuardLock || len(report.Failures()) > 0 {
				b.t.Errorf("%+v, %q", report.Nodes[0], report.Failures())
			}
			time.Sleep(time.Minute)
			b.keeper(b.Control).pass()
			b.expectRemoved(true, dead...)
		})
	})
	t.Run("one failed demotion leaves the other", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			twoDead(b)
			k := b.keeper(b.Control).failing("UpdateNode", errors.New("would lose quorum"))
			if report := k.pass(); len(report.Failures()) != 1 || k.count(func(c sim.Call) bool { return c.Name == "UpdateNode" }) != 1 {
				b.t.Errorf("want one try: %q", report.Failures())
			}
		})
	})
	t.Run("one that comes back once demoted stays", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			node := b.managers(4)[0]
			b.fail(node)
			b.keeper(b.Control).before("Node", func() { b.SetState(node, fleet.NodeReady); b.Elect() }).pass()
			b.expectRemoved(false, node)
		})
	})
	t.Run("one that raft reaches again during a survey stays a manager", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			node, surveys := b.managers(4)[0], 0
			b.fail(node)
			b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
				switch call.Name {
				case "CreateRecord":
					b.SetState(b.nodes[9], fleet.NodeDown) // which calls for another survey
				case "SetVMs":
					if surveys++; surveys == 2 {
						b.Do(func() { node.Raft = fleet.RaftReachable })
					}
				}
				return proceed()
			}).pass()
			if surveys < 2 || b.Look(node).Role != fleet.Manager {
				b.t.Errorf("after %d surveys it is a %s", surveys, b.Look(node).Role)
			}
		})
	})
}

func TestSlowGroupDoesNotBlockTheOthers(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		slow := b.AddGroup(sim.Uniform, "slow")
		b.fail(b.nodes[0])
		b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
			if call.About == slow.SetID() {
				time.Sleep(time.Minute)
				return errors.New("timed out")
			}
			return proceed()
		}).pass()
		b.expectRemoved(true, b.nodes[0])
	})
}

func TestSettle(t *testing.T) {
	t.Run("it outlasts the heartbeat and the grace, and no more", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			b.Destroy(b.nodes[0].Machine, sim.CauseScaleIn)
			time.AfterFunc(15*time.Second, func() { b.SetState(b.nodes[0], fleet.NodeDown) })
			began := time.Now()
			report, err := b.keeper(b.Control).Settle(b.t.Context(), reconcile.Options{}, 2*time.Minute)
			if took := time.Since(began); err != nil || report.Awaited != "" || !report.Nodes[0].Removed() || took < 25*time.Second || took > 27*time.Second {
				b.t.Errorf("after %s: %v, %+v", took, err, report.Nodes[0])
			}
		})
	})
	t.Run("it says what it still waited for", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			b.Launch(b.group, 20).Surplus = true
			if report, _ := b.keeper(b.Control).Settle(b.t.Context(), reconcile.Options{}, time.Minute); report.Awaited != "agents has 11 instances, and wants 10" {
				b.t.Error(report.Awaited)
			}
		})
	})
	t.Run("its limit counts the removals that are still to come", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			for _, node := range b.nodes[:4] {
				b.Kill(node)
				time.Sleep(3 * time.Second)
			}
			k := b.keeper(b.Control)
			if report, _ := k.Settle(b.t.Context(), reconcile.Options{MaxRemovals: new(3)}, time.Minute); report.Refused == "" || k.count(writes) > 0 {
				b.t.Errorf("it wrote, or says %q", report.Refused)
			}
		})
	})
}

func TestDeniedWriteNamesThePermissionAndResumes(t *testing.T) {
	for _, kind := range []sim.Kind{sim.Uniform, sim.AutoScaling} {
		onBed(t, kind, func(b *bed) {
			b.settings.Rules[policy.Failed] = policy.Rule{Action: policy.Repair, Grace: time.Hour}
			b.fail(b.nodes[0])
			denial := sim.Refusal(http.StatusForbidden, "Denied")
			k := b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
				if call.Cloud && call.Write {
					return denial
				}
				return proceed()
			})
			retired, err := k.Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{b.nodes[1].ID}, Cascade: true, Wait: time.Minute})
			if failures := strings.Join(append(retired.Failures(), k.pass().Failures()...), "\n"); err != nil || strings.Count(failures, denial.Permission) != 3 {
				b.t.Errorf("%v: %s", err, failures)
			}
			b.keeper(b.Control).pass()
			if repaired, deleted := b.machine(b.nodes[0]), b.machine(b.nodes[1]); repaired.Repairs != 1 || !deleted.Deleting {
				b.t.Errorf("once allowed: %d repairs, deleting %v", repaired.Repairs, deleted.Deleting)
			}
		})
	}
}

func TestReleaseTakesOnlyOurMarksOff(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.TaskStop = time.Hour
		b.AddService("web", nil, b.nodes[0])
		b.nodes[0].Machine.Deleting = true
		b.Edit(b.nodes[1], func(s fleet.Spec) fleet.Spec { return s.WithLabels(map[string]string{fleet.LabelOwner: "green"}) })
		b.keeper(b.Control).pass()
		k := b.keeper(b.Control).before("UpdateNode", func() {
			b.Edit(b.nodes[2], func(s fleet.Spec) fleet.Spec { return s.WithLabels(map[string]string{"disk": "ssd"}) })
		})
		if report, err := k.Release(b.t.Context(), nil, false); err != nil || len(report.Deeds) != 9 {
			b.t.Fatal(err, report.Deeds)
		}
		if drained, others, edited := b.Look(b.nodes[0]), b.Look(b.nodes[1]), b.Look(b.nodes[2]); drained.Availability != fleet.Active ||
			len(drained.Labels) != 0 || !others.Adopted() || len(edited.Labels) != 1 {
			b.t.Errorf("%+v\n%+v\n%+v", drained.Spec, others.Spec, edited.Spec)
		}
	})
}

// The pass is held up by a little more each time, so that the back-off ends at every point of it.
func TestRetriedDemotionAlwaysHoldsTheLock(t *testing.T) {
	for delay := time.Duration(0); delay < 2*time.Second; delay += 100 * time.Millisecond {
		onBed(t, sim.Uniform, func(b *bed) {
			dead := b.managers(4)[0]
			b.Kill(dead)
			time.Sleep(time.Minute)
			k := b.keeper(b.Control).failing("UpdateNode", errors.New("broken"))
			k.pass()
			k.intercept(func(call sim.Call, proceed func() error) error {
				if locks, _ := b.Connect(b.Control).Records(b.t.Context(), "nodekeeper.lock"); call.Name == "UpdateNode" && len(locks) == 0 {
					b.t.Errorf("after %s it demoted without the lock", delay)
				}
				return proceed()
			})
			for range 3 {
				time.Sleep(delay + time.Millisecond)
				k.pass()
			}
			if delay > time.Second {
				b.expectRemoved(true, dead)
			}
		})
	}
}

func TestARemovalThatTheHistoryRefusedIsRecordedLater(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.Kill(b.nodes[0])
		wait(time.Minute)
		k := b.keeper(b.Control).failing("CreateRecord", fleet.ErrNoQuorum)
		k.pass()
		k.intercept(nil).pass()
		if history, err := store.History(b.t.Context(), b.Connect(b.Control)); len(history) != 1 {
			t.Errorf("the history has %+v, %v", history, err)
		}
	})
}
