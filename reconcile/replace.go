package reconcile

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

// replacement is a retirement that adds a machine first.
type replacement struct {
	force bool
	grown bool // the order is decided again after a conflict, and the group must grow only once
}

// decide grows the group before the node is touched. After a crash in between, the extra node is unneeded, and goes again.
func (r *replacement) decide(ctx context.Context, p *pass, nodeID string) ([]policy.Verdict, error) {
	tasksErr, err := p.readForOrder(ctx)
	if err = errors.Join(err, tasksErr); err != nil {
		return nil, err
	}
	verdicts, err := policy.Replace(p.snapshot, p.config.Settings, p.clock.now(), nodeID, r.force)
	begins := len(verdicts) > 0 && verdicts[0].Step != policy.NoStep
	if err != nil || !begins || r.grown {
		return verdicts, err
	}
	v := &verdicts[0]
	refuse := func(why string) error { return fmt.Errorf("cannot replace %s: %s", v.Node.DisplayName(), why) }
	if v.Operation.Kind != fleet.OpCascade {
		return nil, refuse("its machine is gone already; retire it without --replace")
	}
	decision, growths, err := p.decideScaling(ctx, p.judge().Verdicts, p.snapshot.Workload, nil)
	if err != nil {
		return nil, err
	}
	group := decision.Group(v.Group.ID)
	if group == nil {
		return nil, refuse(v.Group.Name + " is not in scale.groups; add it there, or add a machine yourself and use --cascade")
	}
	if why := group.WhyNotGrow(); why != "" {
		return nil, refuse(why)
	}
	if err := p.checkHarm(verdicts, nil, harmCheck{force: r.force, added: []*fleet.Node{group.NewNode}}); err != nil || p.DryRun {
		return verdicts, err
	}
	group.Resize = group.Target + 1
	group.Reason = fmt.Sprintf("from %d to %d machines, to replace %s", group.Target, group.Resize, v.Node.DisplayName())
	if err := p.grow(ctx, group, growths); err != nil {
		return nil, refuse(err.Error())
	}
	r.grown = true
	return verdicts, nil
}
