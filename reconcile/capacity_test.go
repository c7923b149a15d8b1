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
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// deploy adds a service that runs on the workers, each of which has 8 GiB.
func (b *bed) deploy(name string, replicas int, gib int64, changes ...func(*fleet.Service)) string {
	service := fleet.Service{Name: name, Replicas: replicas, Constraints: []string{"node.role==worker"}}
	service.Needs.Reserved, service.Details.Image = fleet.Resources{"memory": gib << 30}, name
	for _, change := range changes {
		change(&service)
	}
	id := b.Deploy(service)
	wait(5 * time.Second)
	return id
}

func (b *bed) scales(least, greatest int) {
	b.settings.Scale.Groups = []policy.GroupLimits{{Name: b.group.Name, Least: least, Greatest: greatest}}
}

func (b *bed) expectResizes(want ...int) {
	b.t.Helper()
	b.Do(func() {
		if !slices.Equal(b.group.Resizes, want) {
			b.t.Errorf("the group was set to %v, want %v", b.group.Resizes, want)
		}
	})
}

func (b *bed) boot() {
	for _, machine := range b.Fill(b.group) {
		b.Join(machine)
	}
}

func (b *bed) deleted() (count int) {
	for _, node := range b.nodes {
		if b.machine(node).Deleting {
			count++
		}
	}
	return count
}

// edit is an operator's change of a node.
func (b *bed) edit(node *sim.Node, availability fleet.Availability, labels map[string]string) {
	b.t.Helper()
	seen := b.Look(node)
	spec := seen.WithLabels(labels)
	spec.Availability = availability
	if err := b.Connect(b.Control).UpdateNode(b.t.Context(), node.ID, seen.Version, spec); err != nil {
		b.t.Fatal(err)
	}
}

func classOf(report *reconcile.Report, node *sim.Node) policy.Class {
	return report.Nodes[slices.IndexFunc(report.Nodes, func(row reconcile.NodeReport) bool { return row.ID == node.ID })].Class
}

func TestRetirementThatWouldHarmAServiceIsRefused(t *testing.T) {
	for want, change := range map[string]func(*fleet.Service){
		"may fit nowhere":   func(s *fleet.Service) { s.Needs.Reserved["memory"] = 5 << 30 },
		"restart condition": func(s *fleet.Service) { s.Restart.Never = true },
		"writable volume":   func(s *fleet.Service) { s.WritesLocally = true },
	} {
		onBed(t, sim.Uniform, func(b *bed) {
			b.deploy("web", 10, 1, change)
			k, order := b.keeper(b.Control), reconcile.Retirement{NodeIDs: []string{b.nodes[0].ID}, Cascade: true, Wait: time.Minute}
			_, err := k.Retire(b.t.Context(), order)
			if _, refused := errors.AsType[*reconcile.Refusal](err); !refused || !strings.Contains(err.Error(), want) || k.count(writes) > 0 {
				b.t.Errorf("want %q and no write, got %v", want, err)
			}
			order.Force = true
			if _, err := k.Retire(b.t.Context(), order); err != nil || b.deleted() != 1 {
				b.t.Errorf("with force: %v, and %d deleted", err, b.deleted())
			}
		})
	}
}

func TestRetirementIsRefusedIfTheTasksCannotBeRead(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		_, err := b.keeper(b.Control).failing("Tasks", errors.New("too slow")).Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{b.nodes[0].ID}})
		if _, refused := errors.AsType[*reconcile.Refusal](err); !refused {
			b.t.Errorf("got %v", err)
		}
	})
}

func TestNoticeWarnsOfWhatARetirementWouldRefuse(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.deploy("web", 10, 5)
		b.Do(func() { b.nodes[0].Machine.Deleting = true })
		deeds := b.keeper(b.Control).pass().Deeds
		if len(deeds) == 0 || deeds[0].Step != policy.StepDrain || !strings.Contains(deeds[0].Warning, "1 task of web may fit nowhere") {
			b.t.Errorf("%+v", deeds)
		}
	})
}

