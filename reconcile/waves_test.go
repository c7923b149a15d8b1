package reconcile_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

var onWorkers = []string{"node.role==worker"}

func (b *bed) giveNotice(nodes ...*sim.Node) {
	b.Do(func() {
		b.group.Hooks, b.group.Notice = []string{hook}, true
		for _, node := range nodes {
			if node.Machine.Deleting = b.group.Kind != sim.AutoScaling; !node.Machine.Deleting {
				node.Machine.Lifecycle = sim.Waiting
			}
		}
	})
}

// outageWithin reports whether the service has no running replica at any moment of that time.
func (b *bed) outageWithin(d time.Duration, service string) (outage bool) {
	for end := time.Now().Add(d); time.Now().Before(end); wait(100 * time.Millisecond) {
		b.Do(func() { outage = outage || b.Serving(service) == 0 })
	}
	return outage
}

func (b *bed) expectAvailability(want fleet.Availability, nodes ...*sim.Node) {
	b.t.Helper()
	for _, node := range nodes {
		if got := b.Look(node).Availability; got != want {
			b.t.Errorf("%s is %s, not %s", node.Hostname, got, want)
		}
	}
}

func TestNodesThatLeaveTogetherAreDrainedInWaves(t *testing.T) {
	for _, kind := range []sim.Kind{sim.AutoScaling, sim.Uniform} {
		onBed(t, kind, func(b *bed) {
			b.TaskStart = 10 * time.Second
			web := b.AddReplicated("web", nil, onWorkers, b.nodes[:3]...)
			b.giveNotice(b.nodes[:9]...)
			b.keeper(b.Control).serve(false)
			if b.outageWithin(time.Minute, web) || len(b.Tasks) != 6 {
				t.Errorf("the service was down, or a replica moved twice: it has had %d tasks", len(b.Tasks))
			}
			b.expectAvailability(fleet.Drained, b.nodes[:9]...)
		})
	}
}

func TestTheDeadlineOverridesThePacing(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.AddReplicated("web", nil, onWorkers, b.nodes[:2]...)
		b.giveNotice(b.nodes...) // the replacements fit nowhere
		b.keeper(b.Control).serve(false)
		wait(3 * time.Minute)
		last := b.nodes[slices.IndexFunc(b.nodes, func(n *sim.Node) bool { return b.Look(n).Availability == fleet.Paused })]
		if m := b.machine(last); m.Heartbeats < 17 {
			t.Errorf("the paused node had %d heartbeats", m.Heartbeats)
		}
		wait(time.Minute)
		if b.machine(last).HooksCompleted != 1 {
			t.Error("its hook was not completed in time")
		}
	})
}

func TestAPausedNodeIsGivenBack(t *testing.T) {
	for name, end := range map[string]func(*bed, *keeper){
		"by the cloud": func(b *bed, k *keeper) {
			for _, node := range b.nodes {
				node.Machine.Lifecycle = ""
			}
			k.pass()
		},
		"by release": func(b *bed, k *keeper) { _, _ = k.Release(b.t.Context(), nil, false) },
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.AddReplicated("web", nil, onWorkers, b.nodes[:2]...)
				b.giveNotice(b.nodes...)
				k := b.keeper(b.Control)
				k.pass()
				end(b, k)
				b.expectAvailability(fleet.Active, b.nodes...)
			})
		})
	}
}

func TestAnOnlyReplicaMovesByOneUpdateIfItIsLabelled(t *testing.T) {
	for _, c := range []struct {
		label  string
		update fleet.UpdateState
		forced uint64
	}{{"update", "", 1}, {"", "", 0}, {"update", fleet.UpdatePaused, 0}} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			b.TaskStart = 10 * time.Second
			db := b.AddReplicated("db", map[string]string{fleet.LabelMove: c.label}, onWorkers, b.nodes[0])
			b.Services[0].Update = c.update
			b.giveNotice(b.nodes[0])
			warned := false
			b.keeper(b.Control).serve(false, func(turn *reconcile.Turn) {
				warned = warned || turn.Report != nil && slices.ContainsFunc(turn.Report.Deeds, func(d reconcile.Deed) bool { return strings.Contains(d.Warning, fleet.LabelMove) })
			})
			outage := b.outageWithin(time.Minute, db)
			if b.Services[0].Forced != c.forced || outage != (c.forced == 0) || warned != outage || b.machine(b.nodes[0]).HooksCompleted != 1 {
				t.Errorf("%+v: %d updates, outage %v, warned %v", c, b.Services[0].Forced, outage, warned)
			}
		})
	}
}

