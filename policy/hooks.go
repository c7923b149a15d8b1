package policy

import (
	"fmt"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// keepHookAlive goes by the operation's record while the cloud cannot be read.
func keepHookAlive(v *Verdict) {
	machine := &v.Finding.Machine
	lastSeenHooked := machine.State == fleet.CannotTell && v.Operation != nil && !v.Operation.Hooked.IsZero()
	v.KeepsHook = machine.AwaitsHook || lastSeenHooked
	if machine.AwaitsHook && v.Step == NoStep {
		v.Step = StepExtendHook
	}
}

// awaitHeartbeat looks after a node that is Unknown after an election, and so must not be written to.
// Only a write would show that it has not come back since, so its hook is kept until it is Ready or Down, which takes seconds.
func (d *decider) awaitHeartbeat(v *Verdict, op *fleet.Operation) {
	v.Unsettled = true
	if op.Kind != fleet.OpRepair && !void(v, op) {
		keepHookAlive(v)
		d.lookAgainSoon(v)
	}
}

// keepHook goes on with the heartbeats in a pause, and while a step of the departure is held or fails.
// If the hook timed out, the machine would go with its tasks and its vote.
func (d *decider) keepHook(v *Verdict, intended Step) {
	underWay := v.Operation != nil && v.Class != Unmanaged
	leaving := underWay || d.settings.Drain && v.Class == Leaving
	if slices.Contains([]Step{StepPause, StepDrain, StepDemote}, intended) || d.Pause != nil && leaving {
		keepHookAlive(v)
	}
}

func (d *decider) releaseHook(v *Verdict, op *fleet.Operation) {
	if d.hold(v, activeAgain(v), d.otherNodeInUse(v)) {
		return
	}
	// A promotion that has had its time by now has failed, and the cloud takes the machine in any case.
	if d.now.Before(d.deadline(op).Add(PromotionTime)) && d.hold(v, d.mayYetJoinRaft(v)) {
		keepHookAlive(v)
		d.lookAgainSoon(v)
		return
	}
	v.record(StepReleaseHook, op.In(fleet.PhaseCommitted))
	v.say(Drain, "it is drained, so its hook is completed")
}

func activeAgain(v *Verdict) *hold {
	if !v.Node.MayBeAlive() || v.Node.Availability == fleet.Drained {
		return nil
	}
	return held(GuardOperation, "it is in use again, so its hook is left to time out; drain it to go on")
}

// otherNodeInUse leaves a hook to time out while another live node may be the machine's true one.
func (d *decider) otherNodeInUse(v *Verdict) *hold {
	other := d.swarm.Rival(v.binding, func(node *fleet.Node) bool {
		return node.MayBeAlive() && (node.Availability != fleet.Drained || node.InRaft())
	})
	if other == nil {
		return nil
	}
	return held(GuardShared, "node %s also matches its machine and is still in use, so the hook is left to time out", other.ID)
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
