package identity

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// clockSlack is how long after a node joined its own machine may seem to have been created.
	clockSlack = time.Minute
	// joinWindow is how soon after its machine came up a node must have joined for the time to agree.
	joinWindow = 30 * time.Minute
	// HeartbeatLag is how long the swarm may take to see that a node has died.
	HeartbeatLag = time.Minute
)

// A node's score is how many of its name, its address and its time agree with a machine. An id outranks all three.
const (
	enough    = 2
	carriesID = 4
)

func (s *Swarm) noteEngineLabel(b *Binding) {
	if b.labelledID != "" && b.Node.MayBeAlive() {
		s.engineLabels[b.labelledID]++
	}
}

// match finds the one machine that a node fits. yieldToRival then checks that the machine fits only that node.
func (s *Swarm) match(b *Binding) {
	if b.AdoptedFrom != nil {
		s.proveByID(b)
		return
	}
	var fitting []*machine
	for _, m := range s.lookalikes(b) {
		switch score := b.scoreFor(m); {
		case score < enough:
		case !s.addressRulesOut(b, m):
			fitting = append(fitting, m)
			m.noteFit(b, score)
		case b.Node.MayBeAlive() && s.addressIsHeldBy(b, fleet.HeldByNothing):
			m.live++ // the machine may have gone while the cloud was being read, which gives it to no namesake
		}
	}
	labelled := s.labelledMember(b)
	switch {
	case labelled != nil && !slices.ContainsFunc(fitting, func(m *machine) bool { return m != labelled }):
		if len(fitting) == 0 {
			labelled.noteFit(b, carriesID)
		}
		labelled.noteID(b)
		b.bind(labelled, fleet.ByEngineLabel)
	case len(fitting) != 1 || b.cannotRunOn(fitting[0]):
	case !fitting[0].holds(b.address) && (labelled != nil || !s.nothingIsUnread(b, fitting[0])):
	case fitting[0].bears(b.name):
		b.bind(fitting[0], fleet.ByName)
	default:
		b.bind(fitting[0], fleet.ByAddress)
	}
}

// scoreFor is zero for a machine that is newer than the node. Names and addresses are used again, so that is another machine.
func (b *Binding) scoreFor(m *machine) (score int) {
	if !isOlder(m.Instance, b.Node) {
		return 0
	}
	for _, agrees := range [...]bool{m.bears(b.name), m.holds(b.address), b.joinedSoonAfter(m.Created) || b.joinedSoonAfter(m.Started)} {
		if agrees {
			score++
		}
	}
	return score
}

// isOlder takes a machine whose age is not known for an old one.
func isOlder(m *fleet.Instance, node *fleet.Node) bool {
	return !m.Created.After(node.Joined.Add(clockSlack))
}

func (b *Binding) joinedSoonAfter(boot time.Time) bool {
	gap := b.Node.Joined.Sub(boot)
	return gap >= -clockSlack && gap <= joinWindow
}

// cannotRunOn keeps a live node off a stopped machine, whose hostname or id it may only have from that machine's image.
// A machine on its way into a warm pool counts as stopped, but runs until its notice is answered.
func (b *Binding) cannotRunOn(m *machine) bool {
	return b.Node.MayBeAlive() && m.State == fleet.Stopped && m.Notice == ""
}

// labelledMember gives the member that a node's engine label names. A label that two live nodes carry came with an image.
func (s *Swarm) labelledMember(b *Binding) *machine {
	m := s.byID[b.labelledID]
	if m == nil || m.Group == "" {
		return nil
	}
	if s.engineLabels[m.ID] > 1 || b.cannotRunOn(m) {
		return nil
	}
	return m
}

// addressRulesOut reports whether a node's address shows that it is not on a machine: another one has it, or nothing does.
// A node that connects through NAT or a load balancer shows an address that is outside the subnets, or is no machine's.
func (s *Swarm) addressRulesOut(b *Binding, m *machine) bool {
	if m.holds(b.address) {
		return slices.ContainsFunc(s.byAddress[b.address], func(other *machine) bool { return other != m && !other.State.Departed() })
	}
	return len(s.byAddress[b.address]) > 0 || s.addressIsHeldBy(b, fleet.HeldByMachine) || s.addressIsHeldBy(b, fleet.HeldByNothing)
}

