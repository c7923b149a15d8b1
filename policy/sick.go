package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// whySick gives "" for a node that starts its tasks, and for a drained one, which is given none.
func (d *decider) whySick(v *Verdict) string {
	switch node := v.Node; {
	case node.Availability == fleet.Drained:
		return ""
	case node.Availability == fleet.Paused && node.Labels[fleet.LabelSick] != "": // Swarm soon forgets the tasks that showed it
		return cmp.Or(d.Health[node.ID].Evidence, "it was paused because it started no tasks")
	default:
		return d.Health[node.ID].Evidence
	}
}

// tend looks after a Ready node that is staying. A sick one's machine is never replaced unasked, since its disk may be full of data.
func (d *decider) tend(v *Verdict) {
	if name := v.Node.DisplayName(); v.Class == Sick {
		d.alerts = append(d.alerts, Alert{Kind: AlertSick, NodeID: v.Node.ID, Subject: name, Message: fmt.Sprintf(
			"%s is sick: %s. Check its disk, its network and its access to the registry. If it holds no data, `nodekeeper retire --replace %s` replaces it",
			name, d.whySick(v), v.Node.ID)})
	}
	d.adopt(v)
	wasPaused := v.Node.Labels[fleet.LabelSick] != ""
	switch {
	case v.Action != None || v.Step != NoStep || v.Node.Availability != fleet.Active:
	case wasPaused && d.Health[v.Node.ID].Recovered:
		v.write(StepRelabel, v.Node.WithLabels(map[string]string{fleet.LabelSick: ""}))
		v.say(None, "it has started a task since it was paused for being sick")
	case v.Class != Sick || !d.settings.PauseSick:
	case wasPaused:
		v.say(None, "an operator made it active again, so it stays so")
	case !d.hold(v, d.sickBrake(v), d.lastActive()):
		v.write(StepPause, v.Node.WithLabels(map[string]string{fleet.LabelSick: d.now.UTC().Format(time.RFC3339)}))
		v.Spec.Availability = fleet.Paused
		v.say(Pause, "it is given no new tasks")
	}
}

// sickBrake holds a node if so many of its group, or all of its zone, are sick that the cause is likely to lie outside them.
func (d *decider) sickBrake(v *Verdict) *hold {
	var inGroup, sickInGroup, inZone, sickInZone int
	for _, other := range d.oldest {
		if other.Group != v.Group || other.Node.State != fleet.NodeReady {
			continue
		}
		sameZone := v.Finding.Machine.Zone != "" && other.Finding.Machine.Zone == v.Finding.Machine.Zone
		inGroup++
		if other.Class == Sick {
			sickInGroup++
		}
		if sameZone {
			inZone++
		}
		if sameZone && other.Class == Sick {
			sickInZone++
		}
	}
	muchOfGroup := sickInGroup > d.settings.BrakeNodes && sickInGroup*100 > d.settings.BrakePercent*inGroup
	wholeZone := sickInZone > d.settings.BrakeNodes && sickInZone == inZone && d.settings.BrakePercent < brakeOff
	if !muchOfGroup && !wholeZone {
		return nil
	}
	return held(GuardBrake, "%d of the %d Ready nodes of %s are sick, so a shared cause is likelier; check the network and the registry first", sickInGroup, inGroup, v.Group.Name)
}

func (d *decider) lastActive() *hold {
	if d.find(takesTasks) != nil {
		return nil
	}
	return held(GuardConstraints, "no other node is active and well")
}
