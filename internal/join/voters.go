package join

import (
	"cmp"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Raft is what a recovery needs the record to say of a swarm that has backups.
type Raft struct {
	// Nodes are read just before the record is written. An older list could lack a manager that has just been promoted.
	Nodes     []fleet.Node
	Candidate string // the node that is about to be promoted, if any
	Store     string // the store's id; empty while it is not known
}

// voters lists every node that is in raft, or may enter it with no further write to the record.
func (s *Swarm) voters() (voters []fleet.Voter) {
	for i := range s.Raft.Nodes {
		node := &s.Raft.Nodes[i]
		// After a forced new cluster the old managers keep their role, and one that starts again enters raft by itself.
		isGone := slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.MachineIsGone && n.ID == node.ID })
		mayEnterRaft := node.ID == s.Raft.Candidate || node.Role == fleet.Manager && !isGone
		if node.InRaft() || mayEnterRaft {
			voters = append(voters, node.Voter())
		}
	}
	slices.SortFunc(voters, func(a, b fleet.Voter) int { return cmp.Compare(a.Node, b.Node) })
	return voters
}

func (s *Swarm) restoredNode() string {
	for i := range s.Raft.Nodes {
		if node := &s.Raft.Nodes[i]; node.Labels[fleet.LabelRestored] != "" && !node.Ignored() {
			return node.ID
		}
	}
	return ""
}

// HasVoter reports whether the record lists a node as a member of raft, or as a candidate.
func (r *Record) HasVoter(nodeID string) bool {
	return slices.ContainsFunc(r.Voters, func(voter fleet.Voter) bool { return voter.Node == nodeID })
}

// SharesManager reports whether an engine knows one of the record's managers. The address alone does not show that,
// since a new machine may have a dead one's. Nor does the id, since a restored manager has a dead one's.
// Nor does a candidate: after a restore, a dead manager is one until it is proved gone.
func (r *Record) SharesManager(known []fleet.Voter) bool {
	return slices.ContainsFunc(known, func(peer fleet.Voter) bool {
		if len(r.Voters) == 0 {
			return slices.Contains(r.Managers, peer.Address)
		}
		return slices.ContainsFunc(r.Voters, func(voter fleet.Voter) bool {
			return !voter.Candidate && voter.Node == peer.Node && voter.Address == peer.Address
		})
	})
}

func (r *Record) hasSameRaft(other *Record) bool {
	sameRecovery := r.Generation == other.Generation && r.Store == other.Store && r.Restored == other.Restored
	return sameRecovery && slices.Equal(r.Voters, other.Voters)
}
