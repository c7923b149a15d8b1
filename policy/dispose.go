package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// dispose decides about a Down node that is ours, and whose class is known. Apart from a retirement, it is the only way to a removal.
func (d *decider) dispose(v *Verdict) {
	rule, start := d.ruleFor(v), d.graceStart(v)
	if rule.Action == None {
		v.note(fmt.Sprintf("%s nodes are kept", v.Class))
		if !d.promotes() || !isDeadVoter(v) {
			return
		}
	}
	v.Due = start.Add(rule.Grace)
	v.note(fmt.Sprintf("%s nodes get %s of grace, here from %s", v.Class, text.Duration(rule.Grace), start.UTC().Format(time.RFC3339)))
	if v.Class == Failed && d.hold(v, d.brake(v)) {
		return
	}
	if d.now.Before(v.Due) {
		v.Action, v.LookAgain = Wait, v.Due
		return
	}
	if v.Class == Failed && d.hold(v, d.justRestored(v)) || d.hold(v, d.successorAwaitsLabels(v)) {
		return
	}
	if rule.Action == Repair {
		d.startRepair(v)
		return
	}
	if d.hold(v, d.liveManager(v), d.managerMayReturn(v), d.demotionUnderWay(v)) {
		return
	}
	if rule.Action == None {
		v.setRole(StepDemote, fleet.Worker)
		v.say(Demote, "its node is kept, but it leaves raft so that another manager can be promoted")
		return
	}
	v.Action, v.Step = Remove, StepRemove
	if v.Node.InRaft() {
		v.setRole(StepRemoveManager, fleet.Worker)
		v.note("a manager is demoted, and removed once it has left raft")
	}
	if v.Class.mayComeBack() {
		v.Warning = fmt.Sprintf("the machine of %s, %s, still exists (%s). To use it again, run `docker swarm leave --force` on it and join it to the swarm again",
			v.Node.DisplayName(), v.Finding.Machine.Name, v.Finding.Machine.State)
	}
}

// ruleFor gives the rule of the node's class. If its own machine may be another, which is gone, the rule that keeps it longer applies.
func (d *decider) ruleFor(v *Verdict) Rule {
	rule := d.settings.rule(v.Class)
	if v.binding.Former == nil && !mayBeFromEarlierMachine(v) {
		return rule
	}
	class, _ := d.classOfDeparted(v, cmp.Or(v.binding.Former, &fleet.Instance{}).Cause)
	if other := d.settings.rule(class); other.keepsLongerThan(rule) {
		v.note(fmt.Sprintf("it could also be %s, and the policy for that class keeps it longer", class))
		return other
	}
	return rule
}

// mayBeFromEarlierMachine reports whether a node with no id fits a machine that seems to have been created just after it joined.
// Either the clocks differ, or its own machine was replaced at once.
func mayBeFromEarlierMachine(v *Verdict) bool {
	return v.Finding.Match < fleet.ByEngineLabel && v.Finding.Machine.Created.After(v.Node.Joined)
}

// graceStart is the node's last change, which is never before it went Down, or else its machine's last start:
// a VM that was off overnight must not lose its node while it boots.
func (d *decider) graceStart(v *Verdict) time.Time {
	start := d.sinceClockStep(v.Node.Updated)
	if op := d.maintenanceOf(v); op != nil && v.Class.mayComeBack() {
		start = fleet.Later(start, d.deadline(op))
	}
	if machine := &v.Finding.Machine; machine.State.Exists() && v.Class != Superseded {
		return fleet.Later(start, machine.LastBoot())
	}
	return start
}