func TestReplacementWaitsForItsNodeOrIsUndone(t *testing.T) {
	for _, joins := range []bool{true, false} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			b.group.Minimum = 10
			b.scales(10, 11)
			web := b.deploy("web", 10, 5)
			if _, err := b.keeper(b.Control).Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{b.nodes[0].ID}, Replace: true}); err != nil {
				b.t.Fatal(err)
			}
			b.keeper(b.Control).serve(false)
			wait(10 * time.Minute)
			b.expectAvailability(fleet.Paused, b.nodes[0])
			if joins {
				b.boot()
			}
			wait(6 * time.Minute)
			b.expectResizes(11)
			if b.machine(b.nodes[0]).Deleting != joins || len(b.Spread(web)) != 10 {
				b.t.Errorf("joins %v: %d deleted, and web is at %v", joins, b.deleted(), b.Spread(web))
			}
			if !joins {
				b.expectAvailability(fleet.Active, b.nodes[0])
			}
		})
	}
}

func (b *bed) maintain(node *sim.Node, length time.Duration) error {
	_, err := b.keeper(b.Control).Maintain(b.t.Context(), reconcile.Maintenance{NodeID: node.ID, For: length, Wait: time.Minute})
	return err
}

func TestMaintainedNodeMayBeDownUntilItsTimeIsUp(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		late, lost := b.nodes[0], b.nodes[1]
		for _, node := range []*sim.Node{late, lost} {
			if err := b.maintain(node, 3*time.Hour); err != nil {
				b.t.Fatal(err)
			}
			b.SetState(node, fleet.NodeDown)
		}
		k := b.keeper(b.Control).serve(false)
		wait(170 * time.Minute)
		if class := classOf(k.lastTurn().Report, late); class != policy.Maintenance {
			b.t.Errorf("it is %s", class)
		}
		wait(time.Hour) // the grace of a failed node starts only at the end
		b.expectRemoved(false, late, lost)
		b.SetState(late, fleet.NodeReady)
		wait(20 * time.Minute)
		b.expectAvailability(fleet.Active, late)
		b.expectRemoved(true, lost)
	})
}

func TestMaintenanceEndsWithTheMachineOrWhenItIsDone(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		if err := errors.Join(b.maintain(b.nodes[0], time.Hour), b.maintain(b.nodes[1], time.Hour), b.maintain(b.nodes[1], 0)); err != nil {
			b.t.Fatal(err)
		}
		b.expectAvailability(fleet.Active, b.nodes[1])
		b.Kill(b.nodes[0])
		wait(time.Minute)
		b.keeper(b.Control).pass()
		b.expectRemoved(true, b.nodes[0])
	})
}

func TestMaintainedManagerKeepsItsSeatAndTheOthersTheirs(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		managers := b.managers(2)
		b.settings.ManagerGroups = []string{b.group.Name}
		if err := b.maintain(managers[0], time.Hour); err != nil {
			b.t.Fatal(err)
		}
		if err := b.maintain(managers[1], time.Hour); !errors.Is(err, policy.ErrNoVoteToSpare) {
			b.t.Errorf("a second manager: %v", err)
		}
		if deeds := b.keeper(b.Control).pass().Deeds; len(deeds) > 0 {
			b.t.Errorf("%+v", deeds)
		}
	})
}

func TestSickNodesArePausedOnceAndOnlyAFew(t *testing.T) {
	for sick, want := range map[int]fleet.Availability{1: fleet.Paused, 4: fleet.Active} {
		onBed(t, sim.Uniform, func(b *bed) {
			b.settings.PauseSick = true
			for _, node := range b.nodes[:sick] {
				node.Machine.DiskFull = true
			}
			b.deploy("web", 10, 1)
			b.deploy("api", 10, 1)
			k := b.keeper(b.Control).serve(false)
			wait(4 * time.Minute)
			b.expectAvailability(want, b.nodes[0])
			b.edit(b.nodes[0], fleet.Active, nil)
			wait(4 * time.Minute)
			b.expectAvailability(fleet.Active, b.nodes[0])
			if report := k.lastTurn().Report; classOf(report, b.nodes[0]) != policy.Sick || len(report.Alerts) != sick {
				b.t.Errorf("%+v", report.Alerts)
			}
		})
	}
}

