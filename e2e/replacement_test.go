//go:build e2e

package e2e

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// longestElection is more than raft takes to replace a dead leader. A swarm that has lost its quorum stays leaderless.
const longestElection = 45 * time.Second

// turnover replaces a swarm's machines as a cloud would, and keeps what is needed to judge that.
type turnover struct {
	*agentRig
	lifetimes []lifetime

	mu      sync.Mutex
	engines []*swarm.Client // of every machine that the managers' group has had
}

// The only write that this test makes to the swarm creates the service.
func TestEveryMachineIsReplacedWithNoHumanCommand(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]sim.Kind{"AWS": sim.AutoScaling, "Azure": sim.Uniform} {
		t.Run(name, func(t *testing.T) {
			r := &turnover{agentRig: newAgentRig(t, kind)}
			r.workers.Tags = map[string]string{"nodekeeper.label.tier": "web"}
			first := r.bootAndWatch(append(r.order(r.managers, 3), r.order(r.workers, 3)...)...)
			through := r.awaitWhole(3)
			cluster := through.info("{{.Swarm.Cluster.ID}}")
			through.CreateService("web", "--replicas", "2", "--replicas-max-per-node", "1", "--constraint", "node.labels.tier==web")
			r.awaitHealthy()
			stopWatching := r.watchLeader()

			r.replaceWithNotice(first[0])
			r.replaceWithoutNotice(first[1])
			r.reimage(first[2])
			for _, worker := range first[3:] {
				r.replaceWithNotice(worker)
			}

			leaderless := stopWatching()
			for _, v := range r.live {
				r.collectLifetimes(v)
			}
			t.Logf("the longest time with no leader was %s; %d containers ran", leaderless.Round(time.Second), len(r.lifetimes))
			if now := r.awaitWhole(3).info("{{.Swarm.Cluster.ID}}"); now != cluster || leaderless > longestElection {
				t.Errorf("swarm %s became %s, or lost its quorum", cluster, now)
			}
			if down := downtime(r.lifetimes); down > 0 || len(r.lifetimes) < 4 {
				t.Errorf("no replica ran for %s, or the replicas never moved", down)
			}
		})
	}
}

func (r *turnover) bootAndWatch(machines ...*sim.Machine) []*agentVM {
	booted := r.boot(machines...)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range booted {
		if v.machine.Group == r.managers {
			client, err := swarm.New(v.DockerHost())
			if err != nil {
				r.tb.Fatal(err)
			}
			r.tb.Cleanup(client.Close)
			r.engines = append(r.engines, client)
		}
	}
	return booted
}

func (r *turnover) awaitHealthy() {
	r.tb.Helper()
	through := r.awaitWhole(3)
	r.Eventually("both replicas run", func() bool { return len(through.RunningOn("web")) == 2 })
}

func (r *turnover) giveNotice(v *agentVM) {
	onAWS := v.machine.Group.Kind == sim.AutoScaling
	r.world.Do(func() {
		if v.machine.Deleting = !onAWS; onAWS {
			v.machine.Lifecycle = sim.Waiting
		}
	})
}

// isLetGo reports whether the machine's hook was completed, or its event approved.
func (r *turnover) isLetGo(v *agentVM) bool {
	return r.machineOf(v.vm).HooksCompleted+v.metadata.Count("^POST") > 0
}

func (r *turnover) replaceWithNotice(old *agentVM) {
	r.tb.Helper()
	node := old.info("{{.Swarm.NodeID}}")
	r.giveNotice(old)
	r.bootAndWatch(r.order(old.machine.Group, 1)...)
	r.await(3*time.Minute, old.Name+" is let go", func() bool { return r.isLetGo(old) })
	// Its own engine learns a moment later that it has left raft, so another manager is asked.
	var seat string
	r.Eventually("another manager answers", func() bool {
		return slices.ContainsFunc(r.live, func(v *agentVM) bool {
			seat = v.Inspect(node, "{{json .ManagerStatus}}")
			return v != old && seat != ""
		})
	})
	if seat != "null" {
		r.tb.Errorf("%s was let go while it was in raft", old.Name)
	}
	r.terminate(old)
	r.awaitHealthy()
}

func (r *turnover) replaceWithoutNotice(old *agentVM) {
	r.tb.Helper()
	r.terminate(old)
	r.bootAndWatch(r.order(old.machine.Group, 1)...)
	r.awaitHealthy()
}

func (r *turnover) reimage(v *agentVM) {
	r.tb.Helper()
	oldNode := v.info("{{.Swarm.NodeID}}")
	r.collectLifetimes(v)
	v.powerOff()
	v.Reimage()
	v.LoadImage()
	v.stateDir = r.tb.TempDir()
	r.world.Start(v.machine)
	r.startUnits(v)
	// Until then the old node can show Ready, and the swarm look whole.
	r.await(3*time.Minute, "the old node of "+v.Name+" is removed", func() bool { return v.Lacks(oldNode) })
	r.awaitHealthy()
}

func (r *turnover) terminate(v *agentVM) {
	r.collectLifetimes(v)
	v.powerOff()
	r.world.Destroy(v.machine, sim.CauseHealth)
	r.live = slices.DeleteFunc(r.live, func(other *agentVM) bool { return other == v })
}

func (r *turnover) collectLifetimes(v *agentVM) {
	r.lifetimes = append(r.lifetimes, r.lifetimesOn(v.vm)...)
}

// watchLeader asks the managers five times a second. Its result gives the longest time for which none had a leader.
func (r *turnover) watchLeader() (stop func() time.Duration) {
	ctx, cancel := context.WithCancel(r.tb.Context())
	var watching sync.WaitGroup
	var longest time.Duration
	hasLeader := func(engine *swarm.Client) bool {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		nodes, err := engine.Nodes(ctx)
		return err == nil && slices.ContainsFunc(nodes, func(n fleet.Node) bool { return n.Leader })
	}
	watching.Go(func() {
		for seen := time.Now(); ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			r.mu.Lock()
			engines := r.engines
			r.mu.Unlock()
			led := slices.ContainsFunc(engines, hasLeader)
			if longest = max(longest, time.Since(seen)); led {
				seen = time.Now()
			}
		}
	})
	return func() time.Duration { cancel(); watching.Wait(); return longest }
}
