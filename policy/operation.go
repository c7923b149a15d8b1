package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// confirmTime is how long a cloud may take to show a delete that it has accepted.
const confirmTime = 2 * time.Minute

// continueOperation is the state machine of every kind of operation. It decides the next step from
// the node's label and from what can be seen, so any pass can finish what a crash left.
// It reports false where the usual rules apply.
func (d *decider) continueOperation(v *Verdict) bool {
	if op := d.maintenanceOf(v); op != nil {
		return d.continueMaintenance(v, op)
	}
	op, err := v.stored, v.storedErr
	if op != nil && !d.mayContinue(v, op) {
		err = fmt.Errorf("the nodekeeper named %q has a %s under way", op.Owner, op.Kind)
	}
	nodeIsDead := v.Class.machineGone() || v.Class == Superseded
	switch {
	case err != nil:
		return !nodeIsDead && v.Class != Unmanaged && d.hold(v, held(GuardOperation, "%v", err))
	case op == nil, nodeIsDead && (op.Kind != fleet.OpRetire || void(v, op)), downAfterNotice(v, op):
		return false
	}
	v.Operation, v.Due = op, op.Deadline
	switch {
	case d.outlivedItsMachine(v, op):
		undo(v, op, "it is still Ready long after that machine went or left its group, so its drain is undone")
	case v.Class == Unmanaged && !retiredByOrder(v.Node, op):
		d.hold(v, held(GuardOperation, "its %s stopped when it became unmanaged; `nodekeeper release` undoes it", op.Kind))
	case v.Node.State == fleet.NodeUnknown:
		d.awaitHeartbeat(v, op)
	case void(v, op):
		undo(v, op, fmt.Sprintf("its %s was for another machine or node, so the label is removed", op.Kind))
	case op.Kind == fleet.OpRepair:
		d.continueRepair(v, op)
	default:
		d.continueDeparture(v, op)
	}
	return true
}

// downAfterNotice reports whether a node is Down on a machine that outlived its notice, and is not back in service,
// as in a warm pool. It keeps its operation, so that it is made available again, and the usual rules apply meanwhile.
func downAfterNotice(v *Verdict, op *fleet.Operation) bool {
	machine := &v.Finding.Machine
	outOfService := op.Notice != "" && !machine.InService() && !machine.AwaitsHook
	return outOfService && v.Class.mayComeBack()
}

// retiredByOrder reports whether an operator retired this very node, and has not since labelled it to be ignored.
func retiredByOrder(node *fleet.Node, op *fleet.Operation) bool {
	ignoredSince := node.Ignored() && !op.Ignored
	return op.Kind == fleet.OpRetire && op.Node == node.ID && !ignoredSince
}

// outlivedItsMachine reports whether a node is still Ready long after the machine that it was taken to be on has gone, or left its group.
// It would otherwise stay drained for good.
func (d *decider) outlivedItsMachine(v *Verdict, op *fleet.Operation) bool {
	onMember := v.Finding.OnMachine() && v.Group != nil
	hasNoMachine := v.Finding.Machine.State == fleet.Gone || !onMember && d.swarm.AllRead()
	ownDeparture := op.Kind != fleet.OpRetire && op.Node == v.Node.ID && !v.Node.Ignored()
	runsOn := v.Node.State == fleet.NodeReady && d.now.After(d.deadline(op).Add(newNodeTime))
	return hasNoMachine && ownDeparture && runsOn
}

// mayContinue lets a retirement that was begun under another name be finished by the node's owner, or by anyone if it has none.
func (d *decider) mayContinue(v *Verdict, op *fleet.Operation) bool {
	return op.Owner == d.settings.Owner || op.Kind == fleet.OpRetire && d.ownsOrCouldOwn(v.Node)
}

func (d *decider) ownsOrCouldOwn(node *fleet.Node) bool {
	return !node.Adopted() || node.Labels[fleet.LabelOwner] == d.settings.Owner
}

