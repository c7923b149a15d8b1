package identity

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/claim"
)

// proveByID is the first proof: what the cloud says of the id that an adopted node carries.
func (s *Swarm) proveByID(b *Binding) {
	id, group := b.adoptedID, b.AdoptedFrom
	answer, answered := s.surveyOf[group.ID].Sought[id]
	m := s.byID[id]
	if m != nil {
		m.noteFit(b, carriesID)
		m.noteID(b)
		b.bind(m, fleet.ByAdoption)
	} else {
		b.Machine = fleet.Instance{ID: id, Name: cmp.Or(b.Node.Labels[fleet.LabelVM], id)}
	}
	b.Match = fleet.ByAdoption
	b.Groups = append(b.Groups[:0], group.ID)
	inAnotherGroup := m != nil && m.Group != "" && m.Group != group.ID
	if inAnotherGroup { // it counts toward that one's brake too
		b.Groups = append(b.Groups, m.Group)
	}
	// Azure looks for a VM only in its old resource group.
	onlyMoved := inAnotherGroup && answer.NotFound

	switch {
	case m == nil && group.Unread():
		b.cannotTell(group.Err.Error())
	case answered && answer.State == fleet.Gone && !onlyMoved: // another part's listing may be older
		b.Machine.State, b.Machine.NotFound, b.Machine.Cause = fleet.Gone, answer.NotFound, answer.Cause
		b.Evidence = b.Machine.Name + " is gone"
		if answer.NotFound {
			s.weighNotFound(b, group)
		}
	case m == nil && group.Missing:
		b.cannotTell(group.Err.Error())
	case m == nil:
		b.cannotTell("the cloud did not say what has become of " + b.Machine.Name)
	case m.State == fleet.CannotTell:
		b.cannotTell(fmt.Sprintf("%s lists %s, but the cloud does not show its state", group.Name, m.Name))
	case m.Group != group.ID && m.State.Exists():
		b.Evidence += ", though it has left the group"
	}
}

// weighNotFound withdraws a "not found" that is no proof.
func (s *Swarm) weighNotFound(b *Binding, group *fleet.Group) {
	b.Evidence = "the cloud has no machine " + b.Machine.Name
	if s.tooNew(b, group) {
		return
	}
	if !group.InSubnets(b.address) {
		return
	}
	// A VM that was moved to another resource group is not found in its old one, and keeps its address.
	s.lookalikes(b)
	if slices.ContainsFunc(s.byAddress[b.address], func(m *machine) bool { return m.Group != "" }) {
		return
	}
	holder := s.holder(b, group)
	if holder.Kind == fleet.HeldByMachine && isOlder(&holder.Machine, b.Node) {
		b.cannotTell(fmt.Sprintf("%s, but it may only have been moved: %s has its address", b.Evidence, holder.Machine.Name))
	}
}

// tooNew withdraws an absence for a node whose machine the cloud may not show yet.
func (s *Swarm) tooNew(b *Binding, group *fleet.Group) bool {
	if group.Lag == 0 || group.ReadBegan.Sub(fleet.Later(b.Node.Joined, s.ClockStepped)) > group.Lag {
		return false
	}
	b.cannotTell("it has only just joined, and the cloud may not show its machine yet")
	return true
}

// holder says what has a node's address in a group's network. Of several machines, an older one counts.
func (s *Swarm) holder(b *Binding, group *fleet.Group) fleet.Holder {
	holder, answered := s.surveyOf[group.ID].Holders[b.address]
	if answered {
		return holder
	}
	holder.Detail = "the cloud was not asked"
	for _, m := range s.byAddress[b.address] {
		if holder.Kind != fleet.HeldByMachine || isOlder(m.Instance, b.Node) {
			holder = fleet.Holder{Kind: fleet.HeldByMachine, Machine: *m.Instance}
		}
	}
	return holder
}

