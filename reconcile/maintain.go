package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Maintenance is an operator's order to take a node out of use for a while.
type Maintenance struct {
	NodeID string
	For    time.Duration // zero ends it
	Force  bool
	DryRun bool
	Wait   time.Duration // for the drain
}

// Maintain starts, extends or ends a maintenance, and follows it until the node is drained or available again.
// An error means that nothing was changed.
func (r *Reconciler) Maintain(ctx context.Context, order Maintenance) (*Report, error) {
	options := Options{only: []string{order.NodeID}, DryRun: order.DryRun}
	unlock := func() {}
	started, err := r.runOperatorCommand(ctx, options, func(p *pass) ([]policy.Verdict, error) {
		tasksErr, err := p.readForOrder(ctx)
		if err != nil {
			return nil, err
		}
		verdicts, err := p.decideMaintenance(order, tasksErr)
		if err != nil || !p.takesAVoteAway(order) { // a refusal writes nothing, not even the lock
			return verdicts, err
		}
		if unlock, err = p.rereadUnderLock(ctx); err != nil {
			return nil, err
		}
		return p.decideMaintenance(order, tasksErr)
	})
	unlock()
	if err != nil || order.DryRun || len(started.Failures()) > 0 {
		return started, err
	}
	report, err := r.repeat(ctx, options, order.Wait, awaitedDrain)
	if err != nil {
		started.fail(err)
		return started, nil
	}
	if order.For > 0 && !isMaintained(report, order.NodeID) { // a script would go on to reboot it
		report.fail(errors.New("the maintenance ended before the node was drained; give it longer with --for"))
	}
	return report.after(started), nil
}

func isMaintained(report *Report, nodeID string) bool {
	return slices.ContainsFunc(report.Nodes, func(row NodeReport) bool { return row.ID == nodeID && row.Operation != nil })
}

func (p *pass) decideMaintenance(order Maintenance, tasksErr error) ([]policy.Verdict, error) {
	verdicts, err := policy.Maintain(p.snapshot, p.config.Settings, p.clock.now(), order.NodeID, order.For)
	if err != nil {
		return nil, err
	}
	return verdicts, p.checkHarm(verdicts, tasksErr, harmCheck{force: order.Force})
}

func (p *pass) takesAVoteAway(order Maintenance) bool {
	isManager := slices.ContainsFunc(p.snapshot.Nodes, func(node fleet.Node) bool { return node.ID == order.NodeID && node.InRaft() })
	begins := order.For > 0 && !order.DryRun
	return isManager && begins && p.lock == nil
}

// rereadUnderLock keeps two orders, each for a manager of its own, from both counting on the other's vote.
func (p *pass) rereadUnderLock(ctx context.Context) (unlock func(), err error) {
	unlock, locked := p.takeLock(ctx, gate.Step)
	if !locked {
		return func() {}, fmt.Errorf("%w just now, since another manager may be changing; try again in a minute", policy.ErrNoVoteToSpare)
	}
	return unlock, p.readSwarm(ctx)
}

func awaitedDrain(report *Report, _ time.Time) string {
	for i := range report.Nodes {
		row := &report.Nodes[i]
		draining := row.Operation != nil && row.Operation.Phase != fleet.PhaseDrained
		if draining && row.State != fleet.NodeDown && row.Error == "" {
			return describe(row)
		}
	}
	return ""
}