func (s *Swarm) addressIsHeldBy(b *Binding, kind fleet.HolderKind) bool {
	return slices.ContainsFunc(s.Surveys, func(survey fleet.Survey) bool { return survey.Holders[b.address].Kind == kind })
}

// nothingIsUnread reports whether a match by name and time has met every machine that could tell against it.
// A group that was not read may give the same names.
func (s *Swarm) nothingIsUnread(b *Binding, m *machine) bool {
	if group := s.ByID[m.Group]; group != nil && group.InSubnets(b.address) {
		if _, answered := s.surveyOf[group.ID].Holders[b.address]; !answered {
			return false
		}
	}
	return s.unread == nil
}

func (m *machine) noteFit(b *Binding, score int) {
	b.score = max(b.score, score)
	if b.Node.MayBeAlive() {
		m.live++
	}
	m.rank(b)
}

func (m *machine) noteID(b *Binding) {
	b.score = carriesID
	if b.Node.MayBeAlive() {
		m.liveWithID++
	}
	m.rank(b)
}

func (m *machine) rank(b *Binding) {
	if m.best == nil || b.score > m.best.score {
		m.best = b
	} else if b.score == m.best.score && b.Node.Joined.After(m.best.Node.Joined) {
		m.best = b
	}
}

func (b *Binding) bind(m *machine, match fleet.Match) {
	b.machine = m
	b.Finding = fleet.Finding{Match: match, Machine: *m.Instance, Evidence: m.Name + " is " + m.State.String()}
	if m.Group != "" {
		b.Groups = []string{m.Group}
	}
}

// yieldToRival takes a node off a machine that another node fits too. A worker chooses its own hostname,
// and a host that connects through a member shows that member's address, so one of the two may be from elsewhere.
func (s *Swarm) yieldToRival(b *Binding) {
	m := b.machine
	if m == nil {
		return
	}
	if b.Match != fleet.ByAdoption && b.hasRivalOn(m) {
		b.bindAsPossible(m)
		return
	}
	m.add(b)
}

func (b *Binding) hasRivalOn(m *machine) bool {
	others := m.live
	if b.Match == fleet.ByEngineLabel {
		others = m.liveWithID
	}
	if b.Node.MayBeAlive() {
		others--
	}
	// A machine's own node may only be rebooting, and does not lose it to one that fits it less well.
	return others > 0 || m.best.score > b.score && !b.sameHost(m.best)
}

func (m *machine) add(b *Binding) {
	m.nodes = append(m.nodes, b)
	if m.newest == nil || b.Node.Joined.After(m.newest.Node.Joined) {
		m.newest = b
	}
	if b.Node.State == fleet.NodeReady && (m.newestReady == nil || b.Node.Joined.After(m.newestReady.Node.Joined)) {
		m.newestReady = b
	}
}

// sameHost reports whether two nodes of one machine are certainly an earlier and a later node of the same host.
func (b *Binding) sameHost(other *Binding) bool {
	bothCarryID := b.score == carriesID && other.score == carriesID
	sameAddress := b.address.IsValid() && b.address == other.address
	return sameAddress && (b.name == other.name || bothCarryID)
}

// bindAsPossible ties a node to a machine that it may be on, which keeps it.
func (b *Binding) bindAsPossible(m *machine) {
	b.bind(m, fleet.Possible)
	b.cannotTell(fmt.Sprintf("it has the name or the address of %s, but that does not show that it runs there; the engine label %s would",
		m.Name, fleet.LabelInstance))
}

// findSuccessor notes that a Down node's host has joined again.
func (s *Swarm) findSuccessor(b *Binding) {
	if b.Node.State != fleet.NodeDown || b.machine == nil {
		return
	}
	next := b.machine.newestReady
	if next == nil || !next.Node.Joined.After(b.Node.Joined) || !b.sameHost(next) {
		return
	}
	if b.Match == fleet.Possible {
		b.bind(b.machine, fleet.Possible)
	}
	if b.Machine.State != fleet.CannotTell {
		b.Successor = next.Node
	}
}
