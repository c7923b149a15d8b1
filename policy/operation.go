package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// demotionReserve is the end of a leave in which a manager is demoted even while its tasks still run.
	demotionReserve = 90 * time.Second
	// confirmTime is how long a cloud may take to show a delete that it has accepted.
	confirmTime = 2 * time.Minute
)

// continueOperation is the state machine of all four kinds of operation. It decides the next step from
// the node's label and from what can be seen, so any pass can finish what a crash left.
// It reports false where the usual rules apply.
func (j *judge) continueOperation(v *Verdict) bool {
	op, err := v.Node.Operation()
	nodeIsDead := v.Class.machineGone() || v.Class == Superseded
	switch {
	case op == nil && err == nil:
		return false
	case err != nil:
		return !nodeIsDead && v.Class != Unmanaged && j.hold(v, &hold{guard: GuardOperation, why: err.Error()})
	case !j.mayContinue(v, op):
		return !nodeIsDead && v.Class != Unmanaged && j.hold(v, &hold{guard: GuardOperation, why: fmt.Sprintf("the nodekeeper named %q has a %s under way", op.Owner, op.Kind)})
	case nodeIsDead && (op.Kind != fleet.OpRetire || void(v, op)):
		return false
	}

	v.Operation, v.Due = op, op.Deadline
	switch {
	case j.outlivedItsLeave(v, op):
		j.undo(v, op, "it has long outlived that machine, so its drain is undone")
	case v.Class == Unmanaged && !retiredByOrder(v.Node, op):
		j.hold(v, &hold{guard: GuardOperation, why: fmt.Sprintf("its %s stopped when it became unmanaged; `nodekeeper release` undoes it", op.Kind)})
	case v.Node.State == fleet.NodeUnknown:
		v.Unsettled = true
		j.tendHookUnseen(v, op)
	case void(v, op):
		j.undo(v, op, fmt.Sprintf("its %s was for another machine or node, and is void", op.Kind))
	case op.Kind == fleet.OpRepair:
		j.continueRepair(v, op)
	default:
		j.continueDeparture(v, op)
	}
	return true
}

// retiredByOrder reports whether an operator retired this very node, and has not since labelled it to be ignored.
func retiredByOrder(node *fleet.Node, op *fleet.Operation) bool {
	return op.Kind == fleet.OpRetire && op.Node == node.ID && (op.Ignored || !node.Ignored())
}

// outlivedItsLeave reports whether a node is still Ready long after the machine that it was taken to be on has gone.
// One that was never adopted is unmanaged by then, or unknown for as long as some group is unread, and would otherwise stay drained.
func (j *judge) outlivedItsLeave(v *Verdict, op *fleet.Operation) bool {
	unplaced := v.Class == Unmanaged || v.Finding.Match == fleet.NoMatch
	stray := unplaced && !v.Node.Adopted() && !v.Node.Ignored() && v.Node.State == fleet.NodeReady &&
		op.Kind == fleet.OpLeave && op.Node == v.Node.ID
	return (stray || v.Contradicted && op.Kind != fleet.OpRetire) && j.now.After(op.Deadline.Add(foreignAfter))
}

// mayContinue lets a retirement that was begun under another name be finished by the node's owner, or by anyone if it has none.
func (j *judge) mayContinue(v *Verdict, op *fleet.Operation) bool {
	return op.Owner == j.settings.Owner || op.Kind == fleet.OpRetire && (!v.Node.Adopted() || v.Node.Labels[fleet.LabelOwner] == j.settings.Owner)
}

// void reports whether the label was written for another node or machine, as when labels are copied or a disk is restored.
func void(v *Verdict, op *fleet.Operation) bool {
	machine := v.Finding.Machine.ID
	return op.Node != v.Node.ID || op.Instance != "" && machine != "" && machine != op.Instance
}

func (j *judge) undo(v *Verdict, op *fleet.Operation, why string) {
	v.Operation, v.Due, v.Unsettled = nil, time.Time{}, false
	v.write(StepUndo, undone(v.Node, op))
	v.say(None, why)
	if op.Phase == fleet.PhaseDemoting && op.Node == v.Node.ID {
		v.Warning = fmt.Sprintf("%s was demoted before its %s was called off; to make it a manager again: docker node promote %s", v.Node.DisplayName(), op.Kind, v.Node.ID)
	}
}

// undone is the node without the operation, and as available as it was before, unless an operator has since said otherwise.
func undone(node *fleet.Node, op *fleet.Operation) fleet.Spec {
	spec := node.WithLabels(map[string]string{fleet.LabelOp: ""})
	if op.Node == node.ID && op.Kind != fleet.OpRepair && spec.Availability == fleet.Drained {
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

func (j *judge) newOperation(v *Verdict, kind fleet.OpKind, phase fleet.Phase, timeout time.Duration) fleet.Operation {
	return fleet.Operation{
		Kind: kind, Phase: phase, Owner: j.settings.Owner, Node: v.Node.ID, Instance: v.Finding.Machine.ID,
		Started: j.now, Deadline: j.now.Add(timeout), Before: v.Node.Availability, Ignored: v.Node.Ignored(),
	}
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

// othersMachine holds a reimage or a delete unless the machine is certainly this node's, and only this node's.
// A worker chooses its own hostname, so it could otherwise name a victim.
func (j *judge) othersMachine(v *Verdict) *hold {
	machine := &v.Finding.Machine
	// A newer node may be the machine's present one, and only rebooting.
	mayRunThere := func(other *Verdict) bool { return mayBeAlive(other) || other.Node.Joined.After(v.Node.Joined) }
	other := j.cotenant(v, machine.ID, func(other *Verdict) bool {
		return mayRunThere(other) || other.matches(machine.ID) && other.Class != Superseded
	})
	switch {
	case v.lookalike || v.Finding.Match <= fleet.Presumed:
		return &hold{guard: GuardShared, why: machine.Name + " only bears its name or address, and may be another machine"}
	case machine.Group != v.Group.ID:
		return &hold{guard: GuardShared, why: fmt.Sprintf("%s is no longer a member of %s", machine.Name, v.Group.Name)}
	case other != nil:
		return &hold{guard: GuardShared, why: fmt.Sprintf("node %s also matches %s", other.Node.ID, machine.Name)}
	}
	// A host that was renamed and joined again matches nothing, until the cloud reports its new name.
	// For such a node even an address that several share is reason enough.
	for i := range j.verdicts {
		other := &j.verdicts[i]
		unplaced := other.Finding.Machine.ID == "" && v.Node.Address().IsValid() && other.Node.Address() == v.Node.Address()
		if other != v && mayRunThere(other) && (unplaced || j.sameAddress(v, other)) {
			return &hold{guard: GuardShared, why: fmt.Sprintf("node %s has the same address, so it may be on %s", other.Node.ID, machine.Name)}
		}
	}
	return nil
}
