package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func (*judge) keepHookAlive(v *Verdict) {
	if v.Finding.Machine.AwaitsHook {
		v.Step = StepExtendHook
	}
}

// tendHookUnseen looks after the hook of a node that is Unknown, and so must not be written to.
func (j *judge) tendHookUnseen(v *Verdict, op *fleet.Operation) {
	if op.Kind == fleet.OpRepair || void(v, op) {
		return
	}
	j.keepHookAlive(v)
	patience := time.Duration(0)
	if v.Node.InRaft() {
		patience = demotionReserve // an election makes every node Unknown, just when the next manager is due
	}
	if v.Step == StepExtendHook && !j.now.Before(op.Deadline.Add(patience)) && !j.quorumRestsOn(v) {
		v.Step = StepReleaseHook
		if j.cotenantInUse(v) != nil {
			v.Step = NoStep
		}
	}
	j.watch(v)
}

// cotenantInUse leaves a hook to time out while another live node may be the machine's true one.
func (j *judge) cotenantInUse(v *Verdict) *hold {
	machine := &v.Finding.Machine
	other := j.cotenant(v, machine.ID, func(other *Verdict) bool {
		return other.matches(machine.ID) && other.Finding.Match > fleet.ByAddress && !j.apart(v, other) &&
			mayBeAlive(other) && (other.Node.Availability != fleet.Drained || other.Node.InRaft())
	})
	if other == nil {
		return nil
	}
	return &hold{guard: GuardShared, why: fmt.Sprintf("node %s also matches %s and is still in use, so the hook is left to time out", other.Node.ID, machine.Name)}
}

// unattendedHooks lists the waiting instances on which no node could be alive: there is nothing to drain.
func (j *judge) unattendedHooks() []fleet.Instance {
	if !j.settings.Drain || j.Pause != nil {
		return nil
	}
	var unattended []fleet.Instance
	for _, survey := range j.Surveys {
		for i := range survey.Groups {
			for _, instance := range survey.Groups[i].Instances {
				if instance.AwaitsHook && j.cotenant(nil, instance.ID, mayBeAlive) == nil && !j.mayHostAStray(&instance) {
					unattended = append(unattended, instance)
				}
			}
		}
	}
	return unattended
}

// mayHostAStray reports whether an instance that no node matches could be that of a live node with no machine,
// as when the cloud does not describe it yet, or a disk was restored onto it. A manager counts even if it is labelled foreign.
func (j *judge) mayHostAStray(instance *fleet.Instance) bool {
	return len(j.tenants[instance.ID]) == 0 && slices.ContainsFunc(j.strays[instance.Group], func(v *Verdict) bool {
		return v.Node.Labels[fleet.LabelForeign] == "" || v.Node.InRaft()
	})
}

// warnOfUnansweredHook says so when a live node's machine waits for a hook that no drain will answer.
func (j *judge) warnOfUnansweredHook(v *Verdict) {
	othersOwn := v.Node.Adopted() && v.Node.Labels[fleet.LabelOwner] != j.settings.Owner
	if v.Finding.Machine.AwaitsHook && v.Node.State == fleet.NodeReady && v.Action == None && v.Step == NoStep && v.Warning == "" && !othersOwn {
		v.Warning = fmt.Sprintf("%s is not drained, so the hook of %s is left to time out", v.Node.DisplayName(), v.Finding.Machine.Name)
	}
}
