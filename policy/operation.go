package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// confirmTime is how long a cloud may take to show a delete that it has accepted.
const confirmTime = 2 * time.Minute

// continueOperation is the state machine of all four kinds of operation. It decides the next step from
// the node's label and from what can be seen, so any pass can finish what a crash left.
// It reports false where the usual rules apply.
func (d *decider) continueOperation(v *Verdict) bool {
	op, err := v.Node.Operation()
	if op != nil && !d.mayContinue(v, op) {
		err = fmt.Errorf("the nodekeeper named %q has a %s under way", op.Owner, op.Kind)
	}
	nodeIsDead := v.Class.machineGone() || v.Class == Superseded
	switch {
	case err != nil:
		return !nodeIsDead && v.Class != Unmanaged && d.hold(v, &hold{guard: GuardOperation, why: err.Error()})
	case op == nil, nodeIsDead && (op.Kind != fleet.OpRetire || void(v, op)), downAfterNotice(v, op):
		return false
	}
	v.Operation, v.Due = op, op.Deadline
	switch {
	case d.outlivedItsMachine(v, op):
		undo(v, op, "it is still Ready long after that machine went, so it runs elsewhere and its drain is undone")
	case v.Class == Unmanaged && !retiredByOrder(v.Node, op):
		d.hold(v, &hold{guard: GuardOperation, why: fmt.Sprintf("its %s stopped when it became unmanaged; `nodekeeper release` undoes it", op.Kind)})
	case v.Node.State == fleet.NodeUnknown:
		v.Unsettled = true
		d.answerHookOfUnknownNode(v, op)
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

// operationOf gives nil for a label that cannot be read, which continueOperation reports.
func operationOf(node *fleet.Node) *fleet.Operation {
	op, _ := node.Operation()
	return op
}

// retiredByOrder reports whether an operator retired this very node, and has not since labelled it to be ignored.
func retiredByOrder(node *fleet.Node, op *fleet.Operation) bool {
	ignoredSince := node.Ignored() && !op.Ignored
	return op.Kind == fleet.OpRetire && op.Node == node.ID && !ignoredSince
}

// outlivedItsMachine reports whether a node is still Ready long after the machine that it was taken to be on has gone.
// One that was never adopted is unmanaged by then, or unknown for as long as some group is unread, and would otherwise stay drained.
func (d *decider) outlivedItsMachine(v *Verdict, op *fleet.Operation) bool {
	unmatched := !v.Node.Adopted() && (v.Class == Unmanaged || v.binding.Kind == identity.None)
	ownLeave := op.Kind == fleet.OpLeave && op.Node == v.Node.ID && !v.Node.Ignored()
	outsider := unmatched && ownLeave && v.Node.State == fleet.NodeReady
	outlived := outsider || v.Contradicted && op.Kind != fleet.OpRetire
	return outlived && d.now.After(op.Deadline.Add(foreignAfter))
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
	machine := v.Finding.Machine.ID
	otherMachine := op.Instance != "" && machine != "" && machine != op.Instance
	return op.Node != v.Node.ID || otherMachine
}

func undo(v *Verdict, op *fleet.Operation, why string) {
	v.Operation, v.Due, v.Unsettled = nil, time.Time{}, false
	v.write(StepUndo, undone(v.Node, op))
	v.say(None, why)
	if op.Phase == fleet.PhaseDemoting && op.Node == v.Node.ID {
		v.Warning = fmt.Sprintf("%s was demoted before its %s was called off; to make it a manager again, run `docker node promote %s`", v.Node.DisplayName(), op.Kind, v.Node.ID)
	}
}

// undone is the node without the operation, and as available as it was before, unless an operator has since said otherwise.
func undone(node *fleet.Node, op *fleet.Operation) fleet.Spec {
	spec := node.WithLabels(map[string]string{fleet.LabelOp: ""})
	if op.Node == node.ID && op.Kind != fleet.OpRepair && spec.Availability == availabilityIn(op) {
		spec.Availability = op.Before
	}
	return spec
}

// availabilityIn is the availability that a departure gives its node.
func availabilityIn(op *fleet.Operation) fleet.Availability {
	if op.Phase == fleet.PhasePaused {
		return fleet.Paused
	}
	return fleet.Drained
}

// record writes a phase, and with it names the step that is its effect.
func (v *Verdict) record(step Step, op fleet.Operation) {
	v.Operation, v.Due, v.Step = &op, op.Deadline, step
	if label := op.Label(); label != v.Node.Labels[fleet.LabelOp] {
		v.write(step, v.Node.WithLabels(map[string]string{fleet.LabelOp: label}))
	}
}

func (d *decider) newOperation(v *Verdict, kind fleet.OpKind, phase fleet.Phase, timeout time.Duration) fleet.Operation {
	return fleet.Operation{
		Kind: kind, Phase: phase, Owner: d.settings.Owner, Node: v.Node.ID, Instance: v.Finding.Machine.ID,
		Started: d.now, Deadline: d.now.Add(timeout), Before: v.Node.Availability, Ignored: v.Node.Ignored(),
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

// machineNotCertain holds a reimage or a delete unless the machine is certainly this node's, and only this node's.
// A worker chooses its own hostname, so it could otherwise name a victim.
func machineNotCertain(v *Verdict) *hold {
	b, machine := v.binding, &v.Finding.Machine
	// A newer node may be the machine's present one, and only rebooting. An older one that is Down is its past, if it is the same host.
	sharesMachine := b.Peer(func(p identity.Peer) bool {
		competes := p.Matched && (!b.SameHost(p) || v.Node.State != fleet.NodeReady)
		return p.Alive || p.Newer || competes
	})
	// A host that joined again under another name, or through a load balancer, matches nothing.
	// For such a node even a name or an address that several share is reason enough.
	sharesAddress := b.Namesake(func(p identity.Peer) bool {
		mayRunThere := p.Alive || p.Newer
		return mayRunThere && (p.SameAddress || p.Machine.ID == "")
	})
	mayBeAnotherMachine := b.Kind == identity.Moved || b.Match <= fleet.Presumed || b.MayBeOnAnEarlierMachine()
	return cmp.Or(
		object(mayBeAnotherMachine, GuardShared, machine.Name, "only has its name or address, and may be another machine"),
		object(b.MayBeFromAnotherGroup(), GuardShared, machine.Name, "only has its name, which another group gives too"),
		object(machine.Group != v.Group.ID, GuardShared, machine.Name, "is no longer a member of", v.Group.Name),
		sharedWith(sharesMachine, "also matches "+machine.Name),
		sharedWith(sharesAddress, "has the same name or address, so it may be on "+machine.Name),
	)
}
