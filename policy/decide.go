// Package policy decides what to do about each node. It does no I/O, reads no clock, and knows no cloud by name.
//
// Removal cannot be undone, so every rule here prefers leaving a dead node to taking a live one.
package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// Snapshot is the swarm, and then the clouds, as they were read.
type Snapshot struct {
	Nodes    []fleet.Node
	LocalID  string
	Surveys  []fleet.Survey
	Workload *fleet.Workload // nil: not read
	Pause    *fleet.Pause    // nil: none in force

	Promotion       *fleet.Promotion // nil: none on record
	PromotionUnread bool             // the record could not be read, so nobody is promoted
	Autolock        bool
	// PreviousLabels holds, by instance id, the labels of the last node that was removed from each machine. Nil: not read.
	PreviousLabels map[string]map[string]string

	// ContradictedSince holds, by node id, when a service first saw Verdict.Contradicted without a break.
	ContradictedSince map[string]time.Time
	// HookedSince holds, by instance id, when a service first saw the machine wait for its hook.
	HookedSince map[string]time.Time
	// ClockStepped is when the engine's clock was last seen to jump forward. Every grace starts again from then.
	ClockStepped time.Time
	// ClockSteppedFrom is what that clock showed before the jump.
	ClockSteppedFrom time.Time
	// LockTrouble says why nothing more is to be done under the swarm-wide lock in this pass.
	LockTrouble string
	// MayDemoteLocal is set where no other copy would take over from this one.
	MayDemoteLocal bool
	// Preview is set where nothing will be written, so that an old cloud reading will do.
	Preview bool
}

// decider holds what one decision knows across nodes.
type decider struct {
	Snapshot
	settings Settings
	now      time.Time

	swarm       *identity.Swarm
	verdicts    []Verdict
	oldest      []*Verdict             // the same, longest unchanged first
	created     map[string][]time.Time // by group id, filled on demand: when its machines were created, in order
	brakes      map[string]*hold       // by group id
	repairs     map[string]*Verdict    // by group id: the repair under way
	raft        raftView
	seats       seatView
	work        *workView
	leavers     *leaverView // filled on demand
	alerts      []Alert
	usualLabels map[machineKind]map[string]string // filled on demand
}

// Decide gives one verdict for each node. The time is the engine's.
func Decide(snapshot Snapshot, settings Settings, now time.Time) Plan {
	d := newDecider(snapshot, settings, now)
	plan := Plan{Verdicts: d.verdicts, Deleted: d.swarm.Deleted, Unattended: d.unattendedHooks()}
	for _, v := range d.oldest {
		d.chooseAction(v)
		intended := v.Step
		d.guardStep(v)
		d.keepManagersHook(v, intended)
		d.warnOfLastFit(v)
		d.warnOfUnansweredHook(v)
	}
	for _, v := range d.oldest {
		if v.needsWorkload {
			plan.NeedsTasks = append(plan.NeedsTasks, v.Node.ID)
		}
		plan.NeedsHistory = plan.NeedsHistory || v.needsHistory
	}
	plan.PromotionOver, plan.Warnings, plan.Alerts = d.seats.promotion == promotionOver, d.promotionWarnings(), append(d.promotionAlerts(), d.alerts...)
	return plan
}

// newDecider classes every node, and gathers what the rules about several nodes need.
func newDecider(snapshot Snapshot, settings Settings, now time.Time) *decider {
	settings.Owner = cmp.Or(settings.Owner, Defaults().Owner) // an empty label would adopt nothing, on every pass
	clock := identity.Clock{Now: now, SteppedFrom: snapshot.ClockSteppedFrom}
	d := &decider{
		Snapshot: snapshot, settings: settings, now: now, swarm: identity.Resolve(snapshot.Nodes, snapshot.Surveys, clock),
		verdicts: make([]Verdict, len(snapshot.Nodes)), work: viewWork(snapshot.Workload), created: map[string][]time.Time{},
		usualLabels: map[machineKind]map[string]string{},
	}
	for i := range d.verdicts {
		b := &d.swarm.Bindings[i]
		d.verdicts[i] = Verdict{Node: b.Node, Group: b.Group, Finding: b.Finding, Action: None, binding: b}
		d.classify(&d.verdicts[i])
		d.oldest = append(d.oldest, &d.verdicts[i])
	}
	// Where only one of several nodes can go first, their ids must not decide which.
	slices.SortFunc(d.oldest, func(a, b *Verdict) int {
		return cmp.Or(a.Node.Updated.Compare(b.Node.Updated), a.Node.Joined.Compare(b.Node.Joined), cmp.Compare(a.Node.Hostname, b.Node.Hostname))
	})
	d.raft, d.brakes, d.repairs = d.viewRaft(), d.findBrakes(), d.findRepairs()
	d.seats = d.viewSeats()
	return d
}

func (d *decider) chooseAction(v *Verdict) {
	switch {
	case d.continueOperation(v), d.markForeign(v), d.promote(v):
	case v.Class == Healthy:
		d.adopt(v)
	case v.Class == Leaving:
		d.startLeave(v)
	case v.Class != Unknown && v.Class != Unmanaged:
		d.dispose(v)
	}
}

// hold turns the verdict into a Hold for the first of the objections, and reports whether there was one.
// So as the condition of a case with no body, it does all that the case has to do.
func (d *decider) hold(v *Verdict, objections ...*hold) bool {
	objection := cmp.Or(objections...)
	if objection == nil {
		return false
	}
	v.Step, v.Spec, v.Guard = NoStep, nil, objection.guard
	v.say(Hold, "held: "+objection.why)
	if objection.brief {
		d.lookAgainSoon(v)
	}
	return true
}

// lookAgainSoon marks a verdict that waits for something of which the swarm sends no event.
func (d *decider) lookAgainSoon(v *Verdict) {
	v.Unsettled, v.LookAgain = true, d.now.Add(time.Second)
}

// find gives the first verdict that passes the test, or nil.
func (d *decider) find(test func(*Verdict) bool) *Verdict {
	if at := slices.IndexFunc(d.oldest, test); at >= 0 {
		return d.oldest[at]
	}
	return nil
}
