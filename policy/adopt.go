package policy

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
	"github.com/nodekeeper/nodekeeper/internal/labels"
	"github.com/nodekeeper/nodekeeper/internal/workload"
)

// newNodeTime is how long a new node may take to be listed, provisioned and labelled.
const newNodeTime = 10 * time.Minute

// adopt ties a healthy node to its machine's lasting identity, and keeps its labels current.
func (d *decider) adopt(v *Verdict) {
	machine, adopted := &v.Finding.Machine, v.Finding.Match == fleet.ByAdoption
	switch up := machine.State == fleet.Running || machine.State == fleet.Present; {
	case adopted && v.Node.Labels[fleet.LabelDeclined] != "":
		v.write(StepRelabel, v.Node.WithLabels(map[string]string{fleet.LabelDeclined: ""}))
		v.say(None, "it is back in service, so its next notice drains it again")
	case adopted:
		d.updateLabels(v)
	case !up || !machine.Provisioned: // surplus VMs go during provisioning
		v.say(None, "it is adopted once the cloud says that the machine is up and provisioned")
		v.Unsettled = !machine.Provisioned && d.now.Sub(machine.Created) < newNodeTime
	case d.mayHaveDiedUnnoticed(v):
		v.say(None, "it is adopted once it has outlasted the creation of that machine, which is newer than it")
		v.Unsettled, v.LookAgain = true, machine.Created.Add(identity.HeartbeatLag)
	default:
		d.writeAdoption(v)
	}
	// A write to a node that has just come back would hide that from the brake.
	if v.Step != NoStep && v.Step != StepRelabel && d.justCameBack(v.Node) {
		d.hold(v, d.brake(v))
	}
}

// mayHaveDiedUnnoticed reports whether a Ready node may be from the machine that this one has just replaced.
// An adoption would turn that doubt into a certainty, on which the new machine could be deleted.
func (d *decider) mayHaveDiedUnnoticed(v *Verdict) bool {
	created := v.Finding.Machine.Created
	plainlyNewer := mayBeFromEarlierMachine(v) && created.Sub(v.Node.Joined) > fleet.WriteLag
	cameBackSince := v.Node.Updated.Sub(created) > fleet.WriteLag
	return plainlyNewer && !cameBackSince && d.now.Sub(created) < identity.HeartbeatLag
}

func (d *decider) writeAdoption(v *Verdict) {
	source := d.labelSource(v)
	if len(d.settings.InheritLabels) > 0 && !v.Node.Adopted() {
		previous := d.PreviousLabels[source.Machine.ID]
		if node := d.swarm.Predecessor(v.binding); node != nil {
			previous = node.Labels
		} else if d.PreviousLabels == nil {
			v.needsHistory, v.needsWorkload = true, true
			d.hold(v, held(GuardConstraints, "the history could not be read, and may have labels for it to inherit"))
			return
		}
		source.Inherited = labels.Inheritable(previous, d.settings.InheritLabels)
	}
	adoption := fleet.Adoption{Owner: d.settings.Owner, Group: v.Group.ID, Instance: source.Machine.ID, Time: d.now}
	if source.Machine.Name != source.Machine.ID {
		adoption.VM = source.Machine.Name
	}
	v.Action = Adopt
	v.note("a Ready node is adopted, so that its machine stays known when names are reused")
	v.write(StepAdopt, d.labelled(v, withAdoption(d.withSpecBeforeRestore(v), adoption), source))
	if d.evictsTask(v) != nil { // the cloud's labels can come later; those that it inherits come now or never
		source.Group = nil
		v.write(StepAdopt, d.labelled(v, withAdoption(d.withSpecBeforeRestore(v), adoption), source))
	}
}

func (d *decider) updateLabels(v *Verdict) {
	source := d.labelSource(v)
	if d.usualLabels.Has(v.Node.Spec, source) {
		return
	}
	if spec := d.labelled(v, v.Node.Spec, source); !maps.Equal(spec.Labels, v.Node.Labels) {
		spec.Labels[fleet.LabelLabelled] = d.now.UTC().Format(time.RFC3339)
		v.write(StepLabel, spec)
		v.say(Label, "its labels are brought up to date")
	}
}

func (d *decider) labelSource(v *Verdict) labels.Source {
	if !d.settings.CloudLabels {
		return labels.Source{Machine: &v.Finding.Machine}
	}
	return labels.Source{Machine: &v.Finding.Machine, Group: v.Group}
}

func (d *decider) labelled(v *Verdict, spec fleet.Spec, source labels.Source) fleet.Spec {
	spec, overruled, err := d.usualLabels.Apply(spec, source)
	if err != nil {
		v.Warn(fmt.Sprintf("the labels of %s are left as they are: %v", v.Node.DisplayName(), err))
	}
	v.Rules = append(v.Rules, overruled...)
	return spec
}

// withAdoption replaces all that earlier decisions wrote about the node's machine. The zero Adoption takes it off.
func withAdoption(spec fleet.Spec, adoption fleet.Adoption) fleet.Spec {
	changes := adoption.Labels()
	changes[fleet.LabelForeign] = ""
	changes[fleet.LabelDeclined] = ""
	return spec.WithLabels(changes)
}

// Release gives, for each node that has this owner's labels, the write that takes them off and undoes its operation.
// It needs no cloud, and goes on in a pause.
func Release(snapshot Snapshot, settings Settings) (verdicts []Verdict) {
	settings.Owner = cmp.Or(settings.Owner, Defaults().Owner)
	d := &decider{Snapshot: snapshot, settings: settings, work: workload.NewView(snapshot.Workload)}
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		v, spec := newVerdict(&identity.Binding{Node: node}), node.Spec
		if op := v.stored; op != nil && op.Owner == settings.Owner {
			spec = undone(node, op)
		}
		if d.ownsOrCouldOwn(node) {
			spec = labels.Remove(withAdoption(spec, fleet.Adoption{}))
			spec = spec.WithLabels(map[string]string{fleet.LabelSick: "", fleet.LabelKept: ""})
		}
		if !maps.Equal(spec.Labels, node.Labels) {
			v.Class, v.Reason = Unmanaged, fmt.Sprintf("released by %q", settings.Owner)
			v.write(StepRelease, spec)
			d.hold(&v, d.evictsTask(&v))
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}
