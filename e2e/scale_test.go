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
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
)

// shareOfNode is so many percent of a node's memory. Every engine of the lab reports all of the machine's.
func (r *rig) shareOfNode(percent int) string {
	return strconv.Itoa(must(strconv.Atoi(r.first.Inspect(r.first.NodeID, "{{.Description.Resources.MemoryBytes}}"))) / 100 * percent)
}

func (r *rig) resizes() (sizes []int) {
	r.world.Do(func() { sizes = slices.Clone(r.group.Resizes) })
	return sizes
}

func TestGroupGrowsAndShrinksWithItsService(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.AutoScaling)
	workers := []*vm{r.join(fleet.Worker)}
	workers[0].LoadImage()
	r.first.CreateService("web", "--replicas", "2", "--reserve-memory", r.shareOfNode(22), "--constraint", "node.role==worker")
	runs := func(replicas int) func() bool {
		return func() bool { return len(r.first.RunningOn("web")) == replicas }
	}
	r.Eventually("2 replicas run", runs(2))
	r.start(r.first, "NODEKEEPER_SCALE_GROUPS=agents=2:9", "NODEKEEPER_SCALE_OUT_AFTER=2s", "NODEKEEPER_SCALE_IN_AFTER=5s", "NODEKEEPER_POLICY_SCALED_IN_GRACE=1s")

	r.first.Docker("service", "scale", "--detach", "web=12") // four fit on a node, so that takes two more
	r.Eventually("the group is grown", func() bool { return len(r.resizes()) > 0 })
	for _, machine := range r.world.Fill(r.group) {
		worker := &vm{r.AddHost(machine.Hostname, machine.Addr), machine}
		worker.LoadImage()
		worker.Join(r.first.Host, fleet.Worker)
		workers = append(workers, worker)
	}
	r.Eventually("12 replicas run", runs(12))

	r.first.Docker("service", "scale", "--detach", "web=2")
	lab.Within(t, 4*time.Minute, "one worker is left", func() bool {
		if states := r.first.Docker("service", "ps", "web", "--format", "{{.Error}}"); strings.Contains(states, "no suitable node") {
			t.Fatalf("a task was stopped with no room for it:\n%s", states)
		}
		workers = slices.DeleteFunc(workers, func(worker *vm) bool {
			if !r.machineOf(worker).Deleting {
				return false
			}
			// A replica that is being removed may still show as running.
			if hosts := r.first.RunningOn("web"); len(hosts) < 2 || slices.Contains(hosts, worker.Name) {
				t.Fatalf("%s was deleted while the replicas ran on %v", worker.Name, hosts)
			}
			r.destroy(worker)
			return true
		})
		return len(workers) == 1 && len(strings.Fields(r.first.Docker("node", "ls", "-q"))) == 2
	})
	if sizes := r.resizes(); !slices.Equal(sizes, []int{4}) || !runs(2)() {
		t.Errorf("the group was set to %v, and the replicas run on %v", sizes, r.first.RunningOn("web"))
	}
}

// BenchmarkServiceScaleOut times the cloud's call from the moment at which a pending task has waited for scale.out_after.
func BenchmarkServiceScaleOut(b *testing.B) {
	const outAfter = 3 * time.Second
	r := newRig(b, sim.AutoScaling)
	r.first.LoadImage()
	called := make(chan time.Time, 1)
	r.cloud.Link.Intercept = func(call sim.Call, proceed func() error) error {
		if call.Name == "Resize" {
			called <- time.Now()
		}
		return proceed()
	}
	r.start(r.first, "NODEKEEPER_SCALE_GROUPS=agents=1:99", "NODEKEEPER_SCALE_OUT_AFTER="+outAfter.String())
	r.first.CreateService("filler", "--reserve-memory", r.shareOfNode(60))
	r.awaitAdoption(r.first, r.first)
	var slowest time.Duration
	for i := 0; b.Loop(); i++ {
		for j := range 5 {
			name := fmt.Sprintf("web-%d-%d", i, j)
			r.first.CreateService(name, "--reserve-memory", r.shareOfNode(60))
			at := <-called
			created := r.first.Docker("inspect", "--format", "{{json .CreatedAt}}", r.first.Docker("service", "ps", "-q", name))
			slowest = max(slowest, at.Sub(must(time.Parse(time.RFC3339, strings.Trim(created, `"`))))-outAfter)
		}
	}
	b.ReportMetric(slowest.Seconds(), "s-late-at-most")
}
