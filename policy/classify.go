package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// surplusLife bounds how long a surplus VM lives, and how long after its batch it joins.
const surplusLife = 15 * time.Minute

var noticeWords = map[fleet.Notice]string{
	fleet.NoticeSpot:       ", and has a spot interruption notice",
	fleet.NoticeRootVolume: ", and its root volume is about to be replaced",
	fleet.NoticeWarmPool:   ", and is on its way into the warm pool",
}

// classify says why a node is in the state that it is in. The first case that applies decides.
func (d *decider) classify(v *Verdict) (Class, string) {
	machine, evidence, ready := &v.Finding.Machine, v.Finding.Evidence, v.Node.State == fleet.NodeReady
	// A live manager can show Down, and must still be seen out of raft before its machine goes.
	terminationIsHandled := machine.State == fleet.Terminating && (machine.AwaitsHook || v.hasOperation())
	liveManagerIsLeaving := v.Node.Raft == fleet.RaftReachable && terminationIsHandled
	switch why := d.whyUnmanaged(v); {
	case d.inMaintenance(v):
		return Maintenance, "an operator maintains it"
	case why != "":
		return Unmanaged, why
	case v.Group == nil:
		return Unknown, fmt.Sprintf("it matches no machine, but %s could not be read and might hold it", d.unread.Name)
	case v.Node.State == fleet.NodeUnknown:
		return Unknown, "it has sent no heartbeat since the managers last elected a leader"
	case machine.State == fleet.CannotTell:
		return Unknown, evidence
	case ready && !v.Finding.OnMachine():
		return Unknown, "it is Ready, but " + evidence
	case ready && machine.HasNotice(), liveManagerIsLeaving && v.Finding.OnMachine():
		return Leaving, evidence + noticeWords[machine.Notice]
	case ready && d.whySick(v) != "":
		return Sick, d.whySick(v)
	case ready:
		return Healthy, evidence
	case machine.State.Departed():
		class, more := d.classOfDeparted(v, machine.Cause)
		return class, evidence + more
	case v.binding.Successor != nil:
		return Superseded, fmt.Sprintf("%s has joined again, from the same address, as node %s", machine.Name, v.binding.Successor.ID)
	case machine.State == fleet.Running:
		return Failed, evidence + ", but the node sends no heartbeat"
	case machine.State == fleet.Present:
		return Unknown, evidence + ", and the cloud does not say whether it is running"
	default:
		return Stopped, evidence
	}
}

// isAboutToChange reports whether the swarm or the cloud will soon give a node another class.
func (d *decider) isAboutToChange(v *Verdict) bool {
	if v.Class != Unknown || v.Group == nil {
		return v.Class == Leaving
	}
	mayBeListedSoon := d.unread == nil && d.now.Sub(v.Node.Joined) < 2*newNodeTime
	mayGoDownSoon := v.Finding.Machine.State == fleet.Gone || v.Group.Missing
	if v.Node.State == fleet.NodeReady {
		return mayBeListedSoon || mayGoDownSoon
	}
	return v.Node.State == fleet.NodeUnknown
}

// whyUnmanaged says why a node is not this nodekeeper's to touch, and what would change that.
func (d *decider) whyUnmanaged(v *Verdict) string {
	switch node := v.Node; {
	case node.Ignored():
		return "it is labelled " + fleet.LabelIgnore + "; take that label off to have it managed"
	case !d.ownsOrCouldOwn(node):
		return fmt.Sprintf("it belongs to the nodekeeper named %q, which can release it", node.Labels[fleet.LabelOwner])
	case v.binding.AdoptedFrom == nil && node.Adopted():
		return fmt.Sprintf("it was adopted from %q, which is not configured; configure that group, or release the node", node.Labels[fleet.LabelGroup])
	case v.Group != nil, v.Finding.Match == fleet.NoMatch && d.unread != nil:
		return ""
	case v.Finding.Match != fleet.NoMatch:
		return fmt.Sprintf("it matches %s, which is in no configured group; configure that group to have it managed", v.Finding.Machine.Name)
	case node.Hostname == "":
		return "it has reported no hostname, so nothing ties it to a machine"
	case v.Claim != "":
		return fmt.Sprintf("it matches no machine, and its hostname does not show which group it came from; if it is from one of these, claim %q", v.Claim)
	default:
		return "it matches no machine of a configured group; configure its group to have it managed"
	}
}

// classOfDeparted names the class of a Down node whose machine is gone or terminating, and gives what that adds to the reason.
func (d *decider) classOfDeparted(v *Verdict, cause fleet.Cause) (class Class, more string) {
	switch rules := d.settings.Rules; {
	case cause.Replacement != "":
		return Replaced, ", after " + cause.Replacement
	case v.Group.RecordsCauses && !cause.Known && rules[Replaced].keepsLongerThan(rules[ScaledIn]):
		return Replaced, "; the cause could not be read, so the policy that keeps it longer applies"
	case d.wasSurplus(v):
		return Overprovisioned, ", and the node lasted only minutes after joining with the set's other VMs"
	default:
		return ScaledIn, ""
	}
}

// wasSurplus infers overprovisioning, of which the cloud keeps no record.
func (d *decider) wasSurplus(v *Verdict) bool {
	if !v.Group.Overprovisions || v.Node.Adopted() || v.Node.Updated.Sub(v.Node.Joined) >= surplusLife {
		return false
	}
	created, sorted := d.created[v.Group.ID]
	if !sorted {
		created = make([]time.Time, 0, len(v.Group.Instances))
		for i := range v.Group.Instances {
			if v.Group.Instances[i].State.Exists() {
				created = append(created, v.Group.Instances[i].Created)
			}
		}
		slices.SortFunc(created, time.Time.Compare)
		d.created[v.Group.ID] = created
	}
	first, _ := slices.BinarySearchFunc(created, v.Node.Joined.Add(-surplusLife), time.Time.Compare)
	return first < len(created) && created[first].Before(v.Node.Joined.Add(time.Minute))
}
