//go:build e2e

package e2e

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const (
	managerSettle = 2 * time.Second
	managerGrace  = time.Second
)

// managersRig is three managers of a hooked group, with promotion on, and a copy of the service on every machine.
type managersRig struct {
	*rig
	old    []*vm
	copies map[*vm]*service
	heard  func() string // all that the webhook has been sent

	mu      sync.Mutex
	engines map[*vm]*swarm.Client
}

func newManagersRig(t *testing.T, env ...string) *managersRig {
	t.Helper()
	r := &managersRig{rig: newHookedRig(t), copies: map[*vm]*service{}, engines: map[*vm]*swarm.Client{}}
	var bodies []byte
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		bodies = append(bodies, body...)
	}))
	t.Cleanup(webhook.Close)
	r.heard = func() string {
		r.mu.Lock()
		defer r.mu.Unlock()
		return string(bodies)
	}
	r.group.Desired = 3
	r.env = append(append(r.env, "NODEKEEPER_MANAGERS_GROUPS=agents", "NODEKEEPER_MANAGERS_SETTLE="+managerSettle.String(), "NODEKEEPER_NOTIFY_URL="+webhook.URL), env...)
	r.old = []*vm{r.first, r.join(fleet.Manager), r.join(fleet.Manager)}
	for _, v := range r.old {
		r.follow(v)
		r.copies[v] = r.start(v)
	}
	r.awaitAdoption(r.first, r.old...)
	return r
}

func (r *managersRig) follow(v *vm) {
	client, err := swarm.New(v.DockerHost())
	if err != nil {
		r.tb.Fatal(err)
	}
	r.tb.Cleanup(client.Close)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.engines[v] = client
}

// addWorker has a new machine join as a worker. Its copy of the service waits until it is promoted.
func (r *managersRig) addWorker(through *vm) *vm {
	v := r.launch()
	v.LoadImage()
	r.follow(v)
	r.copies[v] = r.launchProcess(v.Name, r.command(v, binary(r.tb), "run"))
	v.Join(through.Host, fleet.Worker)
	return v
}

func (r *managersRig) forget(v *vm) {
	r.copies[v].kill()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.engines, v)
}

// nodes asks any manager that answers. It gives nil during an election.
func (r *managersRig) nodes() []fleet.Node {
	r.mu.Lock()
	engines := slices.Collect(maps.Values(r.engines))
	r.mu.Unlock()
	for _, engine := range engines {
		ctx, cancel := context.WithTimeout(r.tb.Context(), time.Second)
		nodes, err := engine.Nodes(ctx)
		if cancel(); err == nil {
			return nodes
		}
	}
	return nil
}

// watchManagers counts the Reachable managers ten times a second. Its result gives the fewest that it saw.
func (r *managersRig) watchManagers() (stop func() (fewest int)) {
	ctx, cancel := context.WithCancel(r.tb.Context())
	var watching sync.WaitGroup
	var counts []int
	watching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if nodes := r.nodes(); nodes != nil {
				counts = append(counts, fleet.CountManagers(nodes, time.Now()).Reachable)
			}
		}
	})
	return func() int { cancel(); watching.Wait(); return slices.Min(counts) }
}

// managersAre reports whether exactly these are in raft, all Reachable.
func (r *managersRig) managersAre(want ...*vm) bool {
	members := slices.DeleteFunc(r.nodes(), func(node fleet.Node) bool { return !node.InRaft() })
	return len(members) == len(want) && !slices.ContainsFunc(members, func(node fleet.Node) bool {
		return node.Raft != fleet.RaftReachable || !slices.ContainsFunc(want, func(v *vm) bool { return v.NodeID == node.ID })
	})
}

func (r *managersRig) giveNotice(leaving ...*vm) {
	r.world.Do(func() {
		for _, v := range leaving {
			v.machine.Lifecycle = sim.Waiting
		}
	})
}

func TestManagersAreRefreshedInTurn(t *testing.T) {
	t.Parallel()
	r := newManagersRig(t)
	stopWatching := r.watchManagers()
	managers := slices.Clone(r.old)
	for i, old := range r.old {
		r.giveNotice(old)
		r.Eventually(old.Name+" waits for its replacement", func() bool { return r.machineOf(old).Heartbeats > 0 })
		managers[i] = r.addWorker(managers[(i+1)%3])
		r.takeOnceReleased(r.forget, old)
		r.Eventually(old.Name+" is replaced and removed", func() bool { return r.managersAre(managers...) && managers[i].Lacks(old.NodeID) })
	}
	if fewest := stopWatching(); fewest < 3 {
		t.Errorf("at one time only %d managers were Reachable", fewest)
	}
	r.takesAWrite(managers[0])
}

