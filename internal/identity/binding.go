// Package identity answers one question for each node: which machine is it on?
//
// A provider uses Index to find a node's candidates in its own cloud. Resolve then weighs what all of them found,
// and the nodes against each other. Its bindings are final: policy reads them, and never changes one.
package identity

import (
	"net/netip"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Kind says how far a binding can be trusted.
type Kind int

// The kinds of binding. The zero value matches nothing, and so removes nothing.
const (
	None      Kind = iota
	Ambiguous      // the evidence fits more than one machine, or the machine more than one node
	Presumed       // it looks like a group's member, and no machine matches it
	Moved          // its own machine is gone, and its disk may now be on one that has its name or address
	Inferred       // by name or address
	Proven         // by an id that is never reused: an engine label, or an adoption, which records what was inferred while it was Ready
)

// Binding ties a node to a machine. Where it is Ambiguous, Machine is only the best candidate.
type Binding struct {
	fleet.Finding
	Kind  Kind
	Node  *fleet.Node  // with the reachability of a dead seat corrected
	Group *fleet.Group // nil if it is in no configured group
	// Contradicted says that the node is Ready, though the cloud has no machine for it.
	Contradicted bool

	groupsToAccountFor []string   // the groups that it may be from, and in which its name identifies no machine
	address            netip.Addr // unset if it cannot tell one machine from another
	swarm              *Swarm
}

// Peer is another node, as one binding sees it.
type Peer struct {
	*Binding
	Matched                       bool // a provider tied it to that very machine; otherwise it only may be there
	Alive, Newer, Adopted         bool
	SameAddress, DifferentAddress bool // both are false where either address says nothing
	SameName                      bool
}

// Peer finds another node that is, or may be, on the binding's machine, and passes the test.
func (b *Binding) Peer(test func(Peer) bool) *fleet.Node { return b.peerOn(b.Machine.ID, test) }

func (b *Binding) peerOn(instanceID string, test func(Peer) bool) *fleet.Node {
	for _, at := range b.swarm.byMachine[instanceID] {
		if other := &b.swarm.Bindings[at]; other.Node != b.Node && test(b.see(other, instanceID)) {
			return other.Node
		}
	}
	return nil
}

// Namesake finds another node that shows this one's name or address, whatever it matches, and passes the test.
func (b *Binding) Namesake(test func(Peer) bool) *fleet.Node {
	for i := range b.swarm.Bindings {
		other := b.see(&b.swarm.Bindings[i], b.Machine.ID)
		alike := other.SameName || b.Node.Address().IsValid() && other.Node.Address() == b.Node.Address()
		if alike && other.Node != b.Node && test(other) {
			return other.Node
		}
	}
	return nil
}

// SharesAddress finds another live node whose connection comes from the same address, whatever it matches.
func (b *Binding) SharesAddress() *fleet.Node {
	if b.swarm.liveAt == nil {
		b.swarm.liveAt = map[netip.Addr][]int{}
		for i := range b.swarm.Bindings {
			if node := b.swarm.Bindings[i].Node; node.MayBeAlive() {
				b.swarm.liveAt[node.Addr] = append(b.swarm.liveAt[node.Addr], i)
			}
		}
	}
	for _, at := range b.swarm.liveAt[b.Node.Addr] {
		if other := b.swarm.Bindings[at].Node; other != b.Node {
			return other
		}
	}
	return nil
}

func (b *Binding) see(other *Binding, instanceID string) Peer {
	bothKnown := b.address.IsValid() && other.address.IsValid()
	return Peer{
		Binding: other, Matched: other.Machine.ID == instanceID && other.Kind != Moved,
		Alive: other.Node.MayBeAlive(), Newer: other.Node.Joined.After(b.Node.Joined), Adopted: other.Node.Adopted(),
		SameAddress: bothKnown && b.address == other.address, DifferentAddress: bothKnown && b.address != other.address,
		SameName: b.Node.ShortName() == other.Node.ShortName(),
	}
}

// SameHost reports whether a peer is an earlier or a later node of the same host. A name can be borrowed, so the address
// must agree too; and an address can be a gateway's, so where that is all that either match rests on, the name must agree.
func (b *Binding) SameHost(p Peer) bool {
	notJustAGateway := p.SameName || min(b.Match, p.Match) > fleet.ByAddress
	return p.Matched && p.SameAddress && notJustAGateway
}

// MayBeFromAnotherGroup reports whether only a name ties the node to its machine, and a second group gives that name too.
// The machine's own group is the first of Groups, and the others are those in which the node's machine may since have been deleted.
func (b *Binding) MayBeFromAnotherGroup() bool { return b.Kind == Inferred && len(b.Groups) > 1 }

// MayBeOnAnEarlierMachine reports whether only a name or an address ties the node to a machine that seems to have been
// created just after it joined. Either the clocks differ, or its own machine was replaced at once.
func (b *Binding) MayBeOnAnEarlierMachine() bool {
	return b.Kind == Inferred && b.Machine.Created.After(b.Node.Joined)
}

// PossibleGroups lists the groups that the node may be in. It is one, unless its machine is in doubt.
func (b *Binding) PossibleGroups() []string {
	if b.Kind == Moved || b.Machine.State == fleet.CannotTell {
		return b.Groups
	}
	return b.Groups[:min(len(b.Groups), 1)]
}
