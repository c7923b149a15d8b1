package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// foreignAfter is far longer than a deleted machine's node stays Ready.
const foreignAfter = 10 * time.Minute

// adopt ties a healthy node to its machine's lasting identity.
func (d *decider) adopt(v *Verdict) {
	machine := &v.Finding.Machine
	adopted := v.Finding.Match == fleet.ByAdoption && v.binding.Kind != identity.Moved
	switch up := machine.State == fleet.Running || machine.State == fleet.Present; {
	case adopted && v.Node.Labels[fleet.LabelDeclined] != "":
		v.write(StepRelabel, v.Node.WithLabels(map[string]string{fleet.LabelDeclined: ""}))
		v.say(None, "it is back in service, so its next notice drains it again")
	case adopted:
		d.keepLabelsCurrent(v)
	case !up || !machine.Provisioned: // surplus VMs go during provisioning
		v.say(None, "it is adopted once the cloud says that the machine is up and provisioned")
		v.Unsettled = !machine.Provisioned && d.now.Sub(machine.Created) < identity.JoinTime
	case !d.holdWhileItCountsForBrake(v):
		d.writeAdoption(v)
	}
}

func (d *decider) writeAdoption(v *Verdict) {
	machine := &v.Finding.Machine
	inherited, known := d.inheritedLabels(v)
	if !known {
		v.needsHistory, v.needsWorkload = true, true
		d.hold(v, &hold{guard: GuardConstraints, why: "the history could not be read, and may have labels for it to inherit"})
		return
	}
	adoption := fleet.Adoption{Owner: d.settings.Owner, Group: v.Group.ID, Instance: machine.ID, Time: d.now}
	if machine.Name != machine.ID {
		adoption.VM = machine.Name
	}
	adopted := withAdoption(v.Node.Spec, adoption)
	v.Action = Adopt
	v.note("a Ready node is adopted, so that its machine stays known when names are reused")
	if v.write(StepAdopt, d.withPlacementLabels(v, adopted, inherited, d.settings.CloudLabels)); d.evictsTask(v) != nil {
		// The cloud's labels can come later. Those that it inherits come now or never.
		v.write(StepAdopt, d.withPlacementLabels(v, adopted, inherited, false))
	}
}

// withAdoption replaces all that earlier decisions wrote about the node's machine. The zero Adoption takes it off.
func withAdoption(spec fleet.Spec, adoption fleet.Adoption) fleet.Spec {
	changes := adoption.Labels()
	changes[fleet.LabelForeign], changes[fleet.LabelDeclined] = "", ""
	return spec.WithLabels(changes)
}

// markForeign disowns a node that has outlived its supposed machine by ten minutes.
// It is alive somewhere else, and would be removed at its next reboot.
func (d *decider) markForeign(v *Verdict) bool {
	since, seen := d.ContradictedSince[v.Node.ID]
	if !v.Contradicted || !seen {
		return false
	}
	if due := later(since, d.ClockStepped).Add(foreignAfter); d.now.Before(due) {
		v.LookAgain = due
		return false
	}
	v.write(StepMarkForeign, withAdoption(v.Node.Spec, fleet.Adoption{}).WithLabels(map[string]string{fleet.LabelForeign: d.now.UTC().Format(time.RFC3339)}))
	v.say(None, "it has been Ready with no machine for ten minutes, so it runs outside these groups and is labelled "+fleet.LabelForeign)
	return true
}

// Release gives, for each node that has this owner's labels, the write that takes them off and undoes its operation.
// It needs no cloud, and goes on in a pause.
func Release(snapshot Snapshot, settings Settings) []Verdict {
	settings.Owner = cmp.Or(settings.Owner, Defaults().Owner)
	d := &decider{Snapshot: snapshot, settings: settings, work: viewWork(snapshot.Workload)}
	var verdicts []Verdict
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		v := Verdict{Node: node, Class: Unmanaged, Action: None, Reason: fmt.Sprintf("released by %q", settings.Owner)}
		if op := operationOf(node); op != nil && op.Owner == settings.Owner {
			v.write(StepRelease, undone(node, op))
		}
		labelledUnowned := !node.Adopted() && node.Labels[fleet.LabelForeign]+node.Labels[fleet.LabelDeclined]+node.Labels[fleet.LabelWritten]+node.Labels[fleet.LabelLabelled] != ""
		if labelledUnowned || node.Labels[fleet.LabelOwner] == settings.Owner {
			v.write(StepRelease, withoutPlacementLabels(withAdoption(*cmp.Or(v.Spec, &node.Spec), fleet.Adoption{})))
		}
		if v.Step == StepRelease {
			d.hold(&v, d.evictsTask(&v))
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}
