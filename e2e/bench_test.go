//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// haunt adds real nodes that go Down by themselves, for machines of the group, and gives their ids once they have.
func (r *rig) haunt(program string, count int) []string {
	r.tb.Helper()
	var machines []string
	for range count {
		machine := r.world.Launch(r.group, r.launched)
		r.launched++
		r.world.Do(func() { machine.Deleting = true })
		machines = append(machines, machine.Hostname+" "+machine.Addr.String())
	}
	// Each connects from its machine's address. A node that had the manager's would match no machine, and be kept.
	ownSubnet := r.first.Command(r.tb.Context(), "ip", "route", "add", "local", r.group.Range().String(), "dev", "lo")
	if out, err := ownSubnet.CombinedOutput(); err != nil {
		r.tb.Fatalf("%v: %s", err, out)
	}
	ghosts := r.first.Command(r.tb.Context(), program, r.first.Addr.String()+":2377", r.first.Docker("swarm", "join-token", "-q", "worker"))
	ghosts.Stdin = strings.NewReader(strings.Join(machines, "\n"))
	if out, err := ghosts.CombinedOutput(); err != nil {
		r.tb.Fatalf("%v: %s", err, out)
	}
	var ids []string
	r.Eventually("they are all Down", func() bool {
		time.Sleep(time.Second)
		ids = nil
		for line := range strings.Lines(r.first.Docker("node", "ls", "--format", "{{.Status}} {{.ID}}")) {
			if id, down := strings.CutPrefix(strings.TrimSpace(line), "Down "); down {
				ids = append(ids, id)
			}
		}
		return len(ids) == count
	})
	return ids
}

func buildGhosts(b *testing.B) string {
	b.Helper()
	program := filepath.Join(b.TempDir(), "ghosts")
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-C", "ghosts", "-trimpath", "-o", program).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return program
}

func (r *rig) client() *swarm.Client {
	r.tb.Helper()
	client, err := swarm.New(r.first.DockerHost())
	if err != nil {
		r.tb.Fatal(err)
	}
	r.tb.Cleanup(client.Close)
	return client
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// Each way gets a new swarm each time, and the ways take turns so that a busy spell falls on all of them.
func BenchmarkRemoveAThousandNodes(b *testing.B) {
	ways := []struct {
		name   string
		remove func(r *rig, ids []string)
	}{
		{"cleanup", func(r *rig, _ []string) { r.run(r.first, 0, "cleanup", "--grace", "0s", "-o", "json") }},
		{"docker-node-rm", func(r *rig, ids []string) { r.first.Docker(append([]string{"node", "rm"}, ids...)...) }},
		{"bare-deletes", func(r *rig, ids []string) {
			client := r.client()
			var deletes errgroup.Group
			deletes.SetLimit(32)
			for _, id := range ids {
				deletes.Go(func() error { return client.RemoveNode(r.tb.Context(), id, false) })
			}
			if err := deletes.Wait(); err != nil {
				r.tb.Fatal(err)
			}
		}},
	}
	program, times := buildGhosts(b), map[string][]time.Duration{}
	for round := range 3 {
		for _, way := range ways {
			b.Run(fmt.Sprintf("%s/%d", way.name, round+1), func(b *testing.B) {
				r := newRig(b, sim.Uniform)
				ids := r.haunt(program, 1000)
				b.ResetTimer()
				way.remove(r, ids)
				b.StopTimer()
				times[way.name] = append(times[way.name], b.Elapsed())
				if left := r.first.Docker("node", "ls", "-q"); left != r.first.NodeID {
					b.Fatalf("%d nodes are left", strings.Count(left, "\n")+1)
				}
			})
		}
	}
	b.Run("medians", func(b *testing.B) {
		for name, measured := range times {
			b.ReportMetric(median(measured).Seconds(), name+"-s")
		}
		b.ReportMetric(0, "ns/op")
	})
}

// The delay runs from the end of the grace, by the node's own UpdatedAt, to the engine's event that it is gone.
func BenchmarkRemovalDelay(b *testing.B) {
	const grace, samples = 3 * time.Second, 5
	r := newRig(b, sim.Uniform)
	var workers []*vm
	for range samples {
		workers = append(workers, r.join(fleet.Worker))
	}
	r.start(r.first, "NODEKEEPER_POLICY_SCALED_IN_GRACE="+grace.String())
	r.awaitAdoption(r.first, workers...)
	client := r.client()
	var delays []time.Duration
	for _, worker := range workers {
		r.destroy(worker)
		r.first.AwaitState(worker.NodeID, fleet.NodeDown)
		node, err := client.Node(b.Context(), worker.NodeID)
		if err != nil {
			b.Fatal(err)
		}
		ctx, removed := context.WithTimeout(b.Context(), time.Minute)
		_ = client.Watch(ctx, "none", removed)
		delays = append(delays, time.Since(node.Updated.Add(grace)))
		if removed(); !r.first.Lacks(worker.NodeID) {
			b.Fatal("the next event was not the node's removal")
		}
	}
	b.ReportMetric(median(delays).Seconds(), "median-s")
	b.ReportMetric(slices.Max(delays).Seconds(), "worst-s")
	b.ReportMetric(0, "ns/op")
}

func BenchmarkIdleService(b *testing.B) {
	r := newRig(b, sim.Uniform)
	worker := r.join(fleet.Worker)
	r.start(r.first, "NODEKEEPER_SERVICE_RESYNC=1s", "NODEKEEPER_SERVICE_AUDIT=40s")
	r.awaitAdoption(r.first, r.first, worker)
	time.Sleep(3 * time.Second)
	settled := r.cloud.Count("")
	time.Sleep(30 * time.Second)
	idle := r.cloud.Count("")
	time.Sleep(15 * time.Second)
	b.ReportMetric(float64(idle-settled), "cloud-calls-in-30-resyncs")
	b.ReportMetric(float64(r.cloud.Count("")-idle), "cloud-calls-at-the-audit")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkPlan runs the whole binary against stand-ins for the engine and the cloud. One node in ten is dead.
func BenchmarkPlan(b *testing.B) {
	for _, cloud := range []struct {
		name string
		kind sim.Kind
	}{{"azure", sim.Uniform}, {"aws", sim.AutoScaling}} {
		for _, count := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", cloud.name, count), func(b *testing.B) {
				r := newSimulatedRig(b, cloud.kind)
				nodes := r.world.Populate(r.group, count)
				r.world.Advance(24 * time.Hour)
				for _, node := range nodes[:count/10] {
					r.world.Kill(node)
				}
				r.world.Advance(time.Minute)
				r.env = append(r.env, standin.Engine(b, r.world).Env...)
				var peakKB int
				for b.Loop() {
					// A child's peak memory starts at its parent's, so GNU time stands between. That of BusyBox gives four times too much.
					plan := exec.CommandContext(b.Context(), "/usr/bin/time", "-f", "%M", binary(b), "plan")
					var stderr strings.Builder
					plan.Env, plan.Stderr = r.env, &stderr
					out, err := plan.Output()
					words := strings.Fields(stderr.String())
					if err != nil || !strings.Contains(string(out), fmt.Sprintf("Would remove %d nodes", count/10)) {
						b.Fatalf("%v: %s%s", err, out[max(len(out)-300, 0):], &stderr)
					}
					kb, _ := strconv.Atoi(words[len(words)-1])
					peakKB = max(peakKB, kb)
				}
				b.ReportMetric(float64(peakKB)/1024, "peak-MB")
				b.ReportMetric(float64(r.cloud.Count(""))/float64(b.N), "cloud-calls/op")
			})
		}
	}
}
