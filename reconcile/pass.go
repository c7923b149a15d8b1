package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// mostRounds bounds a pass in a swarm that keeps changing under it. The longest chain of steps takes five.
const mostRounds = 8

// Options shape a pass. The zero value is one ordinary cleanup.
type Options struct {
	DryRun bool
	// MaxRemovals, if set, stops the pass from writing anything when more removals than that are due.
	MaxRemovals *int

	only         []string            // if set, the ids of the only nodes to act on
	reads        fleet.SurveyRequest // how old a reading may be and still serve for deciding that nothing is to be done; zero: none will
	lifetime     context.Context     // in the service: how long reads and heartbeats may go on
	pulse        func()
	removed      int       // by the earlier passes of a wait
	until        time.Time // the end of a wait, on the local clock
	service      bool      // also roll back stalled updates, and keep the local manager for last
	lastResort   bool
	contradicted map[string]time.Time
	hooked       map[string]time.Time
	authorized   func() bool // whether this copy still holds the lease
}

// pass is the state of one Pass.
type pass struct {
	*Reconciler
	Options
	report *Report

	began        time.Time // on the engine's clock
	snapshot     policy.Snapshot
	nodesReadAt  time.Time
	plannedAt    time.Time       // when the nodes were read for the plan that is being acted on; a step under the lock reads them again
	surveyed     bool            // the clouds were asked in this pass
	fresh        map[string]bool // by group id: it has a reading that no earlier pass saw
	cloudsReread bool            // the last decision waited for a cloud
	staleRounds  int
	promotion    *store.Promotion
	lockTrouble  string
	pauseReader  chan struct{} // holds a token while the pause is being read

	mu          sync.Mutex // guards what parallel steps touch
	pauseReadAt time.Time
	halted      error // why nothing more is written
	again       bool  // something has changed that calls for another round
	tried       map[attempt]bool
	outcomes    map[string]NodeReport
	removals    []store.Removal
}

type attempt struct {
	node string
	step policy.Step
}

// Pass observes, decides, acts and reports. It goes round again while one step opens the way for another.
// An error means that the swarm could not be read and nothing was written; all else is in the report.
func (r *Reconciler) Pass(ctx context.Context, options Options) (*Report, error) {
	p, err := r.begin(ctx, options)
	if err != nil {
		return nil, err
	}
	plan, err := p.decide(ctx)
	if err != nil {
		return nil, err
	}
	for round := 1; p.withinLimit(plan) && !p.DryRun; round++ {
		p.act(ctx, plan)
		p.pulse()
		if !p.again || p.stopped() || round == mostRounds {
			break
		}
		p.again = false
		next, err := p.decide(ctx)
		if err != nil {
			p.halt(err)
			break
		}
		plan = next
	}
	if p.service && p.report.Refused == "" {
		p.rollBackStalls(ctx)
	}
	p.reportPlan(ctx, plan)
	return p.report, nil
}

func (p *pass) reportPlan(ctx context.Context, plan policy.Plan) {
	p.report.Alerts, p.report.managers = plan.Alerts, policy.CountManagers(p.snapshot.Nodes)
	p.report.standing = plan.Warnings
	for _, warning := range plan.Warnings {
		p.report.warn(warning)
	}
	p.conclude(ctx, plan.Verdicts)
}

func (r *Reconciler) newPass(options Options) *pass {
	p := &pass{
		Reconciler: r, Options: options, fresh: map[string]bool{}, tried: map[attempt]bool{}, outcomes: map[string]NodeReport{},
		pauseReader: make(chan struct{}, 1), report: &Report{DryRun: options.DryRun, began: time.Now()},
	}
	if p.pulse == nil {
		p.pulse = func() {}
	}
	return p
}

func (r *Reconciler) begin(ctx context.Context, options Options) (*pass, error) {
	p := r.newPass(options)
	engine, err := r.readEngine(ctx)
	if err != nil {
		return nil, err
	}
	clock := r.clock.mark.Load()
	p.began, p.snapshot = engine.Time, policy.Snapshot{
		LocalID: engine.NodeID, Autolock: engine.Autolock, Preview: options.DryRun, ContradictedSince: options.contradicted, HookedSince: options.hooked,
		ClockStepped: clock.stepped, ClockSteppedFrom: clock.steppedFrom, MayDemoteLocal: !options.service || options.lastResort,
	}
	return p, nil
}

func (p *pass) concerns(nodeID string) bool { return p.only == nil || slices.Contains(p.only, nodeID) }

func (p *pass) withinLimit(plan policy.Plan) bool {
	if p.MaxRemovals == nil {
		return true
	}
	due, horizon := p.removed+len(p.removals), p.clock.now().Add(time.Until(p.until))
	for i := range plan.Verdicts {
		v := &plan.Verdicts[i]
		awaitsRemoval := v.Action == policy.Wait && v.Operation == nil && p.config.Settings.Rules[v.Class].Action == policy.Remove
		dueInTime := awaitsRemoval && !v.Due.After(horizon)
		if v.Removes() || !p.until.IsZero() && dueInTime {
			due++
		}
	}
	if due > *p.MaxRemovals {
		p.report.Refused = fmt.Sprintf("%d removals are due, and the limit is %d", due, *p.MaxRemovals)
	}
	return due <= *p.MaxRemovals
}

// conclude writes the history, and completes the report.
func (p *pass) conclude(ctx context.Context, verdicts []policy.Verdict) {
	if p.unrecorded = append(p.unrecorded, p.removals...); len(p.unrecorded) > 0 && !p.DryRun {
		err := store.Remember(context.WithoutCancel(ctx), p.config.Swarm, p.unrecorded, p.clock.now())
		if err != nil {
			p.report.warn("the history is incomplete: " + err.Error())
		}
		if err == nil || errors.Is(err, store.ErrUnreadable) { // another page's damage does not keep the new one from being stored
			p.unrecorded = nil
		}
	}
	if len(p.removals) > 0 {
		p.checkReleased(ctx)
	}
	p.wantHeartbeats(verdicts)
	p.noteWaitingSteps(verdicts)
	p.reportNodes(verdicts)
	p.reportGroups()
	p.report.Time, p.report.Took, p.report.Pause = p.clock.now(), time.Since(p.report.began), p.snapshot.Pause
	if pause := p.snapshot.Pause; pause != nil {
		p.report.lookAgain = earliest(p.report.lookAgain, pause.Until)
	}
}
