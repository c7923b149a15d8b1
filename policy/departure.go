package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	spotNoticeTime = 2 * time.Minute
	// spotDrainTime allows for the poll that saw the notice.
	spotDrainTime = 90 * time.Second
)

// startLeave drains a Ready node whose machine the cloud is about to take.
func (d *decider) startLeave(v *Verdict) {
	switch {
	case d.drainsOnNotice(v):
		d.startDeparture(v, fleet.OpLeave)
	case v.Finding.Machine.State == fleet.Gone:
		v.say(None, "it is removed once the swarm sees it Down")
	case !d.settings.Drain:
		v.note("drain.enabled is off")
	default:
		v.say(None, "an operator called its drain off")
	}
}

func (d *decider) drainsOnNotice(v *Verdict) bool {
	machine := &v.Finding.Machine
	declined := v.Node.Labels[fleet.LabelDeclined] == machine.ID
	return d.settings.Drain && machine.State != fleet.Gone && !declined
}

func (d *decider) startDeparture(v *Verdict, kind fleet.OpKind) {
	machine, timeout := &v.Finding.Machine, d.settings.DrainTimeout
	if machine.Notice == fleet.NoticeSpot {
		timeout = min(timeout, spotDrainTime)
	}
	op := d.newOperation(v, kind, fleet.PhaseDraining, timeout)
	if kind == fleet.OpLeave {
		op.Notice = machine.Notice
	}
	if kind == fleet.OpLeave && heldByHook(machine) {
		op.Hooked = cmp.Or(d.HookedSince[machine.ID], d.now)
		op.HookSeconds = hookSeconds(v)
	}
	d.takeOutOfUse(v, d.withPurpose(v, op))
}

// takeOutOfUse labels and pauses or drains in one update, so that no node is taken out of use without a record of why.
func (d *decider) takeOutOfUse(v *Verdict, op fleet.Operation) {
	if why := d.whyPauseFirst(v); why != "" {
		v.record(StepPause, op.In(fleet.PhasePaused))
		v.Spec.Availability = fleet.Paused
		v.say(Drain, "it takes no new tasks, and is drained in its turn: "+why)
		d.lookAgainSoon(v)
		return
	}
	d.drain(v, op)
}

func (d *decider) drain(v *Verdict, op fleet.Operation) {
	v.record(StepDrain, op.In(fleet.PhaseDraining))
	v.Spec.Availability = fleet.Drained
	v.say(Drain, "its tasks are moved away first")
	d.lookAgainSoon(v)
	d.takeTasksOff(v)
}

// continueDeparture takes a leave, a retirement or a cascade through draining and demoting to its last step.
func (d *decider) continueDeparture(v *Verdict, op *fleet.Operation) {
	if d.awaitsRetriedDelete(v, op) || d.callOff(v, op) {
		return
	}
	if op.Kind != fleet.OpLeave {
		v.Class, v.Reason = Leaving, whyRetired(op)
	}
	v.Unsettled = true
	if d.noticeIsTooOld(v, op) {
		v.say(Drain, "its notice is old, so the cloud must be read before the next step")
		v.KeepsHook = d.hookMayHoldManager(v, op)
		return
	}
	if d.awaitsPurpose(v, op) || d.recordsHookTimeout(v, op) {
		return
	}
	if op.Phase == fleet.PhasePaused {
		d.drainInTurn(v, op)
		return
	}
	// A manager whose hook was answered too soon is still worth demoting while its machine lasts.
	stillToDemote := v.Node.InRaft() && terminationIsForced(v)
	// While the hook still waits, the node may have come back with its tasks, or have been in use again.
	stillToDrain := v.Finding.Machine.AwaitsHook
	vacated := op.Committed() && !stillToDemote && !stillToDrain
	if vacated || d.vacate(v, op) {
		d.finishDeparture(v, op)
	}
}

