package reconcile_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func (b *bed) deployGlobalDatabase(constraints ...string) {
	b.edit(b.nodes[0], fleet.Active, map[string]string{"db": "true"})
	id := b.AddService("db", constraints, b.nodes[0])
	b.Do(func() {
		for i := range b.Services {
			if s := &b.Services[i]; s.ID == id {
				s.Global, s.WritesLocally, s.Replicas = true, true, 0
			}
		}
		for _, task := range b.Tasks {
			if task.ServiceID == id {
				task.Slot, task.WritesLocally = 0, true
			}
		}
	})
}

func TestAGlobalServiceKeepsItsMachineOnlyIfItIsPinned(t *testing.T) {
	for constraint, pinned := range map[string]bool{
		"node.labels.db==true": true, "node.hostname==ip-10-1-0-4": true, "node.labels.nodekeeper.pool==agents": true,
		"node.role==worker": false, "node.hostname!=other": false,
	} {
		t.Run("scaling in, "+constraint, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.keeper(b.Control).pass()
				b.scales(3, 20)
				b.deploy("web", 9, 5, func(s *fleet.Service) { s.Constraints = append(s.Constraints, "node.id!="+b.nodes[0].ID) })
				b.deployGlobalDatabase(constraint)
				b.keeper(b.Control).serve(false)
				wait(15 * time.Minute)
				if deleted := b.machine(b.nodes[0]).Deleting; deleted == pinned {
					b.t.Errorf("deleted is %v", deleted)
				}
			})
		})
		t.Run("a cascade, "+constraint, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.keeper(b.Control).pass()
				b.deployGlobalDatabase(constraint)
				_, err := b.keeper(b.Control).Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{b.nodes[0].ID}, Cascade: true, Wait: time.Minute})
				if _, refused := errors.AsType[*reconcile.Refusal](err); refused != pinned || b.machine(b.nodes[0]).Deleting == pinned {
					b.t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestDataIsNotedWhileNothingIsScaled(t *testing.T) {
	for name, hinder := range map[string]func(b *bed) error{
		"in a pause": func(b *bed) error {
			return store.WritePause(b.t.Context(), b.Connect(b.Control), fleet.Pause{By: "op", Since: time.Now(), Until: time.Now().Add(40 * time.Minute)})
		},
		"while the cloud cannot be read": func(b *bed) error {
			b.Do(func() { b.group.Fault = sim.Refusal(http.StatusForbidden, "AccessDenied") })
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.scales(9, 20)
				b.keeper(b.Control).serve(false)
				wait(time.Minute)
				if err := hinder(b); err != nil {
					b.t.Fatal(err)
				}
				wait(8 * time.Minute)
				db := b.deploy("db", 10, 1, func(s *fleet.Service) { s.WritesLocally = true })
				wait(20 * time.Minute)
				b.Scale(db, 0)
				wait(time.Minute)
				b.Do(func() { b.group.Fault = nil })
				wait(40 * time.Minute)
				if b.deleted() > 0 {
					b.t.Errorf("%d machines were deleted with their volumes", b.deleted())
				}
			})
		})
	}
}

func TestAnUnansweredDeleteIsNotSentAgainOnceItsMachineIsNeeded(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.scales(9, 10)
		web := b.deploy("web", 10, 1)
		k := b.keeper(b.Control).failing("Delete", errors.New("connection reset"))
		k.serve(false)
		wait(12 * time.Minute)
		at := slices.IndexFunc(b.nodes, func(node *sim.Node) bool { return b.Look(node).Availability == fleet.Drained })
		if at < 0 {
			b.t.Fatal("no scale-in began")
		}
		b.Scale(web, 80)
		wait(time.Minute)
		k.intercept(nil)
		wait(time.Minute)
		if b.Look(b.nodes[at]).Availability != fleet.Drained {
			b.t.Error("it was given tasks while the cloud may have taken its delete")
		}
		wait(10 * time.Minute)
		if b.deleted() > 0 || b.Look(b.nodes[at]).Availability != fleet.Active {
			b.t.Errorf("it was not given back: %s", b.Look(b.nodes[at]).Labels[fleet.LabelOp])
		}
	})
}

func TestOnlyWorkingMachinesMakeUpTheLeastSize(t *testing.T) {
	for name, disable := range map[string]func(*bed, *sim.Node){
		"stopped": func(b *bed, node *sim.Node) { b.Stop(node.Machine); b.SetState(node, fleet.NodeDown) },
		"drained": func(b *bed, node *sim.Node) { b.edit(node, fleet.Drained, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.AutoScaling, func(b *bed) {
				b.scales(4, 20)
				for _, node := range b.nodes[:5] {
					disable(b, node)
				}
				b.keeper(b.Control).serve(false)
				wait(30 * time.Minute)
				if b.deleted() != 1 {
					b.t.Errorf("%d of the 5 working machines were deleted, want 1", b.deleted())
				}
			})
		})
	}
}

func TestAGroupWhoseSizeIsSetBackBacksOff(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.scales(12, 20)
		b.keeper(b.Control).serve(false)
		for range 30 * 6 {
			wait(10 * time.Second)
			b.Do(func() { b.group.Owed = 0 })
		}
		b.expectResizes(12, 12, 12)
	})
}

func TestAGroupGrowsToItsLeastSize(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.scales(12, 20)
		b.keeper(b.Control).serve(false)
		wait(30 * time.Minute)
		b.expectResizes(12)
	})
}
