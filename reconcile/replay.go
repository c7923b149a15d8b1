package reconcile

import (
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/scale"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Capture is all that a dry run could want of the swarm and the clouds, whatever its settings.
type Capture struct {
	Time     time.Time // the engine's
	Snapshot policy.Snapshot
	Errors   []string // about the parts that could not be read

	// These are by group id, for scale.groups.
	Sizings map[string]fleet.Sizing
	Growth  map[string]fleet.Growth
}

// Capture reads the swarm and then the clouds, as a dry run does, and also the tasks that only other settings would need.
func (r *Reconciler) Capture(ctx context.Context) (*Capture, error) {
	p, err := r.begin(ctx, Options{DryRun: true})
	if err != nil {
		return nil, err
	}
	if err := p.readSwarm(ctx); err != nil {
		return nil, err
	}
	if _, err := p.readClouds(ctx, nil); err != nil {
		return nil, err
	}
	p.readPreviousLabels(ctx)
	if workload, err := p.readWholeWorkload(ctx); err != nil {
		p.report.fail(err)
	} else {
		p.snapshot.Workload = workload
	}
	capture := &Capture{Snapshot: p.snapshot}
	if p.scales() {
		if growths, err := store.ReadGrowths(ctx, r.config.Swarm); err != nil {
			p.report.fail(err)
		} else {
			capture.Growth, capture.Sizings = growths.ByGroup, p.readSizings(ctx, growths.ByGroup, nil)
		}
	}
	capture.Time, capture.Errors = p.clock.now(), p.report.Errors
	return capture, nil
}

// Replay is a dry run on a capture, with the clock stopped at its time.
func Replay(ctx context.Context, capture *Capture, settings policy.Settings) *Report {
	r := New(Config{Settings: settings})
	r.clouds.surveys = capture.Snapshot.Surveys
	r.clock.mark.Store(&clockMark{engine: capture.Time, stopped: true})
	p := r.newPass(Options{DryRun: true})
	p.snapshot, p.report.Errors = capture.Snapshot, capture.Errors
	p.snapshot.Preview = true
	plan := p.judge()
	if whole := p.snapshot.Workload; whole != nil && whole.TasksOf == nil { // format 1 has only the tasks that have a node
		if p.takeCensus(plan.Verdicts, whole) {
			plan = p.judge()
		}
		p.replayScaling(ctx, plan, capture)
		p.rebalance(ctx, plan, whole)
	}
	p.reportPlan(ctx, plan)
	return p.report
}

func (p *pass) replayScaling(ctx context.Context, plan policy.Plan, capture *Capture) {
	if !p.scales() {
		return
	}
	state := scale.State{Verdicts: plan.Verdicts, Groups: p.clouds.groups(), Workload: p.snapshot.Workload, Sizings: capture.Sizings, Growth: capture.Growth}
	p.scaling.last = scale.Decide(state, p.config.Settings, capture.Time)
	for _, group := range p.scaling.last.Groups {
		p.tendGroup(ctx, group, nil) // a dry run touches no record
	}
}
