package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/internal/workload"
	"github.com/nodekeeper/nodekeeper/policy"
)

// countingTime is all that a removal or a drain waits for a task list, which it wants only for its report.
const countingTime = time.Second

// judgeWithWorkload decides, and decides again with the tasks of those nodes for which they matter.
// What it then knows can make the tasks of other nodes matter, as when another candidate is chosen.
func (p *pass) judgeWithWorkload(ctx context.Context) policy.Plan {
	p.snapshot.Workload, p.snapshot.PreviousLabels = nil, nil
	plan := p.judge()
	if plan.NeedsHistory {
		p.readPreviousLabels(ctx)
	}
	var wanted wantedWorkload
	for attempt := 1; wanted.add(p, plan); attempt++ {
		read := p.readWanted(ctx, &wanted)
		if p.snapshot.Workload != nil {
			plan = p.judge()
		}
		if !read || attempt == 2 || !slices.ContainsFunc(plan.NeedsTasks, p.concerns) {
			break
		}
	}
	p.warnOfNotices(ctx, plan)
	return plan
}

// wantedWorkload is what a plan would like read.
type wantedWorkload struct {
	nodeIDs, aboutToDrain []string
	needed                bool // some verdict cannot go on without it
	removing              bool
	all                   bool // the tasks of the whole swarm
}

// add takes in a plan's wishes, and reports whether there is anything to read.
func (w *wantedWorkload) add(p *pass, plan policy.Plan) bool {
	servicesOnly := false
	for _, id := range plan.NeedsTasks {
		if p.concerns(id) {
			w.nodeIDs, w.needed = append(w.nodeIDs, id), true
			w.all = w.all || plan.NeedsAllTasks
		}
	}
	for i := range plan.Verdicts {
		switch v := &plan.Verdicts[i]; {
		case v.Removes() && p.wants(v):
			w.nodeIDs, w.removing = append(w.nodeIDs, v.Node.ID), true
		case v.Step == policy.StepDrain:
			w.nodeIDs, w.aboutToDrain = append(w.nodeIDs, v.Node.ID), append(w.aboutToDrain, v.Node.ID)
		case v.Step == policy.StepPause, p.DryRun && v.Action == policy.Wait:
			servicesOnly = true // to warn of a service's last node
		case v.Operation != nil && v.Operation.Phase == fleet.PhasePaused:
			w.aboutToDrain = append(w.aboutToDrain, v.Node.ID)
		}
	}
	return len(w.nodeIDs) > 0 || servicesOnly
}

// readWanted puts in the snapshot as much as could be read, and reports whether that was all.
func (p *pass) readWanted(ctx context.Context, wanted *wantedWorkload) bool {
	hurried := wanted.removing && !p.DryRun || !wanted.needed
	if hurried {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, countingTime)
		defer cancel()
	}
	var workload *fleet.Workload
	var err error
	if wanted.all {
		workload, err = p.readWholeWorkload(ctx)
	} else {
		workload, err = p.readWorkload(ctx, wanted.nodeIDs, wanted.aboutToDrain)
	}
	switch p.snapshot.Workload = workload; {
	case err == nil:
		p.report.tasksRead = max(p.report.tasksRead, len(workload.Tasks))
	case wanted.needed && hurried:
		p.again = true // once the removals are out of the way, there is time
	case wanted.needed:
		p.report.fail(err)
	}
	return err == nil
}

// readPreviousLabels makes do with the pages of the history that are whole.
func (p *pass) readPreviousLabels(ctx context.Context) {
	history, err := store.History(ctx, p.config.Swarm)
	if err != nil && !errors.Is(err, store.ErrUnreadable) {
		p.report.fail(err)
		return
	}
	slices.Reverse(history)
	p.snapshot.PreviousLabels = map[string]map[string]string{}
	for _, removal := range history {
		if adoption, adopted := (&fleet.Node{Spec: fleet.Spec{Labels: removal.Labels}}).Adoption(); adopted {
			p.snapshot.PreviousLabels[adoption.Instance] = removal.Labels
		}
	}
}

// readWorkload reads the services, the tasks of these nodes, and all the tasks of the services that a drain is moving or is about to.
// If only the services could be read, they come with the error.
func (p *pass) readWorkload(ctx context.Context, nodeIDs, aboutToDrain []string) (*fleet.Workload, error) {
	services, err := patiently(ctx, p, p.config.Swarm.Services)
	if err != nil {
		return nil, err
	}
	workload := &fleet.Workload{Services: services, TasksOf: map[string]bool{}}
	if len(nodeIDs) == 0 {
		return workload, nil
	}
	tasks, err := p.listTasks(ctx, fleet.TaskFilter{NodeIDs: slices.Compact(slices.Sorted(slices.Values(nodeIDs)))})
	if moving := p.movingServices(tasks, aboutToDrain); err == nil && len(moving) > 0 {
		var replicas []fleet.Task
		replicas, err = p.listTasks(ctx, fleet.TaskFilter{ServiceIDs: moving})
		tasks = slices.Concat(replicas, tasks)
		slices.SortStableFunc(tasks, func(a, b fleet.Task) int { return cmp.Compare(a.ID, b.ID) })
		tasks = slices.CompactFunc(tasks, func(a, b fleet.Task) bool { return a.ID == b.ID })
	}
	if err == nil {
		err = p.readVolumes(ctx, workload)
	}
	if err != nil {
		return workload, err
	}
	workload.Tasks = tasks
	for _, id := range nodeIDs {
		workload.TasksOf[id] = true
	}
	return workload, nil
}

// readWholeWorkload reads all that any decision could want.
func (p *pass) readWholeWorkload(ctx context.Context) (*fleet.Workload, error) {
	workload, err := patiently(ctx, p, p.readAllTasks)
	if err == nil {
		err = p.readVolumes(ctx, workload)
	}
	if err != nil {
		return nil, err
	}
	p.inspectImages(ctx, workload)
	return workload, nil
}

// readVolumes reads them only while a drain may be waiting for one.
func (p *pass) readVolumes(ctx context.Context, workload *fleet.Workload) (err error) {
	inUse := slices.ContainsFunc(workload.Services, func(s fleet.Service) bool { return s.UsesVolumes })
	if inUse && len(p.departingNodes()) > 0 {
		workload.Volumes, err = patiently(ctx, p, p.config.Swarm.Volumes)
	}
	return err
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
		justStopped := departing[task.NodeID] && task.State.Finished() && p.clock.now().Sub(task.Changed) < workload.ReplacementTime
		aboutToStop := inUse[task.NodeID] && task.State == fleet.TaskRunning
		if isReplica := task.Slot != 0; isReplica && (justStopped || aboutToStop) {
			services = append(services, task.ServiceID)
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}