// proveByAddress is the second proof, for a node that is on no machine: its address is free, or has gone to a newer machine.
func (s *Swarm) proveByAddress(b *Binding) {
	if b.Match != fleet.NoMatch {
		return
	}
	groups, claimed := groupsOf(b.Node, s.Groups, s.Claims)
	homes := slices.DeleteFunc(slices.Clone(groups), func(g *fleet.Group) bool { return !g.InSubnets(b.address) })
	if s.keepForOlderMachine(b) && len(b.Groups) > 0 || len(groups) == 0 {
		return
	}
	if len(homes) > 0 {
		groups = homes
	}
	var names []string
	for _, group := range groups {
		b.Groups = append(b.Groups, group.ID)
		names = append(names, group.Name)
	}
	if b.Match == fleet.Possible {
		return
	}
	b.Match, b.claimed = fleet.Presumed, claimed
	switch {
	case s.unread != nil:
		b.cannotTell(s.unread.Err.Error())
	case len(homes) == 0:
		b.cannotTell(whyNotInSubnets(b.address, groups))
	default:
		s.askHomes(b, homes)
	}
	basis := "named like a member of"
	if claimed {
		basis = "claimed to be from"
	}
	b.Evidence = fmt.Sprintf("it is %s %s; %s", basis, strings.Join(names, " or "), b.Evidence)
}

// keepForOlderMachine binds a node to a machine that it may be on. One with both its name and its address comes first.
func (s *Swarm) keepForOlderMachine(b *Binding) bool {
	older := slices.DeleteFunc(slices.Clone(s.lookalikes(b)), func(m *machine) bool { return !isOlder(m.Instance, b.Node) })
	if len(older) == 0 {
		return false
	}
	b.bindAsPossible(slices.MaxFunc(older, func(one, other *machine) int { return b.scoreFor(one) - b.scoreFor(other) }))
	for _, m := range older { // it counts toward the brake of each group that it may be in
		if m.Group != "" && !slices.Contains(b.Groups, m.Group) {
			b.Groups = append(b.Groups, m.Group)
		}
	}
	return true
}

func (s *Swarm) askHomes(b *Binding, homes []*fleet.Group) {
	for _, group := range homes {
		switch holder := s.holder(b, group); {
		case holder.Kind == fleet.HeldByNothing:
			b.Evidence = fmt.Sprintf("nothing has its address, %s", b.address)
		case holder.Kind == fleet.HeldByMachine && !isOlder(&holder.Machine, b.Node):
			b.Evidence = fmt.Sprintf("its address, %s, has gone to the newer machine %s", b.address, holder.Machine.Name)
		case holder.Kind == fleet.HolderUnknown:
			b.cannotTell(fmt.Sprintf("it is not known what has its address, %s: %s", b.address, holder.Detail))
			return
		default:
			b.cannotTell(fmt.Sprintf("%s has its address, %s", cmp.Or(holder.Machine.Name, holder.Detail), b.address))
			return
		}
		if s.tooNew(b, group) {
			return
		}
	}
	b.Machine = fleet.Instance{State: fleet.Gone, NotFound: true}
}

func whyNotInSubnets(address netip.Addr, groups []*fleet.Group) string {
	for _, group := range groups {
		if err := cmp.Or(group.NetworkErr, group.Err); err != nil {
			return err.Error()
		}
	}
	if !address.IsValid() {
		return "it has no address to look for"
	}
	return fmt.Sprintf("its address, %s, is outside the subnets, so nothing can show that its machine is gone", address)
}

// groupsOf gives the groups whose members a node is named like, or else all of them if a claim fits it.
func groupsOf(node *fleet.Node, groups []*fleet.Group, claims claim.Set) (from []*fleet.Group, claimed bool) {
	if node.Labels[fleet.LabelForeign] != "" {
		return nil, false
	}
	for _, group := range groups {
		if namedLike(node, group) {
			from = append(from, group)
		}
	}
	if len(from) == 0 && claims.Cover(node) {
		return groups, true
	}
	return from, false
}

func namedLike(node *fleet.Node, group *fleet.Group) bool {
	if group.HostnamesAreCloudWide && !group.InSubnets(node.Address()) {
		return false
	}
	// Through NAT, a host of another network shows an address of ours, while its name spells its own.
	if digits, found := strings.CutPrefix(node.ShortName(), "ip-"); found {
		if spelt, err := netip.ParseAddr(strings.ReplaceAll(digits, "-", ".")); err == nil && spelt != node.Address() {
			return false
		}
	}
	return claim.Set(group.Hostnames).Cover(node)
}
