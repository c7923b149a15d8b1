package reconcile_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// slow has the calls that pass the test answer late, with what was true when they were made.
func (k *keeper) slow(delay time.Duration, test func(sim.Call) bool) *keeper {
	return k.intercept(func(call sim.Call, proceed func() error) error {
		err := proceed()
		if call.Cloud && test(call) && !cloud.Sleep(call.Context, delay) {
			return call.Context.Err()
		}
		return err
	})
}

func listingOf(g *sim.Group) func(sim.Call) bool {
	return func(call sim.Call) bool { return call.Name == "SetVMs" && call.About == g.SetID() }
}

func (k *keeper) group(name string) (found reconcile.GroupReport) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, group := range k.turn.Report.Groups {
		if group.Name == name {
			found = group
		}
	}
	return found
}

func TestHangingSetDelaysOnlyItsOwnNodes(t *testing.T) {
	for _, fromTheStart := range []bool{false, true} {
		onBed(t, sim.Uniform, func(b *bed) {
			batch := b.AddGroup(sim.Uniform, "batch")
			others, k := b.Populate(batch, 2), b.keeper(b.Control)
			if !fromTheStart {
				k.serve(false)
			}
			if k.slow(time.Hour, listingOf(batch)); fromTheStart {
				k.serve(false)
			}
			b.Kill(others[0])
			b.Kill(b.nodes[0])
			joined := b.Join(b.Launch(b.group, 20))
			wait(12 * time.Second)
			b.expectRemoved(true, b.nodes[0])
			b.expectRemoved(false, others[0])
			if adopted := b.Look(joined); !adopted.Adopted() || k.group("batch").ReadingSeconds < 5 || k.group("agents").ReadingSeconds > 0 {
				b.t.Errorf("the new node has %v, and the groups are %+v and %+v", adopted.Labels, k.group("batch"), k.group("agents"))
			}
			stopping := time.Now()
			if k.stop(); time.Since(stopping) > 0 {
				b.t.Error("stopping waited for the cloud")
			}
		})
	}
}

func TestReadingThatBeganBeforeANodeWentDownDoesNotRemoveIt(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.settings.Rules[policy.ScaledIn] = policy.Rule{Action: policy.Remove}
		node := b.nodes[0]
		k := b.keeper(b.Control).serve(false).slow(8*time.Second, listingOf(b.group))
		b.Destroy(node.Machine, sim.CauseScaleIn)
		b.Join(b.Launch(b.group, 20)) // which starts a read
		wait(2 * time.Second)
		restored := b.Launch(b.group, 0)
		b.Do(func() { node.Machine = restored })
		b.SetState(node, fleet.NodeDown)
		wait(time.Minute)
		if b.expectRemoved(false, node); k.count(listingOf(b.group)) < 3 {
			b.t.Error("the set was not read again")
		}
	})
}

func TestSlowListingIsCheckedBeforeAFailedNodeGoes(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.fail(b.nodes[0])
		b.fail(b.nodes[1])
		time.AfterFunc(time.Second, func() { b.Stop(b.nodes[1].Machine) })
		b.keeper(b.Control).slow(time.Minute, listingOf(b.group)).pass()
		b.expectRemoved(true, b.nodes[0])
		b.expectRemoved(false, b.nodes[1])
	})
}

func TestSlowListingIsCheckedForARestoredDisksVMToo(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.Kill(b.nodes[0])
		restored := b.Launch(b.group, 0)
		time.Sleep(2 * time.Hour)
		time.AfterFunc(time.Second, func() { b.Stop(restored) })
		b.keeper(b.Control).slow(time.Minute, listingOf(b.group)).pass()
		b.expectRemoved(false, b.nodes[0])
	})
}

func ignored(s fleet.Spec) fleet.Spec {
	return s.WithLabels(map[string]string{fleet.LabelIgnore: "true"})
}

