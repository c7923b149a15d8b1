package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// countingTime is all that a removal waits for a task list, which it wants only for its report.
const countingTime = time.Second

// Observe reads the swarm and the clouds, and decides, as a dry run does. It also gives the engine's time.
func (r *Reconciler) Observe(ctx context.Context) (policy.Snapshot, policy.Plan, time.Time, error) {
	p, err := r.begin(ctx, Options{DryRun: true})
	if err != nil {
		return policy.Snapshot{}, policy.Plan{}, time.Time{}, err
	}
	if err := p.readNodes(ctx); err != nil {
		return policy.Snapshot{}, policy.Plan{}, time.Time{}, err
	}
	if _, err := p.readClouds(ctx, nil); err != nil {
		return policy.Snapshot{}, policy.Plan{}, time.Time{}, err
	}
	return p.snapshot, p.judge(), p.clock.now(), nil
}

// decide reads the swarm, then as much of the clouds and the workload as the verdicts turn out to need.
func (p *pass) decide(ctx context.Context) (policy.Plan, error) {
	if err := p.readSwarm(ctx); err != nil {
		return policy.Plan{}, err
	}
	var err error
	if p.cloudsReread, err = p.readClouds(ctx, nil); err != nil {
		return policy.Plan{}, err
	}
	plan := p.judgeWithWorkload(ctx)
	needed := p.groupsToRead(plan)
	if len(needed) == 0 {
		return plan, nil
	}
	changed, err := p.readClouds(ctx, needed)
	if !changed {
		return plan, err
	}
	p.cloudsReread = true
	return p.judgeWithWorkload(ctx), nil
}

// readSwarm fails if the pause cannot be read, so that nothing is written then.
func (p *pass) readSwarm(ctx context.Context) error {
	if err := p.readNodes(ctx); err != nil {
		return err
	}
	pause, err := store.ReadPause(ctx, p.config.Swarm, p.clock.now())
	if err != nil {
		return fmt.Errorf("find out whether nodekeeper is paused: %w", err)
	}
	p.snapshot.Pause, p.pauseReadAt = pause, time.Time{} // the first write reads it again
	return nil
}

func (p *pass) readNodes(ctx context.Context) error {
	nodes, err := p.config.Swarm.Nodes(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(nodes, func(a, b fleet.Node) int { return cmp.Compare(a.ID, b.ID) })
	p.snapshot.Nodes = nodes
	return nil
}

func (p *pass) judge() policy.Plan {
	p.snapshot.LockTrouble = p.lockTrouble
	plan := policy.Decide(p.snapshot, p.config.Settings, p.clock.now())
	for id := range plan.Deleted {
		p.deleted[id] = true
	}
	return plan
}

// judgeWithWorkload decides, and decides again with the tasks of those nodes for which they matter.
func (p *pass) judgeWithWorkload(ctx context.Context) policy.Plan {
	p.snapshot.Workload = nil
	plan := p.judge()
	nodeIDs := slices.DeleteFunc(plan.NeedsTasks, func(id string) bool { return !p.concerns(id) })
	needed, removing, going := len(nodeIDs) > 0, false, false
	for i := range plan.Verdicts {
		switch v := &plan.Verdicts[i]; {
		case v.Removes() && p.wants(v):
			nodeIDs, removing = append(nodeIDs, v.Node.ID), true
		case v.Step == policy.StepDrain, p.DryRun && v.Action == policy.Wait:
			going = true // only the services are read, to warn of a last node
		}
	}
	if len(nodeIDs) == 0 && !going {
		return plan
	}
	hurried := removing && !p.DryRun || !needed
	if hurried {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, countingTime)
		defer cancel()
	}
	workload, err := p.readWorkload(ctx, nodeIDs)
	switch {
	case err == nil:
		p.snapshot.Workload = workload
		p.report.tasksRead = max(p.report.tasksRead, len(workload.Tasks))
		return p.judge()
	case needed && hurried:
		p.again = true // once the removals are out of the way, there is time
	case needed:
		p.report.fail(err)
	}
	return plan
}

func (p *pass) readWorkload(ctx context.Context, nodeIDs []string) (*fleet.Workload, error) {
	services, err := p.config.Swarm.Services(ctx)
	if err != nil || len(nodeIDs) == 0 {
		return &fleet.Workload{Services: services}, err
	}
	tasks, err := p.config.Swarm.Tasks(ctx, fleet.TaskFilter{NodeIDs: nodeIDs})
	if err != nil {
		return nil, err
	}
	if moving := p.servicesOnDrainedNodes(tasks); len(moving) > 0 {
		replacements, err := p.config.Swarm.Tasks(ctx, fleet.TaskFilter{ServiceIDs: moving})
		if err != nil {
			return nil, err
		}
		tasks = append(replacements, tasks...)
		slices.SortStableFunc(tasks, func(a, b fleet.Task) int { return cmp.Compare(a.ID, b.ID) })
		tasks = slices.CompactFunc(tasks, func(a, b fleet.Task) bool { return a.ID == b.ID })
	}
	return &fleet.Workload{Services: services, Tasks: tasks}, nil
}

// servicesOnDrainedNodes gives the services whose replacement tasks a drain may be waiting for.
func (p *pass) servicesOnDrainedNodes(tasks []fleet.Task) []string {
	draining := map[string]bool{}
	for i := range p.snapshot.Nodes {
		if node := &p.snapshot.Nodes[i]; node.State == fleet.NodeReady && node.Labels[fleet.LabelOp] != "" {
			draining[node.ID] = true
		}
	}
	var services []string
	for i := range tasks {
		justStopped := tasks[i].State.Finished() && p.clock.now().Sub(tasks[i].Changed) < policy.ReplacementTime
		if draining[tasks[i].NodeID] && justStopped && !tasks[i].Attachment() {
			services = append(services, tasks[i].ServiceID)
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}