func TestGroupGrowsOnceAndOnTime(t *testing.T) {
	for _, kind := range []sim.Kind{sim.Uniform, sim.AutoScaling} {
		onBed(t, kind, func(b *bed) {
			b.scales(1, 20)
			first := b.keeper(b.Control).serve(false)
			web := b.deploy("web", 25, 3)
			wait(4 * time.Second)
			b.expectResizes()
			wait(2 * time.Second)
			b.expectResizes(13)
			first.stop()
			b.keeper(b.Control).serve(false)
			wait(5 * time.Minute)
			b.boot()
			wait(5 * time.Minute)
			b.expectResizes(13)
			if spread := b.Spread(web); len(spread) != 13 {
				b.t.Errorf("web is at %v", spread)
			}
		})
	}
}

func TestScalingOutDoesNotRunAway(t *testing.T) {
	for name, launch := range map[string]func(b *bed){
		"no machine comes": func(*bed) {},
		"no node joins":    func(b *bed) { b.Fill(b.group) },
		"the node joins drained": func(b *bed) {
			for _, machine := range b.Fill(b.group) {
				b.Scale(b.Services[0].ID, 10)
				b.edit(b.Join(machine), fleet.Drained, nil)
				b.Scale(b.Services[0].ID, 11)
			}
		},
		"the node is unlike the others": func(b *bed) {
			for _, machine := range b.Fill(b.group) {
				b.Scale(b.Services[0].ID, 10)
				b.edit(b.Join(machine), fleet.Active, map[string]string{"odd": "yes", fleet.LabelScale: "false"})
				b.Scale(b.Services[0].ID, 11)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.scales(1, 20)
				b.deploy("web", 11, 5, func(s *fleet.Service) { s.Constraints = append(s.Constraints, "node.labels.odd!=yes") })
				k := b.keeper(b.Control).serve(false)
				for range 12 {
					wait(5 * time.Minute)
					launch(b)
				}
				b.expectResizes(11)
				if pending := k.lastTurn().Report.Pending; len(pending) != 1 || !strings.Contains(pending[0].Lacks, "memory") || pending[0].Remedy == "" {
					b.t.Errorf("%+v", pending)
				}
			})
		})
	}
}

func TestRefusalBacksOffAndIsReported(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.scales(1, 20)
		b.group.Quota = 10
		b.deploy("web", 11, 5)
		var failures []string
		b.keeper(b.Control).serve(false, func(turn *reconcile.Turn) {
			if turn.Report != nil {
				for _, deed := range turn.Report.Deeds {
					failures = append(failures, deed.Reason)
				}
			}
		})
		wait(30 * time.Minute) // it is tried at once, and after 5 and 10 more minutes
		if len(failures) != 3 || !strings.Contains(failures[0], sim.NoQuota) {
			b.t.Errorf("%q", failures)
		}
	})
}

func TestGroupThatNeverHadANodeGrowsByOne(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group = b.AddGroup(sim.AutoScaling, "batch")
		b.scales(0, 20)
		b.deploy("web", 3, 5, func(s *fleet.Service) { s.Constraints = []string{"node.labels.nodekeeper.pool==batch"} })
		b.keeper(b.Control).serve(false)
		wait(5 * time.Minute)
		b.expectResizes(1)
		b.boot()
		wait(time.Minute)
		b.expectResizes(1, 3)
	})
}

