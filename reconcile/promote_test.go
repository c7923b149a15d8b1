package reconcile_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// promoting gives the two managers beside the control node, with promotion on.
func (b *bed) promoting() []*sim.Node {
	b.settings.ManagerGroups = []string{b.group.Name}
	return b.managers(2)
}

// roleChanges records each promotion and demotion, in order.
func (b *bed) roleChanges() *[]fleet.Role {
	var roles []fleet.Role
	b.OnWrite = func(w sim.Write) {
		if w.Spec != nil && w.Spec.Role != w.Node.Role {
			roles = append(roles, w.Spec.Role)
		}
	}
	return &roles
}

func (b *bed) expectRoles(got *[]fleet.Role, want ...fleet.Role) {
	b.t.Helper()
	if b.Do(func() {}); !slices.Equal(*got, want) {
		b.t.Errorf("the roles that were written are %v, not %v", *got, want)
	}
}

func TestADeadManagerGoesAndThenAWorkerIsPromoted(t *testing.T) {
	for _, kind := range []sim.Kind{sim.Uniform, sim.Flexible, sim.AutoScaling} {
		onBed(t, kind, func(b *bed) {
			b.Kill(b.promoting()[0])
			roles := b.roleChanges()
			wait(time.Minute)
			if kind != sim.AutoScaling {
				if report := b.keeper(b.Control).failing("Interfaces", sim.Refusal(403, "AuthorizationFailed")).pass(); len(report.Failures()) > 0 || report.Groups[0].Warning == "" {
					t.Errorf("an install with its old permissions is to go on, with a warning: %+v", report.Groups)
				}
				b.expectRoles(roles, fleet.Worker)
			}
			b.keeper(b.Control).pass()
			b.expectRoles(roles, fleet.Worker, fleet.Manager)
		})
	}
}

func TestAManagerIsRetiredAfterItsReplacementIsPromoted(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		old, roles := b.promoting()[0], b.roleChanges()
		if _, err := b.keeper(b.Control).Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{old.ID}, Wait: time.Minute}); err != nil {
			t.Fatal(err)
		}
		b.expectRemoved(true, old)
		b.expectRoles(roles, fleet.Manager, fleet.Worker)
	})
}

func TestAFailedPromotionStopsOthersUntilItsNodeIsReachable(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.promoting()
		b.settings.ManagerCount = 5
		for _, node := range b.nodes {
			node.Machine.Blocked = true
		}
		roles, k := b.roleChanges(), b.keeper(b.Control).serve(false)
		wait(10 * time.Minute)
		b.expectRoles(roles, fleet.Manager)
		if alerts := k.lastTurn().Report.Alerts; len(alerts) != 1 {
			t.Errorf("the alerts are %+v", alerts)
		}
		b.Do(func() {
			for _, node := range b.nodes {
				node.Machine.Blocked = false
			}
		})
		wait(3 * time.Minute)
		b.expectRoles(roles, fleet.Manager, fleet.Manager)
	})
}

func TestAStandbyTellsOfTheQuorumAfterThirtySeconds(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		managers := b.managers(2)
		b.keeper(b.Control).serve(false).stop()
		b.keeper(managers[1]).serve(false)
		standby := b.keeper(b.Control).serve(false)
		expect := func(after time.Duration, want string) {
			t.Helper()
			wait(after)
			if q := standby.lastTurn().Quorum; fmt.Sprint(q.LossesTolerated(), q.AtRisk, q.Lost) != want {
				t.Errorf("got %+v, want %s", q, want)
			}
		}
		expect(0, "1 false false")
		b.SetState(managers[0], fleet.NodeDown)
		expect(29*time.Second, "0 false false")
		expect(7*time.Second, "0 true false")
		b.SetState(managers[1], fleet.NodeDown)
		expect(29*time.Second, "0 true false")
		expect(15*time.Second, "0 true true")
		b.SetState(managers[0], fleet.NodeReady)
		b.SetState(managers[1], fleet.NodeReady)
		expect(15*time.Second, "1 false false")
	})
}

