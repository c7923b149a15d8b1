package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/scale"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

var errHalted = errors.New("the pass was stopped")

// write makes one of a verdict's writes. With no verdict, it is a step that is about no node.
func (p *pass) write(ctx context.Context, v *policy.Verdict, request func(context.Context) error) error {
	return p.throughGate(ctx, p.describeWrite(v), request)
}

func (p *pass) describeWrite(v *policy.Verdict) gate.Write {
	if v == nil {
		return gate.Write{Kind: gate.Step}
	}
	write := gate.Write{Kind: gate.Step, Ignored: isIgnored(v.Node, v.Operation), Expires: v.Expires, Lock: p.lock}
	switch {
	case v.Step == policy.StepRelease:
		write.Kind = gate.Release
	case v.Step == policy.StepExtendHook:
		write.Kind = gate.KeepAlive
	case v.NeedsLock():
		write.Kind = gate.Locked
	}
	return write
}

// resizeWrite rests on the group's listing, which says how many machines it has.
func resizeWrite(group *scale.Group) gate.Write {
	const listingLife = 30 * time.Second
	return gate.Write{Kind: gate.Step, Expires: group.ReadAt.Add(listingLife)}
}

// isIgnored lets a retirement through that an operator ordered when the node already had the label.
func isIgnored(node *fleet.Node, op *fleet.Operation) bool {
	if op == nil {
		op, _ = node.Operation() // a damaged label lets nothing through
	}
	retiredThoughIgnored := op != nil && op.Kind == fleet.OpRetire && op.Ignored
	return node.Ignored() && !retiredThoughIgnored
}

// throughGate also stops the pass once the gate will let nothing more through.
func (p *pass) throughGate(ctx context.Context, write gate.Write, request func(context.Context) error) error {
	if p.stopped() {
		return errHalted
	}
	sent := false
	err := p.gate.Do(ctx, write, func(ctx context.Context) error {
		sent = true
		return request(ctx)
	})
	switch {
	case sent:
		return err
	case errors.Is(err, gate.ErrOutdated), errors.Is(ctx.Err(), context.DeadlineExceeded):
		return gate.ErrOutdated
	case errors.Is(err, gate.ErrNoLease):
		p.halted.Store(true)
	default:
		p.halt(err)
	}
	return errHalted
}

// bookkeeping is the raft store for the writes that must be made whatever has stopped the pass.
func (p *pass) bookkeeping() store.Records {
	return p.gate.Records(p.config.Swarm, gate.Write{Kind: gate.Bookkeeping})
}

// isPaused reads the pause again once the last read is half a second old. Parallel steps share one read.
func (p *pass) isPaused(ctx context.Context) (bool, error) {
	p.pauseReader <- struct{}{}
	defer func() { <-p.pauseReader }()
	if p.stopped() || ctx.Err() != nil {
		return true, ctx.Err()
	}
	if asked := time.Now(); asked.Sub(p.pauseReadAt) > store.PauseDelay {
		pause, err := store.ReadPause(ctx, p.config.Swarm, p.clock.now())
		if err != nil {
			return false, fmt.Errorf("find out whether nodekeeper is paused: %w", err)
		}
		p.snapshot.Pause, p.pauseReadAt = pause, asked
	}
	return p.snapshot.Pause != nil, nil
}

// stopped reports whether the pass writes nothing more.
func (p *pass) stopped() bool { return p.halted.Load() }

// halt stops the pass, and says why in its report.
func (p *pass) halt(err error) {
	if !p.halted.Swap(true) && !errors.Is(err, context.Canceled) {
		p.report.fail(err)
	}
}