// void reports whether the label was written for another node or machine, as when labels are copied or a disk is restored.
func void(v *Verdict, op *fleet.Operation) bool {
	machine := &v.Finding.Machine
	identified := v.Finding.OnMachine() || machine.State.Exists()
	otherMachine := op.Instance != "" && identified && machine.ID != op.Instance
	return op.Node != v.Node.ID || otherMachine
}

func undo(v *Verdict, op *fleet.Operation, why string) {
	v.Operation, v.Due, v.Unsettled = nil, time.Time{}, false
	v.write(StepUndo, undone(v.Node, op))
	v.say(None, why)
	if op.Purpose == fleet.Unneeded {
		v.Spec.Labels[fleet.LabelKept] = op.Started.UTC().Format(time.RFC3339)
	}
	if op.Phase == fleet.PhaseDemoting && op.Node == v.Node.ID {
		v.Warning = fmt.Sprintf("%s was demoted before its %s was called off; to make it a manager again, run `docker node promote %s`", v.Node.DisplayName(), op.Kind, v.Node.ID)
	}
}

// undone is the node without the operation, and as available as it was before, unless an operator has since said otherwise.
func undone(node *fleet.Node, op *fleet.Operation) fleet.Spec {
	spec := node.WithLabels(map[string]string{fleet.LabelOp: ""})
	if op.Node == node.ID && op.Kind != fleet.OpRepair && spec.Availability == op.Availability() {
		spec.Availability = op.Before
	}
	return spec
}

// record writes a phase, and with it names the step that is its effect.
func (v *Verdict) record(step Step, op fleet.Operation) {
	v.Operation, v.Due, v.Step = &op, op.Deadline, step
	if label := op.Label(); label != v.Node.Labels[fleet.LabelOp] {
		v.write(step, v.Node.WithLabels(map[string]string{fleet.LabelOp: label}))
	}
}

func (d *decider) newOperation(v *Verdict, kind fleet.OpKind, phase fleet.Phase, timeout time.Duration) fleet.Operation {
	op := fleet.Operation{
		Kind: kind, Phase: phase, Owner: d.settings.Owner, Node: v.Node.ID,
		Started: d.now, Deadline: d.now.Add(timeout), Before: v.Node.Availability, Ignored: v.Node.Ignored(),
	}
	if v.Finding.OnMachine() || v.Finding.Machine.State.Exists() {
		op.Instance = v.Finding.Machine.ID
	}
	if v.stored != nil { // the new operation takes its place, and its drain was not the operator's own
		op.Before = undone(v.Node, v.stored).Availability
	}
	return op
}

// Answered is the operation once the cloud has accepted its last step, or has refused it for certain.
func Answered(op fleet.Operation, accepted bool, now time.Time) fleet.Operation {
	switch {
	case !accepted:
		return op.In(fleet.PhaseRefused)
	case op.Kind == fleet.OpCascade:
		op.Deadline = now.Add(confirmTime)
	}
	return op.In(fleet.PhaseSent)
}

// machineNotCertain holds a reimage or a delete unless the machine is certainly this node's, and only this node's.
// A worker chooses its own hostname, so it could otherwise name a victim.
func (d *decider) machineNotCertain(v *Verdict) *hold {
	machine := &v.Finding.Machine
	if !v.Finding.OnMachine() || mayBeFromEarlierMachine(v) {
		return held(GuardShared, "%s only has its name or address, and may be another machine", machine.Name)
	}
	if machine.Group != v.Group.ID {
		return held(GuardShared, "%s is no longer a member of %s", machine.Name, v.Group.Name)
	}
	if rival := d.swarm.Rival(v.binding, anyNode); rival != nil {
		return held(GuardShared, "node %s may also be on %s", rival.ID, machine.Name)
	}
	return nil
}

func anyNode(*fleet.Node) bool { return true }
