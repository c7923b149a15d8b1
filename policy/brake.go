package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// healingTime is how long a node that came back still counts toward the brake.
	healingTime = 10 * time.Minute
	// writeLag is how far apart the time in a label and that of its write may be.
	writeLag = 15 * time.Second
)

// tally counts a group's nodes, and those of them that the network may have cut off.
type tally struct {
	nodes, failed int
	returned      int // a partition heals node by node
	unexplained   int // Down, and the cloud cannot tell why: missing evidence must not lift a brake
}

// setBrakes finds the groups in which so many nodes failed together that the network is the likelier cause.
func (j *judge) setBrakes() {
	j.brakes = map[string]*hold{}
	for id, t := range j.tallyGroups() {
		suspects := t.failed + t.returned + t.unexplained
		if t.failed == 0 || suspects <= j.settings.BrakeNodes || suspects*100 <= j.settings.BrakePercent*t.nodes {
			continue
		}
		why := fmt.Sprintf("%d of the %d nodes of %s have failed", t.failed, t.nodes, j.groups[id].Name)
		if t.returned > 0 {
			why += fmt.Sprintf(" and %d have only just come back", t.returned)
		}
		if t.unexplained > 0 {
			why += fmt.Sprintf(" and %d are Down with no word on their machines", t.unexplained)
		}
		j.brakes[id] = &hold{guard: GuardBrake, why: why + ", which points to the network"}
	}
}

func (j *judge) tallyGroups() map[string]*tally {
	tallies := make(map[string]*tally, len(j.groups))
	for id := range j.groups {
		tallies[id] = &tally{}
	}
	for i := range j.verdicts {
		switch v := &j.verdicts[i]; {
		case v.Node.State == fleet.NodeDown && v.Finding.Machine.State == fleet.CannotTell:
			for id, t := range tallies {
				if slices.Contains(v.Finding.Groups, id) {
					t.nodes++
					t.unexplained++
				}
			}
		// Nodes that are on their way out would water the share down.
		case v.Group != nil && v.Class != Superseded && v.Finding.Machine.State.Exists():
			j.count(v, tallies[v.Group.ID])
		}
	}
	return tallies
}

// count includes another owner's nodes, and those whose power state was left out: they are on the same network.
func (j *judge) count(v *Verdict, t *tally) {
	switch state := v.Finding.Machine.State; {
	case v.Node.State == fleet.NodeDown && (state == fleet.Running || state == fleet.Present):
		t.failed++
	case v.Node.State == fleet.NodeUnknown, j.justCameBack(v.Node):
		t.returned++
	case v.Class == Unmanaged:
		return
	}
	t.nodes++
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
	return j.brakes[v.Group.ID]
}

// brakeWitness puts off adopting a node that has just come back, since the next pass would then not count it.
func (j *judge) brakeWitness(v *Verdict) *hold {
	if !j.justCameBack(v.Node) {
		return nil
	}
	return j.brakes[v.Group.ID]
}
