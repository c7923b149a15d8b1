package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/recovery"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// Recovery is this machine's part in bringing back a swarm that has lost its quorum.
type Recovery struct {
	Watch          func(ctx context.Context, engine *swarm.Membership, record *join.Record, dryRun bool) (recovery.Outcome, error)
	DemoteRestored func(ctx context.Context, nodeID string) (bool, error)
}

var errRecovering = errors.New("a recovery is unfinished on this engine, and a join or a leave would delete its files; " +
	"if it was interrupted, run `nodekeeper recover` again")

// recover runs in the membership loop, so that no join can come between a recovery's steps.
// It gives how soon it wants another turn, or zero, and whether the rest of this turn must wait.
func (m *member) recover(ctx context.Context, f *facts) (again time.Duration, busy bool) {
	if m.machine.Recovery == nil || f.retired {
		return 0, false
	}
	outcome, err := m.machine.Recovery.Watch(ctx, &f.engine, f.record, m.DryRun)
	// An engine with no leader takes 20 s to describe itself, so it is not asked again just before the recovery is due.
	dueSoon := func() bool { return err == nil && outcome.DueSoon }
	for f.engine.Manager && dueSoon() && ctx.Err() == nil {
		m.idle(ctx, outcome.Again, nil)
		outcome, err = m.machine.Recovery.Watch(ctx, &f.engine, f.record, m.DryRun)
	}
	switch {
	case err != nil:
		m.recoveryLog.failure(ctx, "cannot recover the swarm; retrying", err)
		return max(outcome.Again, firstRetry), outcome.IsStep()
	case outcome.Action == recovery.Nothing:
		m.recoveryLog.forgetAllBut("")
		return 0, m.demoteRestored(ctx, f)
	case !outcome.IsStep():
		m.recoveryLog.say(ctx, slog.LevelInfo, "the swarm seems to have no leader: "+outcome.Reason)
		return outcome.Again, outcome.NobodyToJoin && f.engine.State == swarm.Inactive
	case m.DryRun:
		m.recoveryLog.say(ctx, slog.LevelInfo, "dry run: the recovery's next step would be to "+string(outcome.Action)+", since "+outcome.Reason)
	}
	return outcome.Again, true
}

// demoteRestored starts the replacement of a restored node. decideInside finishes it, once the node is a worker.
func (m *member) demoteRestored(ctx context.Context, f *facts) bool {
	if m.DryRun || f.engine.ClusterID == "" || !f.isRestoredNode() {
		return false
	}
	demoted, err := m.machine.Recovery.DemoteRestored(ctx, f.engine.NodeID)
	if err != nil {
		m.fail(ctx, "cannot replace the restored node; retrying", err)
	}
	if demoted {
		m.Log.Info("demoted this node, which has a dead manager's id, so that the machine can join as a node of its own", "node", f.engine.NodeID)
	}
	return demoted
}

// checkNoRecovery also guards a recovery that an operator runs beside the agent.
func (m *member) checkNoRecovery(ctx context.Context) error {
	if m.RecoveryMark == nil {
		return nil
	}
	mark, err := m.RecoveryMark(ctx)
	if mark != "" {
		return errRecovering
	}
	return err
}
