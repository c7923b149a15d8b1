//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

func TestALostNodeEndsAReplicaAndBlocksARotation(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	worker := r.join(fleet.Worker)
	worker.LoadImage()
	r.first.CreateService("billing", "--restart-condition", "none", "--constraint", "node.role==worker")
	r.Eventually("it runs", func() bool { return len(r.first.RunningOn("billing")) == 1 })
	worker.PowerOff()
	r.first.AwaitState(worker.NodeID, fleet.NodeDown)
	r.first.Docker("swarm", "ca", "--rotate", "--detach")

	p := r.anHourLater()
	p.awaitFinding("given-up", "billing")
	p.await("the rotation waits for the worker alone", func(findings []doctor.Finding) bool {
		awaited := slices.DeleteFunc(slices.Clone(findings), func(f doctor.Finding) bool { return f.Check != "ca-rotation" })
		return len(awaited) == 1 && awaited[0].Subject == r.first.Inspect(worker.NodeID, "{{.Description.Hostname}}")
	})
}
