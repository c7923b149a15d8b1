//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// These benchmarks run the service against stand-ins for the engine and the cloud.

const hookEnv, noGrace = "NODEKEEPER_AWS_LIFECYCLE_HOOK=nodekeeper", "NODEKEEPER_POLICY_SCALED_IN_GRACE=0s"

// serveSimulated starts the service on the simulated swarm, a day after its nodes joined, and waits until it has adopted them.
func (r *rig) serveSimulated(env ...string) *service {
	r.tb.Helper()
	r.world.Advance(24 * time.Hour)
	process := exec.CommandContext(r.tb.Context(), binary(r.tb), "run")
	process.Env = slices.Concat(r.env, standin.Engine(r.tb, r.world).Env)
	running := r.startProcess("the stand-in", process, append(env, "NODEKEEPER_SERVICE_LEASE=30s")...)
	lab.Within(r.tb, lab.Patience, "every node is adopted", func() bool {
		return !slices.ContainsFunc(r.world.Nodes(), func(node *sim.Node) bool {
			return node != r.world.Control && r.world.Look(node).Labels[fleet.LabelOwner] == ""
		})
	})
	return running
}

// reportRemovalDelay kills the nodes in turn, with no grace, so that the delay includes reading the cloud.
func (r *rig) reportRemovalDelay(b *testing.B, nodes []*sim.Node) {
	b.Helper()
	var delays []time.Duration
	for _, node := range nodes {
		time.Sleep(2 * time.Second)
		began := time.Now()
		r.world.Kill(node)
		lab.Within(b, lab.Patience, "the node is removed", func() bool { return r.world.Look(node).Removed })
		delays = append(delays, time.Since(began))
	}
	b.ReportMetric(median(delays).Seconds(), "median-s")
	b.ReportMetric(slices.Max(delays).Seconds(), "worst-s")
	b.ReportMetric(0, "ns/op")
}

func BenchmarkServiceWithManyGroups(b *testing.B) {
	r := newSimulatedRig(b, sim.AutoScaling)
	var dying []*sim.Node
	for i := range 200 {
		group := r.world.AddGroup(sim.AutoScaling, fmt.Sprint("group", i))
		group.Hooks, group.Tags = []string{"nodekeeper"}, map[string]string{"Swarm": "prod"}
		dying = append(dying, r.world.Populate(group, 2)[0])
	}
	r.cloud.Link.Intercept = func(_ sim.Call, proceed func() error) error {
		time.Sleep(100 * time.Millisecond)
		return proceed()
	}
	r.serveSimulated(hookEnv, noGrace, "NODEKEEPER_AWS_TAGS=Swarm=prod")
	r.reportRemovalDelay(b, dying[:5])
}

func BenchmarkServiceBesideAHangingGroup(b *testing.B) {
	r := newSimulatedRig(b, sim.Uniform)
	nodes, hanging := r.world.Populate(r.group, 10), r.world.Populate(r.world.AddGroup(sim.Uniform, "hanging"), 2)
	r.serveSimulated(noGrace)
	r.cloud.Answer("/hanging/", func(_ http.ResponseWriter, request *http.Request) { cloud.Sleep(request.Context(), time.Hour) })
	r.world.Kill(hanging[0])
	r.reportRemovalDelay(b, nodes[:5])
}

func BenchmarkServiceScalesInAThousand(b *testing.B) {
	r := newSimulatedRig(b, sim.AutoScaling)
	r.group.Hooks, r.group.HookTimeout = []string{"nodekeeper"}, 5*time.Minute
	nodes := r.world.Populate(r.group, 1000)
	r.world.AddService("web", nil, nodes...)
	var mu sync.Mutex
	var calls, refused int
	var longestSilence time.Duration
	limit, lastHeard := rate.NewLimiter(20, 20), map[string]time.Time{}
	r.cloud.Link.Intercept = func(call sim.Call, proceed func() error) error {
		mu.Lock()
		defer mu.Unlock()
		if call.Name == "Instances" || call.Name == "Subnets" { // EC2 has a limit of its own
			return proceed()
		}
		if calls++; !limit.Allow() {
			refused++
			return sim.Refusal(http.StatusBadRequest, "Throttling")
		}
		if strings.HasSuffix(call.Name, "Hook") {
			longestSilence, lastHeard[call.About] = max(longestSilence, time.Since(lastHeard[call.About])), time.Now()
		}
		return proceed()
	}
	r.serveSimulated(hookEnv)
	leaving, began := nodes[3:], time.Now()
	mu.Lock()
	r.world.Do(func() {
		for _, node := range leaving {
			node.Machine.Lifecycle, lastHeard[node.Machine.ID] = sim.Waiting, began
		}
	})
	mu.Unlock()
	lab.Within(b, 10*time.Minute, "three workers are left", func() bool {
		leaving = slices.DeleteFunc(leaving, func(node *sim.Node) (released bool) {
			if r.world.Do(func() { released = node.Machine.HooksCompleted > 0 }); released {
				r.world.Kill(node)
			}
			return released
		})
		return len(r.world.Nodes()) == 4
	})
	mu.Lock()
	defer mu.Unlock()
	b.ReportMetric(time.Since(began).Seconds(), "total-s")
	b.ReportMetric(longestSilence.Seconds(), "longest-hook-silence-s")
	b.ReportMetric(float64(calls), "calls")
	b.ReportMetric(float64(refused), "refused")
	b.ReportMetric(0, "ns/op")
}

func BenchmarkServiceDrainsAmongManyTasks(b *testing.B) {
	r := newSimulatedRig(b, sim.AutoScaling)
	r.group.Hooks, r.world.TaskStop = []string{"nodekeeper"}, time.Hour
	nodes := r.world.Populate(r.group, 1000)
	running := r.serveSimulated(hookEnv)
	for i := range 200 { // each on a tenth of the nodes, and each with a task on some node that leaves
		var on []*sim.Node
		for j := range 100 {
			on = append(on, nodes[j*10+i%10])
		}
		r.world.AddService(fmt.Sprint("service", i), nil, on...)
	}
	before := running.cpuTime(b)
	r.world.Do(func() {
		for _, node := range nodes[:40] {
			node.Machine.Lifecycle = sim.Waiting
		}
	})
	lab.Within(b, lab.Patience, "they are drained", func() bool {
		return !slices.ContainsFunc(nodes[:40], func(node *sim.Node) bool { return r.world.Look(node).Availability != fleet.Drained })
	})
	time.Sleep(40 * time.Second)
	b.ReportMetric(running.cpuTime(b)-before, "cpu-s")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkServiceIdlesAmongManyTasks lasts for two rounds of the checks that list every task.
func BenchmarkServiceIdlesAmongManyTasks(b *testing.B) {
	const length = 5 * time.Minute
	r := newSimulatedRig(b, sim.AutoScaling)
	nodes := r.world.Populate(r.group, 1000)
	for i := range 100 {
		r.world.AddService(fmt.Sprint("service", i), nil, nodes[i%10*100:][:100]...)
	}
	running := r.serveSimulated()
	time.Sleep(20 * time.Second) // the first round is part of starting
	before := running.cpuTime(b)
	time.Sleep(length)
	b.ReportMetric(100*(running.cpuTime(b)-before)/length.Seconds(), "percent-of-a-core")
	b.ReportMetric(0, "ns/op")
}

func (s *service) cpuTime(b *testing.B) (seconds float64) {
	b.Helper()
	_, value, _ := strings.Cut(s.get("/metrics"), "\nprocess_cpu_seconds_total ")
	if _, err := fmt.Sscan(value, &seconds); err != nil {
		b.Fatal(err)
	}
	return seconds
}
