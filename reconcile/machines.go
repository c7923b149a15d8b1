package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/policy"
)

// changeMachine deletes or repairs the node's machine, and records the cloud's answer.
// With no clear answer the label stays committed, which policy never takes as leave to repair again.
func (p *pass) changeMachine(ctx context.Context, v *policy.Verdict) error {
	change, err := p.changeOf(v)
	if err != nil {
		return err
	}
	sent := false
	err = p.write(ctx, v, func(passed context.Context) error {
		sent = true
		return p.whileCloudAnswers(ctx, passed, func(ctx context.Context) error { return change(ctx, v.Finding.Machine) })
	})
	p.clouds.changed[v.Group.ID] = true
	if err != nil && sent && !errors.Is(err, fleet.ErrRefused) {
		return err
	}
	answered := policy.Answered(*v.Operation, err == nil, p.clock.now())
	if recordErr := p.replaceOperation(context.WithoutCancel(ctx), v.Node.ID, *v.Operation, answered); !isNormal(recordErr) {
		p.report.warn("could not record the cloud's answer: " + recordErr.Error())
	}
	return err
}

func (p *pass) changeOf(v *policy.Verdict) (func(context.Context, fleet.Instance) error, error) {
	provider := p.clouds.providerOf(v.Group.ID)
	if repairer, can := provider.(cloud.Repairer); can && v.Step == policy.StepRepairMachine {
		return repairer.Repair, nil
	}
	if deleter, can := provider.(cloud.Deleter); can && v.Step == policy.StepDeleteMachine {
		return deleter.Delete, nil
	}
	return nil, fmt.Errorf("the provider of %s cannot take the step %s", v.Group.Name, v.Step)
}

// whileCloudAnswers waits for a request that is sent only once. It keeps the watchdog fed meanwhile,
// and when the pass is cancelled it gives the cloud only a little longer.
func (p *pass) whileCloudAnswers(ctx, passed context.Context, request func(context.Context) error) error {
	const afterCancel = 2 * time.Second
	detached, cancel := context.WithCancel(passed)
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
		err = p.gate.Do(ctx, gate.Write{Kind: gate.Answer, Ignored: node.Ignored()}, func(ctx context.Context) error {
			return p.config.Swarm.UpdateNode(ctx, nodeID, node.Version, node.WithLabels(map[string]string{fleet.LabelOp: next.Label()}))
		})
		if !errors.Is(err, fleet.ErrConflict) || attempt == attempts {
			return err
		}
	}
}
