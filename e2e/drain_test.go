//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

func newHookedRig(t *testing.T) *rig {
	t.Helper()
	r := newRig(t, sim.AutoScaling)
	r.group.Hooks = []string{"nodekeeper"}
	r.env = append(r.env, "NODEKEEPER_AWS_LIFECYCLE_HOOK=nodekeeper", "NODEKEEPER_DRAIN_POLL=1s", "NODEKEEPER_POLICY_SCALED_IN_GRACE=1s")
	return r
}

// scaleIn gives the machines notice at one moment, and takes each as soon as its hook is completed, as AWS would.
func (r *rig) scaleIn(leaving ...*vm) {
	r.tb.Helper()
	r.world.Do(func() {
		for _, v := range leaving {
			v.machine.Lifecycle = sim.Waiting
		}
	})
	r.takeOnceReleased(func(*vm) {}, leaving...)
}

func (r *rig) takeOnceReleased(lastLook func(*vm), leaving ...*vm) {
	r.tb.Helper()
	r.Eventually("every hook is completed", func() bool {
		leaving = slices.DeleteFunc(slices.Clone(leaving), func(v *vm) bool {
			released := r.machineOf(v).HooksCompleted > 0
			if released {
				lastLook(v)
				r.destroy(v)
			}
			return released
		})
		return len(leaving) == 0
	})
}

func TestTasksMoveBeforeTheHookIsCompleted(t *testing.T) {
	t.Parallel()
	r := newHookedRig(t)
	leaving, staying := r.join(fleet.Worker), r.join(fleet.Worker)
	leaving.LoadImage()
	staying.LoadImage()
	r.first.CreateService("web", "--replicas", "2", "--constraint", "node.role==worker", "--stop-grace-period", "3s")
	r.Eventually("a task runs on each worker", func() bool { return len(slices.Compact(r.first.RunningOn("web"))) == 2 })
	var atCompletion atomic.Pointer[[]string]
	r.cloud.Link.Intercept = func(call sim.Call, proceed func() error) error {
		if call.Name == "CompleteHook" {
			atCompletion.Store(new(r.first.RunningOn("web")))
		}
		return proceed()
	}
	r.start(r.first)
	r.awaitAdoption(r.first, leaving)

	r.scaleIn(leaving)
	if got := *atCompletion.Load(); !slices.Equal(got, []string{staying.Name, staying.Name}) {
		t.Errorf("when the hook was completed, the tasks ran on %v", got)
	}
	if r.machineOf(leaving).Heartbeats == 0 {
		t.Error("no heartbeat was sent while the task stopped")
	}
	r.Eventually("its node is removed", func() bool { return r.first.Lacks(leaving.NodeID) })
}

func TestThreeManagersScaleInToOne(t *testing.T) {
	t.Parallel()
	for name, copiesOn := range map[string]func(leader, second, last *vm) []*vm{
		"the holder is the raft leader":       func(leader, second, last *vm) []*vm { return []*vm{leader, second, last} },
		"the holder is the other that leaves": func(leader, second, last *vm) []*vm { return []*vm{second, leader, last} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newHookedRig(t)
			leader, second, last := r.first, r.join(fleet.Manager), r.join(fleet.Manager)
			r.startOnEach(copiesOn(leader, second, last))
			r.awaitAdoption(last, leader, second, last)
			if last.Inspect(leader.NodeID, "{{.ManagerStatus.Leader}}") != "true" {
				t.Fatal("the first manager is no longer the raft leader")
			}

			r.scaleIn(leader, second)
			r.Eventually("both nodes are removed", func() bool { return last.Lacks(leader.NodeID) && last.Lacks(second.NodeID) })
			last.Docker("network", "create", "--driver", "overlay", "still-writable")
		})
	}
}

func TestCascadeTakesANodeAndItsVM(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	worker := r.join(fleet.Worker)
	worker.LoadImage()
	r.first.CreateService("pinned", "--constraint", "node.role==worker")
	r.Eventually("the service is up", func() bool { return len(r.first.RunningOn("pinned")) == 1 })
	if out := r.run(r.first, 0, "retire", worker.Name, "--cascade", "--dry-run"); !strings.Contains(out, "service pinned") {
		t.Error("no warning that it is the last node that a service fits")
	}
	var runningAtDelete atomic.Int64
	r.cloud.Link.Intercept = func(call sim.Call, proceed func() error) error {
		if call.Name == "Delete" {
			runningAtDelete.Store(int64(len(r.first.RunningOn("pinned"))))
			defer worker.PowerOff()
		}
		return proceed()
	}

	r.run(r.first, 3, "retire", worker.Name, "--cascade", "--yes")
	r.run(r.first, 0, "retire", worker.NodeID[:8], "--cascade", "--force", "--yes", "--grace", "1s")
	if !r.first.Lacks(worker.NodeID) || !r.machineOf(worker).Deleting || r.machineOf(r.first).Deleting || runningAtDelete.Load() != 0 {
		t.Errorf("want the worker drained, and then it alone deleted and removed:\n%s", r.first.Docker("node", "ls"))
	}

	// Its task would land on the next worker, and retire would refuse to take that one too.
	r.first.Docker("service", "rm", "pinned")
	plain := r.outsider("db-1", "10.9.0.1")
	r.run(r.first, 1, "retire", "db-1", "--cascade", "--yes")
	if out := r.run(r.first, 0, "retire", "db-1", "--yes"); !r.first.Lacks(plain.NodeID) || !strings.Contains(out, "left alone") {
		t.Error("an unmanaged node was not retired, or nothing is said of its machine")
	}
}
