package reconcile

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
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

	only       []string        // if set, the ids of the only nodes to act on
	adopts     bool            // with only: any node may be adopted too, since a replacement waits for that
	reads      cloud.Request   // how old a reading may be and still serve for deciding that nothing is to be done; zero: none will
	lifetime   context.Context // in the service: how long reads and heartbeats may go on
	pulse      func()
	onDeeds    func([]Deed)
	removed    int       // by the earlier passes of a wait
	until      time.Time // the end of a wait, on the local clock
	service    bool      // also roll back stalled updates, and keep the local manager for last
	lastResort bool
	hooked     map[string]time.Time
	lease      func() (safeUntil time.Time, held bool) // nil in a command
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
	services     []fleet.Service            // in the service: as they were last listed
	fates        map[string][]capacity.Fate // in an order: by node id

	gate        *gate.Gate
	lock        *gate.Lock    // while it is held
	halted      atomic.Bool   // nothing more is written
	pauseReader chan struct{} // holds a token while the pause is being read
	pauseReadAt time.Time

	mu       sync.Mutex // guards what parallel steps touch
	again    bool       // something has changed that calls for another round
	tried    map[attempt]bool
	outcomes map[string]NodeReport
	ledger   ledger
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
	plan = p.actInRounds(ctx, plan)
	if p.service && p.report.Refused == "" {
		p.rollBackStalls(ctx)
	}
	p.reportPlan(ctx, p.tendCapacity(ctx, plan))
	return p.report, nil
}

// actInRounds gives the last plan that it came to.
func (p *pass) actInRounds(ctx context.Context, plan policy.Plan) policy.Plan {
	for round := 1; p.withinLimit(plan) && !p.DryRun; round++ {
		p.act(ctx, plan)
		p.pulse()
		if !p.again || p.stopped() || round == mostRounds {
			break
		}
		p.again = false
		p.tellDeeds()
		next, err := p.decide(ctx)
		if err != nil {
			p.halt(err)
			break
		}
		plan = next
	}
	return plan
}

func (p *pass) reportPlan(ctx context.Context, plan policy.Plan) {
	p.report.Alerts, p.report.managers = plan.Alerts, fleet.CountManagers(p.snapshot.Nodes, p.clock.now())
	p.report.plan = plan
	p.report.LocalID, p.report.Autolock = p.snapshot.LocalID, p.snapshot.Autolock
	p.report.Recovery = p.snapshot.Recovery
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
	p.ledger = ledger{intendedAt: map[string]time.Time{}, uncertain: map[string]store.Removal{}}
	p.gate = &gate.Gate{DryRun: options.DryRun, Lease: options.lease, Paused: p.isPaused, Now: r.clock.now}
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
		LocalID: engine.NodeID, Autolock: engine.Autolock, Preview: options.DryRun, HookedSince: options.hooked,
		ClockStepped: clock.stepped, MayDemoteLocal: !options.service || options.lastResort,
	}
	return p, nil
}

func (p *pass) concerns(nodeID string) bool { return p.only == nil || slices.Contains(p.only, nodeID) }

func (p *pass) withinLimit(plan policy.Plan) bool {
	if p.MaxRemovals == nil {
		return true
	}
	due, horizon := p.removed+len(p.ledger.done), p.clock.now().Add(time.Until(p.until))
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
	if !p.DryRun {
		p.settleHistory(ctx)
	}
	if len(p.ledger.done) > 0 {
		p.checkReleased(ctx)
	}
	p.wantHeartbeats(verdicts)
	p.noteWaitingSteps(verdicts)
	p.reportNodes(verdicts)
	p.reportGroups()
	p.reportScaling()
	p.report.Time, p.report.Took, p.report.Pause = p.clock.now(), time.Since(p.report.began), p.snapshot.Pause
	if pause := p.snapshot.Pause; pause != nil {
		p.report.lookAgain = earliest(p.report.lookAgain, pause.Until)
	}
}
