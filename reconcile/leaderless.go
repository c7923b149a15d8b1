package reconcile

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	// probeGap is how often every copy asks whether the swarm has a leader.
	probeGap = 5 * time.Second
	// leaderlessGap is the same while it has none.
	leaderlessGap = time.Second
)

// leaderWatch finds out that the swarm has no leader. It runs beside the loop, which may be idle,
// or stuck in a call: a manager with no leader holds each one for 20 seconds before it says so.
type leaderWatch struct {
	lost atomic.Bool
}

// run calls changed when the swarm has had no leader for quorumPatience, and again when it has one.
func (w *leaderWatch) run(ctx context.Context, swarm Swarm, changed func(lost bool)) {
	var overdue <-chan time.Time // nil unless the last probe found no leader
	for ctx.Err() == nil {
		gap := probeGap
		if overdue != nil {
			gap = leaderlessGap
		}
		askAt := time.Now().Add(gap)
		answer := make(chan error, 1)
		go func() {
			cloud.Sleep(ctx, gap)
			answer <- probeQuorum(ctx, swarm)
		}()
		var err error
		select {
		case err = <-answer:
		case <-overdue:
			w.lost.Store(true)
			changed(true)
			err = <-answer
		}
		switch noLeader := errors.Is(err, fleet.ErrNoQuorum); {
		case noLeader && overdue == nil:
			overdue = time.After(time.Until(askAt.Add(quorumPatience)))
		case noLeader:
		case err == nil && w.lost.Load():
			overdue = nil
			w.lost.Store(false)
			changed(false)
		case !w.lost.Load(): // any other error says nothing of the leader, and neither starts nor ends a loss
			overdue = nil
		}
	}
}

// probeQuorum gives fleet.ErrNoQuorum if there is no leader, or one that cannot reach a majority.
// Any read goes to the leader, but an answer is not enough: one that is cut off answers for up to 20 seconds before it steps down.
// It shows the others as Unreachable well before that.
func probeQuorum(ctx context.Context, swarm Swarm) error {
	managers, err := swarm.Managers(ctx)
	if err != nil {
		return err
	}
	members, unreachable := 0, 0
	for i := range managers {
		if managers[i].InRaft() {
			members++
		}
		if managers[i].Raft == fleet.RaftUnreachable {
			unreachable++
		}
	}
	if unreachable > 0 && 2*unreachable >= members {
		return fleet.ErrNoQuorum
	}
	return nil
}
