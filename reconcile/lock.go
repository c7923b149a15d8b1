package reconcile

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// underLock takes the swarm-wide lock, decides again, and takes the step if it still stands.
func (p *pass) underLock(ctx context.Context, planned *policy.Verdict, held holdings) {
	if err := p.retries.Err(retryKey(planned)); err != nil {
		p.settle(planned, err, held)
		p.leaveManagers(planned)
		return
	}
	unlock, locked := p.takeLock(ctx, gate.Step)
	if !locked {
		p.again = true
		return
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(ctx, store.LockUse)
	defer cancel()

	if planned.Step == policy.StepDeleteMachine || planned.Step == policy.StepRepairMachine {
		p.clouds.changed[planned.Group.ID] = true // check the machine's identity and state once more
	}

	plan, err := p.decide(ctx)
	if err == nil && p.cloudsReread {
		plan, err = p.decide(ctx) // raft can change during a survey, and that moves no node's version
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) { // the steps that need no lock can still go on
		p.lockTrouble, p.again = "reading the swarm and the cloud took longer than the swarm-wide lock lasts", true
		p.report.fail(err)
		return
	}
	if err != nil {
		p.halt(err)
		return
	}
	at := slices.IndexFunc(plan.Verdicts, func(v policy.Verdict) bool { return v.Node.ID == planned.Node.ID && v.Step == planned.Step })
	if at < 0 || !p.wants(&plan.Verdicts[at]) {
		p.again = true
		return
	}
	for _, v := range p.recordRemovals(ctx, []*policy.Verdict{&plan.Verdicts[at]}) {
		if p.perform(ctx, v, held) != nil {
			p.leaveManagers(planned)
		}
	}
}

// takeLock takes the swarm-wide lock for a write of some kind, and gives the function that frees it.
func (p *pass) takeLock(ctx context.Context, kind gate.Kind) (unlock func(), locked bool) {
	if p.lockTrouble != "" {
		return nil, false
	}
	var free func(context.Context, store.Records) error
	asked := time.Now()
	err := p.throughGate(ctx, gate.Write{Kind: kind}, func(ctx context.Context) (err error) {
		free, err = store.Lock(ctx, p.config.Swarm, p.config.Identity, p.clock.now())
		return err
	})
	if errors.Is(err, errHalted) || errors.Is(err, gate.ErrOutdated) {
		return nil, false
	}
	if err != nil {
		if p.lockTrouble = err.Error(); !errors.Is(err, store.ErrBusy) {
			p.report.fail(err)
		}
		return nil, false
	}
	p.lock = &gate.Lock{UseUntil: asked.Add(store.LockUse), SafeUntil: asked.Add(store.LockSafe)}
	return func() {
		p.lock = nil
		if err := free(context.WithoutCancel(ctx), p.bookkeeping()); err != nil && !p.report.localDemoted {
			p.report.warn("the swarm-wide lock stays until it runs out: " + err.Error())
		}
	}, true
}

// leaveManagers stops further demotions in this pass, since raft's state is in doubt after one has failed.
func (p *pass) leaveManagers(failed *policy.Verdict) {
	if failed.Node.InRaft() {
		p.lockTrouble, p.again = "the demotion of "+failed.Node.DisplayName()+" failed, so no other is tried in this pass", true
	}
}
