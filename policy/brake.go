package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// healingTime is how long a node that came back still counts toward the brake.
const healingTime = 10 * time.Minute

// tally counts a group's nodes: those that the network may have cut off, and the rest.
type tally struct {
	failed      int
	returned    int // a partition heals node by node
	unexplained int // the cloud cannot tell about their machines, and missing evidence must not lift a brake
	unsuspected int
}

// findBrakes finds the groups in which so many nodes failed together that the network is the likelier cause.
func (d *decider) findBrakes() map[string]*hold {
	tallies, brakes := map[string]tally{}, map[string]*hold{}
	for _, v := range d.oldest {
		for _, id := range v.binding.PossibleGroups() {
			tallies[id] = d.count(tallies[id], v)
		}
	}
	for _, group := range d.swarm.Groups {
		t := tallies[group.ID]
		suspects := t.failed + t.returned + t.unexplained
		nodes := suspects + t.unsuspected
		why := fmt.Sprintf("%d of the %d nodes of %s have failed", t.failed, nodes, group.Name)
		if t.returned > 0 {
			why += fmt.Sprintf(" and %d have only just come back", t.returned)
		}
		if t.unexplained > 0 {
			why += fmt.Sprintf(" and the cloud cannot tell about %d more", t.unexplained)
		}
		tooMany := suspects > d.settings.BrakeNodes && suspects*100 > d.settings.BrakePercent*nodes
		brakes[group.ID] = object(t.failed > 0 && tooMany, GuardBrake, why+", so a network fault is the likelier cause; check the network first")
	}
	return brakes
}

// count adds a node to a tally. Another owner's nodes, and those whose power state was left out, share the network.
// Nodes that are on their way out, or are only thought to be there, would lower the share.
func (d *decider) count(t tally, v *Verdict) tally {
	state := v.Finding.Machine.State
	down, returned := v.Node.State == fleet.NodeDown, v.Node.State == fleet.NodeUnknown || d.justCameBack(v.Node)
	backOnAnotherMachine := returned && state == fleet.Gone && len(v.Finding.Lookalikes) > 0
	switch {
	case state == fleet.CannotTell && (down || returned), backOnAnotherMachine:
		t.unexplained++
	case !state.Exists(), v.Class == Superseded:
	case down && (state == fleet.Running || state == fleet.Present):
		t.failed++
	case returned:
		t.returned++
	case v.Class != Unmanaged && v.binding.Kind != identity.Moved:
		t.unsuspected++
	}
	return t
}

// justCameBack reports whether a Ready node changed lately, though it is neither new nor just adopted or labelled.
func (d *decider) justCameBack(node *fleet.Node) bool {
	changedLately := d.now.Sub(node.Updated) < healingTime && d.now.Sub(node.Joined) >= healingTime
	return node.State == fleet.NodeReady && changedLately && !node.LastChangeWasLabels()
}

// holdWhileItCountsForBrake puts off a write to a node that has just come back, which would hide that from the brake.
func (d *decider) holdWhileItCountsForBrake(v *Verdict) bool {
	return d.justCameBack(v.Node) && d.hold(v, d.brakeOfGroup(v))
}

// brakeOfGroup gives the brake of any group that the node may be in.
func (d *decider) brakeOfGroup(v *Verdict) (held *hold) {
	for _, id := range v.binding.PossibleGroups() {
		held = cmp.Or(held, d.brakes[id])
	}
	return held
}
