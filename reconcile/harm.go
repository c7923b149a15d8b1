package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Refusal is the error of an order that would harm a service. Force overrides it.
type Refusal struct{ Reasons []string }

func (r *Refusal) Error() string { return strings.Join(r.Reasons, "; ") }

// harmCheck says how to judge what an order does to the tasks.
type harmCheck struct {
	force bool
	added []*fleet.Node // the nodes that come first
}

// readForOrder reads the swarm, the clouds and all tasks. It gives the error of the tasks apart, since force does without them.
func (p *pass) readForOrder(ctx context.Context) (tasksErr, err error) {
	if err := p.readSwarm(ctx); err != nil {
		return nil, err
	}
	if _, err := p.readClouds(ctx, nil); err != nil {
		return nil, err
	}
	if p.snapshot.Workload, tasksErr = p.readAllTasks(ctx); tasksErr == nil {
		p.inspectImages(ctx, p.snapshot.Workload)
		p.takeCensus(p.judge().Verdicts, p.snapshot.Workload)
	}
	p.snapshot.Health, _ = p.census.findings()
	return tasksErr, nil
}

// checkHarm notes what becomes of the tasks of an order's nodes. It refuses the order if that is harm, unless this is a dry run.
func (p *pass) checkHarm(verdicts []policy.Verdict, tasksErr error, check harmCheck) error {
	var starting []*policy.Verdict
	for i := range verdicts {
		if v := &verdicts[i]; v.Step == policy.StepDrain || v.Step == policy.StepPause {
			starting = append(starting, v)
		}
	}
	var reasons []string
	if tasksErr == nil {
		reasons = p.harmsOf(starting, check)
	} else if slices.ContainsFunc(starting, mayHaveTasks) {
		reasons = []string{"the tasks could not be read, so it is not known what becomes of them: " + tasksErr.Error()}
	}
	switch {
	case len(reasons) == 0:
	case check.force:
		for _, reason := range reasons {
			p.report.warn(reason)
		}
	case p.DryRun:
		p.report.Objections = reasons
	default:
		return &Refusal{reasons}
	}
	return nil
}

func mayHaveTasks(v *policy.Verdict) bool {
	return v.Node.State != fleet.NodeDown || v.Operation.Kind == fleet.OpCascade
}

func (p *pass) harmsOf(starting []*policy.Verdict, check harmCheck) (reasons []string) {
	p.fates = p.fatesOf(starting, p.snapshot.Workload, check.added)
	var replaceable []string
	for _, v := range starting {
		for _, fate := range p.fates[v.Node.ID] {
			reason := "on " + v.Node.DisplayName() + ", " + fate.Detail
			if fate.LosesTask() || fate.Outcome == capacity.LocalData && v.Operation.Kind == fleet.OpCascade {
				reasons = append(reasons, reason)
			} else if fate.Outcome == capacity.LocalData {
				p.report.warn(reason)
			}
			if fate.Outcome == capacity.NoRoom && p.mayBeReplaced(v) {
				replaceable = append(replaceable, v.Node.ID)
			}
		}
	}
	if len(replaceable) > 0 && !check.force {
		reasons = append(reasons, fmt.Sprintf("`retire --replace %s` adds a machine first, and then deletes this one", replaceable[0]))
	}
	return reasons
}

func (p *pass) mayBeReplaced(v *policy.Verdict) bool {
	_, scaled := p.config.Settings.Scale.LimitsOf(v.Group)
	return scaled && v.Operation.Kind != fleet.OpMaintain && v.Operation.Purpose != fleet.Replace
}

// fatesOf leaves out what a Down node has lost already. Its data is still there.
func (p *pass) fatesOf(leaving []*policy.Verdict, whole *fleet.Workload, added []*fleet.Node) map[string][]capacity.Fate {
	nodes := make([]*fleet.Node, len(leaving))
	for i, v := range leaving {
		nodes[i] = v.Node
	}
	fates := policy.Capacity(p.judge().Verdicts, whole).Fates(nodes, p.clock.now(), added...)
	for _, node := range nodes {
		if node.State == fleet.NodeDown {
			fates[node.ID] = slices.DeleteFunc(fates[node.ID], func(fate capacity.Fate) bool { return fate.Outcome != capacity.LocalData })
		}
	}
	return fates
}

// warnOfNotices says what a drain after the cloud's notice will cost. That cannot be refused, and does not wait long to find out.
func (p *pass) warnOfNotices(ctx context.Context, plan policy.Plan) {
	var draining []*policy.Verdict
	for i := range plan.Verdicts {
		v := &plan.Verdicts[i]
		drainsOnNotice := v.Step == policy.StepDrain && v.Operation.Kind == fleet.OpLeave
		if drainsOnNotice && p.wants(v) && p.hasTasks(v.Node) {
			draining = append(draining, v)
		}
	}
	if len(draining) == 0 {
		return
	}
	whole := p.snapshot.Workload
	if whole.TasksOf != nil {
		ctx, cancel := context.WithTimeout(ctx, countingTime)
		defer cancel()
		var err error
		if whole, err = p.readAllTasks(ctx); err != nil {
			return
		}
	}
	fates := p.fatesOf(draining, whole, nil)
	for _, v := range draining {
		for _, fate := range fates[v.Node.ID] {
			if fate.LosesTask() || fate.Outcome == capacity.LocalData {
				v.Warn("on " + v.Node.DisplayName() + ", " + fate.Detail)
			}
		}
	}
}

func (p *pass) hasTasks(node *fleet.Node) bool {
	read := p.snapshot.Workload
	return read != nil && slices.ContainsFunc(read.Tasks, func(task fleet.Task) bool { return task.NodeID == node.ID && !task.Attachment() })
}
