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

func activated(spec fleet.Spec) fleet.Spec {
	spec.Availability = fleet.Active
	return spec
}

func TestACommittedRetirementIsNotCalledOffWhileItsDeleteMayArrive(t *testing.T) {
	for name, callOff := range map[string]func(b *bed){
		"by a pass":    func(b *bed) { b.Edit(b.nodes[0], activated); b.keeper(b.Control).pass() },
		"by a release": func(b *bed) { _, _ = b.keeper(b.Control).Release(b.t.Context(), []string{b.nodes[0].ID}, false) },
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.Uniform, func(b *bed) {
				node, tried := b.nodes[0], false
				k := b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
					if call.Name != "RemoveNode" {
						return proceed()
					}
					tried = true
					if callOff(b); b.Look(node).Labels[fleet.LabelOp] == "" {
						b.t.Error("it was called off while another copy held the lock")
					}
					return errors.New("the request was lost")
				})
				if _, err := k.Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{node.ID}, Wait: time.Minute}); err != nil || !tried {
					b.t.Fatalf("no delete was sent: %v", err)
				}
				callOff(b)
				if left := b.Look(node); left.Removed || left.Labels[fleet.LabelOp] != "" || left.Availability != fleet.Active {
					b.t.Errorf("with the lock free, it is left as %+v", left)
				}
			})
		})
	}
}

func TestANodeThatComesBackDuringItsCascadeIsDrainedBeforeItsHookIsCompleted(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		node := b.nodes[0]
		b.group.Hooks, b.TaskStop = []string{hook}, 30*time.Second
		b.AddService("web", nil, node)
		b.SetState(node, fleet.NodeDown)
		b.OnWrite = func(w sim.Write) {
			if w.Call == "CompleteHook" && b.Tasks[0].State == fleet.TaskRunning {
				b.t.Error("the hook was completed while the node's task ran")
			}
		}
		k := b.keeper(b.Control).before("Delete", func() {
			b.SetState(node, fleet.NodeReady)
			time.AfterFunc(b.TaskStop, func() { b.Do(func() { b.Tasks[0].State = fleet.TaskShutdown }) })
		})
		if _, err := k.Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{node.ID}, Cascade: true, Wait: 2 * time.Minute}); err != nil {
			b.t.Fatal(err)
		}
		if completed := b.machine(node).HooksCompleted; completed != 1 {
			b.t.Errorf("the hook was completed %d times", completed)
		}
	})
}

func TestANodeThatIsIgnoredDuringItsRepairCallIsNotWrittenTo(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		node := b.nodes[0]
		b.settings.Rules[policy.Failed] = policy.Rule{Action: policy.Repair, Grace: time.Hour}
		b.fail(node)
		var version uint64
		b.keeper(b.Control).before("Repair", func() {
			b.Edit(node, ignored)
			version = b.Look(node).Version
		}).pass()
		if b.Look(node).Version != version {
			b.t.Errorf("it is now %+v", b.Look(node).Spec)
		}
	})
}

func TestAnUnadoptedNodeIsNotLeftDrainedBesideADeletedSet(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		batch := b.AddGroup(sim.Flexible, "batch")
		member := b.Join(b.Launch(batch, 0))
		b.keeper(b.Control).pass()
		// The stranger passes for the node of a VM that is being deleted, and outlives it.
		vm := b.Launch(batch, 1)
		stranger := b.Join(&sim.Machine{Hostname: vm.Hostname, Addr: vm.Addr})
		vm.Deleting = true
		if b.keeper(b.Control).pass(); b.Look(stranger).Availability != fleet.Drained {
			b.t.Fatal("it was not drained")
		}
		b.Destroy(vm, "")
		b.Destroy(member.Machine, "")
		batch.Deleted = true
		time.Sleep(time.Hour)
		if b.keeper(b.Control).pass(); b.Look(stranger).Availability != fleet.Active {
			b.t.Errorf("it is left as %+v", b.Look(stranger).Spec)
		}
	})
}

func TestANodeThatIsIgnoredWhileAManagerIsRemovedStays(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		manager, worker := b.managers(3)[0], b.nodes[5]
		b.Kill(manager)
		b.Kill(worker)
		wait(time.Minute)
		b.keeper(b.Control).before("UpdateNode", func() {
			b.Edit(worker, func(spec fleet.Spec) fleet.Spec { return spec.WithLabels(map[string]string{fleet.LabelIgnore: "true"}) })
		}).pass()
		b.expectRemoved(true, manager)
		b.expectRemoved(false, worker)
	})
}

func TestTheBrakeSeesAPartitionThatBeganDuringASlowPass(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.fail(b.nodes[0])
		b.keeper(b.Control).before("Sets", func() {
			for _, node := range b.nodes[1:6] {
				b.SetState(node, fleet.NodeDown)
			}
			time.Sleep(45 * time.Second)
		}).pass()
		b.expectRemoved(false, b.nodes[0])
	})
}