// Two managers leave together: that takes labels, pauses, a forced update, waves, promotions and demotions.
func TestAReplacementSurvivesACrashAtEachWrite(t *testing.T) {
	for _, after := range []bool{false, true} {
		write := 1
		for crashed := true; crashed; write++ {
			onBed(t, sim.AutoScaling, func(b *bed) {
				leaving := b.promoting()
				web := b.AddReplicated("web", nil, nil, leaving...)
				db := b.AddReplicated("db", map[string]string{fleet.LabelMove: "update"}, nil, leaving[0])
				b.group.Tags, b.settings.DrainTimeout = map[string]string{"nodekeeper.label.tier": "web"}, time.Hour
				b.giveNotice(leaving...)
				roles, k := b.roleChanges(), b.keeper(b.Control)
				hasCrashed := k.crashAt(write, after)
				_, _ = k.Settle(b.t.Context(), reconcile.Options{}, 45*time.Second)
				crashed = hasCrashed()
				for range 10 {
					b.keeper(b.Control).pass()
					if b.outageWithin(time.Second, web) || b.outageWithin(time.Second, db) {
						t.Errorf("write %d: a service was down", write)
					}
					wait(time.Minute)
					b.cloudsGoOn()
				}
				b.expectRemoved(true, leaving...)
				slices.Sort(*roles)
				if b.expectRoles(roles, fleet.Manager, fleet.Manager, fleet.Worker, fleet.Worker); b.Services[1].Forced > 1 || b.Look(b.nodes[9]).Labels["tier"] != "web" {
					t.Errorf("write %d: %d forced updates, and the labels %v", write, b.Services[1].Forced, b.Look(b.nodes[9]).Labels)
				}
			})
		}
		if write < 30 {
			t.Errorf("only %d writes were tried", write)
		}
	}
}

// allLeave makes three managers, gives all of them notice, and takes the control node out of raft.
func (b *bed) allLeave(lifecycle string) []*sim.Node {
	b.settings.ManagerGroups, b.group.Hooks, b.group.Desired = []string{b.group.Name}, []string{hook}, 3
	managers := b.managers(3)
	for _, worker := range b.nodes[3:] {
		b.Kill(worker)
	}
	if err := b.Connect(managers[0]).UpdateNode(b.t.Context(), b.Control.ID, b.Control.Version, fleet.Spec{Role: fleet.Worker, Availability: fleet.Drained}); err != nil {
		b.t.Fatal(err)
	}
	wait(time.Minute)
	for _, node := range managers {
		node.Machine.Lifecycle = lifecycle
	}
	return managers
}

func TestManagersKeepTheirHooksAndTheirLastReplicaWhileTheyWait(t *testing.T) {
	for name, fault := range map[string]func(*bed, *keeper){
		"no fault": func(*bed, *keeper) {},
		"EC2 hangs": func(_ *bed, k *keeper) {
			k.slow(time.Hour, func(call sim.Call) bool { return call.Name == "Instances" })
		},
		"a new holder cannot read EC2": func(b *bed, k *keeper) {
			k.stop()
			b.keeper(b.nodes[0]).failing("Instances", sim.Refusal(403, "Denied")).serve(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				managers := b.allLeave(sim.Waiting)
				proxy := b.AddReplicated("proxy", nil, []string{"node.role==manager"}, managers...)
				fault(b, b.keeper(managers[0]).serve(false))
				if b.outageWithin(10*time.Minute, proxy) {
					t.Error("the service was down")
				}
				for _, node := range managers {
					if m := b.machine(node); m.Heartbeats < 55 || m.HooksCompleted > 0 {
						t.Errorf("%s had %d heartbeats, and %d completions", node.Hostname, m.Heartbeats, m.HooksCompleted)
					}
				}
			})
		})
	}
}

func TestManagersWhoseMachinesStayDoNotAllGo(t *testing.T) {
	for lifecycle, want := range map[string]int{"ReplacingRootVolume:Wait": 1, "Warmed:Pending:Wait": 0} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			managers := b.allLeave(lifecycle)
			b.keeper(managers[0]).serve(false)
			wait(20 * time.Minute)
			if gone := slices.DeleteFunc(slices.Clone(managers), func(n *sim.Node) bool { return b.machine(n).HooksCompleted == 0 }); len(gone) != want {
				t.Errorf("%s: %d managers were let go", lifecycle, len(gone))
			}
		})
	}
}

func TestAPromotionThatWasNotWrittenLeavesNoRecord(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.promoting()
		b.settings.ManagerCount = 5
		b.keeper(b.Control).failing("UpdateNode", fleet.ErrConflict).pass()
		if record, err := store.ReadPromotion(b.t.Context(), b.Connect(b.Control)); record != nil || err != nil {
			t.Errorf("%+v, %v", record, err)
		}
	})
}
