package reconcile

import (
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/policy"
)

// Capture is all that a dry run could want of the swarm and the clouds, whatever its settings.
type Capture struct {
	Time     time.Time // the engine's
	Snapshot policy.Snapshot
	Errors   []string // about the parts that could not be read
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
	var nodeIDs []string
	for i := range p.snapshot.Nodes {
		nodeIDs = append(nodeIDs, p.snapshot.Nodes[i].ID)
	}
	p.readPreviousLabels(ctx)
	if workload, err := p.readWorkload(ctx, nodeIDs, nodeIDs); err != nil {
		p.report.fail(err)
	} else {
		p.snapshot.Workload = workload
	}
	return &Capture{Time: p.clock.now(), Snapshot: p.snapshot, Errors: p.report.Errors}, nil
}

// Replay is a dry run on a capture, with the clock stopped at its time.
func Replay(ctx context.Context, capture *Capture, settings policy.Settings) *Report {
	r := New(Config{Settings: settings})
	r.clouds.surveys = capture.Snapshot.Surveys
	r.clock.mark.Store(&clockMark{engine: capture.Time, stopped: true})
	p := r.newPass(Options{DryRun: true})
	p.snapshot, p.report.Errors = capture.Snapshot, capture.Errors
	p.snapshot.Preview = true
	p.reportPlan(ctx, p.judge())
	return p.report
}
