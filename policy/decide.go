// Package policy decides what to do about each node. It does no I/O, reads no clock, and knows no cloud by name.
//
// Removal cannot be undone, so every rule here prefers leaving a dead node to taking a live one.
package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/claim"
	"github.com/nodekeeper/nodekeeper/internal/identity"
	"github.com/nodekeeper/nodekeeper/internal/labels"
	"github.com/nodekeeper/nodekeeper/internal/sick"
	"github.com/nodekeeper/nodekeeper/internal/workload"
)

// Snapshot is the swarm, and then the clouds, as they were read.
type Snapshot struct {
	Nodes    []fleet.Node
	LocalID  string
	Surveys  []fleet.Survey
	Workload *fleet.Workload        // nil: not read
	Pause    *fleet.Pause           // nil: none in force
	Health   map[string]sick.Health // by node id, as of the last reading of all tasks

	Promotion       *fleet.Promotion // nil: none on record
	PromotionUnread bool             // the record could not be read, so nobody is promoted
	Autolock        bool
	Recovery        fleet.Recovery // zero if the swarm has had none
	// PreviousLabels holds, by instance id, the labels of the last node that was removed from each machine. Nil: not read.
	PreviousLabels map[string]map[string]string

	// HookedSince holds, by instance id, when a service first saw the machine wait for its hook.
	HookedSince map[string]time.Time
	// HookExtended holds, by instance id, when the cloud last took a heartbeat from this copy.
	HookExtended map[string]time.Time
	// ClockStepped is when the engine's clock was last seen to jump forward. Every grace starts again from then.
	ClockStepped time.Time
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

	swarm    *identity.Swarm
	unread   *fleet.Group // the first that could not be read, and was not deleted
	verdicts []Verdict
	oldest   []*Verdict // the same, longest unchanged first
	tallies  map[area]tally
	repairs  map[string]*Verdict // by group id: the repair under way
	raft     raftView
	seats    seatView
	work     *workload.View
	alerts   []Alert

	// These are filled on demand.
	created     map[string][]time.Time // by group id: when its machines were created, in order
	stranded    map[string][]string    // by node id: the services that lose their last node with it
	leavers     *leaverView
	usualLabels labels.Usual
	capacity    *capacity.Swarm

	// These are for the cascades that the decision begins.
	purpose fleet.Purpose
	force   bool
}

// Decide gives one verdict for each node. The time is the engine's.
func Decide(snapshot Snapshot, settings Settings, now time.Time) Plan {
	d := newDecider(snapshot, settings, now)
	plan := Plan{Verdicts: d.verdicts, Deleted: d.swarm.Deleted, Unattended: d.unattendedHooks()}
	for _, v := range d.oldest {
		d.chooseAction(v)
		intended := v.Step
		d.guardStep(v)
		d.keepHook(v, intended)
		d.warnOfLastFit(v)
		d.warnOfUnansweredHook(v)
	}
	for _, v := range d.oldest {
		if v.needsWorkload {
			plan.NeedsTasks = append(plan.NeedsTasks, v.Node.ID)
		}
		plan.NeedsAllTasks = plan.NeedsAllTasks || v.needsAllTasks
		plan.NeedsHistory = plan.NeedsHistory || v.needsHistory
	}
	plan.PromotionOver = d.seats.promotion == promotionOver
	plan.Warnings = d.promotionWarnings()
	plan.Alerts = append(d.promotionAlerts(), d.alerts...)
	return plan
}

// newDecider classes every node, and gathers what the rules about several nodes need.
func newDecider(snapshot Snapshot, settings Settings, now time.Time) *decider {
	settings.Owner = cmp.Or(settings.Owner, Defaults().Owner) // an empty label would adopt nothing, on every pass
	d := &decider{Snapshot: snapshot, settings: settings, now: now, created: map[string][]time.Time{}, usualLabels: labels.Usual{}}
	d.work = workload.NewView(snapshot.Workload)
	d.swarm = identity.Resolve(identity.Evidence{Nodes: d.Nodes, Surveys: d.Surveys, Claims: settings.Claims, Now: now, ClockStepped: d.ClockStepped})
	if at := slices.IndexFunc(d.swarm.Groups, func(g *fleet.Group) bool { return g.Err != nil && !d.swarm.Deleted[g.ID] }); at >= 0 {
		d.unread = d.swarm.Groups[at]
	}
	claims := claim.Suggest(d.swarm.Unmatched(), d.swarm.Groups)
	d.verdicts = make([]Verdict, len(d.Nodes))
	for i := range d.verdicts {
		v := &d.verdicts[i]
		*v = newVerdict(&d.swarm.Bindings[i])
		v.Claim = claims[v.Node.ID]
		v.Class, v.Reason = d.classify(v)
		v.Unsettled = d.isAboutToChange(v)
	}
	d.oldest = oldestFirst(d.verdicts)
	d.raft = d.viewRaft()
	d.tallies = d.tallyAreas()
	d.repairs = d.findRepairs()
	d.seats = d.viewSeats()
	return d
}

// oldestFirst puts the longest unchanged first. Where only one of several nodes can go first, their ids must not decide which.
func oldestFirst(verdicts []Verdict) []*Verdict {
	// With the keys side by side, a large swarm sorts without waiting for memory.
	type key struct {
		updated, joined int64
		hostname        string
		verdict         *Verdict
	}
	keys := make([]key, len(verdicts))
	for i := range verdicts {
		node := verdicts[i].Node
		keys[i] = key{node.Updated.UnixMicro(), node.Joined.UnixMicro(), node.Hostname, &verdicts[i]}
	}
	slices.SortFunc(keys, func(a, b key) int {
		if byAge := cmp.Or(cmp.Compare(a.updated, b.updated), cmp.Compare(a.joined, b.joined)); byAge != 0 {
			return byAge
		}
		return strings.Compare(a.hostname, b.hostname)
	})
	sorted := make([]*Verdict, len(keys))
	for i := range keys {
		sorted[i] = keys[i].verdict
	}
	return sorted
}

func (d *decider) chooseAction(v *Verdict) {
	if d.continueOperation(v) || d.promote(v) {
		return
	}
	switch v.Class {
	case Unknown, Unmanaged:
	case Healthy, Sick:
		d.tend(v)
	case Leaving:
		d.startLeave(v)
	default:
		d.dispose(v)
	}
}

// sinceClockStep gives the start of a wait. A jump of the engine's clock is no elapsed time, so every wait starts again from it.
func (d *decider) sinceClockStep(start time.Time) time.Time {
	return fleet.Later(start, d.ClockStepped)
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
