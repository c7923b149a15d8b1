package reconcile_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// expectTrueHistory checks that the history has each node that was removed, once, and no other.
func (b *bed) expectTrueHistory(when string) {
	b.t.Helper()
	history, err := store.History(b.t.Context(), b.Connect(b.Control))
	var recorded, removed []string
	for _, removal := range history {
		recorded = append(recorded, removal.Hostname)
	}
	for _, node := range b.nodes {
		if b.Look(node).Removed {
			removed = append(removed, node.Hostname)
		}
	}
	slices.Sort(recorded)
	if err != nil || !slices.Equal(recorded, removed) {
		b.t.Errorf("%s: the history has %v, and %v were removed: %v", when, recorded, removed, err)
	}
}

func (b *bed) expectHistorySettles() {
	b.t.Helper()
	b.expectTrueHistory("at once")
	time.Sleep(time.Hour)
	b.keeper(b.Control).pass()
	b.expectTrueHistory("after the next pass")
	if intents, _ := b.Connect(b.Control).Records(b.t.Context(), "nodekeeper.removing."); len(intents) > 0 {
		b.t.Errorf("%d intents are left", len(intents))
	}
}

func TestACrashAtAnyWriteLeavesATrueHistory(t *testing.T) {
	for _, after := range []bool{false, true} {
		write := 1
		for crashed := true; crashed; write++ {
			onBed(t, sim.Uniform, func(b *bed) {
				b.managers(3)
				for _, node := range b.nodes[2:6] { // the first is a manager
					b.Kill(node)
				}
				time.Sleep(time.Minute)
				k := b.keeper(b.Control)
				hasCrashed := k.crashAt(write, after)
				_, _ = k.Pass(b.t.Context(), reconcile.Options{})
				crashed = hasCrashed()
				time.Sleep(time.Second) // for a demotion to take effect
				b.expectHistorySettles()
				b.expectRemoved(true, b.nodes[2:6]...)
			})
		}
		if write < 10 {
			t.Errorf("only %d writes were tried", write)
		}
	}
}

func TestTheHistoryIsTrueWhateverBecomesOfADelete(t *testing.T) {
	errLost := errors.New("the connection was reset")
	for name, c := range map[string]struct {
		removed bool
		answer  func(b *bed, proceed func() error) error
	}{
		"its reply is lost": {true, func(_ *bed, proceed func() error) error { return errors.Join(proceed(), errLost) }},
		"it is lost":        {false, func(*bed, func() error) error { return errLost }},
		"it arrives after the pass": {true, func(_ *bed, proceed func() error) error {
			time.AfterFunc(time.Second, func() { _ = proceed() })
			return errLost
		}},
		"it is refused, since the node is back": {false, func(b *bed, proceed func() error) error {
			b.SetState(b.nodes[0], fleet.NodeReady)
			return proceed()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, sim.Uniform, func(b *bed) {
				b.fail(b.nodes[0])
				b.keeper(b.Control).intercept(func(call sim.Call, proceed func() error) error {
					if call.Name == "RemoveNode" {
						return c.answer(b, proceed)
					}
					return proceed()
				}).pass()
				wait(time.Minute)
				b.expectRemoved(c.removed, b.nodes[0])
				b.expectHistorySettles()
			})
		})
	}
}

func TestNoNodeIsRemovedUnlessThatIsRecordedFirst(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.Kill(b.nodes[0])
		time.Sleep(time.Minute)
		failures := b.keeper(b.Control).failing("CreateRecord", errors.New("broken")).pass().Failures()
		if b.expectRemoved(false, b.nodes[0]); len(failures) != 1 {
			b.t.Errorf("want one failure, got %q", failures)
		}
	})
}
