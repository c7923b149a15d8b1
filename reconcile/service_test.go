package reconcile_test

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func listings(call sim.Call) bool { return call.Name == "SetVMs" || call.Name == "Groups" }

func TestRemovesAtTheDueTime(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.keeper(b.Control).serve(false)
		b.Kill(b.nodes[0])
		wait(10*time.Second - time.Millisecond)
		b.expectRemoved(false, b.nodes[0])
		wait(200 * time.Millisecond)
		b.expectRemoved(true, b.nodes[0])
	})
}

func TestIdleServiceAsksTheCloudOnlyToAudit(t *testing.T) {
	for _, dryRun := range []bool{false, true} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			if dryRun {
				b.Join(b.Launch(b.group, 20)) // one that is for ever due to be adopted
			}
			k := b.keeper(b.Control).serve(dryRun)
			k.count(cloudCalls)
			if wait(4 * time.Minute); k.count(cloudCalls) != 0 {
				b.t.Error("it asked between audits")
			}
			if wait(2 * time.Minute); k.count(listings) != 1 {
				b.t.Error("it did not audit exactly once")
			}
		})
	}
}

func TestAnIdleHourCostsTwoCallsAnAuditOnAzure(t *testing.T) {
	for _, kind := range []sim.Kind{sim.Uniform, sim.Flexible} {
		onBed(t, kind, func(b *bed) {
			k := b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
				if call.Name == "SetVMs" { // it ends later than the list of sets each time, and must not drift away from it
					time.Sleep(700 * time.Millisecond)
				}
				return proceed()
			}).serve(false)
			wait(time.Minute)
			for audit := range 12 {
				k.count(cloudCalls)
				wait(5 * time.Minute)
				if calls := k.count(cloudCalls); calls != 2 {
					b.t.Errorf("audit %d made %d calls", audit, calls)
				}
			}
			b.SetState(b.nodes[0], fleet.NodeDown)
			if wait(5 * time.Second); k.count(func(call sim.Call) bool { return call.Name == "Interfaces" }) == 0 {
				b.t.Error("a Down node was judged by addresses that are an hour old")
			}
		})
	}
}

func TestBurstSharesListings(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		k := b.keeper(b.Control).serve(false)
		k.count(listings)
		for _, node := range b.nodes {
			b.Kill(node)
			wait(200 * time.Millisecond)
		}
		wait(15 * time.Second)
		if b.expectRemoved(true, b.nodes...); k.count(listings) > 3 {
			b.t.Error("it listed more than once a second")
		}
	})
}

func TestPollsOnlyForNotice(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks, b.TaskStop = []string{hook}, time.Minute
		b.AddService("web", nil, b.nodes[0])
		k := b.keeper(b.Control).serve(false)
		k.count(cloudCalls)
		if wait(time.Minute); k.count(cloudCalls) != 4 {
			b.t.Error("want one call each 15 s")
		}
		b.Do(func() { b.nodes[0].Machine.Lifecycle = sim.Waiting })
		wait(time.Minute)
		if m := b.machine(b.nodes[0]); m.HooksCompleted != 0 || m.Heartbeats < 4 || m.Heartbeats > 7 {
			b.t.Errorf("while its task runs: %+v", m)
		}
		if wait(20 * time.Second); b.machine(b.nodes[0]).HooksCompleted != 1 {
			b.t.Error("the hook was not completed")
		}
	})
}

func TestHonoursRetryAfterForThatGroupAlone(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		other := b.Populate(b.AddGroup(sim.Uniform, "batch"), 2)
		k := b.keeper(b.Control).serve(false)
		throttle := sim.Refusal(http.StatusTooManyRequests, "OperationNotAllowed")
		throttle.RetryAfter = 20 * time.Minute
		b.Do(func() { b.group.Fault = throttle })
		k.count(cloudCalls)
		b.Kill(b.nodes[0])
		b.Kill(other[0])
		wait(19 * time.Minute)
		b.Do(func() { b.group.Fault = nil })
		if calls := k.count(func(c sim.Call) bool { return c.About == b.group.SetID() }); calls != 1 {
			b.t.Errorf("%d calls to the throttled set", calls)
		}
		b.expectRemoved(true, other[0])
		b.expectRemoved(false, b.nodes[0])
		wait(time.Minute + 5*time.Second)
		b.expectRemoved(true, b.nodes[0])
	})
}

