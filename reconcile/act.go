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
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

var (
	// errOvertaken means that a verdict no longer stands, so that it is to be decided again.
	errOvertaken = errors.New("the node changed after the decision was made")
	errHalted    = errors.New("the pass was stopped")
	errNoLease   = errors.New("this copy no longer holds the lease")
)

// act takes each verdict's step: managers first and one at a time, then the other nodes in parallel,
// and last the steps that write to a cloud, which may be slow.
func (p *pass) act(ctx context.Context, plan policy.Plan) {
	var managers, others, hooks, machines []*policy.Verdict
	for i := range plan.Verdicts {
		switch v := &plan.Verdicts[i]; {
		case !p.wants(v):
		case v.Step == policy.StepDeleteMachine || v.Step == policy.StepRepairMachine:
			machines = append(machines, v)
		case steps.Of(v.Step).NeedsLock:
			managers = append(managers, v)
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
	slices.SortStableFunc(managers, func(a, b *policy.Verdict) int { return cmp.Compare(p.demotionRank(a), p.demotionRank(b)) })
	for _, v := range managers {
		p.underLock(ctx, v, held)
	}
	if len(managers) > 0 { // a change to raft takes a while, so the tasks are read again before a write that could evict one
		all := len(others)
		others = slices.DeleteFunc(others, (*policy.Verdict).MayEvictTasks)
		p.again = p.again || len(others) < all
	}
	p.inParallel(ctx, p.withoutOutdatedRemovals(ctx, others, judged), held)
	p.answerHooks(ctx, hooks, plan.Unattended, judged)
	for _, v := range machines {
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
	case !p.concerns(v.Node.ID) && v.Step != policy.StepPromote: // a manager that is retired waits for that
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

// demotionRank puts a promotion before any demotion. Then come the dead, since they weigh on the quorum, then those that may die at any moment,
// and last those whose going disturbs the swarm.
func (p *pass) demotionRank(v *policy.Verdict) int {
	remote, dying := v.Node.ID != p.snapshot.LocalID, v.Finding.Machine.Dying()
	follower := remote && !v.Node.Leader
	return slices.Index([]bool{v.Step == policy.StepPromote, v.Node.Raft != fleet.RaftReachable, follower && dying, remote && dying, follower, remote, true}, true)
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
	normal := []error{nil, errOvertaken, errHalted, context.Canceled, fleet.ErrConflict, fleet.ErrNotDown, fleet.ErrNotFound}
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
	case policy.StepExtendHook, policy.StepReleaseHook:
		return p.write(ctx, v, func(context.Context) error {
			return p.answerHook(ctx, v.Finding.Machine, v.Step == policy.StepReleaseHook)
		})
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

// write makes one write if it is still allowed. Once begun, it is finished even if the pass is cancelled.
func (p *pass) write(ctx context.Context, v *policy.Verdict, request func(context.Context) error) error {
	if err := p.permit(ctx, v); err != nil {
		return err
	}
	return request(context.WithoutCancel(ctx))
}

// permit checks what may have changed since the verdict, which may be nil: the lease, the pause and the reading's age.
func (p *pass) permit(ctx context.Context, v *policy.Verdict) error {
	asked := time.Now()
	pausable := v == nil || !goesOnInPause(v)
	if pausable {
		p.refreshPause(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.authorized != nil && !p.authorized() {
		p.halted = errNoLease
	}
	heldUp := ctx.Err() != nil || time.Since(asked) > slowRead
	paused := pausable && p.snapshot.Pause != nil
	expired := v != nil && !v.Expires.IsZero() && p.clock.now().After(v.Expires)
	switch {
	case p.stopped() || errors.Is(ctx.Err(), context.Canceled):
		return errHalted
	case heldUp, paused, expired:
		return errOvertaken
	default:
		return nil
	}
}

func goesOnInPause(v *policy.Verdict) bool {
	managersHeartbeat := v.Step == policy.StepExtendHook && v.Node.InRaft()
	return managersHeartbeat || v.Step == policy.StepRelease
}

// refreshPause reads the pause again once the last read is half a second old. Parallel steps share one read.
func (p *pass) refreshPause(ctx context.Context) {
	p.pauseReader <- struct{}{}
	defer func() { <-p.pauseReader }()
	p.mu.Lock()
	due := !p.stopped() && ctx.Err() == nil && time.Since(p.pauseReadAt) > store.PauseDelay
	p.mu.Unlock()
	if !due {
		return
	}
	asked := time.Now()
	pause, err := store.ReadPause(ctx, p.config.Swarm, p.clock.now())
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.halt(fmt.Errorf("find out whether nodekeeper is paused: %w", err))
		return
	}
	p.snapshot.Pause, p.pauseReadAt = pause, asked
}

// stopped reports whether the pass writes nothing more. The report says why.
func (p *pass) stopped() bool { return p.halted != nil }

func (p *pass) halt(err error) {
	p.halted = err
	if !p.report.localDemoted && !errors.Is(err, context.Canceled) {
		p.report.fail(err)
	}
}

// underLock takes the swarm-wide lock, decides again, and takes the step if it still stands.
func (p *pass) underLock(ctx context.Context, planned *policy.Verdict, held holdings) {
	if err := p.retries.Err(retryKey(planned)); err != nil {
		p.settle(planned, err, held)
		p.leaveManagers(planned)
		return
	}
	if err := p.permit(ctx, nil); err != nil || p.lockTrouble != "" {
		p.again = true
		return
	}
	unlock, err := store.Lock(context.WithoutCancel(ctx), p.config.Swarm, p.config.Identity, p.clock.now())
	if err != nil {
		if p.lockTrouble, p.again = err.Error(), true; !errors.Is(err, store.ErrBusy) {
			p.report.fail(err)
		}
		return
	}
	defer func() {
		if err := unlock(context.WithoutCancel(ctx)); err != nil && !p.report.localDemoted {
			p.report.warn("the swarm-wide lock stays until it runs out: " + err.Error())
		}
	}()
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
	} else if p.perform(ctx, &plan.Verdicts[at], held) != nil {
		p.leaveManagers(planned)
	}
}

// leaveManagers stops further demotions in this pass, since raft's state is in doubt after one has failed.
func (p *pass) leaveManagers(failed *policy.Verdict) {
	if failed.Node.InRaft() {
		p.lockTrouble, p.again = "the demotion of "+failed.Node.DisplayName()+" failed, so no other is tried in this pass", true
	}
}
