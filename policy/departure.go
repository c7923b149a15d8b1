package policy

import (
	"fmt"
	"slices"
	"time"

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
	if committed(op) || j.vacate(v, op) {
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
	case op.Kind != fleet.OpRetire && v.Contradicted && j.now.After(op.Deadline.Add(foreignAfter)):
		j.undo(v, op, "it has long outlived that machine, so its drain is undone")
	case !committed(op) && v.Node.Availability != fleet.Drained:
		j.undo(v, op, fmt.Sprintf("an operator made it available again, which calls its %s off", op.Kind))
		if machine.State == fleet.Terminating { // or the next pass would drain it again
			v.write(StepUndo, v.Spec.WithLabels(map[string]string{fleet.LabelDeclined: machine.ID}))
		}
	case !committed(op) && op.Kind != fleet.OpLeave && j.overdue(op) && j.retirementFloor(v) != nil:
		j.undo(v, op, fmt.Sprintf("its %s is undone: %s", op.Kind, j.retirementFloor(v).why))
	default:
		return false
	}
	return true
}

// vacate moves the node's tasks, and then its raft seat. It reports whether nothing is left to wait for.
func (j *judge) vacate(v *Verdict, op *fleet.Operation) bool {
	left, known := j.tasksLeft(v)
	drained := known && left == 0 || j.overdue(op)
	if v.Node.InRaft() && (drained || j.seatCannotWait(v, op)) {
		objection := j.firstObjection(v, j.demotionUnderWay, j.keepsQuorum, j.retirementFloor, j.localGoesLast, j.lockTrouble)
		if objection == nil {
			v.record(StepDemote, op.In(fleet.PhaseDemoting))
			if v.Spec == nil {
				v.write(StepDemote, v.Node.Spec)
			}
			v.Spec.Role = fleet.Worker
			v.say(Drain, "it gives up its raft seat")
			j.watch(v)
			return false
		}
		// The cloud takes a leaving machine anyway, so at the deadline its hook is answered whatever is in the way.
		if op.Kind != fleet.OpLeave || !j.overdue(op) || objection.guard == GuardLiveManager {
			j.hold(v, objection)
			j.watch(v)
			j.keepHookAlive(v)
			return false
		}
		v.Warning = fmt.Sprintf("%s leaves while it is still a manager: %s", v.Node.DisplayName(), objection.why)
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

// seatCannotWait keeps slow tasks from using up the time that a leaving manager needs to get out of raft.
func (j *judge) seatCannotWait(v *Verdict, op *fleet.Operation) bool {
	reserve := min(demotionReserve, op.Deadline.Sub(op.Started)/2)
	return op.Kind == fleet.OpLeave && v.Node.ID != j.LocalID && !j.now.Before(op.Deadline.Add(-reserve))
}

// retirementFloor keeps an operator from retiring a working manager below the minimum. A machine that is going anyway has no floor.
func (j *judge) retirementFloor(v *Verdict) *hold {
	if v.Node.Raft != fleet.RaftReachable || v.Node.Role != fleet.Manager || v.Finding.Machine.State == fleet.Terminating {
		return nil
	}
	if v.Operation != nil && v.Operation.Kind == fleet.OpLeave {
		return nil
	}
	return j.belowMinimum(v)
}

// localGoesLast keeps this copy's own manager, without which it can do nothing, until nobody else needs it.
func (j *judge) localGoesLast(v *Verdict) *hold {
	if v.Node.ID != j.LocalID {
		return nil
	}
	if !j.MayDemoteLocal || v.Operation.Kind != fleet.OpLeave {
		return &hold{guard: GuardLiveManager, why: "it is the manager that nodekeeper is talking to, so a copy on another must go on"}
	}
	othersUnderWay := slices.ContainsFunc(j.Nodes, func(other fleet.Node) bool {
		op, _ := other.Operation()
		return other.ID != v.Node.ID && other.State != fleet.NodeDown && op != nil && op.Kind == fleet.OpLeave && op.Owner == j.settings.Owner && !committed(op)
	})
	if othersUnderWay && j.now.Before(v.Operation.Deadline.Add(demotionReserve)) {
		return &hold{guard: GuardLiveManager, why: "it is the manager that nodekeeper is talking to, and goes after the others"}
	}
	return nil
}

func (j *judge) finishDeparture(v *Verdict, op *fleet.Operation) {
	machine := &v.Finding.Machine
	switch {
	case op.Kind == fleet.OpRetire:
		j.finishRetirement(v, op)
	case machine.State == fleet.CannotTell:
		v.say(Drain, "it is drained, and the cloud must be read before the "+string(op.Kind)+" goes on")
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
	case j.hold(v, j.firstObjection(v, j.promotedAgain, j.othersMachine, j.lockUnavailable)):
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

func (*judge) keepHookAlive(v *Verdict) {
	if v.Finding.Machine.AwaitsHook {
		v.Step = StepExtendHook
	}
}

// tendHookUnseen looks after the hook of a node that is Unknown, and so must not be written to.
func (j *judge) tendHookUnseen(v *Verdict, op *fleet.Operation) {
	if op.Kind == fleet.OpRepair || void(v, op) {
		return
	}
	j.keepHookAlive(v)
	patience := time.Duration(0)
	if v.Node.InRaft() {
		patience = demotionReserve // an election makes every node Unknown, just when the next manager is due
	}
	if v.Step == StepExtendHook && !j.now.Before(op.Deadline.Add(patience)) {
		v.Step = StepReleaseHook
	}
	j.watch(v)
}

// unattendedHooks lists the waiting instances on which no node could be alive: there is nothing to drain.
func (j *judge) unattendedHooks() []fleet.Instance {
	if !j.settings.Drain || j.Pause != nil {
		return nil
	}
	var unattended []fleet.Instance
	for _, survey := range j.Surveys {
		for i := range survey.Groups {
			for _, instance := range survey.Groups[i].Instances {
				if instance.AwaitsHook && j.cotenant(nil, instance.ID, mayBeAlive) == nil {
					unattended = append(unattended, instance)
				}
			}
		}
	}
	return unattended
}
