package reconcile_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func TestAHookThatDoesNotExistOrCannotBeReadIsAWarning(t *testing.T) {
	for want, spoil := range map[string]func(*bed, *keeper){
		"has no termination hook":  func(b *bed, _ *keeper) { b.group.Hooks = nil },
		"read the lifecycle hooks": func(_ *bed, k *keeper) { k.failing("Hooks", sim.Refusal(403, "AccessDenied")) },
	} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			b.group.Hooks = []string{hook}
			k := b.keeper(b.Control)
			spoil(b, k)
			if warning := k.pass().Groups[0].Warning; !strings.Contains(warning, want) {
				t.Errorf("%q is not in %q", want, warning)
			}
		})
	}
}

// waitingWithNoNode adds instances that wait for their hook, and never joined.
func (b *bed) waitingWithNoNode(count int) (machines []*sim.Machine) {
	b.group.Hooks = []string{hook}
	for number := range count {
		m := b.Launch(b.group, 20+number)
		m.Lifecycle, machines = sim.Waiting, append(machines, m)
	}
	return machines
}

func TestARefusedReleaseOfAHookIsAFailure(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.waitingWithNoNode(1)
		if failures := b.keeper(b.Control).failing("CompleteHook", sim.Refusal(403, "AccessDenied")).pass().Failures(); len(failures) != 1 {
			t.Error(failures)
		}
	})
}

func TestRetireAnswersNoOtherMachinesHook(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		waiting := b.waitingWithNoNode(1)[0]
		_, err := b.keeper(b.Control).Retire(b.t.Context(), reconcile.Retirement{NodeIDs: []string{b.nodes[0].ID}, Wait: time.Minute})
		if err != nil || waiting.HooksCompleted > 0 {
			t.Errorf("%d hooks were completed: %v", waiting.HooksCompleted, err)
		}
	})
}

func TestSlowReleasesOfHooksDelayNoRemoval(t *testing.T) {
	for _, delay := range []time.Duration{time.Second, time.Hour} {
		onBed(t, sim.AutoScaling, func(b *bed) {
			b.waitingWithNoNode(100)
			var releases atomic.Int64
			b.keeper(b.Control).slow(delay, func(call sim.Call) bool { return call.Name == "CompleteHook" && releases.Add(1) > 0 }).serve(false)
			b.Kill(b.nodes[0])
			wait(20 * time.Second)
			if b.expectRemoved(true, b.nodes[0]); delay == time.Hour && releases.Load() > 2 {
				t.Errorf("a group whose calls hang got %d of them", releases.Load())
			}
		})
	}
}
