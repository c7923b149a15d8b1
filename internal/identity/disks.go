package identity

import (
	"fmt"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// A node lives on its disk, and an operator can restore or move that to another machine.

// matchRestoredDisk looks for the machine that a Ready node runs on, whose own is gone.
func (s *Swarm) matchRestoredDisk(b *Binding) {
	if b.Node.State != fleet.NodeReady || b.Machine.State != fleet.Gone {
		return
	}
	labelled := s.labelledMember(b)
	targets := slices.DeleteFunc(slices.Clone(s.lookalikes(b)), func(m *machine) bool {
		// A node that died with its machine shows Ready for a while yet, also beside a replacement that has its name and address.
		outlivedIt := s.Now.Sub(m.Created) > HeartbeatLag || b.Node.Updated.Sub(m.Created) > fleet.WriteLag
		return !outlivedIt || m.State != fleet.Running || m.isTakenFrom(b)
	})
	if len(targets) == 0 {
		return
	}
	m, groups := targets[0], b.Groups
	certain := m == labelled || m.bears(b.name) && m.holds(b.address)
	if len(targets) == 1 && certain && m.Group != "" {
		b.bind(m, fleet.ByName)
	} else if certain || b.Node.Adopted() {
		// Two sets can give the same names, so a name alone says nothing of a group other than the machine's own.
		inOwnGroup := slices.ContainsFunc(targets, func(m *machine) bool { return slices.Contains(groups, m.Group) })
		b.unexplained = b.isAbsent() && !certain && !inOwnGroup
		b.bindAsPossible(m)
		b.Groups = groups
	}
}

// doubtMovedDisk withdraws an adoption whose node now has another machine's name and address, though its own machine still exists.
// Its disk was moved, or its labels were copied, and a delete or a reimage would hit the wrong one.
func (s *Swarm) doubtMovedDisk(b *Binding) {
	own := b.machine
	if b.Match != fleet.ByAdoption || own == nil || own.holds(b.address) {
		return
	}
	wouldBeDrained := b.Machine.State == fleet.Terminating && b.Node.MayBeAlive()
	if !b.Machine.State.Exists() && !wouldBeDrained {
		return
	}
	for _, m := range s.lookalikes(b) {
		if m.holds(b.address) && m.bears(b.name) {
			groups := b.Groups
			b.bind(m, fleet.Possible)
			b.Groups = groups
			b.cannotTell(fmt.Sprintf("it was adopted on %s, but has the name and address of %s; if its disk was moved, it is adopted again once %[1]s is deleted",
				own.Name, m.Name))
		}
	}
}

// isTakenFrom reports whether another node has the better right to a machine. A namesake from another address has not.
func (m *machine) isTakenFrom(b *Binding) bool {
	carried := m.best != nil && m.best.score == carriesID
	fitsBetter := m.best != nil && m.holds(b.address) && !m.holds(m.best.address)
	contested := m.live > 0 && (len(m.nodes) > 0 || !fitsBetter)
	return contested || carried || m.hasOwnNodeBesides(b)
}
