package reconcile_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const hook = "nodekeeper"

// bed is a world with one group of ten adopted nodes, a day old, on synctest's clock.
type bed struct {
	*sim.World
	t        *testing.T
	group    *sim.Group
	nodes    []*sim.Node
	settings policy.Settings
	backups  bool
}

func onBed(t *testing.T, kind sim.Kind, test func(b *bed)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &bed{World: sim.New(), t: t, settings: policy.Defaults()}
		b.group = b.AddGroup(kind, "agents")
		b.nodes = b.Populate(b.group, 10)
		b.keeper(b.Control).pass()
		time.Sleep(24 * time.Hour)
		test(b)
	})
}

// keeper is one process, with a record of its calls.
type keeper struct {
	*reconcile.Reconciler
	bed *bed

	mu     sync.Mutex
	calls  []sim.Call
	around func(sim.Call, func() error) error
	turn   reconcile.Turn
	stop   func()
}

func (b *bed) keeper(on *sim.Node) *keeper {
	k, link := &keeper{bed: b}, b.Connect(on)
	link.Intercept = func(call sim.Call, proceed func() error) error {
		k.mu.Lock()
		k.calls = append(k.calls[max(len(k.calls)-5000, 0):], call)
		around := k.around
		k.mu.Unlock()
		if around == nil {
			return proceed()
		}
		return around(call, proceed)
	}
	var provider cloud.Provider = azure.New(link.Azure(), azure.Scope{ResourceGroupID: sim.ResourceGroupID()})
	if b.group.Kind == sim.AutoScaling {
		var names []string
		for _, group := range b.Groups {
			names = append(names, group.Name)
		}
		provider = aws.New(link.AWS(), aws.Scope{Region: sim.Region, Names: names, Hook: strings.Join(b.group.Hooks, "")})
	}
	k.Reconciler = reconcile.New(reconcile.Config{Swarm: link, Providers: []cloud.Provider{provider}, Settings: b.settings, Identity: on.Hostname, Recoverable: b.backups})
	return k
}

func (k *keeper) intercept(around func(sim.Call, func() error) error) *keeper {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.around = around
	return k
}

// before runs work ahead of the first call of that name.
func (k *keeper) before(name string, work func()) *keeper {
	var once sync.Once
	return k.intercept(func(call sim.Call, proceed func() error) error {
		if call.Name == name {
			once.Do(work)
		}
		return proceed()
	})
}

// failing fails every call of that name.
func (k *keeper) failing(name string, err error) *keeper {
	return k.intercept(func(call sim.Call, proceed func() error) error {
		if call.Name == name {
			return err
		}
		return proceed()
	})
}

// count counts the calls that pass the test, and forgets all calls.
func (k *keeper) count(test func(sim.Call) bool) (count int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, call := range k.calls {
		if test(call) {
			count++
		}
	}
	k.calls = nil
	return count
}

func cloudCalls(call sim.Call) bool { return call.Cloud }

func writes(call sim.Call) bool { return call.Write }

func (k *keeper) pass() *reconcile.Report {
	k.bed.t.Helper()
	report, err := k.Pass(k.bed.t.Context(), reconcile.Options{})
	if err != nil {
		k.bed.t.Fatal(err)
	}
	return report
}

// serve runs the service with its default times until the test ends, or stop is called.
func (k *keeper) serve(dryRun bool, alsoTell ...func(*reconcile.Turn)) *keeper {
	ctx, cancel := context.WithCancel(k.bed.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		k.Run(ctx, reconcile.Service{
			Resync: 30 * time.Second, Audit: 5 * time.Minute, Poll: 15 * time.Second, Lease: 30 * time.Second, DryRun: dryRun, OnPulse: func() {},
			OnTurn: func(turn reconcile.Turn) {
				k.mu.Lock()
				defer k.mu.Unlock()
				k.turn = turn
				for _, tell := range alsoTell {
					tell(&turn)
				}
			},
		})
	}()
	k.stop = func() { cancel(); <-done }
	k.bed.t.Cleanup(k.stop)
	wait(3 * time.Second)
	return k
}

func (k *keeper) lastTurn() reconcile.Turn {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.turn
}

func (k *keeper) leads() bool { return k.lastTurn().Leader }

func wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (b *bed) managers(count int) []*sim.Node {
	for _, node := range b.nodes[:count] {
		b.Promote(node)
	}
	time.Sleep(time.Hour)
	return b.nodes[:count]
}

func (b *bed) expectRemoved(want bool, nodes ...*sim.Node) {
	b.t.Helper()
	for _, node := range nodes {
		if b.Look(node).Removed != want {
			b.t.Errorf("%s: removed is %v", node.Hostname, !want)
		}
	}
}

func (b *bed) machine(node *sim.Node) (copied sim.Machine) {
	b.Do(func() { copied = *node.Machine })
	return copied
}

func (b *bed) fail(node *sim.Node) {
	b.SetState(node, fleet.NodeDown)
	time.Sleep(2 * time.Hour)
}
