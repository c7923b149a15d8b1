package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// surplusLife bounds how long a surplus VM lives, and how long after its batch it joins.
const surplusLife = 15 * time.Minute

var noticeWords = map[fleet.Notice]string{
	fleet.NoticeSpot:       ", and has a spot interruption notice",
	fleet.NoticeRootVolume: ", and its root volume is about to be replaced",
	fleet.NoticeWarmPool:   ", and is on its way into the warm pool",
}

// classify says why a node is in the state that it is in. The first case that applies decides.
func (d *decider) classify(v *Verdict) {
	b, machine := v.binding, &v.Finding.Machine
	// A live manager can show Down, and must still be seen out of raft before its machine goes.
	terminationIsHandled := machine.State == fleet.Terminating && (machine.AwaitsHook || v.Node.Labels[fleet.LabelOp] != "")
	liveManagerIsLeaving := v.Node.Raft == fleet.RaftReachable && b.Kind != identity.Presumed && terminationIsHandled
	v.Reason = b.Evidence
	switch why := d.whyUnmanaged(v); {
	case why != "":
		v.class(Unmanaged, why)
	case b.Kind == identity.None:
		v.class(Unknown, fmt.Sprintf("it matches no machine, but %s could not be read and might hold it", d.swarm.Unread.Name))
	case v.Node.State == fleet.NodeUnknown:
		v.Class, v.Reason, v.Unsettled = Unknown, "it has sent no heartbeat since the managers last elected a leader", true
	case machine.State == fleet.CannotTell:
		// Its machine may be listed soon; or it goes Down soon, and so shows that its missing group was deleted.
		mayBeListedSoon := b.Kind == identity.Presumed && d.swarm.Unread == nil && d.now.Sub(v.Node.Joined) < 2*identity.JoinTime
		groupIsMissing := b.Match == fleet.ByAdoption && v.Group.Missing
		v.Class, v.Unsettled = Unknown, v.Node.State == fleet.NodeReady && (mayBeListedSoon || groupIsMissing)
	case b.Kind == identity.Ambiguous:
		v.Class = Unknown
	case b.Contradicted && b.Kind == identity.Presumed:
		v.Class, v.Reason, v.Contradicted, v.Unsettled = Unknown, "it is Ready, but "+b.Evidence, true, true
	case v.Node.State == fleet.NodeReady && machine.HasNotice(), liveManagerIsLeaving:
		v.Class, v.Contradicted, v.Unsettled = Leaving, b.Contradicted, true
		v.Reason += noticeWords[machine.Notice]
	case v.Node.State == fleet.NodeReady:
		v.Class = Healthy
	case machine.State.Departed():
		class, more := d.classOfDeparted(v)
		v.class(class, v.Reason+more)
	default:
		classifyDownOnMachine(v)
	}
}

// whyUnmanaged says why a node is not this nodekeeper's to touch, and what would change that.
func (d *decider) whyUnmanaged(v *Verdict) string {
	node, finding := v.Node, &v.Finding
	switch owner := node.Labels[fleet.LabelOwner]; {
	case node.Ignored():
		return "it is labelled " + fleet.LabelIgnore + "; take that label off to have it managed"
	case node.Adopted() && owner != d.settings.Owner:
		return fmt.Sprintf("it belongs to the nodekeeper named %q, which can release it", owner)
	case node.Adopted() && finding.Match != fleet.ByAdoption:
		v.Group = nil
		return fmt.Sprintf("it was adopted from %q, which is not configured; configure that group, or release the node", node.Labels[fleet.LabelGroup])
	case node.Labels[fleet.LabelForeign] != "" && finding.Match <= fleet.Presumed:
		return "it is labelled " + fleet.LabelForeign + ": it stayed Ready with no machine here. It is managed again once it matches one"
	case v.Group != nil, finding.Match == fleet.NoMatch && d.swarm.Unread != nil:
		return ""
	case finding.Match != fleet.NoMatch:
		return finding.Evidence + ", and is in no configured group; configure its group to have it managed"
	case node.Hostname == "":
		return "it has reported no hostname, so nothing ties it to a machine"
	case finding.Claim != "":
		return fmt.Sprintf("it matches no machine, and its hostname does not show which group it came from; if it is from one of these, claim %q", finding.Claim)
	case node.State != fleet.NodeDown:
		return "it matches no machine of a configured group; configure its group to have it managed"
	default:
		return "it matches no machine of a configured group; configure its group, or claim its hostname"
	}
}

// classOfDeparted names the class of a Down node whose machine is gone or terminating, and gives what that adds to the reason.
func (d *decider) classOfDeparted(v *Verdict) (class Class, more string) {
	switch rules := d.settings.Rules; {
	case v.Finding.Replaced:
		return Replaced, ""
	case v.Finding.CauseUnread && rules[Replaced].keepsLongerThan(rules[ScaledIn]):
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

// classifyDownOnMachine classes a Down node whose machine exists. It is superseded if its host has joined again.
func classifyDownOnMachine(v *Verdict) {
	machine := &v.Finding.Machine
	newer := v.binding.Peer(func(p identity.Peer) bool {
		return v.binding.SameHost(p) && p.Newer && p.Node.State == fleet.NodeReady
	})
	switch {
	case newer != nil:
		v.class(Superseded, fmt.Sprintf("%s has joined again, from the same address, as node %s", machine.Name, newer.ID))
	case machine.State == fleet.Running:
		v.class(Failed, v.Reason+", but the node sends no heartbeat")
	case machine.State == fleet.Present:
		v.class(Unknown, "the cloud does not say whether "+machine.Name+" is running")
	default:
		v.Class = Stopped
	}
}
