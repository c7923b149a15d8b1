package policy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Retire gives the first step of taking these nodes out, with their machines if cascade is set.
// If any of them may not go, it gives only an error. A node whose retirement is under way gets no step.
func Retire(snapshot Snapshot, settings Settings, now time.Time, nodeIDs []string, cascade bool) ([]Verdict, error) {
	j := newJudge(snapshot, settings, now)
	if objection := j.paused(nil); objection != nil {
		return nil, errors.New(objection.why + "; run `nodekeeper resume` first")
	}
	var chosen []*Verdict
	for i := range j.verdicts {
		if slices.Contains(nodeIDs, j.verdicts[i].Node.ID) {
			chosen = append(chosen, &j.verdicts[i])
		}
	}
	if err := j.leavesAnActiveNode(chosen); err != nil {
		return nil, err
	}
	for _, v := range chosen {
		if err := j.startRetirement(v, cascade); err != nil {
			return nil, fmt.Errorf("cannot retire %s: %w", v.Node.DisplayName(), err)
		}
	}
	if err := j.keepsGroupMinimums(); err != nil {
		return nil, err
	}
	verdicts := make([]Verdict, len(chosen))
	for i, v := range chosen {
		j.warnOfLastFit(v)
		verdicts[i] = *v
	}
	return verdicts, nil
}

func (j *judge) startRetirement(v *Verdict, cascade bool) error {
	kind := fleet.OpRetire
	if cascade && !v.Class.machineGone() {
		kind = fleet.OpCascade
	}
	op, err := v.Node.Operation()
	switch {
	case err != nil:
		return err
	case op != nil && op.Kind == kind && j.mayContinue(v, op) && !void(v, op):
		v.Class, v.Operation = Leaving, op
		v.say(Drain, "its retirement is under way")
		return nil
	case op != nil && op.Kind != fleet.OpRepair && !void(v, op) && !v.Class.machineGone():
		return fmt.Errorf("its %s, by the nodekeeper named %q, is under way", op.Kind, op.Owner)
	case v.Node.State == fleet.NodeUnknown:
		return errors.New("the swarm has not heard from it since its last election; try again in a minute")
	}
	if kind == fleet.OpCascade {
		if err := j.machineMayGo(v); err != nil {
			return err
		}
	}
	if err := j.giveUpSeat(v); err != nil {
		return err
	}
	v.Class = Leaving
	j.startDeparture(v, kind)
	return nil
}

func (j *judge) machineMayGo(v *Verdict) error {
	if v.Class == Unmanaged || v.Class == Unknown || v.Finding.Machine.ID == "" {
		return fmt.Errorf("--cascade needs to know its machine for certain, and it is %s: %s", v.Class, v.Reason)
	}
	if objection := j.othersMachine(v); objection != nil {
		return errors.New(objection.why)
	}
	return nil
}

// giveUpSeat checks a manager's demotion as if those of the nodes before it were done.
func (j *judge) giveUpSeat(v *Verdict) error {
	if !v.Node.InRaft() {
		return nil
	}
	if objection := j.firstObjection(v, j.keepsQuorum, j.retirementFloor); objection != nil {
		return errors.New(objection.why)
	}
	if v.Node.ID == j.LocalID {
		return errors.New("it is the manager that nodekeeper is talking to; run this on another")
	}
	j.raft.members, j.raft.reachable, j.raft.staying = j.raft.members-1, j.raft.reachableWithout(v.Node), j.raft.stayingWithout(v)
	return nil
}

// leavesAnActiveNode refuses to leave the swarm's tasks with nowhere to run.
func (j *judge) leavesAnActiveNode(chosen []*Verdict) error {
	if !slices.ContainsFunc(chosen, func(v *Verdict) bool { return available(v.Node) }) {
		return nil
	}
	for i := range j.verdicts {
		if v := &j.verdicts[i]; available(v.Node) && !v.Finding.Machine.State.Departed() && !slices.Contains(chosen, v) {
			return nil
		}
	}
	return errors.New("cannot retire the last active node: the swarm's tasks would have nowhere to run")
}

// keepsGroupMinimums counts the cascades that are under way too, since their groups have not shrunk yet.
func (j *judge) keepsGroupMinimums() error {
	going := map[*fleet.Group]int{}
	for i := range j.verdicts {
		v := &j.verdicts[i]
		op := v.Operation
		if op == nil {
			op, _ = v.Node.Operation()
		}
		if op != nil && op.Kind == fleet.OpCascade && v.Group != nil && v.Finding.Machine.State.Exists() {
			going[v.Group]++
		}
	}
	for i := range j.verdicts {
		v := &j.verdicts[i]
		if v.Step != StepDrain || v.Operation.Kind != fleet.OpCascade || v.Group.Desired == fleet.SizeUnstated {
			continue
		}
		if left := v.Group.Desired - going[v.Group]; left < v.Group.Minimum {
			return fmt.Errorf("cannot shrink %s to %d: its minimum size is %d", v.Group.Name, left, v.Group.Minimum)
		}
	}
	return nil
}
