package agent

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const faultsLast = 10 * time.Minute

var founderSeeds = flag.Int("founder-seeds", 200, "how many groups of founders to try")

var errFault = errors.New("an injected fault")

// region is a group of empty machines, their secret, and the swarms that they create.
type region struct {
	t     *testing.T
	began time.Time
	// sizeLags makes the group's size lag with its listing, so that a short listing looks complete.
	sizeLags bool

	mu     sync.Mutex
	secret string
	hosts  []*host
	inits  int
	claims map[string]bool
}

// host is one machine. Each goroutine draws from a source of its own, so that a seed gives the same faults again.
type host struct {
	*region
	id      string
	created time.Time
	lags    map[*host]time.Duration // how long this machine's listings leave each other one out
	calls   *rand.Rand              // for its agent
	gone    bool
	swarm   string
	founder bool
}

func TestFoundersEndWithOneSwarm(t *testing.T) {
	contested, doubled := 0, 0
	for seed := range uint64(*founderSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &region{t: t, began: time.Now(), sizeLags: seed%2 == 1, claims: map[string]bool{}}
				r.run(seed)
				contested, doubled = contested+min(len(r.claims)-1, 1), doubled+min(r.inits-1, 1)
			})
		})
	}
	t.Logf("of %d seeds, %d had several claimants, and %d created more than once", *founderSeeds, contested, doubled)
	if contested < *founderSeeds/10 {
		t.Errorf("only %d seeds had several claimants, so the faults are too mild", contested)
	}
}

func (r *region) run(seed uint64) {
	dice := rand.New(rand.NewPCG(seed, 0))
	for n := range 3 + dice.IntN(4) {
		created := r.began.Add(-time.Duration(dice.IntN(3)) * time.Second) // ties are common
		r.hosts = append(r.hosts, &host{region: r, id: fmt.Sprint("i-", n), created: created, calls: rand.New(rand.NewPCG(seed, dice.Uint64()))})
	}
	// No write is conditional, so a short listing that looks complete is survived only while a claim cannot yet be void.
	longestLag := 300
	if r.sizeLags {
		longestLag = 90
	}
	var lives sync.WaitGroup
	for n, h := range r.hosts {
		h.lags = map[*host]time.Duration{}
		for _, other := range r.hosts {
			if other != h && dice.IntN(3) > 0 {
				h.lags[other] = time.Duration(dice.IntN(longestLag)) * time.Second
			}
		}
		life, publishing := rand.New(rand.NewPCG(seed, dice.Uint64())), rand.New(rand.NewPCG(seed, dice.Uint64()))
		lives.Go(func() { h.live(life, n >= 2) })
		lives.Go(func() { h.publish(publishing) })
	}
	lives.Wait()

	record, err := join.Parse(r.secret)
	if err != nil || !record.Published() {
		r.t.Fatalf("the secret ends as %q", r.secret)
	}
	for _, h := range r.hosts {
		if !h.gone && h.swarm != record.Swarm {
			r.t.Errorf("%s ends in swarm %q, and the record is of %q", h.id, h.swarm, record.Swarm)
		}
	}
}

func (r *region) faulty() bool { return time.Since(r.began) < faultsLast }
func (r *region) over() bool   { return time.Since(r.began) > 2*faultsLast }

func (r *region) do(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work()
}

// live boots the machine, and crashes its agent until the faults end. A mortal machine may be terminated.
func (h *host) live(dice *rand.Rand, mortal bool) {
	machine := &Machine{ID: h.id, Secret: h, FirstGroup: "managers", List: h.list}
	a := Agent{
		steady: true, AddressPool: pools[0].pool,
		Engine: h, Settle: 30 * time.Second, StateDir: h.t.TempDir(), Log: slog.New(slog.DiscardHandler),
		Identify: func(context.Context) (*Machine, error) { return machine, nil },
	}
	time.Sleep(time.Duration(dice.IntN(30_000)) * time.Millisecond)
	for gone := false; !gone && !h.over(); {
		stop := start(new(a))
		if h.faulty() {
			time.Sleep(time.Duration(dice.IntN(150_000)) * time.Millisecond)
		} else {
			time.Sleep(faultsLast)
		}
		stop()
		h.do(func() {
			// To lose the only manager of a swarm that was published is to lose every manager, which takes an operator.
			record, _ := join.Parse(h.secret)
			unneeded := mortal && !record.Published()
			h.gone = unneeded && dice.IntN(3) == 0
			gone = h.gone
		})
	}
}

