package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// surplusLife bounds how long a surplus VM lives, and how long after its batch it joins.
	surplusLife = 15 * time.Minute
	// joinTime is how long a new machine may take to bring a node of its own.
	joinTime = 10 * time.Minute
)

func (j *judge) classify(v *Verdict) {
	switch why := j.notOurs(v); {
	case why != "":
		v.class(Unmanaged, why)
	case v.Finding.Match == fleet.NoMatch:
		v.class(Unknown, fmt.Sprintf("it matches no machine, but %s could not be read and might hold it", j.unread.Name))
	case v.Node.State == fleet.NodeUnknown:
		v.class(Unknown, "the swarm has not heard from it since its last election")
		v.Unsettled = true
	case v.Finding.Machine.State == fleet.CannotTell:
		v.class(Unknown, v.Finding.Evidence)
		v.Unsettled = v.Unsettled || v.Node.State == fleet.NodeReady && v.Finding.Match == fleet.Presumed && j.unread == nil
	case j.secondHome(v) != nil:
		v.class(Unknown, fmt.Sprintf("it matches %s, but could also have moved to %s, which bears its name or address", v.Finding.Machine.Name, j.secondHome(v).Name))
	case j.gateway(v) != nil:
		v.class(Unknown, fmt.Sprintf("only its address ties it to %s, which is node %s's and may be its gateway", v.Finding.Machine.Name, j.gateway(v).Node.ID))
	case v.Node.State == fleet.NodeReady, leavesThoughDown(v):
		j.classifyReady(v)
	case v.Finding.Machine.State.Departed():
		j.classifyDeparted(v)
	default:
		j.classifyDownOnMachine(v)
	}
}

// gateway finds the node of a machine that this one may only connect through.
func (j *judge) gateway(v *Verdict) *Verdict {
	if v.Finding.Match != fleet.ByAddress {
		return nil
	}
	return j.cotenant(v, v.Finding.Machine.ID, func(other *Verdict) bool { return mayBeBehind(v, other) })
}

// mayBeBehind reports whether only an address ties a node to a machine to which a node of another name has a better claim.
func mayBeBehind(v, other *Verdict) bool {
	return v.Finding.Match == fleet.ByAddress && other.Finding.Match > fleet.ByAddress && other.matches(v.Finding.Machine.ID) &&
		v.Node.ShortName() != other.Node.ShortName()
}

// leavesThoughDown reports whether a manager that shows Down is alive, and still needs to be seen out of raft.
func leavesThoughDown(v *Verdict) bool {
	machine := &v.Finding.Machine
	return v.Node.Raft == fleet.RaftReachable && v.Finding.Match > fleet.Presumed && machine.State == fleet.Terminating &&
		(machine.AwaitsHook || v.Node.Labels[fleet.LabelOp] != "")
}

// notOurs says why a node is not this keeper's to touch, and what would change that. Two keepers never fight.
func (j *judge) notOurs(v *Verdict) string {
	node, finding := v.Node, &v.Finding
	switch owner := node.Labels[fleet.LabelOwner]; {
	case node.Ignored():
		return "it is labelled " + fleet.LabelIgnore + "; take that label off to have it managed"
	case node.Adopted() && owner != j.settings.Owner:
		return fmt.Sprintf("it belongs to the nodekeeper named %q, which can release it", owner)
	case node.Adopted() && finding.Match != fleet.ByAdoption:
		v.Group = nil
		return fmt.Sprintf("it was adopted from %q, which is not configured; configure that group, or release the node", node.Labels[fleet.LabelGroup])
	case node.Labels[fleet.LabelForeign] != "" && finding.Match <= fleet.Presumed:
		return "it is labelled " + fleet.LabelForeign + ": it stayed Ready with no machine here. It is managed again once it matches one"
	case finding.Match == fleet.NoMatch && j.unread != nil:
		return ""
	case finding.Match == fleet.NoMatch && node.Hostname == "":
		return "it has reported no hostname, so nothing ties it to a machine"
	case finding.Match == fleet.NoMatch && finding.Claim != "":
		return fmt.Sprintf("it matches no machine, and its name alone is no proof that it was a group's; if it was, claim %q", finding.Claim)
	case finding.Match == fleet.NoMatch:
		return "it matches no machine of a configured group; configure its group, or claim its hostname"
	case v.Group == nil:
		return finding.Evidence + ", and is in no configured group; configure its group to have it managed"
	default:
		return ""
	}
}

