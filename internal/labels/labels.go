// Package labels works out the labels by which services are placed: those from a node's machine and group, and those that it inherits.
// It changes only the values that nodekeeper wrote. Any other is an operator's.
package labels

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Source is where a node's labels come from.
type Source struct {
	Group     *fleet.Group // nil turns the cloud's labels off
	Machine   *fleet.Instance
	Inherited map[string]string
}

// Apply gives the spec with the source's labels, and a sentence for each value of an operator's that won over the cloud's.
func Apply(spec fleet.Spec, source Source) (next fleet.Spec, overruled []string, err error) {
	before, err := spec.Written()
	if err != nil {
		return spec, nil, err
	}
	after := fleet.Written{Cloud: map[string]string{}, Inherited: stillSet(before.Inherited, spec)}
	next = without(spec, before.Cloud)
	for key, value := range source.Inherited {
		if _, set := next.Labels[key]; !set {
			next.Labels[key] = value
			after.Inherited[key] = value
		}
	}
	wanted := source.fromCloud(before)
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		switch value, set := next.Labels[key]; {
		case !set:
			next.Labels[key] = wanted[key]
			after.Cloud[key] = wanted[key]
		case value != wanted[key]:
			overruled = append(overruled, fmt.Sprintf("an operator's label %s=%s wins over the cloud's value, %s", key, value, wanted[key]))
		}
	}
	switch {
	case maps.Equal(after.Cloud, before.Cloud) && maps.Equal(after.Inherited, before.Inherited):
	case len(after.Cloud)+len(after.Inherited) == 0:
		delete(next.Labels, fleet.LabelWritten)
	default:
		next.Labels[fleet.LabelWritten] = after.Label()
	}
	return next, overruled, nil
}

func (s *Source) isCurrent() bool {
	return s.Group == nil || s.Group.Err == nil && s.Machine.Group == s.Group.ID
}

// fromCloud gives the labels that describe the machine and its group. What the cloud does not say just now stays as it was.
func (s *Source) fromCloud(before fleet.Written) map[string]string {
	if s.Group == nil {
		return nil
	}
	if !s.isCurrent() {
		return before.Cloud
	}
	labels := map[string]string{
		fleet.LabelPool: s.Group.Name,
		fleet.LabelSpot: strconv.FormatBool(s.Machine.Spot),
		fleet.LabelZone: cmp.Or(s.Machine.Zone, before.Cloud[fleet.LabelZone]),
		fleet.LabelSize: cmp.Or(s.Machine.Size, before.Cloud[fleet.LabelSize]),
	}
	for key, value := range s.Group.Labels {
		if !fleet.IsOwnLabel(key) {
			labels[key] = value
		}
	}
	maps.DeleteFunc(labels, func(key, value string) bool { return key == "" || value == "" })
	return labels
}

// Usual holds what a new node gets on each kind of machine. Nearly all nodes have just that,
// and working it out once for each kind keeps a large swarm's pass quick.
type Usual map[machineKind]map[string]string

// machineKind is all that a machine's labels depend on.
type machineKind struct {
	group      *fleet.Group
	zone, size string
	spot       bool
}

func (u Usual) of(source Source) map[string]string {
	kind := machineKind{source.Group, source.Machine.Zone, source.Machine.Size, source.Machine.Spot}
	usual, known := u[kind]
	if !known {
		fresh, _, _ := Apply(fleet.Spec{}, source) // an empty spec has no record to be damaged
		usual = fresh.Labels
		u[kind] = usual
	}
	return usual
}

func (s *Source) isUsual() bool { return s.isCurrent() && len(s.Inherited) == 0 }

// Has reports whether a spec has exactly the usual labels of its machine.
func (u Usual) Has(spec fleet.Spec, source Source) bool {
	if !source.isUsual() {
		return false
	}
	usual := u.of(source)
	for key, value := range usual {
		if spec.Labels[key] != value {
			return false
		}
	}
	return spec.Labels[fleet.LabelWritten] == usual[fleet.LabelWritten]
}

// Apply gives what the package's Apply does, and is quick for a new node that has none of the labels yet.
func (u Usual) Apply(spec fleet.Spec, source Source) (next fleet.Spec, overruled []string, err error) {
	if !source.isUsual() || spec.Labels[fleet.LabelWritten] != "" {
		return Apply(spec, source)
	}
	usual := u.of(source)
	for key := range usual {
		if _, set := spec.Labels[key]; set {
			return Apply(spec, source)
		}
	}
	return spec.WithLabels(usual), nil, nil
}

// Inheritable gives those of a machine's previous node's labels that fit the globs.
func Inheritable(previous map[string]string, globs []string) map[string]string {
	spec := fleet.Spec{Labels: previous}
	written, _ := spec.Written() // with no record, every label is an operator's
	labels := without(spec, written.Cloud).Labels
	maps.DeleteFunc(labels, func(key, _ string) bool {
		fits := func(glob string) bool { matched, _ := path.Match(glob, key); return matched }
		aboutOldNode := fleet.IsOwnLabel(key) && key != fleet.LabelPromote
		return aboutOldNode || !slices.ContainsFunc(globs, fits)
	})
	return labels
}

// Remove takes off all that Apply wrote.
func Remove(spec fleet.Spec) fleet.Spec {
	written, err := spec.Written()
	if err != nil {
		return spec
	}
	return without(without(spec, written.Cloud), written.Inherited).WithLabels(map[string]string{fleet.LabelWritten: "", fleet.LabelLabelled: ""})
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

// without gives a copy without these labels, but for those whose values an operator has changed.
func without(spec fleet.Spec, labels map[string]string) fleet.Spec {
	next := spec.WithLabels(nil)
	for key := range stillSet(labels, spec) {
		delete(next.Labels, key)
	}
	return next
}

// Operators gives the labels that an operator put on a node, or on an earlier node of its machine.
func Operators(spec fleet.Spec) map[string]string {
	written, _ := spec.Written() // with no record, every label is an operator's
	labels := without(spec, written.Cloud).Labels
	maps.DeleteFunc(labels, func(key, _ string) bool { return fleet.IsOwnLabel(key) && key != fleet.LabelPromote })
	return labels
}