func TestLease(t *testing.T) {
	down := errors.New("unreachable")
	t.Run("another takes over only after the holder has stopped writing", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			first, second := b.keeper(b.Control).serve(false), b.keeper(b.managers(2)[0]).serve(false)
			if wait(time.Minute); !first.leads() || second.leads() {
				b.t.Fatal("want the first alone to lead")
			}
			first.failing("RelabelRecord", down)
			for range 60 {
				if wait(time.Second); first.leads() && second.leads() {
					b.t.Fatal("both lead")
				}
			}
			first.count(writes)
			b.Kill(b.nodes[9])
			wait(15 * time.Second)
			if b.expectRemoved(true, b.nodes[9]); first.count(func(c sim.Call) bool { return c.Name == "RemoveNode" }) > 0 {
				b.t.Error("the copy that lost the lease wrote")
			}
		})
	})
	t.Run("a holder that loses it in mid-pass stops", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			k := b.keeper(b.Control).serve(false)
			k.intercept(func(call sim.Call, proceed func() error) error {
				if call.Name == "Nodes" {
					k.failing("RelabelRecord", down)
					time.Sleep(time.Minute)
				}
				return proceed()
			})
			b.Kill(b.nodes[9])
			wait(2 * time.Minute)
			b.expectRemoved(false, b.nodes[9])
		})
	})
	t.Run("stopping hands it over at once", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			first, second := b.keeper(b.Control).serve(false), b.keeper(b.Control).serve(false)
			first.stop()
			if wait(3 * time.Second); !second.leads() {
				b.t.Error("the second does not lead")
			}
		})
	})
	t.Run("a copy on a worker waits for its promotion", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			k := b.keeper(b.nodes[0]).serve(false)
			wait(time.Hour)
			b.Promote(b.nodes[0])
			if wait(5 * time.Second); !k.leads() {
				b.t.Error("it does not lead")
			}
		})
	})
	t.Run("a dry run takes none, and writes nothing", func(t *testing.T) {
		onBed(t, sim.Uniform, func(b *bed) {
			b.Kill(b.nodes[0])
			k := b.keeper(b.Control).serve(true)
			if wait(time.Minute); k.leads() || k.count(writes) > 0 {
				b.t.Error("it wrote")
			}
		})
	})
}

func TestLeavingHolder(t *testing.T) {
	for name, standby := range map[string]bool{"hands over": true, "goes on alone if nobody takes over": false} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.group.Hooks = []string{hook}
				leaving := b.managers(2)
				holder := b.keeper(leaving[0]).serve(false)
				if standby {
					b.keeper(leaving[1]).serve(false)
					b.keeper(b.Control).serve(false)
				}
				b.Do(func() {
					b.OnWrite = func(w sim.Write) {
						if w.Call == "CompleteHook" && leaving[w.Machine.Number].InRaft() {
							b.t.Error("a hook was completed for a manager in raft")
						}
					}
					leaving[0].Machine.Lifecycle, leaving[1].Machine.Lifecycle = sim.Waiting, sim.Waiting
				})
				wait(time.Minute)
				if b.machine(leaving[0]).HooksCompleted+b.machine(leaving[1]).HooksCompleted != 2 {
					b.t.Error("not both hooks were completed")
				}
				if own := holder.count(func(c sim.Call) bool { return c.Name == "CompleteHook" && c.About == leaving[0].Machine.ID }); (own == 0) != standby {
					b.t.Errorf("the holder answered its own hook %d times", own)
				}
			})
		})
	}
}

func TestRollsBackOnceAndNotInAPauseOrADryRun(t *testing.T) {
	rollbacks := func(c sim.Call) bool { return c.Name == "RollBack" }
	onBed(t, sim.Uniform, func(b *bed) {
		b.settings.UpdateTimeout = 5 * time.Minute
		dry, k := b.keeper(b.Control).serve(true), b.keeper(b.Control).serve(false)
		service := b.AddService("db", nil)
		b.StallUpdate(service, []string{"node.role==nobody"})
		if wait(5*time.Minute - time.Second); k.count(rollbacks) != 0 {
			b.t.Error("too soon")
		}
		if wait(20 * time.Minute); k.count(rollbacks) != 1 {
			b.t.Error("want one rollback")
		}
		b.pause()
		b.StallUpdate(service, []string{"node.role==nobody"})
		if wait(20 * time.Minute); k.count(rollbacks)+dry.count(rollbacks) != 0 {
			b.t.Error("rolled back in a pause or a dry run")
		}
		if _, err := store.Resume(b.t.Context(), b.Connect(b.Control)); err != nil {
			b.t.Fatal(err)
		}
		if wait(time.Second); k.count(rollbacks) != 1 {
			b.t.Error("it did not go on at the resume")
		}
	})
}

