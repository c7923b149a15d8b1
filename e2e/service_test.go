//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// startOnEach starts a copy on each manager, in such an order that the first holds the lease.
func (r *rig) startOnEach(managers []*vm, env ...string) []*service {
	r.tb.Helper()
	var copies []*service
	for _, manager := range managers {
		copies = append(copies, r.start(manager, env...))
		r.Eventually("the first copy holds the lease", copies[0].leads)
	}
	return copies
}

func leaders(copies []*service) []*service {
	return slices.DeleteFunc(slices.Clone(copies), func(s *service) bool { return !s.leads() })
}

func TestAnotherCopyRemovesTheHoldersManager(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	managers := []*vm{r.first, r.join(fleet.Manager), r.join(fleet.Manager)}
	copies := r.startOnEach(managers, "NODEKEEPER_POLICY_SCALED_IN_GRACE=1s")
	r.awaitAdoption(r.first, managers...)
	time.Sleep(6 * time.Second) // longer than the lease
	if len(leaders(copies)) != 1 || strings.Contains(copies[1].log()+copies[2].log(), "adopted") {
		t.Fatal("more than one copy acts")
	}
	r.run(managers[2], 0, "status")

	copies[0].kill()
	r.destroy(managers[0])
	r.Eventually("the holder's manager is removed", func() bool { return managers[1].Lacks(managers[0].NodeID) })
	r.Eventually("one copy says that it did so", func() bool {
		acting := leaders(copies[1:])
		return len(acting) == 1 && strings.Contains(acting[0].log(), "demoted and removed "+managers[0].Name)
	})
	managers[1].Docker("network", "create", "--driver", "overlay", "still-writable")

	holder := leaders(copies[1:])[0]
	if err := holder.process.Process.Signal(syscall.SIGTERM); err != nil || holder.process.Wait() != nil {
		t.Errorf("SIGTERM: %v, %v", err, holder.process.ProcessState)
	}
}

func TestCopiesOutliveARestartAndALostQuorum(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	managers := []*vm{r.first, r.join(fleet.Manager), r.join(fleet.Manager)}
	workers := []*vm{r.join(fleet.Worker), r.join(fleet.Worker)}
	const grace = "NODEKEEPER_POLICY_SCALED_IN_GRACE=1s"
	copies := r.startOnEach(managers[:1], grace)
	r.awaitAdoption(r.first, slices.Concat(managers, workers)...)

	t.Log("the engine restarts under the only copy")
	r.first.PowerOff()
	r.Eventually("the copy notices", func() bool { return strings.Contains(copies[0].log(), "cannot read the swarm") })
	r.first.Boot()
	r.destroy(workers[0])
	r.Eventually("the same copy removes a dead node", func() bool { return r.first.Lacks(workers[0].NodeID) })

	t.Log("two of three managers are cut off")
	copies = append(copies, r.start(managers[1], grace), r.start(managers[2], grace))
	managers[1].Unplug()
	managers[2].Unplug()
	r.Eventually("no copy holds the lease", func() bool { return len(leaders(copies)) == 0 })
	r.Eventually("the quorum is lost", func() bool {
		out, _ := r.first.Try("info", "--format", "{{.Swarm.Error}}")
		return strings.Contains(out, "leader")
	})
	r.run(r.first, 3, "doctor")
	for _, s := range copies {
		r.Eventually("each copy tells of the loss", func() bool { return strings.Contains(s.log(), "has had no leader for 30 seconds") })
		if s.get("/healthz") == "" {
			t.Error("/healthz fails with no quorum")
		}
	}

	managers[1].Plug()
	managers[2].Plug()
	for _, v := range append(managers, workers[1]) {
		r.first.AwaitState(v.NodeID, fleet.NodeReady)
	}
	r.Eventually("one copy holds the lease again", func() bool { return len(leaders(copies)) == 1 })
	time.Sleep(5 * time.Second) // for a wrong removal to show
	if listed := r.first.Docker("node", "ls", "--format", "{{.Hostname}} {{.ManagerStatus}}"); strings.Count(listed, "agents") != 4 ||
		strings.Count(listed, "Reachable")+strings.Count(listed, "Leader") != 3 {
		t.Errorf("want three managers and a worker:\n%s", listed)
	}
}

// The leader's own reads go on working until it steps down, so its copy is the last to meet an error.
func TestEachCopyTellsOfTheLossWhenTheLeaderIsCutOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	managers := []*vm{r.first, r.join(fleet.Manager), r.join(fleet.Manager)}
	copies := r.startOnEach(managers)
	r.awaitAdoption(r.first, managers...)
	leader := r.first.Inspect("self", "{{.ManagerStatus.Leader}}")
	if leader != "true" {
		t.Fatal("the first manager is no longer the raft leader")
	}
	client := r.client()
	managers[1].Unplug()
	managers[2].Unplug()
	cutAt := time.Now()

	// The service rests on this: the leader shows the loss while it still answers.
	r.Eventually("the leader shows the others Unreachable", func() bool {
		listed, err := client.Managers(t.Context())
		if err != nil {
			t.Fatalf("the leader stepped down first: %v", err)
		}
		return len(listed) == 3 && !slices.ContainsFunc(listed, func(n fleet.Node) bool { return !n.Leader && n.Raft != fleet.RaftUnreachable })
	})
	t.Logf("the leader showed it after %s", time.Since(cutAt).Round(time.Second))
	for i, s := range copies {
		r.Eventually("each copy tells of the loss", func() bool { return strings.Contains(s.log(), "has had no leader for 30 seconds") })
		t.Logf("copy %d had told of it after %s", i, time.Since(cutAt).Round(time.Second))
	}
}
