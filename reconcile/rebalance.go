package reconcile

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/rebalance"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/policy"
)

// rebalance takes the next half of a move. Only the service begins one: a command would not be there to finish it.
func (p *pass) rebalance(ctx context.Context, plan policy.Plan, whole *fleet.Workload) {
	maps.DeleteFunc(p.moves, func(id string, _ rebalance.Attempt) bool {
		return !slices.ContainsFunc(whole.Services, func(service fleet.Service) bool { return service.ID == id })
	})
	if !slices.ContainsFunc(whole.Services, func(service fleet.Service) bool { return rebalance.Wants(&service) }) {
		return
	}
	decision := rebalance.Decide(plan.Verdicts, whole, p.moves, p.config.Settings, p.clock.now())
	p.report.lookAgain = earliest(p.report.lookAgain, decision.LookAgain)
	for _, warning := range decision.Warnings {
		p.report.warn(warning)
	}
	for _, change := range decision.Changes {
		if change.Begins() && !p.service {
			p.report.Notes = append(p.report.Notes, "the service moves a replica of "+change.Service.Name+" next: "+change.Reason)
		} else if err := p.setReplicas(ctx, &change); !isNormal(err) {
			p.report.fail(err)
		}
	}
}

func (p *pass) setReplicas(ctx context.Context, change *rebalance.Change) error {
	service, step := change.Service, steps.RemoveReplica
	if change.Begins() {
		step = steps.AddReplica
	}
	if !p.DryRun {
		err := p.retries.Do("replicas of "+service.ID, func() error {
			return p.write(ctx, nil, func(ctx context.Context) error {
				return p.config.Swarm.SetReplicas(ctx, service.ID, service.Version, change.Replicas, map[string]string{fleet.LabelRebalancing: change.Label})
			})
		})
		if err != nil {
			return err
		}
		p.lookAgainIn(time.Second)
	}
	if change.Begins() && !p.DryRun {
		p.moves[service.ID] = change.Attempt
	}
	p.report.Deeds = append(p.report.Deeds, Deed{Step: step, Subject: service.Name, ID: service.ID, Reason: change.Reason})
	return nil
}