func TestLongRunStaysFlat(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		gauges, diary := daemon.NewMetrics("test"), &daemon.Journal{}
		k := b.keeper(b.Control).serve(false, gauges.Observe, func(turn *reconcile.Turn) { diary.Events(turn) })
		type size struct{ goroutines, series, objects, heapKB int }
		measure := func() (s size) {
			k.count(writes)
			families, _ := gauges.Gather()
			for _, family := range families {
				s.series += len(family.GetMetric())
			}
			objects, _ := b.Connect(b.Control).Records(b.t.Context(), "")
			var memory runtime.MemStats
			runtime.GC()
			runtime.GC() // the first only empties the pools into their victim caches
			runtime.ReadMemStats(&memory)
			return size{runtime.NumGoroutine(), s.series, len(objects), int(memory.HeapAlloc / 1024)}
		}
		// Each round is a group of its own, which joins, is adopted, and is deleted.
		churn := func(rounds int) size {
			for range rounds {
				group := b.AddGroup(sim.Uniform, "batch"+time.Now().Format("150405"))
				nodes := b.Populate(group, 40)
				wait(5 * time.Second)
				b.Do(func() { group.Deleted, b.Groups = true, b.Groups[:1] })
				for _, node := range nodes {
					b.Kill(node)
				}
				wait(15 * time.Second)
				b.expectRemoved(true, nodes...)
			}
			wait(10 * time.Minute)
			return measure()
		}
		early, late := churn(20), churn(100)
		if late.goroutines > early.goroutines || late.series > early.series || late.objects > early.objects+1 || late.heapKB > early.heapKB+300 {
			b.t.Errorf("after 800 removals %+v; after 4,800 %+v", early, late)
		}
	})
}

func TestStepOfTheEnginesClockEndsNoGrace(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.keeper(b.Control).serve(false)
		b.SetState(b.nodes[0], fleet.NodeDown)
		wait(time.Minute)
		b.Do(func() { b.EngineSkew = 2 * time.Hour })
		wait(time.Minute)
		b.Do(func() { b.EngineSkew -= 2 * time.Minute })
		wait(57 * time.Minute)
		b.expectRemoved(false, b.nodes[0])
		wait(5 * time.Minute)
		b.expectRemoved(true, b.nodes[0])
	})
}

func TestStepOfTheEnginesClockMakesNoNodeOldEnoughToBeMissed(t *testing.T) {
	for _, kind := range []sim.Kind{sim.Uniform, sim.AutoScaling} {
		onBed(t, kind, func(b *bed) {
			b.keeper(b.Control).serve(false)
			node := b.Join(b.Launch(b.group, 20))
			wait(time.Minute)
			if kind == sim.Uniform { // it makes the listing add up
				b.Launch(b.group, 21).Surplus = true
			}
			b.Do(func() {
				node.Machine.Unlisted, node.Machine.Detached, b.EngineSkew = true, kind == sim.AutoScaling, 2*time.Hour
			})
			b.SetState(node, fleet.NodeDown)
			wait(2 * time.Minute)
			b.expectRemoved(false, node)
		})
	}
}

func TestStepOfTheEnginesClockRulesOutNoNodesOwnMachine(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.settings.Claims = []string{"web-*"}
		stopped := b.Join(b.Launch(b.group, 20))
		b.Do(func() { stopped.Hostname, stopped.Addr = "web-1", netip.MustParseAddr("10.1.0.250") }) // behind a load balancer
		b.Stop(stopped.Machine)
		b.SetState(stopped, fleet.NodeDown)
		b.keeper(b.Control).serve(false)
		wait(time.Minute)
		b.Do(func() { b.EngineSkew = 2 * time.Hour })
		wait(2 * time.Hour)
		b.expectRemoved(false, stopped)
	})
}

func TestZeroValuesTakeTheDefaults(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.settings.Owner = ""
		k, node := b.keeper(b.Control), b.Join(b.Launch(b.group, 20))
		ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
		defer cancel()
		k.Run(ctx, reconcile.Service{})
		if updates := k.count(func(c sim.Call) bool { return c.Name == "UpdateNode" }); updates != 1 || b.Look(node).Labels[fleet.LabelOwner] != "default" {
			b.t.Errorf("%d updates, and the labels %v", updates, b.Look(node).Labels)
		}
	})
}
