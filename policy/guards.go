package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// readingLife is how long after its end a cloud reading may be acted on.
const readingLife = 30 * time.Second

// guardStep applies the rules that stand before every write.
func (j *judge) guardStep(v *Verdict) {
	if v.Step == NoStep {
		return
	}
	v.Expires = j.expiry(v)
	if j.hold(v, j.firstObjection(v, j.paused, j.evictsTask, j.staleReading)) && v.Guard == GuardPause {
		v.Unsettled = false
	}
}

// paused stops every write in the swarm, at an operator's word.
func (j *judge) paused(*Verdict) *hold {
	if j.Pause == nil {
		return nil
	}
	return &hold{guard: GuardPause, why: "nodekeeper was paused by " + j.Pause.By}
}

// staleReading holds a step whose cloud reading is old enough for the machine to have changed since.
func (j *judge) staleReading(v *Verdict) *hold {
	if j.Preview || v.Expires.IsZero() || !j.now.After(v.Expires) {
		return nil
	}
	return &hold{guard: GuardStale, why: fmt.Sprintf("the cloud was last read over %s ago", readingLife), brief: true}
}

func (j *judge) expiry(v *Verdict) time.Time {
	identityGone := v.Finding.Machine.ID != "" && v.Finding.Machine.State == fleet.Gone
	floorLiftedByNotice := v.Step == StepDemote && v.Operation != nil && v.Operation.Kind != fleet.OpLeave && v.Finding.Machine.State == fleet.Terminating
	switch {
	case floorLiftedByNotice && v.Group != nil:
	case v.Group == nil, v.Step == StepDemote, v.Step == StepExtendHook, v.Step == StepForceRemove:
		return time.Time{} // the operation's label, not a reading, calls for these
	case v.Operation != nil && v.Operation.Kind == fleet.OpRetire:
		return time.Time{}
	case identityGone && v.Class.machineGone():
		return time.Time{} // an id is never reused, so that stays true
	}
	readAt := v.Group.ReadAt
	for _, id := range v.Finding.Groups {
		if group := j.groups[id]; group != nil && group.ReadAt.Before(readAt) {
			readAt = group.ReadAt
		}
	}
	return readAt.Add(readingLife)
}
