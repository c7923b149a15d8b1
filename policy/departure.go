package policy

import (
	"fmt"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// startLeave drains a Ready node whose machine the cloud is about to take.
func (j *judge) startLeave(v *Verdict) {
	switch machine := &v.Finding.Machine; {
	case machine.State != fleet.Terminating:
		v.say(None, "it is removed once the swarm sees it Down")
	case !j.settings.Drain:
		v.note("drain.enabled is off")
	case v.Node.Labels[fleet.LabelDeclined] == machine.ID:
		v.say(None, "an operator called its drain off")
	default:
		j.startDeparture(v, fleet.OpLeave)
	}
}

// startDeparture labels and drains in one update, so that no node is drained without a record of why.
func (j *judge) startDeparture(v *Verdict, kind fleet.OpKind) {
	v.record(StepDrain, j.newOperation(v, kind, fleet.PhaseDraining, j.settings.DrainTimeout))
	v.Spec.Availability = fleet.Drained
	v.say(Drain, "its tasks are moved away first")
	j.watch(v)
}

// continueDeparture takes a leave, a retirement or a cascade through draining and demoting to its last step.
func (j *judge) continueDeparture(v *Verdict, op *fleet.Operation) {
	if j.callOff(v, op) {
		return
	}
	if op.Kind != fleet.OpLeave {
		v.Class, v.Reason = Leaving, "an operator retired it"
	}
	v.Unsettled, v.Contradicted = true, false
	// A manager whose hook was answered too soon is still worth demoting while its machine lasts.
	if committed(op) && (!v.Node.InRaft() || !taken(v, op)) || j.vacate(v, op) {
		j.finishDeparture(v, op)
	}
}

func committed(op *fleet.Operation) bool {
	return op.Phase == fleet.PhaseCommitted || op.Phase == fleet.PhaseSent
}

func (j *judge) overdue(op *fleet.Operation) bool { return !j.now.Before(op.Deadline) }

// callOff undoes a departure that is no longer wanted, so that no node stays drained.
func (j *judge) callOff(v *Verdict, op *fleet.Operation) bool {
	machine := &v.Finding.Machine
	switch {
	case op.Kind == fleet.OpLeave && machine.State.Exists():
		j.undo(v, op, "it is back in service, so its drain is undone")
	// A retired node that still exists has lost nothing yet, whatever its phase.
	case (!committed(op) || op.Kind == fleet.OpRetire) && v.Node.Availability != fleet.Drained:
		j.undo(v, op, fmt.Sprintf("an operator made it available again, which calls its %s off", op.Kind))
		if machine.State == fleet.Terminating { // or the next pass would drain it again
			v.write(StepUndo, v.Spec.WithLabels(map[string]string{fleet.LabelDeclined: machine.ID}))
		}
	case !committed(op) && j.overdue(op) && j.keepsItsSeat(v, op) != nil:
		j.undo(v, op, fmt.Sprintf("its %s is undone: %s", op.Kind, j.keepsItsSeat(v, op).why))
	default:
		return false
	}
	return true
}

// vacate moves the node's tasks, and then its raft seat. It reports whether nothing is left to wait for.
func (j *judge) vacate(v *Verdict, op *fleet.Operation) bool {
	left, known := j.tasksLeft(v)
	drained := known && left == 0 || j.overdue(op)
	if v.Node.InRaft() && (drained || j.seatCannotWait(v, op)) && !j.vacateSeat(v, op) {
		return false
	}
	if drained {
		return true
	}
	if known {
		v.say(Drain, fmt.Sprintf("waiting for %d of its tasks to move", left))
	} else {
		v.say(Drain, "waiting for its tasks to move")
	}
	j.watch(v)
	j.keepHookAlive(v)
	return false
}

func (j *judge) finishDeparture(v *Verdict, op *fleet.Operation) {
	machine := &v.Finding.Machine
	switch {
	case op.Kind == fleet.OpRetire:
		j.finishRetirement(v, op)
	case machine.State == fleet.CannotTell:
		v.say(Drain, "it is drained, and the cloud must be read before the "+string(op.Kind)+" goes on")
	case machine.AwaitsHook && j.hold(v, j.cotenantInUse(v)):
	case machine.AwaitsHook:
		v.record(StepReleaseHook, op.In(fleet.PhaseCommitted))
		v.say(Drain, "it is drained, so its hook is completed")
	case op.Kind == fleet.OpLeave && !committed(op):
		v.record(StepRelabel, op.In(fleet.PhaseCommitted))
		v.say(Drain, "it is drained")
	case machine.State.Departed():
		v.say(None, "it is drained, and is removed once the swarm sees it Down")
	case op.Phase == fleet.PhaseSent && !j.overdue(op):
		v.say(Drain, "waiting for the cloud to show that "+machine.Name+" is being deleted")
		v.LookAgain = op.Deadline
	case j.hold(v, j.firstObjection(v, j.promotedAgain, j.backInUse, j.othersMachine, j.groupAtMinimum, j.lockUnavailable)):
	default:
		v.record(StepDeleteMachine, op.In(fleet.PhaseCommitted))
		v.say(Drain, "it is drained, so "+machine.Name+" is deleted")
	}
}

func (j *judge) finishRetirement(v *Verdict, op *fleet.Operation) {
	if j.hold(v, j.promotedAgain(v)) {
		return
	}
	v.record(StepForceRemove, op.In(fleet.PhaseCommitted))
	v.Action = Remove
	if !v.Finding.Machine.State.Departed() {
		v.Warning = fmt.Sprintf("the machine of %s is left alone. To use it again, run `docker swarm leave --force` on it and join it afresh", v.Node.DisplayName())
	}
}

// promotedAgain holds the last step for a node that has got back into raft since it was committed.
func (*judge) promotedAgain(v *Verdict) *hold {
	if !v.Node.InRaft() {
		return nil
	}
	return &hold{guard: GuardLiveManager, why: "it is a manager again; demote it, or undo this with `nodekeeper release`"}
}

// backInUse holds the delete of a machine whose node an operator has made available since it was committed.
func (*judge) backInUse(v *Verdict) *hold {
	if v.Node.Availability == fleet.Drained {
		return nil
	}
	return &hold{guard: GuardOperation, why: "it is in use again; drain it to go on, or undo this with `nodekeeper release`"}
}

// groupAtMinimum holds a delete that the cloud would refuse on every pass, since the group has shrunk meanwhile.
func (*judge) groupAtMinimum(v *Verdict) *hold {
	if v.Group.Desired == fleet.SizeUnstated || v.Group.Desired > v.Group.Minimum {
		return nil
	}
	return &hold{guard: GuardOperation, why: v.Group.Name + " is at its minimum size; lower that, or undo this with `nodekeeper release`"}
}
