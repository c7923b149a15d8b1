package identity

import (
	"fmt"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// keepForLookalike is the first veto. A Down node's disk may have been restored to a machine that has its name or address,
// and no node of its own. The node then takes that machine's state.
func (s *Swarm) keepForLookalike(b *Binding) {
	// A live manager can show Down, and must still be seen out of raft before its machine goes.
	runsOnIt := b.Node.MayBeAlive() && b.Machine.State == fleet.Terminating
	if b.Node.State == fleet.NodeReady || runsOnIt || !b.Machine.State.Departed() {
		return
	}
	var keeper *machine
	for _, m := range s.lookalikes(b) {
		if m.ID == b.Machine.ID || m.State == fleet.Gone {
			continue
		}
		b.HasLookalike = true
		if m.State.Departed() || m.hasOwnNodeBesides(b) {
			continue
		}
		if keeper == nil || m.keepsLongerThan(keeper) {
			keeper = m
		}
	}
	if keeper == nil {
		s.awaitUnreadNamesake(b)
		return
	}
	former, groups := b.Machine, b.Groups
	b.bind(keeper, fleet.Possible)
	b.Former, b.Successor = &former, nil
	b.Evidence = fmt.Sprintf("its own machine seems gone, but %s has its name or address and is %s", keeper.Name, keeper.State)
	b.Groups = append(b.Groups, slices.DeleteFunc(groups, func(id string) bool { return id == keeper.Group })...)
	if keeper.Group == "" && !b.Node.Adopted() {
		// Nothing ever tied it to a group, so it may as well be that outside machine's, which is not ours to call failed.
		b.cannotTell(b.Evidence + ", outside the configured groups")
	}
}

// keepsLongerThan prefers a machine that is not running, and then the later start, from which a grace runs.
func (m *machine) keepsLongerThan(other *machine) bool {
	if m.State != fleet.Running || other.State != fleet.Running {
		return m.State != fleet.Running
	}
	return m.LastBoot().After(other.LastBoot())
}

// awaitUnreadNamesake keeps a node while a group that gives such names cannot be read, and so may have that machine.
func (s *Swarm) awaitUnreadNamesake(b *Binding) {
	for _, group := range s.Groups {
		if group.Unread() && givesName(group, b.Node) && !s.hasGroupOf(s.surveyOf[group.ID], b) {
			b.cannotTell(fmt.Sprintf("%s, but %s cannot be read, and may have a machine of its name", b.Evidence, group.Name))
			return
		}
	}
}

// hasOwnNodeBesides does not count a node that fits the machine only within the clocks' slack, and may be from an earlier one.
// Nor does it count one that lacks the machine's address while the Down node has it, since a worker chooses its own name.
func (m *machine) hasOwnNodeBesides(down *Binding) bool {
	if m.newest == nil || m.holds(down.address) && !m.holds(m.newest.address) {
		return false
	}
	return m.newest.score == carriesID || !m.newest.Node.Joined.Before(m.Created)
}

// doubtAbsences is the second veto. In the wrong account, subscription or network, every machine is absent.
// Two things give that away: a live node that the proofs call gone, and a group whose machines are all strangers to this swarm.
func (s *Swarm) doubtAbsences() {
	doubts := map[string]string{} // by group id
	for _, group := range s.Groups {
		if stranger := s.strangerIn(group); stranger != nil {
			doubts[group.ID] = fmt.Sprintf("no machine of %s is in this swarm, not even %s, so this may be the wrong account or group", group.Name, stranger.Name)
		}
	}
	s.each(func(b *Binding) {
		seemsGone := b.isAbsent() || b.unexplained
		if !seemsGone || !b.Node.MayBeAlive() || b.Node.Raft == fleet.RaftUnreachable {
			return
		}
		why := fmt.Sprintf("%s seems gone too, and is not Down, so this may be the wrong account or network; "+
			"if that lasts, check the settings, and release or retire that node", b.Node.DisplayName())
		for _, id := range b.Groups {
			for _, doubted := range s.listedWith(s.ByID[id]) {
				doubts[doubted.ID] = max(doubts[doubted.ID], why) // whichever node comes first, the reason is the same
			}
		}
	})
	if len(doubts) == 0 {
		return
	}
	s.each(func(b *Binding) {
		at := slices.IndexFunc(b.Groups, func(id string) bool { return doubts[id] != "" })
		switch {
		case !b.isAbsent() || at < 0:
		case s.ByID[b.Groups[at]].Missing:
			b.cannotTell(s.ByID[b.Groups[at]].Err.Error())
		case !b.Node.MayBeAlive(): // nothing is done to a live one, and it must not count toward the quorum
			b.cannotTell(b.Evidence + ", but " + doubts[b.Groups[at]])
		}
	})
}

func (b *Binding) isAbsent() bool { return b.Machine.State == fleet.Gone && b.Machine.NotFound }

// listedWith gives the groups that a doubt of this one extends to.
func (s *Swarm) listedWith(group *fleet.Group) []fleet.Group {
	if survey := s.surveyOf[group.ID]; survey.OneProject {
		return survey.Groups
	}
	return []fleet.Group{*group}
}

// strangerIn gives a long-running member of a group of which no member has a node, or nil.
func (s *Swarm) strangerIn(group *fleet.Group) (stranger *fleet.Instance) {
	survey := s.surveyOf[group.ID]
	for _, m := range s.machines {
		if inProject := survey.OneProject && m.survey == survey; m.Group != group.ID && !inProject {
			continue
		}
		if len(m.nodes) > 0 {
			return nil
		}
		if m.State == fleet.Running && s.Now.Sub(m.Created) > joinWindow {
			stranger = m.Instance
		}
	}
	return stranger
}

// accountForMembers is the third veto. A claimed name says nothing of the machine, and the node may have shown the address
// of a gateway that has gone since. So it stays while some member could be its own.
func (s *Swarm) accountForMembers(b *Binding) {
	if !b.claimed || b.Match != fleet.Presumed || b.Node.State != fleet.NodeDown {
		return
	}
	if s.vacant == nil {
		s.vacant = slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool {
			return m.Group == "" || m.State.Departed() || len(m.nodes) > 0
		})
		slices.SortStableFunc(s.vacant, func(a, b *machine) int { return a.Created.Compare(b.Created) })
	}
	// A step of the engine's clock makes every machine seem newer than the nodes that joined before it.
	joinedBy := fleet.Later(b.Node.Joined, s.ClockStepped).Add(clockSlack)
	if b.isAbsent() && len(s.vacant) > 0 && !s.vacant[0].Created.After(joinedBy) {
		b.cannotTell(fmt.Sprintf("%s, but %s has no node, and could be its machine", b.Evidence, s.vacant[0].Name))
	}
}
