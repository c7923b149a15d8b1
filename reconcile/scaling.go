package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/scale"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// sizingPatience bounds one group's reads, which hold up the service's next pass.
	sizingPatience = 10 * time.Second
	// sizingPoll is how soon they are repeated after an error, or while the cloud owes the group a machine.
	sizingPoll = 15 * time.Second
)

// scalingMemory is what passes remember for scaling. To forget it only delays a scale-in.
type scalingMemory struct {
	sizings map[string]sizingRead // by group id
	last    *scale.Plan           // the service reports it until the next
}

type sizingRead struct {
	fleet.Sizing
	at     time.Time // on the local clock
	failed bool
}

// scale grows the groups that pending tasks need, and has the service begin to retire the nodes that nothing needs.
func (p *pass) scale(ctx context.Context, plan policy.Plan, whole *fleet.Workload) {
	if !p.scales() {
		return
	}
	// Tasks have no events. Each is seen before it is due, so that the wait for it ends on time.
	p.lookAgainIn(max(p.config.Settings.Scale.OutAfter, time.Second))
	decision, growths, err := p.decideScaling(ctx, plan.Verdicts, whole, nil)
	if changing := groupsToChange(decision); len(changing) > 0 && !p.DryRun && p.snapshot.Pause == nil {
		p.lookAgainIn(time.Second)
		if _, err = p.readClouds(ctx, changing); err == nil {
			decision, growths, err = p.decideScaling(ctx, p.judge().Verdicts, whole, changing)
		}
	}
	if err != nil {
		p.scaling.last = nil
		p.report.fail(err)
		return
	}
	p.scaling.last = decision
	p.report.lookAgain = earliest(p.report.lookAgain, decision.LookAgain)
	for _, group := range decision.Groups {
		p.tendGroup(ctx, group, growths)
	}
	if decision.Shrink != nil && p.service {
		p.beginScaleIn(ctx, decision, whole)
	}
}

func groupsToChange(decision *scale.Plan) map[string]bool {
	changing := map[string]bool{}
	for _, group := range cmp.Or(decision, &scale.Plan{}).Groups {
		if group.Resize > 0 || group == decision.Shrink {
			changing[group.ID] = true
		}
	}
	return changing
}

// decideScaling reads what is remembered of the groups, and how they may be sized: anew for those that are about to change.
func (p *pass) decideScaling(ctx context.Context, verdicts []policy.Verdict, whole *fleet.Workload, changing map[string]bool) (*scale.Plan, *store.Growths, error) {
	growths, err := store.ReadGrowths(ctx, p.config.Swarm)
	if err != nil {
		return nil, nil, fmt.Errorf("no group is scaled: %w", err)
	}
	state := scale.State{
		Verdicts: verdicts, Groups: p.clouds.groups(), Workload: whole, Growth: growths.ByGroup,
		Sizings: p.readSizings(ctx, growths.ByGroup, changing), JustRestored: p.clock.now().Before(p.snapshot.Recovery.HeldUntil),
	}
	// A jump of the clock is no elapsed time, so the waits start again from it.
	if last := p.scaling.last; last != nil {
		state.UnneededSince = map[string]time.Time{}
		for id, since := range last.Unneeded {
			state.UnneededSince[id] = fleet.Later(since, p.snapshot.ClockStepped)
		}
	}
	return scale.Decide(state, p.config.Settings, p.clock.now()), growths, nil
}

func (p *pass) readSizings(ctx context.Context, growths map[string]fleet.Growth, changing map[string]bool) map[string]fleet.Sizing {
	groups, _ := scale.Chosen(p.clouds.groups(), p.config.Settings)
	sizings := map[string]fleet.Sizing{}
	for _, group := range groups {
		if group.Err != nil {
			continue
		}
		last, shortSince := p.scaling.sizings[group.ID], growths[group.ID].ShortSince
		life := cmp.Or(p.reads.Audit, defaultAudit)
		if last.failed || !shortSince.IsZero() {
			life = min(life, sizingPoll)
		}
		if time.Since(last.at) >= life || changing[group.ID] && p.fresh[group.ID] {
			last = p.readSizing(ctx, group, shortSince)
			p.scaling.sizings[group.ID] = last
		}
		sizings[group.ID] = last.Sizing
	}
	return sizings
}