func TestADrainSaysWhichJobsAndVolumesItWaitsFor(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.TaskStop = time.Hour
		b.AddService("backup", nil, b.nodes[0])
		b.Services[0].Job, b.Services[0].UsesVolumes, b.Volumes = true, true, []fleet.Volume{{Name: "data", NodeIDs: []string{b.nodes[0].ID}}}
		b.giveNotice(b.nodes[0])
		k := b.keeper(b.Control)
		k.pass()
		rows := k.pass().Nodes
		reason := rows[slices.IndexFunc(rows, func(row reconcile.NodeReport) bool { return row.ID == b.nodes[0].ID })].Reason
		if !strings.Contains(reason, "job backup to finish, volume data to be unpublished") || b.machine(b.nodes[0]).HooksCompleted > 0 {
			t.Error(reason)
		}
	})
}

func TestASpotInterruptionIsDrainedAndItsNodeKeptUntilTheMachineGoes(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		for _, node := range b.nodes {
			node.Machine.Spot = "fulfilled"
		}
		k := b.keeper(b.Control).serve(false)
		b.Do(func() { b.nodes[0].Machine.Spot = "marked-for-stop" })
		wait(17 * time.Second)
		b.expectAvailability(fleet.Drained, b.nodes[0])
		b.expectAvailability(fleet.Active, b.nodes[1:]...)

		k.stop()
		if report := b.keeper(b.Control).failing("SpotStatuses", sim.Refusal(403, "UnauthorizedOperation")).pass(); len(report.Failures()) > 0 || report.Groups[0].Warning == "" {
			t.Errorf("a denied read is to be one warning: %+v", report.Groups)
		}
		b.expectAvailability(fleet.Drained, b.nodes[0])
		b.Stop(b.nodes[0].Machine)
		b.fail(b.nodes[0])
		b.keeper(b.Control).pass()
		b.expectRemoved(false, b.nodes[0])
	})
}

func TestAMachineThatStaysIsDrainedAndThenMadeAvailable(t *testing.T) {
	for waiting, meanwhile := range map[string]string{"ReplacingRootVolume:Wait": "ReplacingRootVolume", "Warmed:Pending:Wait": "Warmed:Stopped"} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			b.group.Hooks = []string{hook}
			node := b.managers(2)[0]
			b.keeper(b.Control).serve(false)
			b.Do(func() { node.Machine.Lifecycle = waiting })
			wait(30 * time.Second)
			if seen := b.Look(node); b.machine(node).HooksCompleted != 1 || seen.InRaft() {
				t.Errorf("%s: it was not demoted, or its hook not completed", waiting)
			}
			b.Do(func() { node.Machine.Lifecycle = meanwhile })
			b.SetState(node, fleet.NodeDown)
			wait(20 * time.Minute)
			b.expectRemoved(false, node)
			b.expectAvailability(fleet.Drained, node)

			b.Do(func() { node.Machine.Lifecycle = "" })
			b.SetState(node, fleet.NodeReady)
			wait(30 * time.Second)
			b.expectAvailability(fleet.Active, node)
		})
	}
}

func TestAReplicaOnAMachineThatIsGoneDoesNotCount(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.AddReplicated("web", nil, onWorkers, b.nodes[:2]...)
		b.Destroy(b.nodes[0].Machine, sim.CauseHealth)
		b.giveNotice(b.nodes[1], b.nodes[2])
		b.keeper(b.Control).pass()
		b.expectAvailability(fleet.Paused, b.nodes[1])
	})
}

func TestUnreadTasksDoNotDefeatTheMoveLabel(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.AddReplicated("db", map[string]string{fleet.LabelMove: "update"}, onWorkers, b.nodes[0])
		b.giveNotice(b.nodes[0])
		b.keeper(b.Control).failing("Tasks", context.DeadlineExceeded).pass()
		b.expectAvailability(fleet.Paused, b.nodes[0])
	})
}

func TestASpotInterruptionEndsAWaitUnderAHook(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.AddReplicated("web", nil, onWorkers, b.nodes[:2]...)
		b.giveNotice(b.nodes...)
		b.keeper(b.Control).pass()
		b.nodes[0].Machine.Spot, b.nodes[1].Machine.Spot = sim.Interrupted, sim.Interrupted
		b.keeper(b.Control).pass()
		b.expectAvailability(fleet.Drained, b.nodes...)
	})
}
