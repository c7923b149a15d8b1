package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/scale"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Observe reads the swarm and the clouds, and decides, as a dry run does. It also gives the engine's time.
func (r *Reconciler) Observe(ctx context.Context) (policy.Snapshot, policy.Plan, time.Time, error) {
	p, err := r.begin(ctx, Options{DryRun: true})
	if err != nil {
		return policy.Snapshot{}, policy.Plan{}, time.Time{}, err
	}
	if err := p.readNodes(ctx); err != nil {
		return policy.Snapshot{}, policy.Plan{}, time.Time{}, err
	}
	p.readPromotion(ctx)
	if _, err := p.readClouds(ctx, nil); err != nil {
		return policy.Snapshot{}, policy.Plan{}, time.Time{}, err
	}
	plan := p.judgeWithWorkload(ctx)
	return p.snapshot, plan, p.clock.now(), nil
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
	p.readPromotion(ctx)
	pause, err := store.ReadPause(ctx, p.config.Swarm, p.clock.now())
	if err != nil {
		return fmt.Errorf("find out whether nodekeeper is paused: %w", err)
	}
	p.clouds.notePause(pause != nil)
	p.snapshot.Pause, p.pauseReadAt = pause, time.Time{} // the first write reads it again
	return nil
}

func (p *pass) readNodes(ctx context.Context) error {
	p.nodesReadAt = time.Now()
	nodes, err := p.config.Swarm.Nodes(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(nodes, func(a, b fleet.Node) int { return cmp.Compare(a.ID, b.ID) })
	p.snapshot.Nodes = nodes
	if p.config.Recoverable {
		p.snapshot.Recovery, err = store.ReadRecovery(ctx, p.config.Swarm)
	}
	return err
}

func (p *pass) judge() policy.Plan {
	p.snapshot.LockTrouble = p.lockTrouble
	p.snapshot.HookExtended = p.hooks.extended(p.clock.now())
	p.snapshot.Health, _ = p.census.findings()
	plan := policy.Decide(p.snapshot, p.config.Settings, p.clock.now())
	for id := range plan.Deleted {
		p.deleted[id] = true
	}
	return plan
}

// ObserveScaling decides about scale.groups, given what Observe gave and all tasks. It gives nil if there are none.
func (r *Reconciler) ObserveScaling(ctx context.Context, plan policy.Plan, whole *fleet.Workload) (*scale.Plan, error) {
	p := r.newPass(Options{DryRun: true})
	if !p.scales() {
		return nil, nil //nolint:nilnil // most swarms are not scaled
	}
	decision, _, err := p.decideScaling(ctx, plan.Verdicts, whole, nil)
	return decision, err
}
