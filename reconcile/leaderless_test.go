package reconcile_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// withoutLeader holds each call to the engine while there is no leader, as a manager does, and fails it after a while.
func withoutLeader(noLeader *atomic.Bool, holdsFor time.Duration) func(sim.Call, func() error) error {
	return func(call sim.Call, proceed func() error) error {
		for began := time.Now(); !call.Cloud && noLeader.Load(); {
			if time.Since(began) >= holdsFor {
				return fleet.ErrNoQuorum
			}
			if !cloud.Sleep(call.Context, 100*time.Millisecond) {
				return call.Context.Err()
			}
		}
		return proceed()
	}
}

func TestEveryCopyTellsOfALostQuorumWithin40Seconds(t *testing.T) {
	for _, holdsFor := range []time.Duration{0, 20 * time.Second} {
		t.Run(fmt.Sprint("calls are held for ", holdsFor), func(t *testing.T) {
			onBed(t, sim.Uniform, func(b *bed) {
				var noLeader atomic.Bool
				var losses atomic.Int32
				count := func(turn *reconcile.Turn) {
					if turn.Quorum.Lost {
						losses.Add(1)
					}
				}
				var copies []*keeper
				for _, manager := range b.managers(2) {
					copies = append(copies, b.keeper(manager).intercept(withoutLeader(&noLeader, holdsFor)).serve(false, count))
				}
				expectLost := func(want bool, when string) {
					for i, k := range copies {
						if k.lastTurn().Quorum.Lost != want {
							b.t.Errorf("%s, copy %d says that lost is %v", when, i, !want)
						}
					}
				}
				noLeader.Store(true)
				wait(25 * time.Second)
				noLeader.Store(false)
				if wait(time.Minute); losses.Load() > 0 {
					b.t.Error("an election was taken for a loss")
				}
				noLeader.Store(true)
				wait(36 * time.Second)
				expectLost(true, "after 36 s")
				noLeader.Store(false)
				wait(3 * time.Second)
				expectLost(false, "with a leader again")
			})
		})
	}
}

// cutOffLeader is a manager that goes on answering for 20 seconds after it has lost the others, as a raft leader does.
type cutOffLeader struct {
	*sim.Link
	cutAt       atomic.Pointer[time.Time]
	unreachable int
}

func (l *cutOffLeader) Managers(ctx context.Context) ([]fleet.Node, error) {
	managers, err := l.Link.Managers(ctx)
	cutAt := l.cutAt.Load()
	if cutAt == nil || time.Since(*cutAt) < 2*time.Second { // its messages have yet to time out
		return managers, err
	}
	if 2*l.unreachable >= len(managers) && time.Since(*cutAt) > 20*time.Second {
		return nil, fleet.ErrNoQuorum
	}
	for i := range l.unreachable {
		managers[len(managers)-1-i].Raft = fleet.RaftUnreachable
	}
	return managers, err
}

func TestALeaderThatIsCutOffTellsOfItWithin40Seconds(t *testing.T) {
	for _, c := range []struct {
		managers, unreachable int
		lost                  bool
	}{{3, 2, true}, {3, 1, false}, {4, 2, true}, {5, 2, false}, {5, 3, true}} {
		t.Run(fmt.Sprint(c.unreachable, " of ", c.managers), func(t *testing.T) {
			onBed(t, sim.Uniform, func(b *bed) {
				b.managers(c.managers - 1)
				leader := &cutOffLeader{Link: b.Connect(b.Control), unreachable: c.unreachable}
				k := &keeper{bed: b, Reconciler: reconcile.New(reconcile.Config{Swarm: leader, Settings: b.settings, Identity: "leader"})}
				k.serve(false)
				leader.cutAt.Store(new(time.Now()))
				wait(38 * time.Second)
				if got := k.lastTurn().Quorum.Lost; got != c.lost {
					b.t.Errorf("it says that lost is %v", got)
				}
			})
		})
	}
}

func TestACopyWithNoCloudGivesWayToOneThatHasIt(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		cloudless := &keeper{bed: b, Reconciler: reconcile.New(reconcile.Config{Swarm: b.Connect(b.Control), Settings: b.settings, Identity: "cloudless"})}
		cloudless.serve(false)
		b.keeper(b.Control).serve(false)
		b.Kill(b.nodes[0])
		wait(30 * time.Second)
		b.expectRemoved(false, b.nodes[0])
		wait(2 * time.Minute)
		b.expectRemoved(true, b.nodes[0])
	})
}
