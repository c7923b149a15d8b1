package identity

import (
	"net/netip"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/claim"
)

// Questions says what else the proofs need to know of one part of a cloud, once its groups have been listed.
type Questions struct{ swarm *Swarm }

// Ask takes evidence that has the one survey.
func Ask(evidence Evidence) Questions {
	s := &Swarm{Evidence: evidence}
	s.indexSurveys()
	return Questions{s}
}

// Machines gives the ids to look up: those of adopted nodes that are not listed, and those of Down nodes that are going,
// whose cause names a class. After a slow listing it gives all the machines of Down nodes, whose state may have changed since.
func (q Questions) Machines(slowListing bool) []fleet.Sought {
	s, asked := q.swarm, map[string]bool{}
	var sought []fleet.Sought
	for i := range s.Nodes {
		node, b := &s.Nodes[i], s.newBinding(&s.Nodes[i])
		age := s.Now.Sub(fleet.Later(node.Joined, s.ClockStepped))
		id, group := b.adoptedID, b.AdoptedFrom
		if group != nil && s.byID[id] == nil && !asked[id] {
			asked[id] = true
			sought = append(sought, fleet.Sought{ID: id, Name: node.Labels[fleet.LabelVM], Group: group.ID, Age: age})
		}
		if node.State != fleet.NodeDown {
			continue
		}
		for _, m := range append(s.lookalikes(&b), s.byID[id], s.byID[b.labelledID]) {
			needed := m != nil && (slowListing || m.State.Departed())
			if needed && !asked[m.ID] {
				asked[m.ID] = true
				sought = append(sought, fleet.Sought{ID: m.ID, Name: m.Name, Group: m.Group, Age: age})
			}
		}
	}
	return sought
}

// Addresses gives the addresses to ask about: those in the subnets that no listed machine has, of the nodes that may be the groups'.
// Those of Down nodes come first, for a provider that can name only so many holders.
func (q Questions) Addresses() []netip.Addr {
	s, asked := q.swarm, map[netip.Addr]bool{}
	var down, others []netip.Addr
	for i := range s.Nodes {
		b := s.newBinding(&s.Nodes[i])
		if asked[b.address] || !q.needsHolder(&b) {
			continue
		}
		asked[b.address] = true
		if b.Node.State == fleet.NodeDown {
			down = append(down, b.address)
		} else {
			others = append(others, b.address)
		}
	}
	return append(down, others...)
}

func (q Questions) needsHolder(b *Binding) bool {
	s := q.swarm
	adoptedHere := b.AdoptedFrom != nil
	if m := s.byID[b.adoptedID]; adoptedHere && m != nil && !m.State.Departed() {
		return false
	}
	if !slices.ContainsFunc(s.Groups, func(g *fleet.Group) bool { return g.InSubnets(b.address) }) {
		return false
	}
	lookalikes := s.lookalikes(b)
	if len(s.byAddress[b.address]) > 0 {
		return false
	}
	groups, _ := groupsOf(b.Node, s.Groups, s.Claims)
	return adoptedHere || len(lookalikes)+len(groups) > 0
}

// Bearing says, for each survey, whether a change in the node calls for a new reading of it.
func Bearing(node *fleet.Node, surveys []fleet.Survey) []bool {
	adoptedFrom, named := make([]bool, len(surveys)), make([]bool, len(surveys))
	for i := range surveys {
		// A survey with no group is a list of groups, which may show a new one.
		named[i] = len(surveys[i].Groups) == 0 && node.State == fleet.NodeDown
		for j := range surveys[i].Groups {
			group := &surveys[i].Groups[j]
			adoptedFrom[i] = adoptedFrom[i] || node.Adopted() && group.IsNamed(node.Labels[fleet.LabelGroup])
			// A Down node's disk may have been restored in any group that gives its name.
			if !node.Adopted() || node.State == fleet.NodeDown {
				named[i] = named[i] || givesName(group, node)
			}
		}
	}
	placed := slices.Contains(adoptedFrom, true) || node.State != fleet.NodeDown && slices.Contains(named, true)
	bears := make([]bool, len(surveys))
	for i := range bears {
		bears[i] = adoptedFrom[i] || named[i] || !placed
	}
	return bears
}

// givesName reports whether a machine of a group could have a node's hostname.
func givesName(group *fleet.Group, node *fleet.Node) bool {
	return namedLike(node, group) || claim.Set{group.UsualClaim}.Cover(node)
}