func (j *judge) classifyReady(v *Verdict) {
	machine := &v.Finding.Machine
	if machine.State == fleet.Gone || machine.State == fleet.Terminating && v.Finding.Match == fleet.Presumed {
		j.classifyReadyWithoutMachine(v)
		return
	}
	if rival := j.rival(v); rival != nil {
		v.class(Unknown, fmt.Sprintf("node %s also matches %s, so nobody can tell which of them runs on it", rival.Node.ID, machine.Name))
		return
	}
	if machine.State == fleet.Terminating {
		v.class(Leaving, v.Finding.Evidence)
		v.Unsettled = true
		return
	}
	v.class(Healthy, v.Finding.Evidence)
}

// rival finds a node with as good a claim to the machine as this unadopted one.
// A worker chooses its own hostname, and adopting the wrong one would tie its life to another's machine.
func (j *judge) rival(v *Verdict) *Verdict {
	if v.Finding.Match == fleet.ByAdoption {
		return nil
	}
	id := v.Finding.Machine.ID
	return j.cotenant(v, id, func(other *Verdict) bool {
		ambiguous := other.Finding.Match > fleet.Presumed && other.Finding.Machine.ID == ""
		return (other.matches(id) || ambiguous) && (mayBeAlive(other) || j.apart(v, other) || other.Node.Adopted() && !j.sameAddress(v, other))
	})
}

func (j *judge) classifyReadyWithoutMachine(v *Verdict) {
	if live := j.newHome(v); live != nil {
		j.treatAs(v, live)
		v.class(Healthy, v.Finding.Evidence)
		return
	}
	v.Contradicted, v.Unsettled = true, true
	if v.Finding.Match == fleet.Presumed {
		v.class(Unknown, "it is Ready, yet "+v.Finding.Evidence)
	} else {
		v.class(Leaving, v.Finding.Evidence)
	}
}

func (j *judge) classifyDeparted(v *Verdict) {
	if witness := j.doubter(v); witness != nil {
		v.class(Unknown, doubtReason(v, witness))
		return
	}
	if live := j.vacantLookalike(v); live != nil {
		j.treatAs(v, live)
		j.classifyDownOnMachine(v)
		return
	}
	switch {
	case v.Finding.Replaced:
		v.class(Replaced, v.Finding.Evidence)
	case j.wasSurplus(v):
		v.class(Overprovisioned, v.Finding.Evidence+", and it lived only minutes, beside VMs that stayed")
	default:
		v.class(ScaledIn, v.Finding.Evidence)
	}
}

// wasSurplus infers overprovisioning, of which the cloud keeps no record.
func (j *judge) wasSurplus(v *Verdict) bool {
	if !v.Group.Overprovisions || v.Node.Adopted() || v.Node.Updated.Sub(v.Node.Joined) >= surplusLife {
		return false
	}
	births, sorted := j.births[v.Group.ID]
	if !sorted {
		for i := range v.Group.Instances {
			if v.Group.Instances[i].State.Exists() {
				births = append(births, v.Group.Instances[i].Created)
			}
		}
		slices.SortFunc(births, time.Time.Compare)
		j.births[v.Group.ID] = births
	}
	first, _ := slices.BinarySearchFunc(births, v.Node.Joined.Add(-surplusLife), time.Time.Compare)
	return first < len(births) && births[first].Before(v.Node.Joined.Add(time.Minute))
}

func (j *judge) classifyDownOnMachine(v *Verdict) {
	machine := &v.Finding.Machine
	if newer := j.successor(v); newer != nil {
		v.class(Superseded, fmt.Sprintf("%s has joined again, from the same address, as node %s", machine.Name, newer.Node.ID))
		return
	}
	switch machine.State {
	case fleet.Running:
		v.class(Failed, v.Finding.Evidence+", yet the swarm hears nothing from it")
	case fleet.Stopped, fleet.Starting:
		v.class(Stopped, v.Finding.Evidence)
	default:
		v.class(Unknown, "the cloud does not say whether "+machine.Name+" is running")
	}
}

// successor finds the node that has taken this one's place. A name can be borrowed, so the address must agree too;
// and an address can be a gateway's, so where that is all that either match rests on, the name must agree.
func (j *judge) successor(v *Verdict) *Verdict {
	id := v.Finding.Machine.ID
	return j.cotenant(v, id, func(other *Verdict) bool {
		return other.matches(id) && other.Node.State == fleet.NodeReady && other.Node.Joined.After(v.Node.Joined) && j.sameAddress(v, other) &&
			(min(v.Finding.Match, other.Finding.Match) > fleet.ByAddress || v.Node.ShortName() == other.Node.ShortName())
	})
}

// apart reports whether two nodes are known to be at different addresses.
func (j *judge) apart(a, b *Verdict) bool {
	return j.addresses[a.Node.ID].IsValid() && j.addresses[b.Node.ID].IsValid() && !j.sameAddress(a, b)
}

func (j *judge) sameAddress(a, b *Verdict) bool {
	address := j.addresses[a.Node.ID]
	return address.IsValid() && address == j.addresses[b.Node.ID]
}