func TestWhatKeepsANodeFromBeingScaledIn(t *testing.T) {
	everyNode := func(change func(b *bed, node *sim.Node)) func(*bed) {
		return func(b *bed) {
			for _, node := range b.nodes {
				change(b, node)
			}
		}
	}
	service := func(change func(*fleet.Service)) func(*bed) { return func(b *bed) { b.deploy("other", 10, 1, change) } }
	for name, keep := range map[string]func(b *bed){
		"nothing":          func(*bed) {},
		"half full":        func(b *bed) { b.deploy("other", 10, 3) },
		"no reservation":   func(b *bed) { b.deploy("other", 10, 0) },
		"no restart":       service(func(s *fleet.Service) { s.Restart.Never = true }),
		"a volume":         service(func(s *fleet.Service) { s.WritesLocally = true }),
		"a cluster volume": service(func(s *fleet.Service) { s.UsesVolumes = true }),
		"a job":            service(func(s *fleet.Service) { s.Job = true }),
		"a paused update":  service(func(s *fleet.Service) { s.Update = fleet.UpdatePaused }),
		"a service label":  service(func(s *fleet.Service) { s.Labels = map[string]string{fleet.LabelScale: "false"} }),
		"one to a node":    service(func(s *fleet.Service) { s.Needs.MaxPerNode = 1 }),
		"an image's volume": func(b *bed) {
			b.ImageVolumes = map[string][]string{"web": {"/data"}}
		},
		"a past volume": func(b *bed) {
			b.deploy("other", 10, 1, func(s *fleet.Service) { s.WritesLocally = true })
			b.Do(func() {
				b.Services[1].Replicas = 0
				for _, task := range b.Tasks[10:] {
					task.State, task.Desired = fleet.TaskShutdown, fleet.TaskShutdown
				}
			})
		},
		"a volume that Swarm has forgotten": func(b *bed) {
			other := b.deploy("other", 10, 1, func(s *fleet.Service) { s.WritesLocally = true })
			b.keeper(b.Control).pass()
			b.Scale(other, 0)
		},
		"a volume of its machine's earlier node": func(b *bed) {
			other := b.deploy("other", 10, 1, func(s *fleet.Service) { s.WritesLocally = true })
			b.keeper(b.Control).pass()
			b.Scale(other, 0)
			for i, node := range b.nodes {
				b.SetState(node, fleet.NodeDown)
				b.nodes[i] = b.Join(node.Machine)
			}
		},
		"only replicas": everyNode(func(b *bed, node *sim.Node) { b.deploy("only"+node.ID, 1, 1) }),
		"a container":   everyNode(func(b *bed, node *sim.Node) { b.Attach(node, "backend") }),
		"a node label":  everyNode(func(b *bed, node *sim.Node) { b.edit(node, fleet.Active, map[string]string{fleet.LabelScale: "false"}) }),
		"protection":    everyNode(func(_ *bed, node *sim.Node) { node.Machine.Protected = true }),
		"the cloud":     func(b *bed) { b.group.Autoscaled = true },
		"its minimum":   func(b *bed) { b.group.Minimum = 10 },
		"managers":      func(b *bed) { b.settings.ManagerGroups, b.settings.ManagerCount = []string{b.group.Name}, 1 },
		"a boot":        func(b *bed) { b.Launch(b.group, 50) },
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.scales(9, 20)
				b.deploy("web", 10, 1)
				keep(b)
				b.keeper(b.Control).serve(false)
				wait(9 * time.Minute)
				early := b.deleted()
				wait(4 * time.Minute)
				if early != 0 || b.deleted() > 1 || (b.deleted() == 1) != (name == "nothing") {
					b.t.Errorf("%d were deleted early, and %d in the end", early, b.deleted())
				}
			})
		})
	}
}

func TestScaleInIsUndoneForANodeThatIsMadeAManager(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.scales(1, 20)
		b.deploy("web", 10, 1)
		for _, node := range b.nodes[1:] {
			node.Machine.Protected = true
		}
		b.TaskStart = 24 * time.Hour
		b.keeper(b.Control).serve(false)
		wait(11 * time.Minute)
		b.expectAvailability(fleet.Drained, b.nodes[0])
		b.Promote(b.nodes[0])
		wait(time.Minute)
		b.expectAvailability(fleet.Active, b.nodes[0])
	})
}

func TestScaleInIsUndoneAndNotRepeated(t *testing.T) {
	for name, spoil := range map[string]func(b *bed, k *keeper){
		"the replacement does not run": func(b *bed, _ *keeper) { b.TaskStart = 24 * time.Hour },
		"the delete is denied":         func(_ *bed, k *keeper) { k.failing("Delete", sim.Refusal(http.StatusForbidden, "AccessDenied")) },
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.scales(1, 20)
				b.deploy("web", 10, 1)
				for _, node := range b.nodes[1:] {
					node.Machine.Protected = true
				}
				k := b.keeper(b.Control)
				spoil(b, k)
				k.serve(false)
				wait(12 * time.Minute)
				b.expectAvailability(fleet.Drained, b.nodes[0])
				for range 8 {
					wait(4 * time.Minute)
					b.expectAvailability(fleet.Active, b.nodes[0])
				}
				if b.deleted() > 0 {
					b.t.Error("its machine was deleted")
				}
			})
		})
	}
}

