package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// A cascade with a purpose has conditions of its own. Each can only put its delete off, or call the cascade off.

// Replace gives the first step of a cascade that waits for its group's new node. With force, it does not wait for its tasks to fit.
func Replace(snapshot Snapshot, settings Settings, now time.Time, nodeID string, force bool) ([]Verdict, error) {
	d := newDecider(snapshot, settings, now)
	d.purpose, d.force = fleet.Replace, force
	return d.retire([]string{nodeID}, true)
}

// ScaleIn gives the first step of the cascade of some unneeded nodes. The snapshot must have all tasks.
func ScaleIn(snapshot Snapshot, settings Settings, now time.Time, nodeIDs []string) ([]Verdict, error) {
	if snapshot.Workload == nil || snapshot.Workload.TasksOf != nil {
		return nil, errors.New("not all tasks were read")
	}
	d := newDecider(snapshot, settings, now)
	d.purpose = fleet.Unneeded
	return d.retire(nodeIDs, true)
}

// withPurpose completes a new cascade.
func (d *decider) withPurpose(v *Verdict, op fleet.Operation) fleet.Operation {
	if op.Kind != fleet.OpCascade {
		return op
	}
	op.Purpose = d.purpose
	switch op.Purpose {
	case fleet.Replace:
		op.Deadline, op.Forced = d.now.Add(d.settings.Scale.Boot), d.force
	case fleet.Unneeded:
		v.Reason = whyRetired(&op)
		op.Moving = strings.Join(slices.Sorted(maps.Keys(d.capacityFor(v).Replicas(v.Node))), " ")
	}
	return op
}

func whyRetired(op *fleet.Operation) string {
	if op.Purpose == fleet.Unneeded {
		return "the swarm does not need it, so its group is scaled in"
	}
	return "an operator retired it"
}

// awaitsPurpose reports whether a cascade waits, or is undone. Nothing is gained by either once the machine is going anyway.
func (d *decider) awaitsPurpose(v *Verdict, op *fleet.Operation) bool {
	if op.Purpose == "" {
		return false
	}
	// Completing the hook would commit the cascade, with its conditions unmet. A plain leave takes over.
	if machine := &v.Finding.Machine; machine.AwaitsHook && machine.State.Exists() && !op.Committed() {
		v.Reason = "its retirement is called off, since its machine has a notice that it will outlast"
		d.startDeparture(v, fleet.OpLeave)
		return true
	}
	if terminationIsForced(v) {
		return false
	}
	if op.Committed() {
		return op.Purpose == fleet.Unneeded && d.withholdsDelete(v, op)
	}
	if op.Purpose == fleet.Replace {
		d.awaitNewNode(v, op)
		return true
	}
	awaited, needed := d.checkScaleIn(v, op)
	if needed != "" {
		undo(v, op, "it stays after all: "+needed)
	} else if awaited != "" {
		v.say(Drain, "waiting for "+awaited)
		d.lookAgainSoon(v)
	}
	return awaited != "" || needed != ""
}

// withholdsDelete keeps a scale-in from sending its delete again once the machine is needed after all.
// An earlier one may still have been taken, so the node stays drained until the cloud has had time to show that.
func (d *decider) withholdsDelete(v *Verdict, op *fleet.Operation) bool {
	justSent := op.Phase == fleet.PhaseSent && !d.overdue(op)
	if justSent || !v.Finding.Machine.State.Exists() {
		return false
	}
	if awaited, needed := d.checkScaleIn(v, op); awaited == "" && needed == "" {
		return false
	}
	if shownBy := d.deadline(op).Add(2 * confirmTime); d.now.Before(shownBy) {
		v.say(Drain, "waiting to see whether the cloud took its delete, which is not sent again")
		v.LookAgain = shownBy
	} else {
		undo(v, op, "it stays after all: the cloud did not take its delete")
	}
	return true
}

// awaitNewNode turns a replacement into a plain cascade once the new node is there.
func (d *decider) awaitNewNode(v *Verdict, op *fleet.Operation) {
	awaited := d.awaitedOfNewNode(v, op)
	switch {
	case d.overdue(op):
		undo(v, op, "its replacement is called off, since scale.boot is over")
	case awaited != "":
		v.say(Drain, "it is paused, and waits for "+awaited)
		d.lookAgainSoon(v)
	default:
		cascade := d.newOperation(v, fleet.OpCascade, fleet.PhasePaused, d.settings.DrainTimeout)
		v.record(StepRelabel, cascade)
		v.say(Drain, "its group has a new node, so it can go")
	}
}

func (d *decider) awaitedOfNewNode(v *Verdict, op *fleet.Operation) string {
	fit := d.capacityFor(v)
	if fit == nil {
		return "the tasks to be read"
	}
	newNode := d.find(func(other *Verdict) bool {
		isNew := other.Group == v.Group && other.Node.Joined.After(op.Started)
		return isNew && other.Node.Adopted() && takesTasks(other)
	})
	if newNode == nil {
		return "a new node of its group"
	}
	if !op.Forced && len(fit.Misfits([]*fleet.Node{v.Node})) > 0 {
		return "its tasks to fit on the other nodes"
	}
	return ""
}

// checkScaleIn says what a scale-in still waits for, or why its node is needed after all.
// Unlike an operator's cascade, it never deletes the machine just because time is up.
func (d *decider) checkScaleIn(v *Verdict, op *fleet.Operation) (awaited, needed string) {
	switch {
	case d.overdue(op) && op.Phase == fleet.PhaseRefused:
		return "", "the cloud refused to delete its machine"
	case d.overdue(op):
		return "", "its tasks did not all run elsewhere within drain.timeout"
	case v.Node.InRaft() || v.Node.Role == fleet.Manager:
		return "", "it has been made a manager"
	case v.Group == nil || v.Group.Err != nil:
		return "its group to be read", ""
	}
	limits, scaled := d.settings.Scale.LimitsOf(v.Group)
	if !scaled || min(v.Group.Size()-1, Serving(d.verdicts, v.Group)) < limits.Least {
		return "", "scale.groups no longer lets " + v.Group.Name + " shrink"
	}
	if fleet.DeclinesScaling(v.Node.Labels) {
		return "", "it has been labelled " + fleet.LabelScale
	}
	fit := d.capacityFor(v)
	if fit == nil {
		return "the tasks to be read", ""
	}
	// A task may have come since the node was chosen.
	if why := fit.WhyMayHoldData(v.Node); why != "" {
		return "", why
	}
	if name := fit.PendingThatSuits(v.Node); name != "" {
		return "", "a task of " + name + " is pending, and would fit on it"
	}
	if op.Phase == fleet.PhasePaused {
		return "", ""
	}
	return awaitedReplacements(v, op, fit), ""
}

// awaitedReplacements goes by the operation's list too, since Swarm may keep no history of the tasks that it has stopped.
func awaitedReplacements(v *Verdict, op *fleet.Operation, fit *capacity.Swarm) string {
	if len(fit.Replicas(v.Node)) > 0 {
		return "its tasks to stop"
	}
	ids := strings.Fields(op.Moving)
	for _, task := range fit.TasksOn(v.Node) {
		if task.Changed.After(op.Started) {
			ids = append(ids, task.ServiceID)
		}
	}
	var short []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if !fit.Whole(id) {
			short = append(short, fit.Service(id).Name)
		}
	}
	if len(short) == 0 {
		return ""
	}
	return fmt.Sprintf("all replicas of %s to run", text.FewOf(short))
}
