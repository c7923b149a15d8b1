package policy

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// newNodeTime is for how long after a node joined its labels may evict the tasks that they rule out.
const newNodeTime = 10 * time.Minute

// keepLabelsCurrent writes the labels of an adopted node, if they have changed.
func (d *decider) keepLabelsCurrent(v *Verdict) {
	if d.hasUsualLabels(v) {
		return
	}
	spec := d.withPlacementLabels(v, v.Node.Spec, nil, d.settings.CloudLabels)
	if maps.Equal(spec.Labels, v.Node.Labels) || d.holdWhileItCountsForBrake(v) {
		return
	}
	spec.Labels[fleet.LabelLabelled] = d.now.UTC().Format(time.RFC3339)
	v.write(StepLabel, spec)
	v.say(Label, "its labels are brought up to date")
}

// machineKind is all that a machine's labels depend on.
type machineKind struct {
	group      *fleet.Group
	zone, size string
	spot       bool
}

// hasUsualLabels reports whether a node has exactly what a new one on such a machine would get.
// Nearly all do, and working that out once for each kind of machine keeps a large swarm's pass quick.
func (d *decider) hasUsualLabels(v *Verdict) bool {
	machine := &v.Finding.Machine
	if v.Group.Err != nil || machine.Group != v.Group.ID {
		return false
	}
	kind := machineKind{v.Group, machine.Zone, machine.Size, machine.Spot}
	usual, known := d.usualLabels[kind]
	if !known {
		usual = d.withPlacementLabels(v, fleet.Spec{}, nil, d.settings.CloudLabels).Labels
		d.usualLabels[kind] = usual
	}
	for key, value := range usual {
		if v.Node.Labels[key] != value {
			return false
		}
	}
	return v.Node.Labels[fleet.LabelWritten] == usual[fleet.LabelWritten]
}

func (d *decider) getsFirstLabels(v *Verdict) bool {
	writesLabels := v.Step == StepAdopt || v.Step == StepLabel
	return writesLabels && d.now.Sub(v.Node.Joined) < newNodeTime
}

// withPlacementLabels gives the spec with the labels that the cloud asks for, and those that it inherits.
// It changes only the values that nodekeeper wrote: any other is an operator's.
func (d *decider) withPlacementLabels(v *Verdict, spec fleet.Spec, inherited map[string]string, fromCloud bool) fleet.Spec {
	before, err := spec.Written()
	if err != nil {
		v.warn(fmt.Sprintf("the labels of %s are left as they are: %v", v.Node.DisplayName(), err))
		return spec
	}
	var wanted map[string]string
	if fromCloud {
		wanted = d.cloudLabels(v, before)
	}
	after := fleet.Written{Cloud: map[string]string{}, Inherited: stillSet(before.Inherited, spec)}
	next := withoutLabels(spec, before.Cloud)
	for key, value := range inherited {
		if _, set := next.Labels[key]; !set {
			next.Labels[key], after.Inherited[key] = value, value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		switch value, set := next.Labels[key]; {
		case !set:
			next.Labels[key], after.Cloud[key] = wanted[key], wanted[key]
		case value != wanted[key]:
			v.note(fmt.Sprintf("an operator's label %s=%s wins over the cloud's value, %s", key, value, wanted[key]))
		}
	}
	switch unchanged := maps.Equal(after.Cloud, before.Cloud) && maps.Equal(after.Inherited, before.Inherited); {
	case unchanged:
	case len(after.Cloud)+len(after.Inherited) == 0:
		delete(next.Labels, fleet.LabelWritten)
	default:
		next.Labels[fleet.LabelWritten] = after.Label()
	}
	return next
}

// cloudLabels gives the labels that describe a node's machine and group. What the cloud does not say just now stays as it was.
func (d *decider) cloudLabels(v *Verdict, before fleet.Written) map[string]string {
	machine := &v.Finding.Machine
	if v.Group.Err != nil || machine.Group != v.Group.ID {
		return before.Cloud
	}
	labels := map[string]string{
		fleet.LabelPool: v.Group.Name, fleet.LabelSpot: strconv.FormatBool(machine.Spot),
		fleet.LabelZone: cmp.Or(machine.Zone, before.Cloud[fleet.LabelZone]), fleet.LabelSize: cmp.Or(machine.Size, before.Cloud[fleet.LabelSize]),
	}
	for key, value := range v.Group.Labels {
		if !fleet.IsOwnLabel(key) {
			labels[key] = value
		}
	}
	maps.DeleteFunc(labels, func(key, value string) bool { return key == "" || value == "" })
	return labels
}

// inheritedLabels gives the labels that a node takes over from its machine's previous node. It reports false until the history is read.
func (d *decider) inheritedLabels(v *Verdict) (labels map[string]string, known bool) {
	if len(d.settings.InheritLabels) == 0 || v.Node.Adopted() {
		return nil, true
	}
	var previous *fleet.Node
	v.binding.Peer(func(p identity.Peer) bool { // it passes none, so as to see them all
		superseded := v.binding.SameHost(p) && !p.Newer && !p.Alive
		if superseded && (previous == nil || p.Node.Joined.After(previous.Joined)) {
			previous = p.Node
		}
		return false
	})
	if previous == nil && d.PreviousLabels == nil {
		return nil, false
	}
	spec := cmp.Or(previous, &fleet.Node{Spec: fleet.Spec{Labels: d.PreviousLabels[v.Finding.Machine.ID]}}).Spec
	written, _ := spec.Written() // with no record, every label is an operator's
	labels = withoutLabels(spec, written.Cloud).Labels
	maps.DeleteFunc(labels, func(key, _ string) bool {
		fits := func(glob string) bool { matched, _ := path.Match(glob, key); return matched }
		aboutOldNode := fleet.IsOwnLabel(key) && key != fleet.LabelPromote
		return aboutOldNode || !slices.ContainsFunc(d.settings.InheritLabels, fits)
	})
	return labels, true
}

// stillSet gives those of the labels that the spec has, with the same value.
func stillSet(labels map[string]string, spec fleet.Spec) map[string]string {
	same := map[string]string{}
	for key, value := range labels {
		if current, set := spec.Labels[key]; set && current == value {
			same[key] = value
		}
	}
	return same
}

// withoutLabels gives a copy without these labels, but for those whose values an operator has changed.
func withoutLabels(spec fleet.Spec, labels map[string]string) fleet.Spec {
	next := spec.WithLabels(nil)
	for key := range stillSet(labels, spec) {
		delete(next.Labels, key)
	}
	return next
}

// withoutPlacementLabels takes off all that withPlacementLabels wrote.
func withoutPlacementLabels(spec fleet.Spec) fleet.Spec {
	written, err := spec.Written()
	if err != nil {
		return spec
	}
	return withoutLabels(withoutLabels(spec, written.Cloud), written.Inherited).WithLabels(map[string]string{fleet.LabelWritten: "", fleet.LabelLabelled: ""})
}
