package reconcile

import (
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/policy"
)

// Capture is all that a dry run could want of the swarm, whatever its settings.
type Capture struct {
	Time     time.Time       `json:"time"`     // the engine's
	Snapshot policy.Snapshot `json:"snapshot"` // without its surveys
	Errors   []string        `json:"errors"`   // about the parts that could not be read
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
	p.snapshot.Surveys = nil
	return &Capture{Time: p.clock.now(), Snapshot: p.snapshot, Errors: p.report.Errors}, nil
}

// Replay is a dry run on a capture, with the clock stopped at its time. It asks the providers, and never the swarm, which may be nil.
func (r *Reconciler) Replay(ctx context.Context, capture *Capture) (*Report, error) {
	r.clock.mark.Store(&clockMark{engine: capture.Time, stopped: true})
	p := r.newPass(Options{DryRun: true})
	p.snapshot, p.report.Errors = capture.Snapshot, capture.Errors
	p.snapshot.Preview = true
	if _, err := p.readClouds(ctx, nil); err != nil {
		return nil, err
	}
	p.reportPlan(ctx, p.judge())
	return p.report, nil
}
