package fleet

import (
	"net/netip"
	"time"
)

// LabelRestored marks the node that a backup was restored as. It has the id of a manager whose machine is gone.
const LabelRestored = "nodekeeper.restored"

// Voter is a member of raft, with what the proof by id needs to know of its machine.
type Voter struct {
	Node     string    `json:"node"`
	Address  string    `json:"address,omitempty"` // with the port
	Hostname string    `json:"hostname,omitempty"`
	Joined   time.Time `json:"joined,omitzero"`
	Instance string    `json:"instance,omitempty"` // empty if the node was not adopted
	VM       string    `json:"vm,omitempty"`
	Group    string    `json:"group,omitempty"`
	// Candidate says that it is not in raft, but may enter it at any moment.
	Candidate bool `json:"candidate,omitempty"`
}

// RaftPort is the port on which managers listen, unless they were told otherwise.
const RaftPort = 2377

// Voter describes the node as a member of raft, or as a candidate if it is none.
func (n *Node) Voter() Voter {
	adoption, _ := n.Adoption()
	voter := Voter{
		Node:      n.ID,
		Hostname:  n.Hostname,
		Joined:    n.Joined.UTC().Truncate(time.Second),
		Instance:  adoption.Instance,
		VM:        adoption.VM,
		Group:     adoption.Group,
		Candidate: !n.InRaft(),
	}
	switch {
	case n.RaftAddr.IsValid() && !n.RaftAddr.IsUnspecified():
		voter.Address = netip.AddrPortFrom(n.RaftAddr, n.RaftPort).String()
	case n.Address().IsValid():
		voter.Address = netip.AddrPortFrom(n.Address(), RaftPort).String()
	}
	return voter
}

// Recovery is the record, kept in the swarm, of the last time that it was recovered.
type Recovery struct {
	Generation int       `json:"generation"`
	Restored   time.Time `json:"restored,omitzero"`   // when a backup was last restored, if one ever was
	HeldUntil  time.Time `json:"held_until,omitzero"` // until then, no failed node is removed or repaired
}

// SwarmFolder is what an engine's swarm folder holds. It can be read with no leader, and with no swarm running.
type SwarmFolder struct {
	ClusterID, NodeID string // from the node's certificate; empty if there is none
	HasRaft           bool   // it holds a manager's copy of the swarm
	Autolock          bool   // that copy is encrypted with the swarm's unlock key
}

// Object is one object in a store, named from the store's prefix.
type Object struct {
	Name  string
	Bytes int64
}
