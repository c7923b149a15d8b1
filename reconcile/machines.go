package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

// changeMachine deletes or repairs the node's machine, and records the cloud's answer.
// With no clear answer the label stays committed, which policy never takes as leave to repair again.
func (p *pass) changeMachine(ctx context.Context, v *policy.Verdict) error {
	provider := p.clouds.byID[v.Group.ID].provider
	change := provider.Delete
	if v.Step == policy.StepRepairMachine {
		change = provider.Repair
	}
	sent := false
	err := p.write(ctx, v, func(context.Context) error {
		sent = true
		return p.whileCloudAnswers(ctx, func(ctx context.Context) error { return change(ctx, v.Finding.Machine) })
	})
	p.clouds.changed[v.Group.ID] = true
	if err != nil && sent && !errors.Is(err, fleet.ErrRefused) {
		return err
	}
	answered := policy.Answered(*v.Operation, err == nil, p.clock.now())
	if recordErr := p.replaceOperation(context.WithoutCancel(ctx), v.Node.ID, *v.Operation, answered); recordErr != nil {
		p.report.warn("could not record the cloud's answer: " + recordErr.Error())
	}
	return err
}

// whileCloudAnswers waits for a request that is sent only once. It keeps the watchdog fed meanwhile,
// and when the pass is cancelled it gives the cloud only a little longer.
func (p *pass) whileCloudAnswers(ctx context.Context, request func(context.Context) error) error {
	const afterCancel = 2 * time.Second
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	answer, pulses, cancelled := make(chan error), time.Tick(pulseGap), ctx.Done()
	go func() { answer <- request(detached) }()
	for {
		select {
		case err := <-answer:
			return err
		case <-pulses:
			p.pulse()
		case <-cancelled:
			if cancelled = nil; errors.Is(ctx.Err(), context.Canceled) {
				time.AfterFunc(afterCancel, cancel)
			}
		}
	}
}

// replaceOperation leaves alone a node whose operation has moved on, and one on which the write could evict a task.
func (p *pass) replaceOperation(ctx context.Context, nodeID string, old, next fleet.Operation) error {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		node, err := p.config.Swarm.Node(ctx, nodeID)
		couldEvict := node.Availability == fleet.Active && node.State != fleet.NodeDown
		if err != nil || node.Labels[fleet.LabelOp] != old.Label() || couldEvict {
			return err
		}
		err = p.config.Swarm.UpdateNode(ctx, nodeID, node.Version, node.WithLabels(map[string]string{fleet.LabelOp: next.Label()}))
		if !errors.Is(err, fleet.ErrConflict) || attempt == attempts {
			return err
		}
	}
}
