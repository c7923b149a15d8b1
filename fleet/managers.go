package fleet

import "time"

// WithTrueReachability gives each raft address one vote. Raft probes an address, not a node, so after a reimage
// the old manager shows Reachable as soon as the new one listens there. It is certainly dead once it is Down and the new one Ready.
// A node that needs no correction is given as it is.
func WithTrueReachability(nodes []Node) []*Node {
	corrected := make([]*Node, len(nodes))
	var members []*Node
	for i := range nodes {
		if corrected[i] = &nodes[i]; nodes[i].InRaft() {
			members = append(members, &nodes[i])
		}
	}
	for i, node := range corrected {
		if raft := trueReachability(node, members); raft != node.Raft {
			corrected[i] = new(*node)
			corrected[i].Raft = raft
		}
	}
	return corrected
}

func trueReachability(node *Node, members []*Node) RaftState {
	raft := node.Raft
	if raft != RaftReachable || !node.RaftAddr.IsValid() || node.Leader {
		return raft
	}
	for _, other := range members {
		sameAddress := other.RaftAddr == node.RaftAddr && other.RaftPort == node.RaftPort
		if !sameAddress || !other.Joined.After(node.Joined) {
			continue
		}
		if node.State == NodeDown && other.State == NodeReady {
			return RaftUnreachable
		}
		raft = RaftUnclear
	}
	return raft
}

// Managers counts the members of raft. A dead one whose address a newer manager has taken is not Reachable.
type Managers struct {
	Members, Reachable int
	// Maintained is how many of the others are in a maintenance. They cannot vote, but are not missing.
	Maintained int
}

// CountManagers needs no cloud.
func CountManagers(nodes []Node, now time.Time) (managers Managers) {
	for _, node := range WithTrueReachability(nodes) {
		if node.InRaft() {
			managers.Members++
		}
		if node.Raft == RaftReachable {
			managers.Reachable++
		} else if node.InRaft() && node.MaintainedAt(now) {
			managers.Maintained++
		}
	}
	return managers
}

// LossesTolerated is how many more managers can be lost before the quorum is.
func (m Managers) LossesTolerated() int { return max(m.Reachable-(m.Members/2+1), 0) }

// AtRisk reports whether a swarm of several managers can lose none, or has fewer than it should.
func (m Managers) AtRisk(wanted int) bool {
	canLoseNone := m.Members > 1 && m.LossesTolerated() == 0
	return canLoseNone || m.Reachable+m.Maintained < wanted
}
