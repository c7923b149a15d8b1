package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// countingTime is all that a removal or a drain waits for a task list, which it wants only for its report.
const countingTime = time.Second

// judgeWithWorkload decides, and decides again with the tasks of those nodes for which they matter.
func (p *pass) judgeWithWorkload(ctx context.Context) policy.Plan {
	p.snapshot.Workload, p.snapshot.PreviousLabels = nil, nil
	plan := p.judge()
	if plan.NeedsHistory {
		p.readPreviousLabels(ctx)
	}
	nodeIDs := slices.DeleteFunc(plan.NeedsTasks, func(id string) bool { return !p.concerns(id) })
	needed, removing, going := len(nodeIDs) > 0, false, false
	var aboutToDrain []string
	for i := range plan.Verdicts {
		switch v := &plan.Verdicts[i]; {
		case v.Removes() && p.wants(v):
			nodeIDs, removing = append(nodeIDs, v.Node.ID), true
		case v.Step == policy.StepDrain:
			nodeIDs, aboutToDrain = append(nodeIDs, v.Node.ID), append(aboutToDrain, v.Node.ID)
		case v.Step == policy.StepPause, p.DryRun && v.Action == policy.Wait:
			going = true // only the services are read, to warn of a last node
		case v.Operation != nil && v.Operation.Phase == fleet.PhasePaused:
			aboutToDrain = append(aboutToDrain, v.Node.ID)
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
	workload, err := p.readWorkload(ctx, nodeIDs, aboutToDrain)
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

// readPreviousLabels makes do with the pages of the history that are whole.
func (p *pass) readPreviousLabels(ctx context.Context) {
	history, err := store.History(ctx, p.config.Swarm)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		p.report.fail(err)
		return
	}
	slices.Reverse(history)
	p.snapshot.PreviousLabels = map[string]map[string]string{}
	for _, removal := range slices.Concat(history, p.removals) {
		if adoption, adopted := (&fleet.Node{Spec: fleet.Spec{Labels: removal.Labels}}).Adoption(); adopted {
			p.snapshot.PreviousLabels[adoption.Instance] = removal.Labels
		}
	}
}

// readWorkload reads the services, the tasks of these nodes, and all the tasks of the services that a drain is moving or is about to.
func (p *pass) readWorkload(ctx context.Context, nodeIDs, aboutToDrain []string) (*fleet.Workload, error) {
	services, err := p.config.Swarm.Services(ctx)
	workload := &fleet.Workload{Services: services}
	if err != nil || len(nodeIDs) == 0 {
		return workload, err
	}
	if workload.Tasks, err = p.config.Swarm.Tasks(ctx, fleet.TaskFilter{NodeIDs: nodeIDs}); err != nil {
		return nil, err
	}
	if moving := p.movingServices(workload.Tasks, aboutToDrain); len(moving) > 0 {
		replicas, err := p.config.Swarm.Tasks(ctx, fleet.TaskFilter{ServiceIDs: moving})
		if err != nil {
			return nil, err
		}
		tasks := slices.Concat(replicas, workload.Tasks)
		slices.SortStableFunc(tasks, func(a, b fleet.Task) int { return cmp.Compare(a.ID, b.ID) })
		workload.Tasks = slices.CompactFunc(tasks, func(a, b fleet.Task) bool { return a.ID == b.ID })
	}
	lister, hasVolumes := p.config.Swarm.(VolumeLister)
	inUse := slices.ContainsFunc(services, func(s fleet.Service) bool { return s.UsesVolumes })
	if hasVolumes && inUse && len(p.departingNodes()) > 0 {
		workload.Volumes, err = lister.Volumes(ctx)
	}
	return workload, err
}

func (p *pass) departingNodes() map[string]bool {
	departing := map[string]bool{}
	for i := range p.snapshot.Nodes {
		if node := &p.snapshot.Nodes[i]; node.State == fleet.NodeReady && node.Labels[fleet.LabelOp] != "" {
			departing[node.ID] = true
		}
	}
	return departing
}

// movingServices gives the services whose other replicas a drain may be waiting for.
func (p *pass) movingServices(tasks []fleet.Task, aboutToDrain []string) []string {
	departing, inUse := p.departingNodes(), map[string]bool{}
	for _, id := range aboutToDrain {
		inUse[id] = true
	}
	var services []string
	for i := range tasks {
		task := &tasks[i]
		justStopped := departing[task.NodeID] && task.State.Finished() && p.clock.now().Sub(task.Changed) < policy.ReplacementTime
		aboutToStop := inUse[task.NodeID] && task.State == fleet.TaskRunning
		if isReplica := task.Slot != 0; isReplica && (justStopped || aboutToStop) {
			services = append(services, task.ServiceID)
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}
