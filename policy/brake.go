package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// healingTime is how long a node that came back still counts toward the brake.
	healingTime = 10 * time.Minute
	// writeLag is how far apart the time in a label and that of its write may be.
	writeLag = 15 * time.Second
)

// tally counts a group's nodes: those that the network may have cut off, and the rest.
type tally struct {
	failed      int
	returned    int // a partition heals node by node
	unexplained int // the cloud cannot tell about their machines, and missing evidence must not lift a brake
	unsuspected int
}

// setBrakes finds the groups in which so many nodes failed together that the network is the likelier cause.
func (j *judge) setBrakes() {
	tallies := map[string]tally{}
	for i := range j.verdicts {
		v := &j.verdicts[i]
		for _, id := range v.possibleGroups() {
			tallies[id] = j.count(tallies[id], v)
		}
	}
	j.brakes = map[string]*hold{}
	for id, group := range j.groups {
		t := tallies[id]
		suspects := t.failed + t.returned + t.unexplained
		nodes := suspects + t.unsuspected
		if t.failed == 0 || suspects <= j.settings.BrakeNodes || suspects*100 <= j.settings.BrakePercent*nodes {
			continue
		}
		why := fmt.Sprintf("%d of the %d nodes of %s have failed", t.failed, nodes, group.Name)
		if t.returned > 0 {
			why += fmt.Sprintf(" and %d have only just come back", t.returned)
		}
		if t.unexplained > 0 {
			why += fmt.Sprintf(" and %d more may have, for all that the cloud says", t.unexplained)
		}
		j.brakes[id] = &hold{guard: GuardBrake, why: why + ", which points to the network"}
	}
}

// count adds a node to a tally. Another owner's nodes, and those whose power state was left out, share the network.
// Nodes that are on their way out, or are only thought to be there, would water the share down.
func (j *judge) count(t tally, v *Verdict) tally {
	down, returned := v.Node.State == fleet.NodeDown, v.Node.State == fleet.NodeUnknown || j.justCameBack(v.Node)
	switch state := v.Finding.Machine.State; {
	case state == fleet.CannotTell && (down || returned), returned && state == fleet.Gone && len(v.Finding.Lookalikes) > 0:
		t.unexplained++
	case !state.Exists(), v.Class == Superseded:
	case down && (state == fleet.Running || state == fleet.Present):
		t.failed++
	case returned:
		t.returned++
	case v.Class != Unmanaged && !v.lookalike:
		t.unsuspected++
	}
	return t
}

// justCameBack reports whether a Ready node changed lately, though it is neither new nor just adopted.
func (j *judge) justCameBack(node *fleet.Node) bool {
	if node.State != fleet.NodeReady || j.now.Sub(node.Updated) >= healingTime || j.now.Sub(node.Joined) < healingTime {
		return false
	}
	adoption, adopted := node.Adoption()
	return !adopted || node.Updated.Sub(adoption.Time).Abs() > writeLag
}

// brake holds the failed nodes of a braked group. Machines that are gone have no brake.
func (j *judge) brake(v *Verdict) *hold {
	if v.Class != Failed {
		return nil
	}
	return j.brakeOn(v)
}

// brakeWitness puts off adopting a node that has just come back, since the next pass would then not count it.
func (j *judge) brakeWitness(v *Verdict) *hold {
	if !j.justCameBack(v.Node) {
		return nil
	}
	return j.brakeOn(v)
}

func (j *judge) brakeOn(v *Verdict) *hold {
	for _, id := range v.possibleGroups() {
		if held := j.brakes[id]; held != nil {
			return held
		}
	}
	return nil
}
