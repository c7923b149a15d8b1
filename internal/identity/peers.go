package identity

import (
	"iter"
	"net/netip"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// nodeIndex finds the nodes that are on no machine that still exists, and so may be on any.
type nodeIndex struct {
	byName    map[string][]*Binding
	byAddress map[netip.Addr][]*Binding
	liveIn    map[string][]*Binding // by the id of a group that they may be from
}

func (s *Swarm) unplaced() *nodeIndex {
	if s.nodes != nil {
		return s.nodes
	}
	s.nodes = &nodeIndex{byName: map[string][]*Binding{}, byAddress: map[netip.Addr][]*Binding{}, liveIn: map[string][]*Binding{}}
	s.each(func(b *Binding) {
		carriesListedID := b.Match == fleet.ByAdoption && b.machine != nil && b.Machine.State != fleet.Gone
		if carriesListedID || b.OnMachine() && b.Machine.State.Exists() {
			return
		}
		unread := b.Machine.State == fleet.CannotTell && b.Match != fleet.ByAdoption
		s.nodes.byName[b.name] = append(s.nodes.byName[b.name], b)
		s.nodes.byAddress[b.address] = append(s.nodes.byAddress[b.address], b)
		for _, id := range b.Groups {
			if b.Node.MayBeAlive() && (unread || b.Machine.State == fleet.Gone) {
				s.nodes.liveIn[id] = append(s.nodes.liveIn[id], b)
			}
		}
	})
	return s.nodes
}

// mayBeOn yields the nodes that are on a machine, or have its name or address, or those of its node.
// A host that joins again under another name, or through a load balancer, may have only the last.
func (s *Swarm) mayBeOn(m *machine) iter.Seq[*Binding] {
	lists := [][]*Binding{m.nodes}
	for _, name := range m.Hostnames {
		lists = append(lists, s.unplaced().byName[name])
	}
	for _, address := range m.Addresses {
		lists = append(lists, s.unplaced().byAddress[address])
	}
	if m.newest != nil {
		lists = append(lists, s.unplaced().byName[m.newest.name], s.unplaced().byAddress[m.newest.address])
	}
	return func(yield func(*Binding) bool) {
		for _, list := range lists {
			if slices.ContainsFunc(list, func(b *Binding) bool { return !yield(b) }) {
				return
			}
		}
	}
}

// Rival finds another node that may be the true one of this node's machine, and passes the test.
// That is one which may be on it and is alive, is newer or fits it better, or any other that is on it while this one is not Ready.
func (s *Swarm) Rival(b *Binding, test func(*fleet.Node) bool) *fleet.Node {
	if b.machine == nil {
		return nil
	}
	for other := range s.mayBeOn(b.machine) {
		if other == b {
			continue
		}
		competes := other.OnMachine() && other.machine == b.machine && b.Node.State != fleet.NodeReady
		fitsBetter := other.scoreFor(b.machine) > b.scoreFor(b.machine) && !other.sameHost(b)
		mayRunThere := other.Node.MayBeAlive() || other.Node.Joined.After(b.Node.Joined) || fitsBetter
		if (competes || mayRunThere) && test(other.Node) {
			return other.Node
		}
	}
	return nil
}

// Predecessor gives the last node that this node's host had before, if that is still in the swarm.
func (s *Swarm) Predecessor(b *Binding) (previous *fleet.Node) {
	for other := range s.mayBeOn(b.machine) {
		if other.Successor == b.Node && (previous == nil || other.Node.Joined.After(previous.Joined)) {
			previous = other.Node
		}
	}
	return previous
}

// MayHostLiveNode reports whether a live node could be on a member. Besides those that may be on it,
// that is any live node of its group that is on no machine, and joined after the member's own node did.
func (s *Swarm) MayHostLiveNode(member *fleet.Instance) bool {
	m := s.byID[member.ID]
	for b := range s.mayBeOn(m) {
		if b.Node.MayBeAlive() || b.Node.AwaitsRaft() { // until it is removed, it could still become a voter
			return true
		}
	}
	return slices.ContainsFunc(s.unplaced().liveIn[member.Group], func(b *Binding) bool {
		return m.newest == nil || b.Node.Joined.After(m.newest.Node.Joined)
	})
}
