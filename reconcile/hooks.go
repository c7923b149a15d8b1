package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// parallelHooks is enough to use a cloud's whole request limit, and leaves no long queue before its reads.
	parallelHooks = 8
	// hookTime is how long the service goes on answering hooks before it looks at the rest of the swarm again.
	hookTime = 2 * time.Second
	// hookTimeout bounds one answer in the service. Sending it again does no harm.
	hookTimeout = 5 * time.Second
	// listingLife is for how long one listing of the nodes guards the release of hooks that have no node.
	listingLife = time.Second
)

// answerHooks takes the verdicts' hook steps, and then releases the instances that have no node.
func (p *pass) answerHooks(ctx context.Context, verdicts []*policy.Verdict, unattended []fleet.Instance, judged []fleet.Node) {
	began := time.Now()
	outOfTime := func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		late := p.service && time.Since(began) > hookTime
		p.again = p.again || late
		return late
	}
	var answers errgroup.Group
	answers.SetLimit(min(parallelHooks, p.config.Parallel))
	for _, v := range verdicts {
		answers.Go(func() error {
			if !outOfTime() {
				_ = p.perform(ctx, v, nil) // each outcome is in the report
			}
			return nil
		})
	}
	_ = answers.Wait()

	// These have no node version to guard them, so the nodes are listed again.
	var listedAt time.Time
	for _, instance := range unattended {
		due := p.only == nil && p.fresh[instance.Group] && !p.hooks.released(instance.ID)
		if !due || outOfTime() {
			continue
		}
		err := p.write(ctx, nil, func(ctx context.Context) error {
			if time.Since(listedAt) > listingLife {
				if listedAt = time.Now(); !p.noneCameAlive(ctx, judged) {
					return gate.ErrOutdated
				}
			}
			p.releaseUnattended(ctx, instance)
			return nil
		})
		if err != nil {
			p.again = true
			return
		}
	}
}

// releaseHook makes sure that the node is as it was judged. The write of its label shows that, but a second try has none to write.
func (p *pass) releaseHook(ctx context.Context, v *policy.Verdict) error {
	return p.write(ctx, v, func(ctx context.Context) error {
		if v.Spec == nil {
			if current, err := p.config.Swarm.Node(ctx, v.Node.ID); err != nil || current.Version != v.Node.Version {
				return cmp.Or(err, gate.ErrOutdated)
			}
		}
		return p.answerHook(ctx, v.Finding.Machine, true)
	})
}

func (p *pass) releaseUnattended(ctx context.Context, instance fleet.Instance) {
	switch err := p.retries.Do(instance.ID, func() error { return p.answerHook(ctx, instance, true) }); {
	case err == nil:
		p.report.Deeds = append(p.report.Deeds, Deed{
			Step: policy.StepReleaseHook, Subject: cmp.Or(instance.Name, instance.ID), Reason: "it has no live node, so there is nothing to drain",
		})
	case !isNormal(err):
		p.report.fail(err)
		p.report.lookAgain = earliest(p.report.lookAgain, p.clock.now().Add(p.retries.Remaining(instance.ID)))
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
	cameAlive := slices.ContainsFunc(current, func(node fleet.Node) bool { return node.MayBeAlive() && !wasAlive[node.ID] })
	return err == nil && time.Since(asked) <= slowRead && !cameAlive
}

func (p *pass) answerHook(ctx context.Context, instance fleet.Instance, release bool) error {
	provider, ok := p.clouds.providerOf(instance.Group).(cloud.HookAnswerer)
	if !ok {
		return fmt.Errorf("%s waits for a hook that its provider cannot answer", instance.Name)
	}
	answer := provider.ExtendHook
	if release {
		answer = provider.ReleaseHook
	}
	if p.service {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, hookTimeout)
		defer cancel()
	}
	// A group whose calls hang backs off as a whole, or each of its instances would take its turn at holding up the pass.
	key, began := "hooks of "+instance.Group, time.Now()
	if err := p.retries.Err(key); err != nil {
		return err
	}
	err := p.hooks.note(instance.ID, release, answer(ctx, instance))
	if took := time.Since(began); err != nil && took > hookTime {
		p.retries.Record(key, err, 2*took)
	}
	return err
}

// wantHeartbeats tells the service's hook keeper which instances the verdicts keep waiting.
func (p *pass) wantHeartbeats(verdicts []policy.Verdict) {
	if !p.service || p.DryRun {
		return
	}
	wanted, undecided := map[string]heartbeat{}, map[string]bool{}
	for i := range verdicts {
		v := &verdicts[i]
		machine := v.Finding.Machine
		if machine.Group == "" && v.Group != nil { // the cloud was not read, so only the adoption names it
			machine.Group = v.Group.ID
		}
		if provider, answers := p.clouds.providerOf(machine.Group).(cloud.HookAnswerer); answers && v.KeepsHook {
			wanted[machine.ID] = heartbeat{instance: machine, provider: provider, gap: heartbeatGap(v.Group)}
		}
		// A cloud that cannot be read just now, or another step of the same drain, is no reason to let a hook run out.
		otherStep := v.Step == policy.StepDrain || v.Step == policy.StepReleaseHook
		between := machine.State == fleet.CannotTell || v.Guard == policy.GuardStale || otherStep
		if v.Operation != nil && between {
			undecided[machine.ID] = true
		}
	}
	for _, err := range p.hooks.want(wanted, undecided) {
		p.report.fail(err)
	}
}
