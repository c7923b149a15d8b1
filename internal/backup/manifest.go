package backup

import (
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	format       = 1
	manifestName = "manifest.json"
)

// Manifest is the first file of a backup.
type Manifest struct {
	Format   int       `json:"format"`
	Swarm    string    `json:"swarm"`
	Taken    time.Time `json:"taken"`
	Engine   string    `json:"engine,omitempty"` // Docker's version
	Node     string    `json:"node"`             // the manager whose folder this is
	Autolock bool      `json:"autolock"`
	Nodes    []Node    `json:"nodes"` // empty in a survivor's copy: with no leader, nothing lists them
}

// Node is a node of the swarm, with its machine.
type Node struct {
	fleet.Voter
	Role         fleet.Role `json:"role"`
	Reachability string     `json:"reachability,omitempty"` // only of a member of raft
}

var reachabilities = map[fleet.RaftState]string{fleet.RaftUnclear: "unknown", fleet.RaftUnreachable: "unreachable", fleet.RaftReachable: "reachable"}

func describeNodes(nodes []fleet.Node) (described []Node) {
	for _, node := range fleet.WithTrueReachability(nodes) {
		voter := node.Voter()
		voter.Candidate = false
		described = append(described, Node{Voter: voter, Role: node.Role, Reachability: reachabilities[node.Raft]})
	}
	return described
}

// Voters gives the members of raft.
func (m *Manifest) Voters() (voters []fleet.Voter) {
	for i := range m.Nodes {
		if m.Nodes[i].Reachability != "" {
			voters = append(voters, m.Nodes[i].Voter)
		}
	}
	return voters
}

// ShowsReachable reports whether a manager was in touch with the leader, and so had current data.
func (m *Manifest) ShowsReachable(nodeID string) bool {
	for i := range m.Nodes {
		if m.Nodes[i].Node == nodeID {
			return m.Nodes[i].Reachability == reachabilities[fleet.RaftReachable]
		}
	}
	return false
}
