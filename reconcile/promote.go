package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// raftEntryTime is how long a promotion keeps the lock while it waits for raft. Later passes follow a slower one.
const raftEntryTime = 10 * time.Second

func (p *pass) promotes() bool { return len(p.config.Settings.ManagerGroups) > 0 }

// readPromotion stops only the promotions if it fails.
func (p *pass) readPromotion(ctx context.Context) {
	if !p.promotes() {
		return
	}
	var err error
	p.promotion, err = store.ReadPromotion(ctx, p.config.Swarm)
	p.snapshot.Promotion, p.snapshot.PromotionUnread = nil, err != nil
	if err != nil {
		p.report.fail(err)
	} else if p.promotion != nil {
		p.snapshot.Promotion = &p.promotion.Promotion
	}
}

func (p *pass) forgetPromotion(ctx context.Context) error {
	if p.promotion == nil {
		return nil
	}
	err := p.write(ctx, nil, func(ctx context.Context) error { return p.promotion.Forget(ctx, p.config.Swarm) })
	if err == nil {
		p.promotion = nil
	}
	return err
}

// promote records the promotion before it writes the role, so that no failed one goes unnoticed after a crash.
func (p *pass) promote(ctx context.Context, v *policy.Verdict) error {
	if err := p.forgetPromotion(ctx); err != nil { // policy promotes only when the last one is over
		return err
	}
	if before := p.config.BeforePromotion; before != nil {
		if err := p.write(ctx, v, func(ctx context.Context) error { return before(ctx, v.Node) }); err != nil {
			return err
		}
	}
	var record *store.Promotion
	err := p.write(ctx, v, func(ctx context.Context) (err error) {
		record, err = store.RecordPromotion(ctx, p.config.Swarm, fleet.Promotion{Node: v.Node.ID, Hostname: v.Node.DisplayName(), Started: p.clock.now()})
		return err
	})
	if errors.Is(err, fleet.ErrExists) {
		return gate.ErrOutdated
	} else if err != nil {
		return err
	}
	if err := p.writeSpec(ctx, v); err != nil {
		if isNormal(err) { // the role was certainly not written
			_ = record.Forget(context.WithoutCancel(ctx), p.bookkeeping()) // otherwise a later pass sees that
		}
		return err
	}
	p.config.Progress("waiting for " + v.Node.DisplayName() + " to join raft")
	for deadline := time.Now().Add(raftEntryTime); time.Now().Before(deadline) && cloud.Sleep(ctx, raftExitPoll); {
		if node, err := p.config.Swarm.Node(ctx, v.Node.ID); err == nil && node.Raft == fleet.RaftReachable {
			break
		}
	}
	return nil
}
