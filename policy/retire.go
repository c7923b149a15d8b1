package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Retire gives the first step of taking these nodes out, with their machines if cascade is set.
// If any of them may not go, it gives only an error. A node whose retirement is under way gets no step.
func Retire(snapshot Snapshot, settings Settings, now time.Time, nodeIDs []string, cascade bool) ([]Verdict, error) {
	return newDecider(snapshot, settings, now).retire(nodeIDs, cascade)
}

func (d *decider) retire(nodeIDs []string, cascade bool) ([]Verdict, error) {
	if objection := d.paused(); objection != nil {
		return nil, errors.New(objection.why + "; run `nodekeeper resume` first")
	}
	var chosen []*Verdict
	for i := range d.verdicts {
		if slices.Contains(nodeIDs, d.verdicts[i].Node.ID) {
			chosen = append(chosen, &d.verdicts[i])
		}
	}
	remaining := d.find(func(v *Verdict) bool {
		return available(v) && !v.Finding.Machine.State.Departed() && !slices.Contains(chosen, v)
	})
	if remaining == nil && slices.ContainsFunc(chosen, available) && d.purpose != fleet.Replace {
		return nil, errors.New("cannot retire the last active node: the swarm's tasks would have nowhere to run")
	}
	d.viewLeavers().add(chosen...)
	for _, v := range chosen {
		if err := d.startRetirement(v, cascade); err != nil {
			return nil, fmt.Errorf("cannot retire %s: %w", v.Node.DisplayName(), err)
		}
	}
	verdicts := make([]Verdict, len(chosen))
	for i, v := range chosen {
		if err := d.checkCascade(v); err != nil {
			return nil, fmt.Errorf("cannot retire %s: %w", v.Node.DisplayName(), err)
		}
		d.warnOfLastFit(v)
		verdicts[i] = *v
	}
	return verdicts, nil
}

func (d *decider) startRetirement(v *Verdict, cascade bool) error {
	kind := fleet.OpRetire
	if cascade && !v.Class.machineGone() {
		kind = fleet.OpCascade
	}
	op, err := v.stored, v.storedErr
	departs := op != nil && op.Kind != fleet.OpRepair && op.Kind != fleet.OpMaintain
	underWay := departs && !void(v, op)
	classIsKnown := v.Class != Unmanaged && v.Class != Unknown
	machineIsKnown := classIsKnown && v.Group != nil && v.Finding.Machine.ID != ""
	switch {
	case err != nil:
		return err
	case underWay && op.Kind == kind && d.mayContinue(v, op):
		v.Class, v.Operation = Leaving, op
		v.say(Drain, "its retirement is under way")
		return nil
	case underWay && !v.Class.machineGone():
		return fmt.Errorf("its %s, by the nodekeeper named %q, is under way", op.Kind, op.Owner)
	case v.Node.State == fleet.NodeUnknown:
		return errors.New("it has sent no heartbeat since the managers last elected a leader; try again in a minute")
	case kind == fleet.OpCascade && !machineIsKnown:
		return fmt.Errorf("--cascade needs to know its machine for certain, and it is %s: %s", v.Class, v.Reason)
	}
	if objection := d.mayNotRetireManager(v); objection != nil {
		return errors.New(objection.why)
	}
	d.raft = d.raft.without(v) // the next manager is checked as if this one had gone
	d.seats.giveUp(v)
	v.Class = Leaving
	d.startDeparture(v, kind)
	return nil
}

func (d *decider) mayNotRetireManager(v *Verdict) *hold {
	if !v.Node.InRaft() {
		return nil
	}
	objection := cmp.Or(d.keepsQuorum(v), d.spareVote(v), d.otherManagerInMaintenance(v))
	if floor := d.retirementFloor(v); floor != nil && !d.candidatesMakeUpMinimum(v) { // if they do, its demotion waits for them
		objection = cmp.Or(objection, floor)
	}
	if objection == nil && v.Node.ID == d.LocalID {
		return held(GuardLiveManager, "it is the manager that nodekeeper is talking to; run this on another")
	}
	return objection
}

// checkCascade counts the other cascades of the node's group too, since it has not shrunk by those yet.
func (d *decider) checkCascade(v *Verdict) error {
	if v.Step == NoStep || v.Operation.Kind != fleet.OpCascade {
		return nil
	}
	units, deleted := 0, map[string]bool{}
	for _, other := range d.oldest {
		op, machine := cmp.Or(other.Operation, other.stored), &other.Finding.Machine
		cascades := op != nil && op.Kind == fleet.OpCascade
		if cascades && other.Group == v.Group && machine.State.Exists() {
			units += machine.Units()
			deleted[machine.ID] = true
		}
	}
	if d.purpose == fleet.Replace { // the group grows by one first
		units--
		delete(deleted, v.Finding.Machine.ID)
	}
	if objection := d.mayNotDelete(v, units); objection != nil {
		return errors.New(objection.why)
	}
	if v.Group.RebalancesZones && v.Group.ZonesAreUneven(deleted) {
		v.Warn(fmt.Sprintf("this leaves the zones of %s uneven, so the cloud may replace another of its machines", v.Group.Name))
	}
	return nil
}
