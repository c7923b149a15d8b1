package policy

import (
	"errors"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// ErrNoVoteToSpare refuses the maintenance of a manager that the quorum needs.
var ErrNoVoteToSpare = errors.New("the quorum cannot spare it")

// Maintain gives the first step of a node's maintenance, which lasts so long. For one that is under way it sets a new end.
// A length of zero ends it.
func Maintain(snapshot Snapshot, settings Settings, now time.Time, nodeID string, length time.Duration) ([]Verdict, error) {
	d := newDecider(snapshot, settings, now)
	if objection := d.paused(); objection != nil {
		return nil, errors.New(objection.why + "; run `nodekeeper resume` first")
	}
	v := d.find(func(v *Verdict) bool { return v.Node.ID == nodeID })
	if v == nil {
		return nil, fmt.Errorf("node %s has left the swarm", nodeID)
	}
	if err := d.orderMaintenance(v, length); err != nil {
		return nil, fmt.Errorf("cannot maintain %s: %w", v.Node.DisplayName(), err)
	}
	return []Verdict{*v}, nil
}

func (d *decider) orderMaintenance(v *Verdict, length time.Duration) error {
	op, err := v.stored, v.storedErr
	current := d.maintenanceOf(v)
	// A manager keeps its seat, so the others must be a majority of all. One that is in maintenance already does not count.
	others := d.raft.without(v).staying
	switch {
	case err != nil:
		return err
	case v.Node.Ignored(), !d.ownsOrCouldOwn(v.Node):
		return errors.New(d.whyUnmanaged(v))
	case length > 0 && v.Node.Raft == fleet.RaftReachable && 2*others <= d.raft.members:
		return fmt.Errorf("%w: only %d of the %d managers would be left to vote", ErrNoVoteToSpare, others, d.raft.members)
	case current != nil && v.Node.Availability != fleet.Active:
		extended := *current
		extended.Deadline = d.now.Add(length)
		v.record(StepRelabel, extended)
		v.say(None, "it now ends at "+extended.Deadline.UTC().Format(time.RFC3339))
		return nil
	case length == 0:
		return errors.New("it is not in maintenance")
	case op != nil && current == nil && !void(v, op):
		return fmt.Errorf("its %s, by the nodekeeper named %q, is under way", op.Kind, op.Owner)
	case v.Finding.Machine.HasNotice():
		return errors.New("its machine is gone, or about to go")
	}
	v.Class, v.Reason = Maintenance, "an operator maintains it"
	d.viewLeavers().add(v)
	d.takeOutOfUse(v, d.newOperation(v, fleet.OpMaintain, fleet.PhaseDraining, length))
	return nil
}

// maintenanceOf gives the node's maintenance, even if its time is up, or nil.
func (d *decider) maintenanceOf(v *Verdict) *fleet.Operation {
	op := v.stored
	if op == nil || op.Kind != fleet.OpMaintain || void(v, op) {
		return nil
	}
	if v.Node.Ignored() || !d.mayContinue(v, op) {
		return nil
	}
	return op
}

// inMaintenance reports whether the node is excused for being Down. The excuse ends with its machine.
func (d *decider) inMaintenance(v *Verdict) bool {
	op := d.maintenanceOf(v)
	return op != nil && !d.overdue(op) && !v.Finding.Machine.HasNotice()
}

// continueMaintenance reports false where the usual rules apply: the cloud takes the machine, or the node has outstayed its time.
// The label stays meanwhile, so that a node which comes back late is still made available again.
func (d *decider) continueMaintenance(v *Verdict, op *fleet.Operation) bool {
	ready := v.Node.State == fleet.NodeReady
	if v.Class == Leaving || v.Class != Maintenance && !ready {
		return false
	}
	v.Operation, v.Due, v.LookAgain = op, d.deadline(op), d.deadline(op)
	switch {
	case !ready:
	case d.overdue(op):
		undo(v, op, "its maintenance is over")
	case v.Node.Availability != fleet.Drained && v.Node.Availability != op.Availability():
		undo(v, op, "an operator made it available again, which ends its maintenance")
	case op.Phase == fleet.PhasePaused:
		d.drainInTurn(v, op)
	case op.Phase == fleet.PhaseDraining:
		d.awaitEmpty(v, op)
	}
	return true
}

// awaitEmpty records that the drain is over, so that the node's tasks are not read for the rest of its maintenance.
func (d *decider) awaitEmpty(v *Verdict, op *fleet.Operation) {
	if awaited := d.awaitedTasks(v); awaited != "" {
		v.say(Drain, "waiting for "+awaited)
		d.lookAgainSoon(v)
		return
	}
	v.record(StepRelabel, op.In(fleet.PhaseDrained))
	v.say(None, "it is drained")
}