// noticeIsTooOld reports whether a leave rests on a notice that cannot be read again, and has had time to run out.
// Its machine has by then either gone or stayed, so a node that may be alive is neither drained nor demoted.
func (d *decider) noticeIsTooOld(v *Verdict, op *fleet.Operation) bool {
	outlastedReboot := !d.now.Before(d.graceStart(v).Add(d.settings.Rules[Failed].Grace))
	switch {
	case op.Kind != fleet.OpLeave, v.Finding.Machine.State != fleet.CannotTell:
		return false
	case op.Phase == fleet.PhasePaused && v.Node.Raft != fleet.RaftUnreachable:
		// Past the deadline a drain begins only to save the quorum, which a dead voter always weakens.
		endangersQuorum := d.neededForQuorum(v) && d.now.Before(d.endOfNotice(v, op))
		return d.overdue(op) && !endangersQuorum
	case v.Node.State == fleet.NodeDown && v.Node.Raft == fleet.RaftUnreachable && outlastedReboot:
		return false
	default:
		return d.now.After(d.deadline(op).Add(deleteRetryTime)) && !d.hookMayHoldManager(v, op)
	}
}

// endOfNotice is when the cloud has taken a machine that it was last known to be waiting with. Each heartbeat puts that off.
func (d *decider) endOfNotice(v *Verdict, op *fleet.Operation) time.Time {
	if op.Hooked.IsZero() {
		return d.sinceClockStep(op.Started).Add(longestDeleteWait)
	}
	return fleet.Later(d.sinceClockStep(op.Started), d.HookExtended[op.Instance]).Add(hookTimeout(v, op))
}

// hookMayHoldManager goes by the operation's record. Only a manager's hook is kept past the deadline.
func (d *decider) hookMayHoldManager(v *Verdict, op *fleet.Operation) bool {
	return v.Node.InRaft() && !op.Hooked.IsZero() && d.now.Before(d.sinceClockStep(op.Hooked).Add(hookLimit))
}

// deadline gives an operation its whole time again after a step of the clock.
func (d *decider) deadline(op *fleet.Operation) time.Time {
	return d.sinceClockStep(op.Started).Add(op.Deadline.Sub(op.Started))
}

func (d *decider) overdue(op *fleet.Operation) bool { return !d.now.Before(d.deadline(op)) }

// deleteRetryTime is how long Azure may go on retrying a delete, during which the VM turns Failed and Deleting by turns.
const deleteRetryTime = 30 * time.Minute

// awaitsRetriedDelete keeps a node drained between two tries, so that its tasks do not move back and forth.
func (d *decider) awaitsRetriedDelete(v *Verdict, op *fleet.Operation) bool {
	machine, until := &v.Finding.Machine, d.deadline(op).Add(deleteRetryTime)
	deleteFailed := op.Kind == fleet.OpLeave && machine.Failed && machine.State.Exists()
	if !deleteFailed || v.Node.Availability != fleet.Drained || !d.now.Before(until) {
		return false
	}
	v.Class, v.Due, v.LookAgain = Leaving, until, until
	v.say(Wait, "its delete failed, and it stays drained in case the cloud tries again")
	return true
}

// callOff undoes a departure that is no longer wanted, so that no node stays drained.
func (d *decider) callOff(v *Verdict, op *fleet.Operation) bool {
	machine := &v.Finding.Machine
	reversible := !op.Committed() || op.Kind == fleet.OpRetire // under the lock, a retired node that still exists was not removed
	switch stays := d.whyManagerStays(v, op); {
	case op.Kind == fleet.OpLeave && d.backInService(v, op):
		undo(v, op, "it is back in service, so its drain is undone")
	case reversible && v.Node.Availability != fleet.Drained && v.Node.Availability != op.Availability():
		undo(v, op, fmt.Sprintf("an operator made it available again, which calls its %s off", op.Kind))
		if machine.State == fleet.Terminating || machine.Notice != "" { // or the next pass would drain it again
			v.write(StepUndo, v.Spec.WithLabels(map[string]string{fleet.LabelDeclined: machine.ID}))
		}
	case !op.Committed() && d.overdue(op) && stays != nil:
		undo(v, op, fmt.Sprintf("its %s is undone: %s", op.Kind, stays.why))
	}
	return v.Step == StepUndo
}

// backInService reports whether the notice behind a leave is over, and the machine has stayed.
func (d *decider) backInService(v *Verdict, op *fleet.Operation) bool {
	machine := &v.Finding.Machine
	switch op.Notice {
	case "":
		return machine.State.Exists() && machine.Notice == ""
	case fleet.NoticeSpot: // the notice is read apart, and may only be unread
		return machine.InService() && d.now.After(op.Started.Add(2*spotNoticeTime))
	default:
		return machine.InService()
	}
}

