package demo

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// scaling has a swarm of its own, since the story's is in the middle of an outage.
func (s *story) scaling(ctx context.Context) error {
	world, settings := sim.New(), policy.Defaults()
	world.TaskStart, world.TaskStop = 0, 0
	group := world.AddGroup(sim.AutoScaling, "batch")
	world.Populate(group, 1)
	settings.Scale.Groups = []policy.GroupLimits{{Name: group.Name, Least: 1, Greatest: 10}}
	keeper := func() *reconcile.Reconciler {
		link := world.Connect(world.Control)
		provider := aws.New(link.AWS(), aws.Scope{Region: sim.Region, Names: []string{group.Name}})
		return reconcile.New(reconcile.Config{Swarm: link, Settings: settings, Identity: "demo", Providers: []cloud.Provider{provider}})
	}

	s.out.Heading("8. In another swarm, scale.groups is batch=1:10. A service goes to six replicas, of which two fit on a node.")
	reports := world.Deploy(fleet.Service{
		Name: "reports", Replicas: 6, Constraints: []string{"node.role==worker"}, Needs: fleet.Needs{Reserved: fleet.Resources{"memory": 3 << 30}},
	})
	world.Advance(time.Minute)
	result, err := keeper().Pass(ctx, reconcile.Options{})
	if err != nil {
		return err
	}
	for _, pending := range result.Pending {
		s.out.Say("Pending: %s.", pending)
	}
	for _, machine := range world.Fill(group) {
		world.Join(machine)
	}
	s.out.Say("The new nodes join, and the replicas run on %d nodes.", len(world.Spread(reports)))
	if _, err := keeper().Pass(ctx, reconcile.Options{}); err != nil {
		return err
	}

	s.out.Heading("9. The service goes down to one replica. The nodes that nothing needs are drained, and their machines deleted.")
	world.Scale(reports, 1)
	world.Advance(time.Hour)
	settings.Scale.InAfter = 0 // the service's own clock cannot skip ahead
	return s.serveUntilShrunk(ctx, keeper())
}

// serveUntilShrunk runs the service, since no command scales in.
func (s *story) serveUntilShrunk(ctx context.Context, keeper *reconcile.Reconciler) error {
	const patience = time.Minute
	ctx, stop := context.WithTimeout(ctx, patience)
	defer stop()
	var deleted []string
	keeper.Run(ctx, reconcile.Service{OnTurn: func(turn reconcile.Turn) {
		if turn.Report == nil {
			return
		}
		for _, deed := range turn.Report.Deeds {
			if deed.Step == policy.StepDeleteMachine {
				deleted = append(deleted, deed.Subject)
			}
		}
		if len(deleted) == 2 {
			stop()
		}
	}})
	if len(deleted) == 0 {
		return errors.Join(errors.New("the group did not shrink"), ctx.Err())
	}
	for _, name := range slices.Sorted(slices.Values(deleted)) {
		s.out.Say("%s was drained, and its machine deleted.", name)
	}
	return nil
}