func TestScaleInTakesFromTheFullestZone(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.scales(8, 20)
		for i, node := range b.nodes {
			node.Machine.Zone = map[bool]string{true: "a", false: "b"}[i < 4]
		}
		b.keeper(b.Control).serve(false)
		wait(15 * time.Minute)
		if b.deleted() != 2 || slices.ContainsFunc(b.nodes[:4], func(node *sim.Node) bool { return b.machine(node).Deleting }) {
			b.t.Errorf("%d were deleted, or one of the smaller zone", b.deleted())
		}
	})
}

// crowd gives a labelled service two replicas on each of ten nodes, and then adds nodes.
func (b *bed) crowd(changes ...func(*fleet.Service)) string {
	web := b.deploy("web", 20, 1, append(changes, func(s *fleet.Service) { s.Labels = map[string]string{fleet.LabelRebalance: "true"} })...)
	b.group.Owed = 2
	b.boot()
	return web
}

func TestRebalancingSurvivesACrash(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		web := b.crowd()
		first := b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
			if call.Name == "SetReplicas" && len(b.Spread(web)) > 10 {
				return errors.New("killed")
			}
			return proceed()
		}).serve(false)
		wait(4 * time.Minute)
		if len(b.Spread(web)) != 10 {
			b.t.Error("it did not wait for rebalance.after")
		}
		wait(2 * time.Minute)
		first.stop()
		b.keeper(b.Control).serve(false)
		wait(5 * time.Minute)
		if spread := b.Spread(web); !slices.Equal(spread, []int{1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2}) || len(b.Services[0].Labels) != 1 {
			b.t.Errorf("web is at %v, with the labels %v", spread, b.Services[0].Labels)
		}
	})
}

func TestOperatorsCountStandsDuringRebalancing(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		web := b.crowd()
		b.TaskStart = time.Minute
		b.keeper(b.Control).serve(false)
		wait(5*time.Minute + 20*time.Second)
		b.Scale(web, 12)
		wait(20 * time.Minute)
		if spread := b.Spread(web); len(spread) != 12 || spread[11] != 1 {
			b.t.Errorf("web is at %v", spread)
		}
	})
}

func TestWhatIsNeverRebalanced(t *testing.T) {
	for name, change := range map[string]func(*fleet.Service){
		"a volume":        func(s *fleet.Service) { s.WritesLocally = true },
		"a preference":    func(s *fleet.Service) { s.Preferences = true },
		"a paused update": func(s *fleet.Service) { s.Update = fleet.UpdatePaused },
	} {
		onBed(t, sim.Uniform, func(b *bed) {
			b.crowd(change)
			k := b.keeper(b.Control).serve(false)
			wait(10 * time.Minute)
			if k.count(func(call sim.Call) bool { return call.Name == "SetReplicas" }) > 0 {
				b.t.Errorf("a service with %s was changed", name)
			}
		})
	}
}

// Swarm would stop a healthy replica, and keep the one that does not start.
func TestExtraReplicaStaysUntilItRuns(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		web := b.crowd()
		b.TaskStart = 24 * time.Hour
		k := b.keeper(b.Control).serve(false)
		wait(20 * time.Minute)
		if warnings := k.lastTurn().Report.Warnings; b.Spread(web)[0] != 2 || len(warnings) != 1 {
			b.t.Errorf("web is at %v, with the warnings %q", b.Spread(web), warnings)
		}
	})
}

func TestTwoManagersAreNotMaintainedAtOnce(t *testing.T) {
	for _, call := range []string{"Tasks", "UpdateNode"} {
		onBed(t, sim.Uniform, func(b *bed) {
			managers := b.managers(2)
			var rivalErr error
			k := b.keeper(b.Control).before(call, func() { rivalErr = b.maintain(managers[1], time.Hour) })
			_, err := k.Maintain(b.t.Context(), reconcile.Maintenance{NodeID: managers[0].ID, For: time.Hour, Wait: time.Minute})
			if (err == nil) == (rivalErr == nil) || !errors.Is(errors.Join(err, rivalErr), policy.ErrNoVoteToSpare) {
				b.t.Errorf("with a rival before %s, the orders end with %v and %v", call, err, rivalErr)
			}
		})
	}
}
