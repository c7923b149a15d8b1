package identity

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// accountForMembers withdraws a cloud's word that a node is in none of its machines, where the node's name identifies no machine
// and some member could be its own. A node behind a load balancer shows the balancer's address, and a stopped VM may report no hostname.
func (s *Swarm) accountForMembers() (withdrawn bool) {
	vacant := map[string][]fleet.Instance{} // by group id: the members that no live node matches
	for i := range s.Bindings {
		b := &s.Bindings[i]
		for _, id := range b.groupsToAccountFor {
			if _, known := vacant[id]; !known && s.ByID[id] != nil {
				vacant[id] = slices.DeleteFunc(slices.Clone(s.ByID[id].Instances), s.isGoingOrInUse)
			}
			if at := slices.IndexFunc(vacant[id], b.couldBeOn); at >= 0 && b.Machine.State != fleet.CannotTell {
				b.Machine.State, withdrawn = fleet.CannotTell, true
				b.Evidence = fmt.Sprintf("%s is matched to no other node, and could be its machine", vacant[id][at].Name)
			}
		}
	}
	return withdrawn
}

func (s *Swarm) isGoingOrInUse(member fleet.Instance) bool {
	return member.State.Departed() || slices.ContainsFunc(s.byMachine[member.ID], func(at int) bool {
		return s.Bindings[at].Machine.ID == member.ID && s.Bindings[at].Node.MayBeAlive()
	})
}

// couldBeOn does not count a Down node that joined before this one: it may be the same machine's earlier node.
// No host joins twice within a second, so such nodes are two machines'.
func (b *Binding) couldBeOn(member fleet.Instance) bool {
	occupies := func(p Peer) bool { return p.Matched && p.Node.Joined.Add(time.Second).After(b.Node.Joined) }
	return CouldHost(member.Created, b.Node) && b.peerOn(member.ID, occupies) == nil
}
