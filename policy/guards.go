package policy

import (
	"cmp"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// readingLife is how long a cloud reading may be acted on.
const readingLife = 30 * time.Second

// guardStep applies the rules that stand before every write.
func (d *decider) guardStep(v *Verdict) {
	if v.Step == NoStep {
		return
	}
	v.Expires = d.expiry(v)
	stale := !d.Preview && !v.Expires.IsZero() && d.now.After(v.Expires)
	if d.hold(v, d.paused()) {
		v.Unsettled = false
	} else {
		d.hold(v, d.evictsTask(v), object(stale, GuardStale, "the cloud was last read over 30s ago").briefly())
	}
}

// paused stops every write in the swarm, at an operator's word.
func (d *decider) paused() *hold {
	return object(d.Pause != nil, GuardPause, "nodekeeper was paused by", cmp.Or(d.Pause, &fleet.Pause{}).By)
}

// expiry is when the readings behind a step grow too old. It is zero for a step that rests on none.
func (d *decider) expiry(v *Verdict) time.Time {
	machine, kind := &v.Finding.Machine, cmp.Or(v.Operation, &fleet.Operation{}).Kind
	idIsGone := machine.ID != "" && machine.State == fleet.Gone && v.Class.machineGone() // an id is never reused, so that stays true
	demotesLeaver := v.Step == StepDemote && v.Operation != nil
	restsOnLabel := demotesLeaver || v.Step == StepExtendHook || kind == fleet.OpRetire
	noticeLiftsFloor := v.Step == StepDemote && kind != fleet.OpLeave && terminationIsForced(v)
	needsReading := noticeLiftsFloor || !restsOnLabel && !idIsGone
	if v.Group == nil || !needsReading {
		return time.Time{}
	}
	readAt := v.Group.ReadAt
	for _, id := range v.Finding.Groups {
		if at := machineSeenAt(v, cmp.Or(d.swarm.ByID[id], v.Group)); at.Before(readAt) {
			readAt = at
		}
	}
	return readAt.Add(readingLife)
}

// machineSeenAt is the time from which a group's reading ages. A machine that exists may have changed since the first page
// of a slow listing, so a promotion, or a removal that rests on its state, counts from the earliest that it can have been seen.
func machineSeenAt(v *Verdict, group *fleet.Group) time.Time {
	switch {
	case v.Step == StepPromote:
		return cmp.Or(group.ReadBegan, group.ReadAt)
	case v.Class.mayComeBack():
		return cmp.Or(group.DownRereadAt, group.ReadBegan, group.ReadAt)
	default:
		return group.ReadAt
	}
}