func TestNodeThatIsIgnoredDuringASlowListingStays(t *testing.T) {
	for _, deadManagers := range []int{0, 1} { // a manager's step reads the nodes again, but only for itself
		onBed(t, sim.Uniform, func(b *bed) {
			worker := b.nodes[5]
			for _, manager := range b.managers(2)[:deadManagers] {
				b.Kill(manager)
			}
			b.Kill(worker)
			time.Sleep(time.Minute)
			time.AfterFunc(time.Second, func() { b.Edit(worker, ignored) })
			began := time.Now()
			firstListing := func(c sim.Call) bool { return listingOf(b.group)(c) && time.Since(began) < time.Second }
			b.keeper(b.Control).slow(2*time.Minute, firstListing).pass()
			b.expectRemoved(false, worker)
		})
	}
}

func TestNodeStaysIfItsNamesakeComesBackDuringASlowListing(t *testing.T) {
	for _, comesBack := range []bool{false, true} {
		onBed(t, sim.Uniform, func(b *bed) {
			unadopted := b.Join(b.Launch(b.group, 20))
			member := b.Join(&sim.Machine{Hostname: unadopted.Hostname, Addr: unadopted.Addr})
			b.Edit(member, ignored)
			b.SetState(member, fleet.NodeDown)
			b.Kill(unadopted)
			time.Sleep(time.Minute)
			if comesBack {
				time.AfterFunc(time.Second, func() { b.SetState(member, fleet.NodeReady) })
			}
			began := time.Now()
			firstListing := func(c sim.Call) bool { return listingOf(b.group)(c) && time.Since(began) < time.Second }
			b.keeper(b.Control).slow(2*time.Minute, firstListing).pass()
			b.expectRemoved(!comesBack, unadopted)
		})
	}
}

func TestTasksAreReadAgainAfterASlowDemotion(t *testing.T) {
	for _, overtaken := range []bool{false, true} {
		onBed(t, sim.Uniform, func(b *bed) {
			b.RaftExit = 10 * time.Second
			dead, joined := b.managers(2)[0], b.Join(b.Launch(b.group, 20))
			b.Kill(dead)
			time.Sleep(time.Minute)
			time.AfterFunc(5*time.Second, func() {
				if b.FinishJobs(joined); overtaken {
					b.Edit(dead, ignored)
				}
			})
			b.keeper(b.Control).pass()
			if b.expectRemoved(!overtaken, dead); b.Evictions > 0 {
				t.Error("an adoption that was decided before the demotion evicted a task")
			}
		})
	}
}

func TestADrainDoesNotWaitForASlowDemotion(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.RaftExit, b.group.Hooks = 10*time.Second, []string{hook}
		b.Kill(b.managers(2)[0])
		time.Sleep(time.Minute)
		leaving := b.nodes[9]
		leaving.Machine.Lifecycle = sim.Waiting
		time.AfterFunc(5*time.Second, func() {
			if b.Look(leaving).Availability != fleet.Drained {
				t.Error("its drain.timeout runs, and it is not drained")
			}
		})
		b.keeper(b.Control).pass()
		time.Sleep(5 * time.Second)
	})
}

func TestNobodyIsPromotedOnASlowListing(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.settings.ManagerGroups, b.group.Notice = []string{b.group.Name}, true
		b.managers(1)
		time.AfterFunc(time.Second, func() {
			for _, node := range b.nodes[1:] {
				b.Do(func() { node.Machine.Deleting = true })
			}
		})
		b.keeper(b.Control).slow(2*time.Minute, listingOf(b.group)).pass()
		for _, node := range b.nodes[1:] {
			if b.Look(node).Role == fleet.Manager {
				t.Errorf("%s was promoted two minutes after its VM began to be deleted", node.Hostname)
			}
		}
	})
}

