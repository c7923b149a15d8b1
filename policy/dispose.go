package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// dispose decides about a Down node that is ours, and whose class is known. Apart from a retirement, it is the only way to a removal.
func (d *decider) dispose(v *Verdict) {
	rule, start := d.ruleFor(v), d.graceStart(v)
	kept := rule.Action != Remove && rule.Action != Repair
	if kept {
		v.note(fmt.Sprintf("%s nodes are kept", v.Class))
		if !d.promotes() || !isDeadVoter(v) {
			return
		}
	}
	v.Due = start.Add(rule.Grace)
	v.note(fmt.Sprintf("%s nodes get %s of grace, here from %s", v.Class, text.Duration(rule.Grace), start.UTC().Format(time.RFC3339)))
	switch {
	case v.Class == Failed && d.hold(v, d.brakeOfGroup(v)), d.hold(v, sharedMachine(v)):
	case d.now.Before(v.Due):
		v.Action, v.LookAgain = Wait, v.Due
	case rule.Action == Repair:
		d.startRepair(v)
	case d.hold(v, d.liveManager(v), d.managerMayReturn(v), d.demotionUnderWay(v), d.lockTrouble(v.Node.InRaft())):
	case kept:
		v.write(StepDemote, v.Node.Spec)
		v.Spec.Role = fleet.Worker
		v.say(Demote, "its node is kept, but it leaves raft so that another manager can be promoted")
	default:
		remove(v)
	}
}

// ruleFor gives the most cautious rule of the classes that the node could have.
func (d *decider) ruleFor(v *Verdict) Rule {
	rule := d.settings.Rules[v.Class]
	for _, class := range d.otherPossibleClasses(v) {
		if other := d.settings.Rules[class]; other.keepsLongerThan(rule) {
			v.note(fmt.Sprintf("it could also be %s, and the policy for that class keeps it longer", class))
			rule = other
		}
	}
	return rule
}

// otherPossibleClasses gives what a node would be if the machine that it is bound to is not its own, and its own is gone.
func (d *decider) otherPossibleClasses(v *Verdict) []Class {
	switch {
	case v.binding.Kind == identity.Moved:
		class, _ := d.classOfDeparted(v)
		return []Class{class}
	case !v.binding.MayBeOnAnEarlierMachine():
		return nil
	case v.Group.RecordsCauses: // but the earlier machine has no id to look one up by
		return []Class{ScaledIn, Replaced}
	default:
		return []Class{ScaledIn}
	}
}

func remove(v *Verdict) {
	v.Action, v.Step = Remove, StepRemove
	if v.Node.InRaft() {
		v.write(StepRemoveManager, v.Node.Spec)
		v.Spec.Role = fleet.Worker
		v.note("a manager is demoted, and removed once it has left raft")
	}
	if v.Class.mayComeBack() {
		v.Warning = fmt.Sprintf("the machine of %s, %s, still exists (%s). To use it again, run `docker swarm leave --force` on it and join it to the swarm again",
			v.Node.DisplayName(), v.Finding.Machine.Name, v.Finding.Machine.State)
	}
}

// graceStart is the node's last change, which is never before it went Down, or else its machine's last start:
// a VM that was off overnight must not lose its node while it boots. A step of the clock is no elapsed time.
func (d *decider) graceStart(v *Verdict) time.Time {
	start := later(v.Node.Updated, d.ClockStepped)
	if machine := &v.Finding.Machine; machine.State.Exists() {
		return later(start, machine.Started)
	}
	return start
}

// sharedMachine holds an unadopted node whose machine has a live or adopted node at another address: that machine
// is then probably not this node's. While a machine terminates it holds any node, since that node is all that keeps
// a live namesake, or a host that connects through the machine, from being taken for the machine's own, and drained.
func sharedMachine(v *Verdict) *hold {
	terminating := v.Finding.Machine.State == fleet.Terminating
	mayBeFromElsewhere := v.Class.mayComeBack() && !v.Node.Adopted() && v.binding.Kind != identity.Moved
	other := v.binding.Peer(func(p identity.Peer) bool {
		betterClaim := mayBeFromElsewhere && (p.Alive || p.Adopted)
		connectsThrough := p.Match == fleet.ByAddress && v.Finding.Match > fleet.ByAddress && !p.SameName
		liveNamesake := p.DifferentAddress && p.Alive
		wouldBeDrained := terminating && (liveNamesake || connectsThrough)
		ownsMachine := p.DifferentAddress && betterClaim
		return p.Matched && (ownsMachine || wouldBeDrained)
	})
	return sharedWith(other, "matches the same machine under another name or address, so one of them is from elsewhere")
}

// sharedWith objects because of another node, if there is one.
func sharedWith(other *fleet.Node, why string) *hold {
	if other == nil {
		return nil
	}
	return &hold{guard: GuardShared, why: "node " + other.ID + " " + why}
}