func TestAllManagersGetNoticeAtOnce(t *testing.T) {
	t.Parallel()
	r := newManagersRig(t, "NODEKEEPER_DRAIN_TIMEOUT=8s")
	r.first.CreateService("exporter", "--mode", "global", "--constraint", "node.role==worker")
	stopWatching := r.watchManagers()
	r.giveNotice(r.old...)
	r.Eventually("the replacements are overdue", func() bool { return strings.Contains(r.heard(), "replacement-overdue-started") })
	time.Sleep(10 * time.Second) // past the time that a demotion is given after the deadline
	if !r.managersAre(r.old...) || slices.ContainsFunc(r.old, func(v *vm) bool { return r.machineOf(v).HooksCompleted > 0 }) {
		t.Fatal("a manager was let go before any replacement came")
	}

	var replacements []*vm
	for range 3 {
		var through *vm
		r.Eventually("a manager answers", func() bool {
			candidates := slices.Concat(replacements, r.old)
			at := slices.IndexFunc(candidates, func(v *vm) bool { return v.Inspect("self", "{{.ManagerStatus.Reachability}}") == "reachable" })
			through = candidates[max(at, 0)]
			return at >= 0
		})
		replacements = append(replacements, r.addWorker(through))
		r.Eventually("one more hook is completed", func() bool {
			return len(slices.DeleteFunc(slices.Clone(r.old), func(v *vm) bool { return r.machineOf(v).HooksCompleted == 0 })) == len(replacements)
		})
	}
	r.takeOnceReleased(r.forget, r.old...)
	r.Eventually("only the replacements are left", func() bool { return r.managersAre(replacements...) && len(r.nodes()) == 3 })
	if fewest := stopWatching(); fewest < 3 {
		t.Errorf("at one time only %d managers were Reachable", fewest)
	}
	r.takesAWrite(replacements[0])
}

func TestADeadManagerIsReplacedInSeconds(t *testing.T) {
	t.Parallel()
	r := newManagersRig(t)
	spare := r.addWorker(r.first)
	r.awaitAdoption(r.first, spare)
	// Losing the raft leader or the lease holder adds the time of an election, or of the lease.
	dead := r.old[1]
	if r.copies[dead].leads() {
		dead = r.old[2]
	}
	time.Sleep(managerSettle)
	r.forget(dead)
	r.destroy(dead)
	var down time.Time
	r.Eventually("it is Down", func() bool {
		nodes := r.nodes()
		at := slices.IndexFunc(nodes, func(node fleet.Node) bool { return node.ID == dead.NodeID })
		if at >= 0 {
			down = nodes[at].Updated
		}
		return at >= 0 && nodes[at].State == fleet.NodeDown
	})
	survivors := slices.DeleteFunc(append(slices.Clone(r.old), spare), func(v *vm) bool { return v == dead })
	r.Eventually("three managers are Reachable", func() bool { return r.managersAre(survivors...) })
	late := time.Since(down.Add(managerGrace))
	if t.Logf("the swarm was back at three managers %s after the grace ended", late.Round(time.Millisecond)); late > 5*time.Second {
		t.Error("that is over five seconds")
	}
}

func TestAFailedPromotionStopsTheRest(t *testing.T) {
	t.Parallel()
	r := newManagersRig(t, "NODEKEEPER_MANAGERS_COUNT=5")
	r.run(r.first, 0, "pause")
	blocked, next := r.addWorker(r.first), r.addWorker(r.first)
	blocked.BlockPort(2377)
	r.run(r.first, 0, "resume")
	lab.Within(t, policy.PromotionTime+lab.Patience, "the alert is sent", func() bool { return strings.Contains(r.heard(), "promotion-failed-started") })
	time.Sleep(2 * managerSettle)
	if !strings.Contains(r.heard(), "2377") || r.first.Inspect(next.NodeID, "{{.Spec.Role}}") != "worker" || !r.managersAre(r.old...) {
		t.Errorf("the alert does not name the port, or another node was promoted:\n%s\n%s", r.heard(), r.first.Docker("node", "ls"))
	}
	r.run(r.first, 0, "plan")
	r.run(r.first, 3, "doctor")

	r.run(r.first, 0, "resume")
	r.Eventually("the next candidate is promoted after resume", func() bool { return r.managersAre(append(r.old, next)...) })
	r.Eventually("the alert ends", func() bool { return strings.Contains(r.heard(), "promotion-failed-ended") })
}
