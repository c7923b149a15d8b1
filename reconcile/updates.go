package reconcile

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/rollout"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

// rollBackStalls ends the updates that have stood still for their time-out.
func (p *pass) rollBackStalls(ctx context.Context) {
	if p.stopped() || p.snapshot.Pause != nil {
		return
	}
	workload, err := p.readUpdates(ctx)
	if err != nil {
		p.halt(err)
		return
	}
	for _, stall := range rollout.Stalls(workload, p.snapshot.Nodes) {
		service := stall.Service
		if due := stall.Since.Add(rollout.RollbackTimeout(service, p.config.Settings.UpdateTimeout)); p.clock.now().Before(due) {
			p.report.lookAgain = earliest(p.report.lookAgain, due)
			continue
		}
		if !p.DryRun {
			err = p.write(ctx, nil, func(ctx context.Context) error { return p.config.Swarm.RollBack(ctx, service.ID, service.Version) })
		}
		if err == nil {
			p.report.Deeds = append(p.report.Deeds, Deed{
				Step: StepRollBack, Subject: service.Name, ID: service.ID, Time: p.clock.now(),
				Reason: fmt.Sprintf("its update has had a task pending for %s: %s",
					text.RoughDuration(p.clock.now().Sub(stall.Since)), cmp.Or(stall.Why, "the scheduler gives no reason")),
			})
		} else if !isNormal(err) {
			p.report.fail(err)
		}
	}
}

// readUpdates reads the services that are updating under a time-out, and only their tasks.
func (p *pass) readUpdates(ctx context.Context) (*fleet.Workload, error) {
	services, err := patiently(ctx, p, p.config.Swarm.Services)
	p.services = services
	workload := &fleet.Workload{}
	var ids []string
	for i := range services {
		if timeout := rollout.RollbackTimeout(&services[i], p.config.Settings.UpdateTimeout); timeout > 0 {
			workload.Services, ids = append(workload.Services, services[i]), append(ids, services[i].ID)
			// Tasks have no events, and one may turn pending at any moment.
			p.report.lookAgain = earliest(p.report.lookAgain, p.clock.now().Add(timeout))
		}
	}
	if len(ids) > 0 {
		workload.Tasks, err = p.listTasks(ctx, fleet.TaskFilter{ServiceIDs: ids})
	}
	return workload, err
}

// moveServices forces one update of each service, which then leaves the paused node by its own update policy.
func (p *pass) moveServices(ctx context.Context, v *policy.Verdict) error {
	for _, service := range v.Services {
		if err := p.write(ctx, v, func(ctx context.Context) error { return p.config.Swarm.ForceUpdate(ctx, service.ID, service.Version) }); err != nil {
			return err
		}
	}
	return nil
}
