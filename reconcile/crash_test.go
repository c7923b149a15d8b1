package reconcile_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// crashAt kills the process just before or after its nth write, and reports whether it got that far.
func (k *keeper) crashAt(n int, after bool) (crashed func() bool) {
	seen, dead := 0, false
	var oneAtATime sync.Mutex
	k.intercept(func(call sim.Call, proceed func() error) error {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		if call.Write && !dead {
			seen++
			if dead = seen == n; dead && after {
				_ = proceed()
			}
		}
		if dead {
			return errors.New("the process is dead")
		}
		return proceed()
	})
	return func() bool { return dead }
}

// cloudsGoOn takes the machines that may go, and brings reimaged ones back.
func (b *bed) cloudsGoOn() {
	for _, node := range b.nodes {
		switch m := b.machine(node); {
		case m.Gone:
		case m.Deleting || m.Lifecycle == "Terminating:Proceed":
			b.Kill(node)
		case m.Repairs > 0 && !m.Doomed() && node.State == fleet.NodeDown && !b.Look(node).Removed && len(b.Nodes()) == 11:
			b.Join(node.Machine)
		}
	}
}

func TestEveryOperationSurvivesACrashAtEachWrite(t *testing.T) {
	retire := func(cascade bool) func(*bed, *keeper, *sim.Node) {
		return func(b *bed, k *keeper, node *sim.Node) {
			_, _ = k.Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{node.ID}, Cascade: cascade, Wait: 10 * time.Second})
		}
	}
	settle := func(b *bed, k *keeper) { _, _ = k.Settle(b.t.Context(), reconcile.Options{}, 10*time.Second) }
	operations := map[fleet.OpKind]func(*bed, *keeper, *sim.Node){
		fleet.OpRetire:  retire(false),
		fleet.OpCascade: retire(true),
		fleet.OpLeave: func(b *bed, k *keeper, node *sim.Node) {
			if node.Machine.Deleting = b.group.Kind != sim.AutoScaling; !node.Machine.Deleting {
				node.Machine.Lifecycle = sim.Waiting
			}
			settle(b, k)
		},
		fleet.OpRepair: func(b *bed, k *keeper, node *sim.Node) { b.fail(node); settle(b, k) },
	}
	for kind, begin := range operations {
		for _, group := range []sim.Kind{sim.Uniform, sim.Flexible, sim.AutoScaling} {
			for _, after := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/group kind %d/after %v", kind, group, after), func(t *testing.T) {
					write := 1
					for crashOnce(t, kind, group, write, after, begin) {
						write++
					}
					if write <= 5 {
						t.Errorf("only %d writes were tried", write-1)
					}
				})
			}
		}
	}
}

func crashOnce(t *testing.T, kind fleet.OpKind, group sim.Kind, write int, after bool, begin func(*bed, *keeper, *sim.Node)) (crashed bool) {
	t.Helper()
	onBed(t, group, func(b *bed) {
		b.group.Hooks, b.settings.Rules[policy.Failed] = []string{hook}, policy.Rule{Action: policy.Repair, Grace: time.Hour}
		node := b.managers(4)[0]
		if kind == fleet.OpRepair {
			node = b.nodes[9]
		}
		b.AddService("web", nil, b.nodes...)
		b.OnWrite = func(w sim.Write) {
			if w.Machine != nil && w.Machine != node.Machine || w.Node != nil && w.Node.Machine != node.Machine {
				b.t.Errorf("write %d: %s touched another machine", write, w.Call)
			}
			if (w.Call == "CompleteHook" || w.Call == "Delete") && node.InRaft() {
				b.t.Errorf("write %d: %s while the node was in raft", write, w.Call)
			}
		}
		k := b.keeper(b.Control)
		hasCrashed := k.crashAt(write, after)
		begin(b, k, node)
		crashed = hasCrashed()
		neverBegun := write == 1 && !after && (kind == fleet.OpRetire || kind == fleet.OpCascade)

		for range 100 {
			time.Sleep(time.Minute + time.Second)
			b.keeper(b.Control).pass()
			time.Sleep(2 * time.Second)
			b.keeper(b.Control).pass()
			b.cloudsGoOn()
		}
		if !b.endedWell(kind, node, neverBegun) {
			b.t.Errorf("write %d: the node is %+v, and its machine %+v", write, b.Look(node), b.machine(node))
		}
		for _, left := range b.Nodes() {
			if left.Availability != fleet.Active || left.Labels[fleet.LabelOp] != "" {
				b.t.Errorf("write %d: %s is left as %+v", write, left.Hostname, left.Spec)
			}
		}
	})
	return crashed
}

// endedWell reports whether the node and its machine are as the operation should leave them.
func (b *bed) endedWell(kind fleet.OpKind, node *sim.Node, neverBegun bool) bool {
	m := b.machine(node)
	wantGone := !neverBegun && kind != fleet.OpRetire && (kind != fleet.OpRepair || b.group.Kind == sim.AutoScaling)
	wantRepairs := map[bool]int{true: 1}[kind == fleet.OpRepair]
	return b.Look(node).Removed != neverBegun && m.Gone == wantGone && m.Lifecycle != sim.Waiting && m.Repairs == wantRepairs
}