func TestAReadThatOutlastsTheLockStopsNoOtherStep(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.settings.Rules[policy.Failed] = policy.Rule{Action: policy.Repair, Grace: time.Hour}
		other := b.Populate(b.AddGroup(sim.Uniform, "batch"), 2)
		b.keeper(b.Control).pass()
		b.fail(b.nodes[0])
		time.AfterFunc(time.Minute, func() { b.Kill(other[0]) })
		report := b.keeper(b.Control).slow(time.Minute, listingOf(b.group)).pass()
		if b.expectRemoved(true, other[0]); b.machine(b.nodes[0]).Repairs > 0 || len(report.Errors) == 0 {
			t.Errorf("the repair must wait, and the report say why: %v", report.Errors)
		}
	})
}

func TestChurnStaysInsideAzuresLimitAndReadsNoOtherSet(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		quiet := b.AddGroup(sim.Uniform, "quiet")
		b.Populate(quiet, 2)
		k := b.keeper(b.Control).serve(false)
		counts := map[string]int{}
		k.intercept(func(call sim.Call, proceed func() error) error {
			b.Do(func() { counts[call.Name+call.About]++ })
			return proceed()
		})
		var last *sim.Node
		for number := range 180 {
			last = b.Join(b.Launch(b.group, 20+number))
			wait(time.Second)
		}
		wait(10 * time.Second)
		if node := b.Look(last); counts["SetVMs"+b.group.SetID()] > 30+3*10 || counts["SetVMs"+quiet.SetID()] > 0 || !node.Adopted() {
			b.t.Errorf("%d and %d listings; the last node has %v", counts["SetVMs"+b.group.SetID()], counts["SetVMs"+quiet.SetID()], node.Labels)
		}
	})
}

// drainSlowly gives a hooked instance notice, with a task that outlasts the test.
func (b *bed) drainSlowly(timeout time.Duration) *keeper {
	b.group.Hooks, b.group.HookTimeout, b.TaskStop, b.settings.DrainTimeout = []string{hook}, timeout, 24*time.Hour, time.Hour
	b.AddService("web", nil, b.nodes[0])
	b.nodes[0].Machine.Lifecycle = sim.Waiting
	return b.keeper(b.Control).serve(false)
}

func TestHeartbeatsGoAtAThirdOfTheTimeout(t *testing.T) {
	for name, trouble := range map[string]func(k *keeper){
		"no trouble":  func(*keeper) {},
		"a pause":     func(k *keeper) { k.bed.pause() },
		"EC2 fails":   func(k *keeper) { k.failing("Instances", sim.Refusal(http.StatusForbidden, "Denied")) },
		"EC2 hangs":   func(k *keeper) { k.slow(time.Hour, func(c sim.Call) bool { return c.Name == "Instances" }) },
		"passes fail": func(k *keeper) { k.failing("Nodes", context.DeadlineExceeded) },
	} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			trouble(b.drainSlowly(90 * time.Second))
			if wait(5 * time.Minute); b.machine(b.nodes[0]).Heartbeats != 11 {
				b.t.Errorf("%s: %d heartbeats", name, b.machine(b.nodes[0]).Heartbeats)
			}
		})
	}
}

func TestHeartbeatsEndWithTheLeaseOrTheDrain(t *testing.T) {
	for name, end := range map[string]func(b *bed, k *keeper){
		"the lease": func(_ *bed, k *keeper) { k.failing("RelabelRecord", context.DeadlineExceeded) },
		"the drain": func(b *bed, _ *keeper) {
			b.Edit(b.nodes[0], func(s fleet.Spec) fleet.Spec { s.Availability = fleet.Active; return s })
		},
	} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			end(b, b.drainSlowly(30*time.Second))
			wait(30 * time.Second)
			before := b.machine(b.nodes[0]).Heartbeats
			if wait(time.Minute); before == 0 || b.machine(b.nodes[0]).Heartbeats != before {
				b.t.Errorf("after %s: %d heartbeats, then %d", name, before, b.machine(b.nodes[0]).Heartbeats)
			}
		})
	}
}