// publish is `nodekeeper run` on this machine, which may be slow to start.
func (h *host) publish(dice *rand.Rand) {
	for !h.over() {
		time.Sleep(time.Duration(1+dice.IntN(120_000)) * time.Millisecond)
		h.do(func() {
			own := join.Swarm{
				JoinInfo: swarm.JoinInfo{ClusterID: h.swarm, WorkerToken: "token", Managers: []string{h.id}},
				Nodes:    []join.Node{{Node: fleet.Node{Spec: fleet.Spec{Role: fleet.Manager}}, Instance: h.id}},
			}
			current, _ := join.Parse(h.secret)
			if next, err := own.Next(current); err == nil && h.founder && !h.gone {
				h.secret = next.Encode()
			}
		})
	}
}

// call takes time before and after its effect, and may fail or be cut off at either point.
func (h *host) call(ctx context.Context, effect func()) error {
	travel := func() error {
		time.Sleep(time.Duration(h.calls.IntN(3000)) * time.Millisecond)
		if h.faulty() && h.calls.IntN(20) == 0 {
			return errFault
		}
		return ctx.Err()
	}
	if err := travel(); err != nil {
		return err
	}
	h.do(effect)
	return travel()
}

func (h *host) list(ctx context.Context) (group fleet.Group) {
	group.Err = h.call(ctx, func() {
		for _, other := range h.hosts {
			listed := time.Since(other.created) >= h.lags[other]
			if listed && !other.gone {
				group.Instances = append(group.Instances, fleet.Instance{ID: other.id, State: fleet.Running, Created: other.created})
			}
			if counted := listed || !h.sizeLags; counted && !other.gone {
				group.Desired++
			}
		}
	})
	return group
}

func (h *host) Read(ctx context.Context) (value string, err error) {
	err = h.call(ctx, func() { value = h.secret })
	return value, err
}

func (h *host) Write(ctx context.Context, value string) error {
	return h.call(ctx, func() { h.secret, h.claims[h.id] = value, true })
}

func (h *host) members(cluster string) (count int) {
	for _, other := range h.hosts {
		if other.swarm == cluster {
			count++
		}
	}
	return count
}

func (h *host) Membership(context.Context) (m swarm.Membership, _ error) {
	h.do(func() {
		switch {
		case h.swarm == "":
			m = swarm.Membership{State: swarm.Inactive}
		case h.founder:
			m = swarm.Membership{State: swarm.Active, NodeID: h.id, Manager: true, ClusterID: h.swarm, Founder: h.id, Nodes: h.members(h.swarm)}
		default:
			m = swarm.Membership{State: swarm.Active, NodeID: h.id}
		}
	})
	return m, nil
}

func (*host) Services(context.Context) ([]fleet.Service, error) { return nil, nil }
func (*host) LocalTasks(context.Context) (int, error)           { return 0, nil }

func (h *host) Init(ctx context.Context, _ netip.Addr, _ netip.Prefix, _ string) error {
	return h.call(ctx, func() {
		for _, other := range h.hosts {
			if rival := other.founder && !other.gone; rival && !h.sizeLags {
				h.t.Errorf("%s created a swarm beside that of %s, though no short listing looked complete", h.id, other.id)
			}
		}
		h.inits++
		h.swarm, h.founder = fmt.Sprint("swarm-", h.inits), true
	})
}

func (h *host) Join(ctx context.Context, _ netip.Addr, manager, _ string) error {
	return h.call(ctx, func() {
		for _, other := range h.hosts {
			if other.id == manager && other.founder && !other.gone {
				h.swarm = other.swarm
			}
		}
	})
}

func (h *host) Leave(ctx context.Context, _ bool) error {
	return h.call(ctx, func() {
		if h.members(h.swarm) > 1 {
			h.t.Errorf("%s left a swarm that has other nodes", h.id)
		}
		h.swarm, h.founder = "", false
	})
}
