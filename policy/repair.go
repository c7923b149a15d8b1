package policy

import (
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// repairTime is how long a repair has to bring a node back.
const repairTime = 30 * time.Minute

// findRepairs notes each group's repair that has not helped yet. One whose node matches no machine just now may be in any group.
func (d *decider) findRepairs() map[string]*Verdict {
	repairs := map[string]*Verdict{}
	for _, v := range d.oldest {
		op := v.stored
		if op == nil || op.Kind != fleet.OpRepair || void(v, op) {
			continue
		}
		if v.Node.State == fleet.NodeReady || v.binding.Successor != nil || v.Finding.Machine.State == fleet.Gone {
			continue
		}
		for _, group := range d.swarm.Groups {
			if v.Finding.Match == fleet.NoMatch || slices.Contains(v.Finding.Groups, group.ID) {
				repairs[group.ID] = v
			}
		}
	}
	return repairs
}

// startRepair sends a failed worker's machine for a reimage or a replacement.
func (d *decider) startRepair(v *Verdict) {
	if d.hold(v, d.machineNotCertain(v), d.mayNotRepair(v)) {
		return
	}
	d.repairs[v.Group.ID] = v
	v.record(StepRepairMachine, d.newOperation(v, fleet.OpRepair, fleet.PhaseCommitted, repairTime))
	if maintenance := d.maintenanceOf(v); maintenance != nil { // its label is overwritten, and a repair's end gives no availability back
		v.Spec.Availability = undone(v.Node, maintenance).Availability
	}
	v.say(Repair, "it is sent for repair, once")
}

func (d *decider) mayNotRepair(v *Verdict) *hold {
	node, machine := v.Node, &v.Finding.Machine
	joinedAfresh := node.Joined.Sub(machine.Created) > repairTime && node.Joined.Sub(machine.Started).Abs() < repairTime
	switch underWay := d.repairs[v.Group.ID]; {
	case v.Group.NoRepair != "":
		return held(GuardRepair, "%s", v.Group.NoRepair)
	case node.Role != fleet.Worker || node.InRaft(): // its disk holds a copy of the raft store
		return held(GuardRepair, "a manager is never repaired; fix it, or retire it")
	case machine.Reserve: // an operator takes a machine out of service to look into it
		return held(GuardRepair, "%s is out of service, for example on standby, so it is not repaired", machine.Name)
	case joinedAfresh && node.Updated.Sub(node.Joined) < repairTime: // another reimage would do the same, every hour
		return held(GuardRepair, "its machine rejoined and failed again within 30 minutes, so a repair would not help")
	case underWay != nil && underWay != v: // a bad image must not take a whole group's disks
		return held(GuardRepair, "a group has one repair at a time, and that of %s has not helped yet", underWay.Node.DisplayName())
	default:
		return nil
	}
}

func (d *decider) continueRepair(v *Verdict, op *fleet.Operation) {
	machine := &v.Finding.Machine
	changedSince := machine.LastBoot().After(op.Started) || v.Node.Updated.Sub(op.Started) > fleet.WriteLag
	stillDue := v.Class == Failed && d.settings.Rules[Failed].Action == Repair && !changedSince
	// A cloud that does not say when a machine's last operation was gives the time of its creation.
	neverReimaged := machine.Started.After(machine.Created) && machine.LastBoot().Before(op.Started.Add(-time.Minute))
	switch {
	case v.Node.State == fleet.NodeReady:
		undo(v, op, "it has come back, so its repair is over")
	case machine.State == fleet.CannotTell:
	case op.Phase == fleet.PhaseRefused && !stillDue:
		undo(v, op, "its repair, which the cloud refused, is no longer due")
	case op.Phase == fleet.PhaseRefused && d.brake(v) != nil:
		d.hold(v, d.brake(v))
	case op.Phase == fleet.PhaseRefused: // it is sent again only because the cloud is known to have turned it down
		d.startRepair(v)
	case !d.overdue(op):
		v.say(Wait, "its repair is under way")
		v.LookAgain = d.deadline(op)
	case op.Phase == fleet.PhaseCommitted && neverReimaged:
		undo(v, op, "its repair never reached the cloud, so its grace period starts again")
	default:
		d.hold(v, held(GuardRepair, "its repair has not helped in 30 minutes, and no other in %s is tried; fix the machine, or retire the node", v.Group.Name))
	}
}
