package scale

import (
	"maps"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/labels"
	"github.com/nodekeeper/nodekeeper/policy"
)

// shapeOf gives what a group's Ready nodes have in common, or nil if it has none.
func shapeOf(nodes []*policy.Verdict) (shape *fleet.Shape) {
	for _, v := range nodes {
		if v.Node.State != fleet.NodeReady || !v.Finding.OnMachine() {
			continue
		}
		own := shapeOfNode(v.Node, &v.Finding.Machine)
		if shape == nil {
			shape = own
		}
		narrow(shape, own)
	}
	return shape
}

func shapeOfNode(node *fleet.Node, machine *fleet.Instance) *fleet.Shape {
	shape := &fleet.Shape{
		Resources:    node.Resources.ByKind(),
		OS:           node.OS,
		Arch:         node.Arch,
		EngineLabels: maps.Clone(node.EngineLabels),
		Plugins:      slices.Sorted(slices.Values(node.Plugins)),
		Zone:         machine.Zone,
		Size:         machine.Size,
		Spot:         machine.Spot,
	}
	delete(shape.EngineLabels, fleet.LabelInstance)
	return shape
}

// narrow takes from a shape whatever another lacks.
func narrow(shape, other *fleet.Shape) {
	for kind, amount := range shape.Resources {
		shape.Resources[kind] = min(amount, other.Resources[kind])
	}
	maps.DeleteFunc(shape.EngineLabels, func(key, value string) bool { return other.EngineLabels[key] != value })
	shape.Plugins = slices.DeleteFunc(shape.Plugins, func(plugin string) bool { return !slices.Contains(other.Plugins, plugin) })
	shape.OS = ifSame(shape.OS, other.OS)
	shape.Arch = ifSame(shape.Arch, other.Arch)
	shape.Zone = ifSame(shape.Zone, other.Zone)
	shape.Size = ifSame(shape.Size, other.Size)
	shape.Spot = shape.Spot || other.Spot // a service that avoids spot machines cannot count on a mixed group
}

func ifSame(a, b string) string {
	if a == b {
		return a
	}
	return ""
}

// imagine gives a group's next node. It has none of the labels that operators gave the others. With no shape, it has no resources stated.
func imagine(group *fleet.Group, shape *fleet.Shape, cloudLabels bool) *fleet.Node {
	if shape == nil {
		shape = &fleet.Shape{Spot: group.Spot}
	}
	node := &fleet.Node{
		Spec:         fleet.Spec{Role: fleet.Worker, Availability: fleet.Active},
		State:        fleet.NodeReady,
		Resources:    shape.Resources,
		OS:           shape.OS,
		Arch:         shape.Arch,
		EngineLabels: shape.EngineLabels,
		Plugins:      shape.Plugins,
	}
	if cloudLabels {
		machine := &fleet.Instance{Group: group.ID, Zone: shape.Zone, Size: shape.Size, Spot: shape.Spot}
		node.Spec, _, _ = labels.Apply(node.Spec, labels.Source{Group: group, Machine: machine}) // a new spec has no record to be damaged
	}
	return node
}

// awaitsLabels reports whether a node has just joined, and has yet to be adopted.
func (d *decider) awaitsLabels(v *policy.Verdict) bool {
	isNew := !v.Node.Adopted() && d.now.Sub(v.Node.Joined) < d.settings.Scale.Boot
	return isNew && v.Class == policy.Healthy
}

// withLabelsToCome gives the verdicts as they will be once the new nodes are adopted. A task that waits for one's label needs no other machine.
func (d *decider) withLabelsToCome() []policy.Verdict {
	verdicts := slices.Clone(d.Verdicts)
	for i := range verdicts {
		if v := &verdicts[i]; d.settings.CloudLabels && d.awaitsLabels(v) {
			v.Node = new(*v.Node)
			v.Node.Spec, _, _ = labels.Apply(v.Node.Spec, labels.Source{Group: v.Group, Machine: &v.Finding.Machine}) // with an error, it gives the spec back
		}
	}
	return verdicts
}