func (p *pass) readSizing(ctx context.Context, group *fleet.Group, shortSince time.Time) sizingRead {
	resizer, can := p.clouds.providerOf(group.ID).(cloud.Resizer)
	if !can {
		return sizingRead{Sizing: fleet.Sizing{Maximum: fleet.SizeUnstated, Bar: "its provider cannot resize a group"}, at: time.Now()}
	}
	var shortFor time.Duration
	if !shortSince.IsZero() {
		shortFor = max(p.clock.now().Sub(shortSince), time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(ctx, sizingPatience)
	defer cancel()
	defer p.pulse()
	sizing, err := resizer.Sizing(ctx, group, shortFor)
	if err != nil {
		sizing = fleet.Sizing{Maximum: fleet.SizeUnstated, Bar: "it is not known whether the cloud scales it too: " + err.Error()}
	}
	return sizingRead{Sizing: sizing, at: time.Now(), failed: err != nil}
}

// mayChange reports whether a group's listing and sizing are both from this pass. If not, the reader wakes the service for another.
func (p *pass) mayChange(group *scale.Group) bool {
	return p.fresh[group.ID] && !p.scaling.sizings[group.ID].at.Before(p.report.began)
}

func (p *pass) tendGroup(ctx context.Context, group *scale.Group, growths *store.Growths) {
	var err error
	switch {
	case p.DryRun && group.Resize > 0:
		p.report.Deeds = append(p.report.Deeds, groupDeed(steps.GrowGroup, group, group.Reason))
	case p.DryRun:
	case group.Resize > 0 && p.mayChange(group) && p.snapshot.Pause == nil:
		err = p.grow(ctx, group, growths)
	case growths.Differs(group.ID, group.Growth):
		// This goes on in a pause, since what held data meanwhile cannot be found out later.
		err = p.throughGate(ctx, gate.Write{Kind: gate.KeepAlive}, func(ctx context.Context) error {
			return growths.Write(ctx, p.config.Swarm, group.ID, group.Growth)
		})
		if err == nil && group.Failure != "" {
			p.report.Deeds = append(p.report.Deeds, failureDeed(group, group.Failure))
		}
	}
	if !isNormal(err) {
		p.report.fail(err)
	}
}

func groupDeed(step policy.Step, group *scale.Group, reason string) Deed {
	return Deed{Step: step, Subject: group.Name, ID: group.ID, Group: group.Name, Reason: reason}
}

func failureDeed(group *scale.Group, why string) Deed {
	deed := groupDeed(steps.FailScaling, group, why)
	deed.Warning = group.Name + " backs off, and the next of scale.groups is tried"
	return deed
}

// grow records the new size before it asks for it, so that after a crash the machines still count as on their way.
func (p *pass) grow(ctx context.Context, group *scale.Group, growths *store.Growths) error {
	resizer, can := p.clouds.providerOf(group.ID).(cloud.Resizer)
	if !can {
		return fmt.Errorf("the provider of %s cannot resize a group", group.Name)
	}
	asked := scale.Grown(group.Growth, group.Resize, p.clock.now())
	if err := p.write(ctx, nil, func(ctx context.Context) error { return growths.Write(ctx, p.config.Swarm, group.ID, asked) }); err != nil {
		return err
	}
	sent := false
	err := p.throughGate(ctx, resizeWrite(group), func(passed context.Context) error {
		sent = true
		return p.whileCloudAnswers(ctx, passed, func(ctx context.Context) error { return resizer.Resize(ctx, group.Group, group.Target, group.Resize) })
	})
	p.clouds.changed[group.ID] = true
	if err == nil {
		p.report.Deeds = append(p.report.Deeds, groupDeed(steps.GrowGroup, group, group.Reason))
		return nil
	}
	// Unless the cloud may have taken the call, the record goes back to what it was.
	after := group.Growth
	if sent && !errors.Is(err, fleet.ErrConflict) {
		p.report.Deeds = append(p.report.Deeds, failureDeed(group, err.Error()))
		if !errors.Is(err, fleet.ErrRefused) {
			after = asked
		}
		after = scale.Failed(after, err.Error(), p.clock.now())
	}
	if recordErr := growths.Write(context.WithoutCancel(ctx), p.bookkeeping(), group.ID, after); !isNormal(recordErr) {
		p.report.warn("could not record the cloud's answer: " + recordErr.Error())
	}
	return err
}

// beginScaleIn writes the first step of the cascades. Any later pass takes them further.
func (p *pass) beginScaleIn(ctx context.Context, decision *scale.Plan, whole *fleet.Workload) {
	if p.snapshot.Pause != nil || !p.DryRun && !p.mayChange(decision.Shrink) {
		return
	}
	snapshot := p.snapshot
	snapshot.Workload = whole
	verdicts, err := policy.ScaleIn(snapshot, p.config.Settings, p.clock.now(), decision.Retire)
	if err != nil {
		p.report.warn(decision.Shrink.Name + " is not scaled in: " + err.Error())
		for _, id := range decision.Retire {
			delete(decision.Unneeded, id) // so that others come first
		}
		return
	}
	for i := range verdicts {
		if v := &verdicts[i]; p.DryRun {
			p.report.Deeds = append(p.report.Deeds, deedOf(new(rowOf(v))))
		} else {
			_ = p.perform(ctx, v, nil) // the outcome is in the report
		}
	}
}

// reportScaling adds the last decision to the rows.
func (p *pass) reportScaling() {
	_, p.report.Pending = p.census.findings()
	decision := p.scaling.last
	if decision == nil || p.only != nil {
		return
	}
	p.report.Scaling, p.report.Pending = decision, decision.Pending
	for _, mistake := range decision.Mistakes {
		if p.service { // an error would have it retry every few seconds
			p.report.warn(mistake)
		} else {
			p.report.fail(errors.New(mistake))
		}
	}
	for i := range p.report.Groups {
		if row, group := &p.report.Groups[i], decision.Group(p.report.Groups[i].ID); group != nil {
			row.Resize = group.Resize
			row.Scaling = &GroupScaling{Least: group.Least, Greatest: group.Greatest, Booting: group.Booting, Barred: group.Bar, Stalled: group.Stall}
		}
	}
	for i := range p.report.Nodes {
		row := &p.report.Nodes[i]
		if note := decision.Notes[row.ID]; note != "" && row.Operation == nil {
			row.Verdict.Rules = append(slices.Clip(row.Verdict.Rules), note)
		}
		if since, unneeded := decision.Unneeded[row.ID]; unneeded {
			row.UnneededSince = new(since.UTC())
		}
	}
}
