package reconcile

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/rebalance"
	"github.com/nodekeeper/nodekeeper/internal/sick"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// censusGap is how often all tasks are read where nothing but a sick node could call for a step.
	censusGap = 30 * time.Second
	// A swarm's tasks can take seconds to list. These keep that to a small share of a manager's time.
	censusRest, scalingRest = 20, 4
	// censusPatience is how long a command that only reports on the tasks waits for them.
	censusPatience = 10 * time.Second
	// imageMemory is how soon an image is inspected again. It may have been pulled since, or its tag moved.
	imageMemory = 5 * time.Minute

	notLookedFor = "sick nodes and pending tasks were not looked for: "
)

// census is what the last reading of all tasks showed.
type census struct {
	mu      sync.Mutex
	health  map[string]sick.Health
	pending []capacity.Pending
	err     error     // of the last reading in the background
	readAt  time.Time // when it ended, on the local clock
	took    time.Duration
	reading bool
	readers sync.WaitGroup
}

func (c *census) findings() (map[string]sick.Health, []capacity.Pending) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.health, c.pending
}

func (c *census) lastError() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *census) noteError(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
}

// take reports whether any node's health has changed.
func (c *census) take(health map[string]sick.Health, pending []capacity.Pending) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed = !maps.Equal(c.health, health)
	c.health, c.pending = health, pending
	return changed
}

// begin starts a reading, unless one is under way, or the last ended under gap ago, or under rest times as long as it took.
func (c *census) begin(gap, rest time.Duration) (end func(), wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reading {
		return nil, time.Second
	}
	if wait := max(gap, rest*c.took) - time.Since(c.readAt); wait > 0 {
		return nil, wait
	}
	c.reading = true
	began := time.Now()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.reading, c.readAt, c.took = false, time.Now(), time.Since(began)
	}, 0
}

// tendCapacity reads all tasks, and does what they call for. It comes last in a pass, so that no removal or drain waits for it.
func (p *pass) tendCapacity(ctx context.Context, plan policy.Plan) policy.Plan {
	if p.only != nil || p.stopped() || p.report.Refused != "" {
		return plan
	}
	acts := p.scales() || slices.ContainsFunc(p.services, func(service fleet.Service) bool { return rebalance.Wants(&service) })
	if p.service && !acts {
		p.takeCensusInBackground(plan)
		return plan
	}
	if hasUse := acts || p.DryRun || p.config.Settings.PauseSick; !hasUse { // a plain cleanup stays quick, however many tasks there are
		return plan
	}
	whole := p.readForCapacity(ctx, acts)
	if whole == nil {
		return plan
	}
	if p.takeCensus(plan.Verdicts, whole) {
		plan = p.decideAgain(ctx, plan)
	}
	p.scale(ctx, plan, whole)
	p.rebalance(ctx, plan, whole)
	return plan
}

func (p *pass) scales() bool { return len(p.config.Settings.Scale.Groups) > 0 }

// readForCapacity gives nil if it is too early for another reading, or if that fails.
func (p *pass) readForCapacity(ctx context.Context, acts bool) *fleet.Workload {
	var gap, rest time.Duration
	switch {
	case p.service:
		rest = scalingRest
	case !p.until.IsZero() && !acts: // one of the passes of a wait
		gap = censusGap
	}
	end, wait := p.census.begin(gap, rest)
	if end == nil {
		p.lookAgainIn(wait)
		return nil
	}
	defer end()
	if !acts {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, censusPatience)
		defer cancel()
	}
	whole, err := patiently(ctx, p, p.readAllTasks)
	switch {
	case err == nil:
		p.inspectImages(ctx, whole)
	case acts:
		p.scaling.last = nil // no node is known to be unneeded meanwhile
		p.report.fail(err)
	default:
		p.report.warn(notLookedFor + err.Error())
	}
	return whole
}

func (p *pass) lookAgainIn(wait time.Duration) {
	p.report.lookAgain = earliest(p.report.lookAgain, p.clock.now().Add(wait))
}

func (r *Reconciler) takeCensus(verdicts []policy.Verdict, whole *fleet.Workload) (healthChanged bool) {
	nodes := make([]fleet.Node, len(verdicts))
	for i := range verdicts {
		nodes[i] = *verdicts[i].Node
	}
	health := sick.Examine(nodes, whole, r.config.Settings.SickGrace, r.clock.now())
	return r.census.take(health, policy.Capacity(verdicts, whole).Pending())
}

// takeCensusInBackground keeps a slow listing from holding up the service. If it fails, the last findings stand.
func (p *pass) takeCensusInBackground(plan policy.Plan) {
	if err := p.census.lastError(); err != nil {
		p.report.warn(notLookedFor + err.Error())
	}
	end, _ := p.census.begin(censusGap, censusRest)
	if end == nil {
		return
	}
	r, lifetime, wake, verdicts := p.Reconciler, p.lifetime, p.reads.Wake, slices.Clone(plan.Verdicts)
	r.census.readers.Go(func() {
		defer end()
		whole, err := r.readAllTasks(lifetime)
		r.census.noteError(err)
		if err == nil && r.takeCensus(verdicts, whole) {
			wake()
		}
	})
}

// decideAgain takes the steps that a change in some node's health calls for.
func (p *pass) decideAgain(ctx context.Context, plan policy.Plan) policy.Plan {
	if p.DryRun {
		return p.judgeWithWorkload(ctx)
	}
	next, err := p.decide(ctx)
	if err != nil {
		p.halt(err)
		return plan
	}
	return p.actInRounds(ctx, next)
}

// readAllTasks reads the services after the tasks, so that no task is of a service that is too new to be listed.
func (r *Reconciler) readAllTasks(ctx context.Context) (*fleet.Workload, error) {
	tasks, err := r.config.Swarm.Tasks(ctx, fleet.TaskFilter{})
	if err != nil {
		return nil, err
	}
	services, err := r.config.Swarm.Services(ctx)
	if err != nil {
		return nil, err
	}
	return &fleet.Workload{Services: services, Tasks: tasks}, nil
}

type inspection struct {
	at        time.Time
	hasVolume bool
}

// inspectImages marks the services whose images declare a volume, where that matters: to scaling, to rebalancing,
// and on the nodes of an order. A manager has only the images that it has run.
func (p *pass) inspectImages(ctx context.Context, workload *fleet.Workload) {
	known, ordered := map[string]inspection{}, map[string]bool{}
	for i := range workload.Tasks {
		if task := &workload.Tasks[i]; slices.Contains(p.only, task.NodeID) {
			ordered[task.ServiceID] = true
		}
	}
	for i := range workload.Services {
		service := &workload.Services[i]
		image := service.Details.Image
		matters := p.scales() || rebalance.Wants(service) || ordered[service.ID]
		if image == "" || !matters {
			continue
		}
		last := p.images[image]
		if time.Since(last.at) > imageMemory {
			last.at = time.Now()
			if paths, err := p.config.Swarm.ImageVolumes(ctx, image); err == nil {
				last.hasVolume = len(paths) > 0
			}
		}
		known[image], p.images[image] = last, last
		service.ImageHasVolume = last.hasVolume
	}
	p.images = known
}
