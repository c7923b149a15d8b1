package policy

import (
	"fmt"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// keepHookAlive goes by the operation's record while the cloud cannot be read.
func keepHookAlive(v *Verdict) {
	machine := &v.Finding.Machine
	lastSeenHooked := machine.State == fleet.CannotTell && v.Operation != nil && !v.Operation.Hooked.IsZero()
	if v.KeepsHook = machine.AwaitsHook || lastSeenHooked; machine.AwaitsHook && v.Step == NoStep {
		v.Step = StepExtendHook
	}
}

// answerHookOfUnknownNode looks after the hook of a node that is Unknown, and so must not be written to.
func (d *decider) answerHookOfUnknownNode(v *Verdict, op *fleet.Operation) {
	if op.Kind == fleet.OpRepair || void(v, op) {
		return
	}
	deadline := d.deadline(op)
	if v.Node.InRaft() {
		deadline = d.seatDeadline(op).Add(demotionReserve) // an election makes every node Unknown, just when the next manager is due
	}
	if d.now.Before(deadline) || d.quorumRestsOn(v) || d.hookAwaitsReplacement(v, op) {
		keepHookAlive(v)
	} else if v.Finding.Machine.AwaitsHook && otherNodeInUse(v) == nil {
		v.Step = StepReleaseHook
	}
	d.lookAgainSoon(v)
}

// keepManagersHook goes on with a manager's heartbeats in a pause, and while a step on its way out of raft is held or fails.
// If its hook timed out, its machine would go with its seat.
func (d *decider) keepManagersHook(v *Verdict, intended Step) {
	underWay := v.Operation != nil && v.Class != Unmanaged
	leaving := underWay || d.settings.Drain && v.Class == Leaving
	onItsWay := slices.Contains([]Step{StepPause, StepDrain, StepDemote}, intended)
	switch paused := d.Pause != nil; {
	case !v.Node.InRaft():
		v.KeepsHook = v.KeepsHook && !paused
	case onItsWay, paused && leaving:
		keepHookAlive(v)
	}
}

// otherNodeInUse leaves a hook to time out while another live node may be the machine's true one.
func otherNodeInUse(v *Verdict) *hold {
	return sharedWith(v.binding.Peer(func(p identity.Peer) bool {
		mayBeTrueNode := p.Matched && p.Match > fleet.ByAddress && !p.DifferentAddress
		inUse := p.Node.Availability != fleet.Drained || p.Node.InRaft()
		return mayBeTrueNode && p.Alive && inUse
	}), "also matches its machine and is still in use, so the hook is left to time out")
}

// unattendedHooks lists the waiting instances on which no node could be alive: there is nothing to drain.
func (d *decider) unattendedHooks() (unattended []fleet.Instance) {
	for _, group := range d.swarm.Groups {
		answersHooks := d.settings.Drain && d.Pause == nil && group.Err == nil
		for i := range group.Instances {
			if instance := &group.Instances[i]; answersHooks && instance.AwaitsHook && !d.swarm.MayHostLiveNode(instance) {
				unattended = append(unattended, *instance)
			}
		}
	}
	return unattended
}

// warnOfUnansweredHook says so when a live node's machine waits for a hook that no drain will answer.
func (d *decider) warnOfUnansweredHook(v *Verdict) {
	waiting := v.Finding.Machine.AwaitsHook && v.Node.State == fleet.NodeReady
	leftAlone := v.Action == None && v.Step == NoStep && v.Warning == ""
	if waiting && leftAlone && d.ownsOrCouldOwn(v.Node) {
		v.Warning = fmt.Sprintf("%s is not drained, so the hook of %s is left to time out", v.Node.DisplayName(), v.Finding.Machine.Name)
	}
}
