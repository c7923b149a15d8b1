package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// repairTime is how long a repair has to bring a node back.
const repairTime = 30 * time.Minute

// findRepairs notes each group's repair that has not helped yet.
func (j *judge) findRepairs() {
	j.repairs = map[string]*Verdict{}
	for i := range j.verdicts {
		v := &j.verdicts[i]
		op, _ := v.Node.Operation()
		if op == nil || op.Kind != fleet.OpRepair || v.Group == nil || void(v, op) || v.Node.State == fleet.NodeReady {
			continue
		}
		rejoined := j.cotenant(v, op.Instance, func(other *Verdict) bool { return other.matches(op.Instance) && other.Node.State == fleet.NodeReady })
		if v.Finding.Machine.State == fleet.Gone || rejoined != nil {
			continue
		}
		for _, id := range v.possibleGroups() {
			j.repairs[id] = v
		}
	}
}

// startRepair sends a failed worker's machine for a reimage or a replacement.
func (j *judge) startRepair(v *Verdict) {
	if j.hold(v, j.firstObjection(v, j.workersOnly, j.othersMachine, j.setAside, j.failedAfterRejoining, j.oneRepairAtATime, j.lockUnavailable)) {
		return
	}
	j.repairs[v.Group.ID] = v
	v.record(StepRepairMachine, j.newOperation(v, fleet.OpRepair, fleet.PhaseCommitted, repairTime))
	v.say(Repair, "it is sent for repair, once")
}

// workersOnly spares a manager's disk, which holds a copy of the raft store.
func (*judge) workersOnly(v *Verdict) *hold {
	if v.Node.Role == fleet.Worker && !v.Node.InRaft() {
		return nil
	}
	return &hold{guard: GuardRepair, why: "a manager is never repaired; mend it, or retire it"}
}

// setAside spares a machine that was taken out of service, as an operator does to look into it.
func (*judge) setAside(v *Verdict) *hold {
	if !v.Finding.Machine.Reserve {
		return nil
	}
	return &hold{guard: GuardRepair, why: v.Finding.Machine.Name + " has been set aside, as on standby, so it is not repaired"}
}

// failedAfterRejoining holds a node that joined from an old machine, as after a reimage, and soon failed.
// Another reimage would do the same, every hour.
func (*judge) failedAfterRejoining(v *Verdict) *hold {
	rejoined := v.Node.Joined.Sub(v.Finding.Machine.Created) > repairTime && v.Node.Joined.Sub(v.Finding.Machine.Started).Abs() < repairTime
	if !rejoined || v.Node.Updated.Sub(v.Node.Joined) >= repairTime {
		return nil
	}
	return &hold{guard: GuardRepair, why: "its machine joined afresh and failed again within 30 minutes, so a repair would not help"}
}

// oneRepairAtATime keeps a bad image, or a fault that no reimage cures, from taking a whole group's disks.
func (j *judge) oneRepairAtATime(v *Verdict) *hold {
	other := j.repairs[v.Group.ID]
	if other == nil || other == v {
		return nil
	}
	return &hold{guard: GuardRepair, why: fmt.Sprintf("a group has one repair at a time, and that of %s has not helped yet", other.Node.DisplayName())}
}

func (j *judge) continueRepair(v *Verdict, op *fleet.Operation) {
	machine := &v.Finding.Machine
	switch {
	case v.Node.State == fleet.NodeReady:
		j.undo(v, op, "it has come back, so its repair is over")
	case machine.State == fleet.CannotTell:
	case op.Phase == fleet.PhaseRefused:
		j.retryRepair(v, op)
	case !j.overdue(op):
		v.say(Wait, "its repair is under way")
		v.LookAgain = op.Deadline
	case op.Phase == fleet.PhaseCommitted && untouchedSince(machine, op.Started):
		j.undo(v, op, "its repair never reached the cloud, so it starts afresh")
	default:
		j.hold(v, &hold{guard: GuardRepair, why: fmt.Sprintf(
			"its repair has not helped in 30 minutes, and no other in %s is tried; mend the machine, or retire the node", v.Group.Name)})
	}
}

// untouchedSince reports whether the machine's last operation is known, and is from well before then.
// A cloud that does not say gives the time of creation.
func untouchedSince(machine *fleet.Instance, then time.Time) bool {
	return machine.Started.After(machine.Created) && machine.Started.Before(then.Add(-time.Minute))
}

// retryRepair sends a repair again only because the cloud is known to have turned it down.
// If the node or its machine has stirred since, it gets a new grace instead.
func (j *judge) retryRepair(v *Verdict, op *fleet.Operation) {
	stirred := v.Finding.Machine.Started.After(op.Started) || v.Node.Updated.Sub(op.Started) > writeLag
	if v.Class != Failed || j.settings.Rules[Failed].Action != Repair || stirred {
		j.undo(v, op, "its repair, which the cloud refused, is no longer due")
		return
	}
	if !j.hold(v, j.brake(v)) {
		j.startRepair(v)
	}
}
