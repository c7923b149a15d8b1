package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// repairTime is how long a repair has to bring a node back.
const repairTime = 30 * time.Minute

// findRepairs notes each group's repair that has not helped yet.
func (d *decider) findRepairs() map[string]*Verdict {
	repairs := map[string]*Verdict{}
	for _, v := range d.oldest {
		op := operationOf(v.Node)
		if op == nil || op.Kind != fleet.OpRepair || void(v, op) {
			continue
		}
		rejoined := v.binding.Peer(func(p identity.Peer) bool { return p.Matched && p.Node.State == fleet.NodeReady })
		helped := v.Node.State == fleet.NodeReady || rejoined != nil
		for _, group := range d.swarm.Groups {
			// The label names the machine, so the repair counts even while the node matches nothing.
			inGroup := slices.Contains(v.binding.PossibleGroups(), group.ID) && v.Finding.Machine.State != fleet.Gone
			mayBeUnlisted := v.Finding.Machine.ID == "" && mayHold(group, op.Instance)
			if !helped && (inGroup || mayBeUnlisted) {
				repairs[group.ID] = v
			}
		}
	}
	return repairs
}

// mayHold reports whether the group lists the instance, or has a listing that is short.
func mayHold(group *fleet.Group, instanceID string) bool {
	return group.Size() < group.Desired || slices.ContainsFunc(group.Instances, func(i fleet.Instance) bool { return i.ID == instanceID })
}

// startRepair sends a failed worker's machine for a reimage or a replacement.
func (d *decider) startRepair(v *Verdict) {
	node, machine := v.Node, &v.Finding.Machine
	joinedAfresh := node.Joined.Sub(machine.Created) > repairTime && node.Joined.Sub(machine.Started).Abs() < repairTime
	underWay := cmp.Or(d.repairs[v.Group.ID], v)
	if d.hold(v,
		// A manager's disk holds a copy of the raft store.
		object(node.Role != fleet.Worker || node.InRaft(), GuardRepair, "a manager is never repaired; fix it, or retire it"),
		machineNotCertain(v),
		// An operator takes a machine out of service to look into it.
		object(machine.Reserve, GuardRepair, machine.Name, "is out of service, for example on standby, so it is not repaired"),
		// Another reimage would do the same, every hour.
		object(joinedAfresh && node.Updated.Sub(node.Joined) < repairTime, GuardRepair, "its machine rejoined and failed again within 30 minutes, so a repair would not help"),
		// A bad image, or a fault that no reimage cures, must not take a whole group's disks.
		object(underWay != v, GuardRepair, "a group has one repair at a time, and that of", underWay.Node.DisplayName(), "has not helped yet"),
		d.lockTrouble(true),
	) {
		return
	}
	d.repairs[v.Group.ID] = v
	v.record(StepRepairMachine, d.newOperation(v, fleet.OpRepair, fleet.PhaseCommitted, repairTime))
	v.say(Repair, "it is sent for repair, once")
}

func (d *decider) continueRepair(v *Verdict, op *fleet.Operation) {
	machine := &v.Finding.Machine
	changedSince := machine.Started.After(op.Started) || v.Node.Updated.Sub(op.Started) > fleet.WriteLag
	stillDue := v.Class == Failed && d.settings.Rules[Failed].Action == Repair && !changedSince
	// A cloud that does not say when a machine's last operation was gives the time of its creation.
	neverReimaged := machine.Started.After(machine.Created) && machine.Started.Before(op.Started.Add(-time.Minute))
	switch {
	case v.Node.State == fleet.NodeReady:
		undo(v, op, "it has come back, so its repair is over")
	case machine.State == fleet.CannotTell:
	case op.Phase == fleet.PhaseRefused && !stillDue:
		undo(v, op, "its repair, which the cloud refused, is no longer due")
	case op.Phase == fleet.PhaseRefused && d.hold(v, d.brakeOfGroup(v)):
	case op.Phase == fleet.PhaseRefused: // it is sent again only because the cloud is known to have turned it down
		d.startRepair(v)
	case !d.overdue(op):
		v.say(Wait, "its repair is under way")
		v.LookAgain = d.deadline(op)
	case op.Phase == fleet.PhaseCommitted && neverReimaged:
		undo(v, op, "its repair never reached the cloud, so its grace period starts again")
	default:
		d.hold(v, &hold{guard: GuardRepair, why: fmt.Sprintf(
			"its repair has not helped in 30 minutes, and no other in %s is tried; fix the machine, or retire the node", v.Group.Name)})
	}
}
