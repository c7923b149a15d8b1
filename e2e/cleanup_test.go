//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
)

func TestSurplusNodeGoesAndPoweredOffNodeReturns(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	r.group.Overprovision = true
	resting, surplus := r.join(fleet.Worker), r.join(fleet.Worker)
	r.destroy(surplus)
	resting.PowerOff()
	r.world.Do(func() { resting.machine.Power = sim.Stopped })
	r.first.AwaitState(surplus.NodeID, fleet.NodeDown)
	r.first.AwaitState(resting.NodeID, fleet.NodeDown)

	r.run(r.first, 0, "plan")
	r.expect(surplus.NodeID, "overprovisioned remove", "--grace", "0s")
	r.expect(resting.NodeID, "stopped none", "--grace", "0s")
	r.run(r.first, 0, "explain", resting.Name)
	r.run(r.first, 0, "cleanup", "--wait", "1m")
	if !r.first.Lacks(surplus.NodeID) || r.first.Lacks(resting.NodeID) {
		t.Fatalf("want only the surplus node gone:\n%s", r.first.Docker("node", "ls"))
	}
	if out := r.run(r.first, 0, "explain", surplus.Name); !strings.Contains(out, "removed as overprovisioned") {
		t.Error("explain does not know the removed node")
	}

	r.world.Start(resting.machine)
	resting.Boot()
	r.first.AwaitState(resting.NodeID, fleet.NodeReady)
	r.expect(resting.NodeID, "healthy adopt")
}

// holdNetwork leaves a network held by the attachment of a node whose machine is gone.
func (r *rig) holdNetwork(network string) *vm {
	r.tb.Helper()
	worker := r.join(fleet.Worker)
	worker.LoadImage()
	r.first.Docker("network", "create", "--driver", "overlay", "--attachable", network)
	worker.Docker("run", "--detach", "--network", network, lab.Image, "/busybox", "sleep", "3600")
	r.destroy(worker)
	r.first.AwaitState(worker.NodeID, fleet.NodeDown)
	if out, err := r.first.Try("network", "rm", network); err == nil || !strings.Contains(out, "in use by task") {
		r.tb.Fatalf("the dead node's attachment does not hold the network: %v: %s", err, out)
	}
	return worker
}

func TestCleanupFreesANetwork(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	r.holdNetwork("backend")
	if out := r.run(r.first, 0, "cleanup", "--grace", "0s"); !strings.Contains(out, "1 network attachment.") {
		t.Error("the summary does not count the attachment")
	}
	r.first.Docker("network", "rm", "backend")
}

func TestTerminatedManagerIsDemotedAndRemoved(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.AutoScaling)
	second, third := r.join(fleet.Manager), r.join(fleet.Manager)
	r.run(r.first, 0, "cleanup")
	r.destroy(third)
	r.first.AwaitState(third.NodeID, fleet.NodeDown)
	r.Eventually("raft finds it Unreachable", func() bool { return r.first.Inspect(third.NodeID, "{{.ManagerStatus.Reachability}}") == "unreachable" })
	r.run(second, 3, "doctor")

	r.env = append(r.env, "NODEKEEPER_POLICY_SCALED_IN_GRACE=0s")
	p := r.patientOn(second)
	p.paste(p.awaitFinding("quorum", "cleanup"))
	r.run(second, 0, "doctor")
	if managers := r.first.Docker("info", "--format", "{{.Swarm.Managers}}"); !r.first.Lacks(third.NodeID) || managers != "2" {
		t.Fatalf("%s managers:\n%s", managers, r.first.Docker("node", "ls"))
	}
	r.first.Docker("network", "create", "--driver", "overlay", "still-writable")
	r.run(r.first, 0, "history")
}

func TestReimagedHostKeepsOnlyItsNewNode(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	worker := r.join(fleet.Worker)
	r.run(r.first, 0, "cleanup")
	old := worker.NodeID
	worker.Reimage()
	worker.Join(r.first.Host, fleet.Worker)
	r.first.AwaitState(old, fleet.NodeDown)

	r.expect(old, "superseded remove", "--grace", "0s")
	r.run(r.first, 2, "retire", worker.Name, "--yes") // two nodes bear that name
	r.run(r.first, 0, "cleanup", "--grace", "0s")
	if !r.first.Lacks(old) {
		t.Error("the old node is still there")
	}
	r.expect(worker.NodeID, "healthy none")
}

// stickUpdate gives a service with a task on each of two workers a constraint that contradicts its first.
func (r *rig) stickUpdate(service string, flags ...string) (workers []*vm) {
	r.tb.Helper()
	for range 2 {
		workers = append(workers, r.join(fleet.Worker))
		workers[len(workers)-1].LoadImage()
	}
	r.first.CreateService(service, append([]string{"--replicas", "4", "--constraint", "node.role==worker"}, flags...)...)
	r.Eventually("the service is up", func() bool { return len(r.first.RunningOn(service)) == 4 })
	r.first.Docker("service", "update", "--detach", "--no-resolve-image", "--constraint-add", "node.role==manager", service)
	r.Eventually("its update is stuck", func() bool {
		return len(r.first.RunningOn(service)) == 3 && strings.Contains(r.first.Docker("service", "ps", service), "no suitable node")
	})
	return workers
}

func TestCleanupCostsAStuckUpdateNoTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	workers := r.stickUpdate("db")
	r.run(r.first, 0, "cleanup")
	r.awaitAdoption(r.first, r.first)
	time.Sleep(3 * time.Second) // for an eviction to show
	if running := r.first.RunningOn("db"); len(running) != 3 {
		t.Fatalf("the service is down to %v", running)
	}
	r.expect(workers[0].NodeID, "healthy hold")

	// The danger is real: the same write by hand does cost tasks.
	r.first.Docker("node", "update", "--label-add", "by=hand", workers[0].NodeID)
	r.Eventually("a label written by hand evicts a task", func() bool { return len(r.first.RunningOn("db")) < 3 })
}