func TestZoneOutageStopsOnlyThatZonesDrains(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks, b.ZoneDown, b.nodes[1].Machine.Zone = []string{hook}, "b", "b"
		b.nodes[0].Machine.Lifecycle = sim.Waiting
		b.Kill(b.nodes[2])
		b.fail(b.nodes[3])
		k := b.keeper(b.Control).serve(false)
		wait(time.Minute)
		if b.expectRemoved(false, b.nodes...); b.machine(b.nodes[0]).HooksCompleted != 1 || !strings.Contains(k.group("agents").Error, "Unavailable") {
			b.t.Errorf("%+v, %+v", b.machine(b.nodes[0]), k.group("agents"))
		}
	})
}

func TestManagerBehindALoadBalancerKeepsItsSeatUntilItsTasksHaveMoved(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		node := b.managers(2)[0]
		b.group.Hooks, b.TaskStop, node.Machine.Lifecycle = []string{hook}, time.Minute, "Terminating"
		b.AddService("web", nil, node)
		b.keeper(b.Control).serve(false)
		if now := b.Look(node); now.Availability != fleet.Drained || now.Role != fleet.Manager {
			b.t.Errorf("before the hook it is %+v", now.Spec)
		}
		wait(6 * time.Minute)
		b.Do(func() { node.Machine.Lifecycle = sim.Waiting })
		if wait(20 * time.Second); b.machine(node).HooksCompleted != 1 || b.Look(node).Role != fleet.Worker {
			b.t.Error("the hook that came later was not completed")
		}
	})
}

func TestFailedDeleteDoesNotUndoADrainAtOnce(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		node := b.nodes[0]
		b.group.Notice, node.Machine.Deleting = true, true
		b.keeper(b.Control).serve(false)
		for range 5 {
			b.Do(func() { node.Machine.Deleting, node.Machine.Failed = !node.Machine.Deleting, true })
			if wait(2 * time.Minute); b.Look(node).Availability != fleet.Drained {
				b.t.Fatal("the drain was undone between two tries")
			}
		}
		if wait(30 * time.Minute); b.Look(node).Availability != fleet.Active {
			b.t.Error("it stays drained, though Azure has given up")
		}
	})
}

func TestWeightedGroupMayStayAboveItsDesiredSize(t *testing.T) {
	group := fleet.Group{Desired: 5, Instances: []fleet.Instance{{Weight: 4}, {Weight: 2}}}
	if group.Surplus() {
		t.Error("six units are the least that make five")
	}
	if group.Desired = 4; !group.Surplus() {
		t.Error("the lighter instance is one too many")
	}
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.nodes[0].Machine.Weight, b.group.Minimum = 4, 10
		if _, err := b.keeper(b.Control).Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{b.nodes[0].ID}, Cascade: true}); err == nil || !strings.Contains(err.Error(), "to 9") {
			b.t.Errorf("a cascade from 13 units to 9, with a minimum of 10: %v", err)
		}
	})
}

func TestAStepThatNeedsTwoSlowGroupsIsTaken(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		other := b.AddGroup(sim.Uniform, "blue")
		other.Prefix = b.group.Prefix
		b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
			err := proceed()
			if call.Name == "SetVMs" {
				cloud.Sleep(call.Context, map[bool]time.Duration{true: 6 * time.Second, false: 1500 * time.Millisecond}[call.About == other.SetID()])
			}
			return err
		}).serve(false)
		wait(time.Minute)
		dead := b.Join(b.Launch(b.group, 21))
		b.Kill(dead)
		wait(2 * time.Minute)
		b.expectRemoved(true, dead)
	})
}

func TestADiskThatWasRestoredInANewSetKeepsItsNode(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.keeper(b.Control).serve(false)
		wait(20 * time.Second)
		node, newSet := b.nodes[0], b.AddGroup(sim.Uniform, "green")
		b.Do(func() { newSet.Prefix = b.group.Prefix })
		b.Launch(newSet, 0)
		b.Kill(node)
		wait(2 * time.Minute)
		b.expectRemoved(false, node)
	})
}