// vacate moves the node's tasks, and then its raft seat. It reports whether nothing is left to wait for.
func (d *decider) vacate(v *Verdict, op *fleet.Operation) bool {
	awaited := d.awaitedTasks(v)
	drained := awaited == "" || d.overdue(op)
	demoteNow := v.Node.InRaft() && (drained || d.demotionCannotWait(v, op))
	if demoteNow && !d.demote(v, op) {
		return false
	}
	if !drained {
		v.say(Drain, "waiting for "+awaited)
		d.lookAgainSoon(v)
		keepHookAlive(v)
	}
	return drained
}

func (d *decider) finishDeparture(v *Verdict, op *fleet.Operation) {
	switch machine := &v.Finding.Machine; {
	case op.Kind == fleet.OpRetire:
		d.removeRetired(v, op)
	case machine.State == fleet.CannotTell:
		v.say(Drain, "it is drained, and the next step needs the state of its machine: "+v.Finding.Evidence)
	case machine.AwaitsHook:
		d.releaseHook(v, op)
	case op.Kind == fleet.OpLeave && !op.Committed():
		v.record(StepRelabel, op.In(fleet.PhaseCommitted))
		v.say(Drain, "it is drained")
	case op.Kind == fleet.OpLeave && machine.State.Exists():
		v.Class, v.Unsettled = Leaving, op.Notice == fleet.NoticeSpot
		v.say(None, "it is drained until its machine is back in service")
	case op.Kind == fleet.OpLeave, machine.State.Departed():
		v.say(None, "it is drained, and is removed once the swarm sees it Down")
	case op.Phase == fleet.PhaseSent && !d.overdue(op):
		v.say(Drain, "waiting for the cloud to show that "+machine.Name+" is being deleted")
		v.LookAgain = d.deadline(op)
	default:
		d.deleteMachine(v, op)
	}
}

func (d *decider) removeRetired(v *Verdict, op *fleet.Operation) {
	if d.hold(v, backInUse(v)) {
		return
	}
	v.Action = Remove
	v.record(StepForceRemove, op.In(fleet.PhaseCommitted))
	if !v.Finding.Machine.State.Departed() {
		v.Warning = fmt.Sprintf("the machine of %s is left alone. To use it again, run `docker swarm leave --force` on it and join it to the swarm again", v.Node.DisplayName())
	}
}

func (d *decider) deleteMachine(v *Verdict, op *fleet.Operation) {
	if d.hold(v, backInUse(v), d.mayNotDelete(v, v.Finding.Machine.Units())) {
		return
	}
	v.record(StepDeleteMachine, op.In(fleet.PhaseCommitted))
	v.say(Drain, "it is drained, so "+v.Finding.Machine.Name+" is deleted")
}

func backInUse(v *Verdict) *hold {
	if v.Node.InRaft() {
		return held(GuardLiveManager, "it is a manager again; demote it, or undo this with `nodekeeper release`")
	}
	if v.Node.Availability != fleet.Drained {
		return held(GuardOperation, "it is in use again; drain it to go on, or undo this with `nodekeeper release`")
	}
	return nil
}

// mayNotDelete holds the delete of a node's machine, by which its group shrinks by so many units.
func (d *decider) mayNotDelete(v *Verdict, units int) *hold {
	if objection := cmp.Or(d.machineNotCertain(v), d.mayYetJoinRaft(v)); objection != nil {
		return objection
	}
	switch group := v.Group; {
	case group.NoDelete != "":
		return held(GuardOperation, "%s", group.NoDelete)
	case v.Finding.Machine.Protected: // the cloud itself would not refuse a delete by name
		return held(GuardOperation, "%s is protected from scale-in; take that protection off first", v.Finding.Machine.Name)
	case group.Desired != fleet.SizeUnstated && group.Desired-units < group.Minimum:
		return held(GuardOperation, "%s would shrink to %d, and its minimum size is %d; lower that first", group.Name, group.Desired-units, group.Minimum)
	default:
		return nil
	}
}
