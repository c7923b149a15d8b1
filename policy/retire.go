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
	d := newDecider(snapshot, settings, now)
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
	if remaining == nil && slices.ContainsFunc(chosen, available) {
		return nil, errors.New("cannot retire the last active node: the swarm's tasks would have nowhere to run")
	}
	d.viewLeavers().add(chosen...)
	for _, v := range chosen {
		if err := d.startRetirement(v, cascade); err != nil {
			return nil, fmt.Errorf("cannot retire %s: %w", v.Node.DisplayName(), err)
		}
	}
	verdicts, deleting := make([]Verdict, len(chosen)), d.cascadesByGroup()
	for i, v := range chosen {
		if by := deleting[v.Group]; v.Step != NoStep && v.Operation.Kind == fleet.OpCascade && shrinksBelowMinimum(v.Group, by) {
			return nil, fmt.Errorf("cannot shrink %s to %d: its minimum size is %d", v.Group.Name, v.Group.Desired-by, v.Group.Minimum)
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
	op, err := v.Node.Operation()
	underWay := op != nil && op.Kind != fleet.OpRepair && !void(v, op)
	machineIsKnown := v.Class != Unmanaged && v.Class != Unknown && v.Finding.Machine.ID != ""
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
	case kind == fleet.OpCascade && machineNotCertain(v) != nil:
		return errors.New(machineNotCertain(v).why)
	}
	isLocal := object(v.Node.ID == d.LocalID, GuardLiveManager, "it is the manager that nodekeeper is talking to; run this on another")
	floor := d.retirementFloor(v)
	if floor != nil && d.candidatesMakeUpMinimum(v) { // the floor still holds its demotion until they are managers
		floor = nil
	}
	if objection := cmp.Or(d.keepsQuorum(v), floor, isLocal); objection != nil && v.Node.InRaft() {
		return errors.New(objection.why)
	}
	d.raft = d.raft.without(v) // the next manager is checked as if this one had gone
	d.seats.giveUp(v)
	v.Class = Leaving
	d.startDeparture(v, kind)
	return nil
}

// cascadesByGroup counts the cascades that were under way already too, since their groups have not shrunk yet.
func (d *decider) cascadesByGroup() map[*fleet.Group]int {
	deleting := map[*fleet.Group]int{}
	for _, v := range d.oldest {
		if op := cmp.Or(v.Operation, operationOf(v.Node)); op != nil && op.Kind == fleet.OpCascade && v.Finding.Machine.State.Exists() {
			deleting[v.Group] += v.Finding.Machine.Units()
		}
	}
	return deleting
}
