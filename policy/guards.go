package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// readingLife is how long a cloud reading may be acted on.
const readingLife = 30 * time.Second

// hold is a safety rule's objection.
type hold struct {
	guard Guard
	why   string
	brief bool // it lifts by itself within seconds
}

func held(guard Guard, format string, args ...any) *hold {
	return &hold{guard: guard, why: fmt.Sprintf(format, args...)}
}

func heldBriefly(guard Guard, format string, args ...any) *hold {
	return &hold{guard: guard, why: fmt.Sprintf(format, args...), brief: true}
}

// hold turns the verdict into a Hold for the first of the objections, and reports whether there was one.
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

// guardStep shows in the verdict what the write gate would refuse, and holds a write that would evict a task.
func (d *decider) guardStep(v *Verdict) {
	if v.Step == NoStep {
		return
	}
	v.Expires = d.expiry(v)
	if d.hold(v, d.paused()) {
		v.Unsettled = false
		return
	}
	if v.NeedsLock() && d.hold(v, d.lockTrouble()) || d.hold(v, d.evictsTask(v)) {
		return
	}
	if !d.Preview && !v.Expires.IsZero() && d.now.After(v.Expires) {
		d.hold(v, heldBriefly(GuardStale, "the cloud was last read over 30s ago"))
	}
}

func (d *decider) paused() *hold {
	if d.Pause == nil {
		return nil
	}
	return held(GuardPause, "nodekeeper was paused by %s", d.Pause.By)
}

func (d *decider) lockTrouble() *hold {
	if d.LockTrouble == "" {
		return nil
	}
	return heldBriefly(GuardLock, "%s", d.LockTrouble)
}

// expiry is when the readings behind a step grow too old. It is zero for a step that rests on none.
func (d *decider) expiry(v *Verdict) time.Time {
	if v.Group == nil || !restsOnReading(v) {
		return time.Time{}
	}
	// A machine may have changed since the first page of a slow listing.
	if v.Step == StepPromote || v.Step == StepDeleteMachine || v.Class.mayComeBack() {
		return v.Finding.Machine.Seen.Add(readingLife)
	}
	readAt := v.Group.ReadAt
	for _, id := range v.Finding.Groups {
		if at := d.swarm.ByID[id].ReadAt; at.Before(readAt) {
			readAt = at
		}
	}
	return readAt.Add(readingLife)
}

func restsOnReading(v *Verdict) bool {
	switch op := v.Operation; {
	case v.maintained() && v.Step == StepUndo, op != nil && op.Kind == fleet.OpMaintain:
		return false
	case op == nil: // an id is never used again, so one that is gone stays gone
		return v.Finding.Machine.ID == "" || v.Finding.Machine.State != fleet.Gone || !v.Class.machineGone()
	case v.Step == StepDemote: // it rests on the label, unless a notice is what lifts policy.min_managers
		return op.Kind != fleet.OpLeave && terminationIsForced(v)
	default:
		return v.Step != StepExtendHook && op.Kind != fleet.OpRetire
	}
}
