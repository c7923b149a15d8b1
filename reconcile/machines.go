package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// heartbeatGap is a third of the shortest time-out that a hook can have.
	heartbeatGap = 10 * time.Second
	// hookMemoryLife is how often an instance that goes on waiting, for other hooks than ours, is answered again.
	hookMemoryLife = 5 * time.Minute
)

// changeMachine deletes or repairs the node's machine, and records the cloud's answer.
// With no clear answer the label stays committed, which policy never takes as leave to repair again.
func (p *pass) changeMachine(ctx context.Context, v *policy.Verdict) error {
	provider := p.clouds.providerOf(v.Group.ID)
	change := provider.Delete
	if v.Step == policy.StepRepairMachine {
		change = provider.Repair
	}
	sent := false
	err := p.write(ctx, v, func(ctx context.Context) error {
		sent = true
		return change(ctx, v.Finding.Machine)
	})
	p.clouds.outdate()
	if err != nil && sent && !errors.Is(err, fleet.ErrRefused) {
		return err
	}
	answered := policy.Answered(*v.Operation, err == nil, p.clock.now())
	if recordErr := p.replaceOperation(context.WithoutCancel(ctx), v.Node.ID, *v.Operation, answered); recordErr != nil {
		p.report.warn("could not record the cloud's answer: " + recordErr.Error())
	}
	return err
}

// replaceOperation leaves alone a node whose operation has moved on, and one on which the write could evict a task.
func (p *pass) replaceOperation(ctx context.Context, nodeID string, old, next fleet.Operation) error {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		node, err := p.config.Swarm.Node(ctx, nodeID)
		if err != nil || node.Labels[fleet.LabelOp] != old.Label() || node.Availability == fleet.Active && node.State != fleet.NodeDown {
			return err
		}
		err = p.config.Swarm.UpdateNode(ctx, nodeID, node.Version, node.WithLabels(map[string]string{fleet.LabelOp: next.Label()}))
		if !errors.Is(err, fleet.ErrConflict) || attempt == attempts {
			return err
		}
	}
}

func (p *pass) answerHook(ctx context.Context, instance fleet.Instance, release bool) error {
	provider, ok := p.clouds.providerOf(instance.Group).(HookProvider)
	if !ok {
		return fmt.Errorf("%s waits for a hook that its provider cannot answer", instance.Name)
	}
	answer := provider.ExtendHook
	if release {
		answer = provider.ReleaseHook
	}
	if err := answer(ctx, instance); err != nil {
		return err
	}
	p.hooks.note(instance.ID, release)
	return nil
}

// releaseUnattended has no node version to guard its writes, so it lists the nodes again before each.
func (p *pass) releaseUnattended(ctx context.Context, instances []fleet.Instance, judged []fleet.Node) {
	for _, instance := range instances {
		if p.hooks.released(instance.ID) || p.permit(ctx, nil) != nil {
			continue
		}
		if !p.noneCameAlive(ctx, judged) {
			p.again = true
			return
		}
		err := p.retries.Do(instance.ID, func() error { return p.answerHook(context.WithoutCancel(ctx), instance, true) })
		if err != nil {
			p.report.fail(err)
			p.report.lookAgain = earliest(p.report.lookAgain, p.clock.now().Add(p.retries.Remaining(instance.ID)))
			continue
		}
		p.report.Deeds = append(p.report.Deeds, Deed{
			Step: policy.StepReleaseHook, Subject: cmp.Or(instance.Name, instance.ID), Reason: "it has no live node, so there is nothing to drain",
		})
	}
}

// noneCameAlive reports whether, as of just now, no node has joined or come back since these were read.
func (p *pass) noneCameAlive(ctx context.Context, judged []fleet.Node) bool {
	wasAlive := make(map[string]bool, len(judged))
	for i := range judged {
		wasAlive[judged[i].ID] = judged[i].MayBeAlive()
	}
	asked := time.Now()
	current, err := p.config.Swarm.Nodes(ctx)
	return err == nil && time.Since(asked) <= slowRead &&
		!slices.ContainsFunc(current, func(node fleet.Node) bool { return node.MayBeAlive() && !wasAlive[node.ID] })
}

// hookMemory keeps a pass from repeating what the last one told the cloud. To forget is harmless.
type hookMemory struct {
	mu      sync.Mutex
	answers map[string]hookAnswer // by instance id
}

type hookAnswer struct {
	at       time.Time
	released bool
}

func (m *hookMemory) note(instanceID string, released bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers == nil {
		m.answers = map[string]hookAnswer{}
	}
	maps.DeleteFunc(m.answers, func(_ string, a hookAnswer) bool { return time.Since(a.at) > hookMemoryLife })
	m.answers[instanceID] = hookAnswer{at: time.Now(), released: released}
}

// released is true for a while only, in case the instance returns to service and then waits again.
func (m *hookMemory) released(instanceID string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	answer := m.answers[instanceID]
	return answer.released && time.Since(answer.at) < hookMemoryLife
}

func (m *hookMemory) heartbeatDue(instanceID string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.answers[instanceID].at) >= heartbeatGap
}
