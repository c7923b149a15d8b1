package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/policy"
)

// act takes each verdict's step: the drains, then the managers one at a time, then the other nodes in parallel,
// and last the steps that write to a cloud, which may be slow.
func (p *pass) act(ctx context.Context, plan policy.Plan) {
	var drains, managers, others, hooks, machines []*policy.Verdict
	for i := range plan.Verdicts {
		switch v := &plan.Verdicts[i]; {
		case !p.wants(v):
		case v.Step == policy.StepDeleteMachine || v.Step == policy.StepRepairMachine:
			machines = append(machines, v)
		case v.NeedsLock():
			managers = append(managers, v)
		case v.Step == policy.StepDrain || v.Step == policy.StepPause:
			drains = append(drains, v)
		case v.Step == policy.StepReleaseHook || v.Step == policy.StepExtendHook:
			hooks = append(hooks, v)
		default:
			others = append(others, v)
		}
	}
	p.plannedAt = p.nodesReadAt
	held, judged := tasksByNode(p.snapshot.Workload), p.snapshot.Nodes
	p.wantHeartbeats(plan.Verdicts)
	// A slow group can leave another's reading too old. Reading again asks only for the groups that a step needs.
	if p.staleRounds < 2 && slices.ContainsFunc(plan.Verdicts, func(v policy.Verdict) bool { return v.Guard == policy.GuardStale }) {
		p.again, p.staleRounds = true, p.staleRounds+1
	}

	if plan.PromotionOver {
		if err := p.forgetPromotion(ctx); !isNormal(err) {
			p.report.fail(err)
		}
	}
	// A drain's time runs from its decision, so none of that is spent waiting for raft.
	p.inParallel(ctx, drains, held)
	slices.SortStableFunc(managers, func(a, b *policy.Verdict) int { return cmp.Compare(p.demotionRank(a), p.demotionRank(b)) })
	for _, v := range managers {
		p.tellDeeds()
		p.underLock(ctx, v, held)
	}
	// A change to raft takes a while. So a node is read again before its removal, and the tasks before a write that could evict one.
	if len(managers) > 0 {
		p.plannedAt = time.Time{}
		all := len(others)
		others = slices.DeleteFunc(others, (*policy.Verdict).MayEvictTasks)
		p.again = p.again || len(others) < all
	}
	others = p.withoutOutdatedRemovals(ctx, p.withoutOutdatedBrakes(others), judged)
	p.inParallel(ctx, p.recordRemovals(ctx, others), held)
	p.answerHooks(ctx, hooks, plan.Unattended, judged)
	for _, v := range machines {
		p.tellDeeds()
		p.underLock(ctx, v, held)
	}
}

// wants reports whether the verdict has a step that this pass is to take now.
func (p *pass) wants(v *policy.Verdict) bool {
	return p.isDue(v) && (p.DryRun || len(p.awaitedGroups(v)) == 0)
}

// isDue reports whether the verdict has a step that is this pass's to take, once the cloud has been read for it.
func (p *pass) isDue(v *policy.Verdict) bool {
	switch {
	case !p.concerns(v.Node.ID) && !p.orderWaitsFor(v.Step):
		return false
	case v.Step == policy.NoStep, p.tried[attempt{v.Node.ID, v.Step}]:
		return false
	case v.Step == policy.StepExtendHook: // the service sends them beside its passes
		return !p.service && p.hooks.untilHeartbeat(v.Finding.Machine.ID, heartbeatGap(v.Group)) <= 0
	case v.Step == policy.StepReleaseHook:
		return v.Spec != nil || !p.hooks.released(v.Finding.Machine.ID)
	default:
		return true
	}
}

// orderWaitsFor reports whether an operator's order may need a step on another node: a retired manager needs a promotion, and a replacement an adoption.
func (p *pass) orderWaitsFor(step policy.Step) bool {
	return step == policy.StepPromote || step == policy.StepAdopt && p.adopts
}

// The order of the steps under the lock.
const (
	rankPromotion = iota
	rankDead
	rankDyingFollower
	rankDyingLeader
	rankFollower
	rankLeader
	rankLocal
)

func (p *pass) demotionRank(v *policy.Verdict) int {
	switch dying := v.Finding.Machine.Dying(); {
	case v.Step == policy.StepPromote:
		return rankPromotion
	case v.Node.Raft != fleet.RaftReachable: // a dead voter counts against the quorum for as long as it stays
		return rankDead
	case v.Node.ID == p.snapshot.LocalID: // this copy can do nothing after that
		return rankLocal
	case dying && v.Node.Leader:
		return rankDyingLeader
	case dying:
		return rankDyingFollower
	case v.Node.Leader: // its going starts an election
		return rankLeader
	default:
		return rankFollower
	}
}

func (p *pass) inParallel(ctx context.Context, verdicts []*policy.Verdict, held holdings) {
	var writes errgroup.Group
	writes.SetLimit(p.config.Parallel)
	var done atomic.Int64
	for _, v := range verdicts {
		writes.Go(func() error {
			_ = p.perform(ctx, v, held) // each outcome is in the report
			p.config.Progress(fmt.Sprintf("%d of %d nodes done", done.Add(1), len(verdicts)))
			return nil
		})
	}
	_ = writes.Wait()
}

// perform takes one step, and records how it went.
func (p *pass) perform(ctx context.Context, v *policy.Verdict, held holdings) (failure error) {
	var err error
	failure = p.retries.Do(retryKey(v), func() error {
		if err = p.take(ctx, v); isNormal(err) {
			return nil
		}
		return err
	})
	p.settle(v, cmp.Or(failure, err), held)
	return failure
}

func retryKey(v *policy.Verdict) string { return v.Node.ID + "/" + string(v.Step) }

// isNormal reports whether a step ended as steps do in a swarm that others change too.
func isNormal(err error) bool {
	normal := []error{nil, gate.ErrOutdated, errHalted, context.Canceled, fleet.ErrConflict, fleet.ErrNotDown, fleet.ErrNotFound}
	return slices.ContainsFunc(normal, func(target error) bool { return errors.Is(err, target) })
}

func (p *pass) take(ctx context.Context, v *policy.Verdict) error {
	if v.Step == policy.StepPromote {
		return p.promote(ctx, v)
	}
	if v.Spec != nil {
		if err := p.writeSpec(ctx, v); err != nil {
			return err
		}
	}
	switch v.Step {
	case policy.StepRemove:
		return p.remove(ctx, v)
	case policy.StepRemoveManager:
		return p.removeDemoted(ctx, v)
	case policy.StepForceRemove:
		return p.removeRetired(ctx, v)
	case policy.StepDemote:
		return p.seeOutOfRaft(ctx, v)
	case policy.StepExtendHook:
		return p.write(ctx, v, func(ctx context.Context) error { return p.answerHook(ctx, v.Finding.Machine, false) })
	case policy.StepReleaseHook:
		return p.releaseHook(ctx, v)
	case policy.StepDeleteMachine, policy.StepRepairMachine:
		return p.changeMachine(ctx, v)
	case policy.StepMoveServices:
		return p.moveServices(ctx, v)
	default:
		if steps.Of(v.Step).SpecOnly && v.Spec != nil {
			return nil
		}
		return fmt.Errorf("nothing handles the step %q", v.Step)
	}
}

func (p *pass) writeSpec(ctx context.Context, v *policy.Verdict) error {
	return p.write(ctx, v, func(ctx context.Context) error {
		return p.config.Swarm.UpdateNode(ctx, v.Node.ID, v.Node.Version, *v.Spec)
	})
}
