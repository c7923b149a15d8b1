package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// healingTime is how long a node that came back still counts toward the brake.
	healingTime = 10 * time.Minute
	// brakeOff is the percentage that no share is over.
	brakeOff = 100
)

// area is a group, or with a zone the part of it that is there.
type area struct{ group, zone string }

// tally counts an area's nodes: those that the network may have cut off, and the rest.
type tally struct {
	failed      int
	returned    int // a partition heals node by node
	unexplained int // the cloud cannot tell about their machines, and missing evidence must not lift a brake
	ready       int
	stopped     int
}

func (d *decider) tallyAreas() map[area]tally {
	tallies, stopped := map[area]tally{}, map[string]bool{}
	for _, v := range d.oldest {
		// A stopped machine that was reimaged has several nodes. Each would make the failed ones a smaller share.
		if v.Class == Stopped && v.Finding.OnMachine() {
			if stopped[v.Finding.Machine.ID] {
				continue
			}
			stopped[v.Finding.Machine.ID] = true
		}
		for _, id := range v.Finding.Groups {
			tallies[area{group: id}] = d.count(tallies[area{group: id}], v)
			if zone := v.Finding.Machine.Zone; zone != "" {
				tallies[area{id, zone}] = d.count(tallies[area{id, zone}], v)
			}
		}
	}
	return tallies
}

// count adds a node to a tally. Another owner's nodes share the network, so they can put the brake on, but never lift it.
func (d *decider) count(t tally, v *Verdict) tally {
	state, down := v.Finding.Machine.State, v.Node.State == fleet.NodeDown
	returned := v.Node.State == fleet.NodeUnknown || d.justCameBack(v.Node)
	switch {
	case v.Class == Superseded, v.Class == Maintenance:
	case down && state == fleet.CannotTell, returned && !state.Exists():
		t.unexplained++
	case !state.Exists():
	case down && (state == fleet.Running || state == fleet.Present):
		t.failed++
	case returned:
		t.returned++
	case v.Class == Unmanaged || !v.Finding.OnMachine():
	case down:
		t.stopped++
	default:
		t.ready++
	}
	return t
}

// justCameBack reports whether a Ready node changed lately, though it is neither new nor just adopted or labelled.
func (d *decider) justCameBack(node *fleet.Node) bool {
	changedLately := d.now.Sub(node.Updated) < healingTime && d.now.Sub(node.Joined) >= healingTime
	return node.State == fleet.NodeReady && changedLately && !node.LastChangeWasLabels()
}

// brake holds a node if so many of its group, or all of its zone, failed together that the network is the likelier cause.
func (d *decider) brake(v *Verdict) (objection *hold) {
	for _, id := range v.Finding.Groups {
		objection = cmp.Or(objection, d.brakeOf(area{group: id}), d.brakeOf(area{id, v.Finding.Machine.Zone}))
	}
	return objection
}

func (d *decider) brakeOf(a area) *hold {
	t, group := d.tallies[a], d.swarm.ByID[a.group]
	name := group.Name
	if t.failed == 0 || d.settings.BrakePercent >= brakeOff {
		return nil
	}
	if group.Err != nil { // only its adopted nodes can be counted
		return held(GuardBrake, "%s cannot be read, so more of its nodes may have failed than is known", name)
	}
	suspects := t.failed + t.returned + t.unexplained
	nodes := suspects + t.ready + t.stopped
	tooMany := suspects*100 > d.settings.BrakePercent*nodes
	if a.zone != "" {
		tooMany = t.ready == 0
		name += " in zone " + a.zone
	}
	if suspects <= d.settings.BrakeNodes || !tooMany {
		return nil
	}
	why := fmt.Sprintf("%d of the %d nodes of %s have failed", t.failed, nodes, name)
	if t.returned > 0 {
		why += fmt.Sprintf(" and %d have only just come back", t.returned)
	}
	if t.unexplained > 0 {
		why += fmt.Sprintf(" and the cloud cannot tell about %d more", t.unexplained)
	}
	return held(GuardBrake, "%s, so a network fault is the likelier cause; check the network first", why)
}
