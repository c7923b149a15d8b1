package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/internal/workload"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Retirement is an operator's order to take nodes out.
type Retirement struct {
	NodeIDs []string
	Cascade bool // delete their machines too
	Replace bool // add a machine first, and then cascade; for one node
	Force   bool // go on in spite of a Refusal
	DryRun  bool
	Wait    time.Duration
}

// Retire starts a retirement, and follows it until the nodes are gone or its Wait is over. Any later pass finishes it.
// An error means that nothing was changed.
func (r *Reconciler) Retire(ctx context.Context, order Retirement) (*Report, error) {
	if order.Replace && len(order.NodeIDs) != 1 {
		return nil, errors.New("nodes are replaced one at a time")
	}
	options := Options{only: order.NodeIDs, adopts: order.Replace, DryRun: order.DryRun}
	replacement := &replacement{force: order.Force}
	started, err := r.runOperatorCommand(ctx, options, func(p *pass) ([]policy.Verdict, error) {
		if order.Replace {
			return replacement.decide(ctx, p, order.NodeIDs[0])
		}
		tasksErr, err := p.readForOrder(ctx)
		if err != nil {
			return nil, err
		}
		verdicts, err := policy.Retire(p.snapshot, r.config.Settings, r.clock.now(), order.NodeIDs, order.Cascade)
		if err != nil {
			return nil, err
		}
		return verdicts, p.checkHarm(verdicts, tasksErr, harmCheck{force: order.Force})
	})
	if err != nil || order.DryRun || !slices.ContainsFunc(started.Nodes, func(row NodeReport) bool { return row.Error == "" }) {
		return started, err
	}
	report, err := r.repeat(ctx, options, order.Wait, awaitedRetirement)
	if err != nil {
		started.fail(err)
		return started, nil
	}
	report = report.after(started)
	for i := range report.Nodes {
		if row := &report.Nodes[i]; !row.Removed() && row.Error == "" && !underWay(row) {
			row.Error = describe(row) + ", and is not being retired"
		}
	}
	return report, nil
}

func underWay(row *NodeReport) bool {
	return row.Step != policy.StepUndo && row.Verdict.Node.Labels[fleet.LabelOp] != ""
}

// awaitedRetirement does not wait out a failure: the operator is there to read it, and a later pass resumes.
func awaitedRetirement(report *Report, _ time.Time) string {
	for i := range report.Nodes {
		if row := &report.Nodes[i]; !row.Removed() && row.Error == "" && underWay(row) {
			return describe(row)
		}
	}
	return ""
}

// Release takes this owner's labels off the nodes, or off all nodes if none is named, and undoes its operations.
// It leaves a node on which that would evict a task.
func (r *Reconciler) Release(ctx context.Context, nodeIDs []string, dryRun bool) (*Report, error) {
	return r.release(ctx, Options{only: nodeIDs, DryRun: dryRun}, false)
}

// ForceRelease is Release, even where that evicts a task.
func (r *Reconciler) ForceRelease(ctx context.Context, nodeIDs []string, dryRun bool) (*Report, error) {
	return r.release(ctx, Options{only: nodeIDs, DryRun: dryRun}, true)
}

func (r *Reconciler) release(ctx context.Context, options Options, force bool) (*Report, error) {
	return r.runOperatorCommand(ctx, options, func(p *pass) ([]policy.Verdict, error) {
		if err := p.readNodes(ctx); err != nil {
			return nil, err
		}
		var all []string
		for i := range p.snapshot.Nodes {
			if p.concerns(p.snapshot.Nodes[i].ID) {
				all = append(all, p.snapshot.Nodes[i].ID)
			}
		}
		var err error
		if p.snapshot.Workload, err = p.readWorkload(ctx, all, nil); err != nil {
			p.report.fail(err)
		}
		snapshot := p.snapshot
		if force {
			snapshot.Workload = &fleet.Workload{} // with no task to evict, the policy holds no node
		}
		verdicts := policy.Release(snapshot, r.config.Settings)
		p.warnOfLostPlaces(verdicts)
		return verdicts, nil
	})
}

// warnOfLostPlaces names the services that are placed by the labels which a release takes off, whether or not they have a task there now.
func (p *pass) warnOfLostPlaces(verdicts []policy.Verdict) {
	view := workload.NewView(p.snapshot.Workload)
	if view == nil {
		return
	}
	lost := map[string][]string{} // the names of nodes, by the name of a service
	for i := range verdicts {
		v := &verdicts[i]
		if v.Spec == nil || !p.concerns(v.Node.ID) {
			continue
		}
		released := *v.Node
		released.Spec = *v.Spec
		for _, service := range view.Services {
			if service.Fits(v.Node) && !service.Fits(&released) {
				lost[service.Name] = append(lost[service.Name], v.Node.DisplayName())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		p.report.warn(fmt.Sprintf("service %s is placed by nodekeeper's labels, and without them cannot run on %s", name, text.FewOf(lost[name])))
	}
}

// runOperatorCommand writes what an operator's order calls for, and decides again after a conflict.
func (r *Reconciler) runOperatorCommand(ctx context.Context, options Options, decide func(*pass) ([]policy.Verdict, error)) (*Report, error) {
	p, err := r.begin(ctx, options)
	if err != nil {
		return nil, err
	}
	verdicts, err := decide(p)
	if err != nil {
		return nil, err
	}
	for round := 1; !p.DryRun; round++ {
		p.again = false
		p.carryOut(ctx, verdicts)
		if p.stopped() || !slices.ContainsFunc(verdicts, func(v policy.Verdict) bool { return p.wants(&v) }) {
			break
		}
		next, err := decide(p)
		if err == nil && round == mostRounds {
			err = errors.New("the nodes keep changing; try again")
		}
		if err != nil {
			p.halt(err)
			break
		}
		verdicts = append(slices.DeleteFunc(slices.Clone(verdicts), func(v policy.Verdict) bool { return !p.outcomes[v.Node.ID].Done }),
			slices.DeleteFunc(next, func(v policy.Verdict) bool { return p.outcomes[v.Node.ID].Done })...)
	}
	p.conclude(ctx, verdicts)
	return p.report, nil
}

// carryOut writes the specs of an order. Each rests on its node's version, so none is decided again under the lock.
func (p *pass) carryOut(ctx context.Context, verdicts []policy.Verdict) {
	var wanted []*policy.Verdict
	for i := range verdicts {
		if p.wants(&verdicts[i]) {
			wanted = append(wanted, &verdicts[i])
		}
	}
	if slices.ContainsFunc(wanted, (*policy.Verdict).NeedsLock) {
		unlock, locked := p.takeLock(ctx, gate.Release)
		if !locked {
			p.halt(errors.New("an operation may be in its last call, and is not undone while " + p.lockTrouble + "; try again in a minute"))
			return
		}
		defer unlock()
	}
	p.inParallel(ctx, wanted, nil)
}