func TestARenamedGuestOfASlowSetIsNotPresumedGone(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		other := b.AddGroup(sim.Flexible, "batch")
		b.keeper(b.Control).serve(false).slow(time.Hour, listingOf(other))
		machine := b.Launch(other, 9)
		b.Do(func() { machine.Hostname = "agents00000Z" })
		node := b.Join(machine)
		wait(5 * time.Second)
		b.SetState(node, fleet.NodeDown)
		wait(100 * time.Second)
		b.expectRemoved(false, node)
	})
}

func TestAnOldListingOfNeighboursDelaysNoRemoval(t *testing.T) {
	onBed(t, sim.Flexible, func(b *bed) {
		b.settings.Claims = []string{"agents*"}
		b.Populate(b.AddGroup(sim.Flexible, "batch"), 2)
		b.keeper(b.Control).serve(false)
		b.Join(b.Launch(b.group, 20))
		wait(10 * time.Second)
		b.Kill(b.nodes[0])
		wait(15 * time.Second)
		b.expectRemoved(true, b.nodes[0])
	})
}

func TestNeighboursAreListedAgainWhileTheNodesOwnSetIsChanging(t *testing.T) {
	onBed(t, sim.Flexible, func(b *bed) {
		b.settings.Claims = []string{"agents*"}
		b.Populate(b.AddGroup(sim.Flexible, "batch"), 2)
		b.keeper(b.Control).serve(false)
		unlisted := b.Launch(b.group, 20)
		b.Do(func() { unlisted.Unlisted = true })
		b.SetState(b.Join(unlisted), fleet.NodeDown)
		wait(10 * time.Second)
		b.Kill(b.nodes[0])
		wait(15 * time.Second)
		b.expectRemoved(true, b.nodes[0])
	})
}

func TestHangingHeartbeatsDelayNoOtherGroup(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		other := b.AddGroup(sim.AutoScaling, "batch")
		leaving := append(b.Populate(other, 40), b.nodes[0])
		other.Hooks, b.group.Hooks, b.TaskStop, b.settings.DrainTimeout = []string{hook}, []string{hook}, 24*time.Hour, time.Hour
		k := b.keeper(b.Control)
		k.pass()
		b.AddService("web", nil, append(leaving, b.nodes[1])...)
		for _, node := range leaving {
			node.Machine.Lifecycle = sim.Waiting
		}
		k.serve(false).slow(time.Hour, func(call sim.Call) bool { return call.Name == "ExtendHook" && call.About != b.nodes[0].Machine.ID })
		wait(5 * time.Minute)
		if sent := b.machine(b.nodes[0]).Heartbeats; sent < 29 {
			t.Errorf("%d heartbeats in five minutes, and one is due every ten seconds", sent)
		}
	})
}

func TestHeartbeatsOutlastAnUnreadCloudBesideTheMachinesOldNode(t *testing.T) {
	for i := range 4 { // the two ids sort either way
		onBed(t, sim.AutoScaling, func(b *bed) {
			b.settings.Rules[policy.Superseded] = policy.Rule{Action: policy.None}
			b.SetState(b.nodes[i], fleet.NodeDown)
			b.nodes[0] = b.Join(b.nodes[i].Machine)
			b.keeper(b.Control).pass()
			b.drainSlowly(30*time.Second).failing("Instances", sim.Refusal(403, "Denied"))
			wait(5 * time.Minute)
			if sent := b.machine(b.nodes[0]).Heartbeats; sent < 29 {
				t.Errorf("node %d: %d heartbeats in five minutes", i, sent)
			}
		})
	}
}

func TestAReadingThatGrowsOldDuringThePassIsNotActedOn(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.fail(b.nodes[0])
		b.RaftExit = 20 * time.Second
		for _, manager := range b.nodes[1:5] {
			b.Promote(manager)
		}
		b.Kill(b.nodes[1])
		b.Kill(b.nodes[2])
		time.Sleep(time.Minute)
		time.AfterFunc(time.Second, func() { b.Stop(b.nodes[0].Machine) })
		b.keeper(b.Control).pass()
		b.expectRemoved(true, b.nodes[1:3]...)
		b.expectRemoved(false, b.nodes[0])
	})
}
