package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// dispose decides about a Down node that is ours, and whose class is known.
func (j *judge) dispose(v *Verdict) {
	rule := j.settings.Rules[v.Class]
	if rule.Action != Remove && rule.Action != Repair {
		v.note(fmt.Sprintf("%s nodes are kept", v.Class))
		return
	}
	v.Due = graceStart(v).Add(rule.Grace)
	v.note(fmt.Sprintf("%s nodes get %s of grace, here from %s", v.Class, text.Duration(rule.Grace), graceStart(v).UTC().Format(time.RFC3339)))
	if j.hold(v, j.firstObjection(v, j.brake, j.sharedMachine)) {
		return
	}
	if j.now.Before(v.Due) {
		v.Action, v.LookAgain = Wait, v.Due
		return
	}
	if rule.Action == Repair {
		j.startRepair(v)
		return
	}
	if j.hold(v, j.firstObjection(v, j.liveManager, j.managerFloor, j.demotionUnderWay, j.lockTrouble)) {
		return
	}
	v.Action, v.Step = Remove, StepRemove
	if v.Node.InRaft() {
		spec := v.Node.Spec
		spec.Role = fleet.Worker
		v.write(StepRemoveManager, spec)
		v.note("a manager is demoted, and removed once it has left raft")
	}
	if v.Class == Failed || v.Class == Stopped {
		v.Warning = fmt.Sprintf("the machine of %s, %s, still exists (%s). To use it again, run `docker swarm leave --force` on it and join it afresh",
			v.Node.DisplayName(), v.Finding.Machine.Name, v.Finding.Machine.State)
	}
}

// graceStart is the node's last change, which is never before it went Down, or else its machine's last start:
// a VM that was off overnight must not lose its node while it boots.
func graceStart(v *Verdict) time.Time {
	if machine := &v.Finding.Machine; machine.State.Exists() && machine.Started.After(v.Node.Updated) {
		return machine.Started
	}
	return v.Node.Updated
}

// sharedMachine holds an unadopted node whose machine has a live or adopted node at another address: that machine
// is then probably not this node's. While a machine terminates it holds any such node, which is all that
// keeps a live namesake from being taken for the machine's own, and drained; and likewise a host behind its address.
func (j *judge) sharedMachine(v *Verdict) *hold {
	machine := &v.Finding.Machine
	mayBeAStranger := (v.Class == Failed || v.Class == Stopped) && !v.Node.Adopted() && !v.lookalike
	other := j.cotenant(v, machine.ID, func(other *Verdict) bool {
		return other.matches(machine.ID) && j.apart(v, other) &&
			(mayBeAStranger && (mayBeAlive(other) || other.Node.Adopted()) || machine.State == fleet.Terminating && mayBeAlive(other))
	})
	if other != nil {
		return &hold{guard: GuardShared, why: fmt.Sprintf("node %s matches the same machine from another address, so one of them is from elsewhere", other.Node.ID)}
	}
	if behind := j.cotenant(v, machine.ID, func(other *Verdict) bool { return mayBeBehind(other, v) }); behind != nil && machine.State == fleet.Terminating {
		return &hold{guard: GuardShared, why: fmt.Sprintf("node %s shows the same address under another name, and would be taken for this machine's", behind.Node.ID)}
	}
	return nil
}
