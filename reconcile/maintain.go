package reconcile

import (
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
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
	started, err := r.runOperatorCommand(ctx, options, func(p *pass) ([]policy.Verdict, error) {
		tasksErr, err := p.readForOrder(ctx)
		if err != nil {
			return nil, err
		}
		verdicts, err := policy.Maintain(p.snapshot, r.config.Settings, r.clock.now(), order.NodeID, order.For)
		if err != nil {
			return nil, err
		}
		return verdicts, p.checkHarm(verdicts, tasksErr, harmCheck{force: order.Force})
	})
	if err != nil || order.DryRun || len(started.Failures()) > 0 {
		return started, err
	}
	report, err := r.repeat(ctx, options, order.Wait, awaitedDrain)
	if err != nil {
		started.fail(err)
		return started, nil
	}
	return report.after(started), nil
}

func awaitedDrain(report *Report, _ time.Time) string {
	for i := range report.Nodes {
		row := &report.Nodes[i]
		draining := row.Operation != nil && row.Operation.Phase != fleet.PhaseDrained
		if draining && row.State == fleet.NodeReady && row.Error == "" {
			return describe(row)
		}
	}
	return ""
}
