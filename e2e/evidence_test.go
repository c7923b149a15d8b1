//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// takesAWrite fails the test unless the swarm takes a write. Only an election may delay it.
func (r *rig) takesAWrite(through *vm) {
	r.tb.Helper()
	r.Eventually("the swarm takes a write", func() bool {
		_, err := through.Try("swarm", "update", "--task-history-limit", fmt.Sprint(5+time.Now().Unix()%5))
		return err == nil
	})
}

// managerStates lists each manager's reachability, as one of them sees it.
func managerStates(through *vm) []string {
	listed, _ := through.Try("node", "ls", "--format", "{{.ManagerStatus}}")
	return slices.Sorted(slices.Values(strings.Fields(listed)))
}

var threeReachable = []string{"Leader", "Reachable", "Reachable"}

func TestEachManagerIsReimagedInTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	managers := []*vm{r.first, r.join(fleet.Manager), r.join(fleet.Manager)}
	const grace = "NODEKEEPER_POLICY_SUPERSEDED_GRACE=2s"
	copies := r.startOnEach(managers, grace)
	r.awaitAdoption(r.first, managers...)
	for i, manager := range managers {
		other, oldID := managers[(i+1)%3], manager.NodeID
		copies[i].kill()
		manager.Reimage()
		r.world.Start(manager.machine)
		r.takesAWrite(other)
		manager.Join(other.Host, fleet.Manager)
		copies[i] = r.start(manager, grace)
		r.Eventually("the old seat of "+manager.Name+" is gone", func() bool {
			r.takesAWrite(other)
			return other.Lacks(oldID)
		})
		r.Eventually("three managers are Reachable", func() bool { return slices.Equal(managerStates(other), threeReachable) })
		r.awaitAdoption(other, manager)
	}
	if history := r.run(r.first, 0, "history"); strings.Count(history, "superseded") != 3 {
		t.Error("want three superseded managers in the history")
	}
}

func TestAdoptionSparesTasksBesideFinishedJobs(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	r.first.LoadImage()
	memory, _ := strconv.ParseInt(r.first.Inspect("self", "{{.Description.Resources.MemoryBytes}}"), 10, 64)
	share := fmt.Sprint(memory * 4 / 10)
	r.first.CreateService("web", "--reserve-memory", share)
	r.first.CreateService("job", "--mode", "replicated-job", "--replicas", "3", "--max-concurrent", "1", "--reserve-memory", share, "--entrypoint", "/busybox true")
	r.Eventually("the job is done", func() bool {
		return strings.Count(r.first.Docker("service", "ps", "job", "--format", "{{.CurrentState}}"), "Complete") == 3
	})
	r.run(r.first, 0, "cleanup")
	r.expect(r.first.NodeID, "healthy hold")
	r.first.Docker("service", "rm", "job")
	r.Eventually("the node is adopted once the job is removed", func() bool { return strings.Contains(r.run(r.first, 0, "cleanup"), "Adopted 1 node") })
	if tasks := r.first.Docker("service", "ps", "-q", "web"); len(strings.Fields(tasks)) != 1 {
		t.Errorf("the service's task was replaced: %s", tasks)
	}
}
