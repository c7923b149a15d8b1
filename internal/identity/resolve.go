package identity

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Swarm is the identity of every node.
type Swarm struct {
	Bindings []Binding      // in the order of the nodes
	Groups   []*fleet.Group // in the order of the surveys
	ByID     map[string]*fleet.Group
	Deleted  map[string]bool // the ids of the groups that are missing because they were deleted, not mistyped
	Unread   *fleet.Group    // the first group that could not be read

	clock             Clock
	byMachine         map[string][]int     // by instance id: the nodes that match it, or may be on it
	liveWithNoMachine map[string][]int     // by group id: the live nodes that have no machine to themselves
	liveAt            map[netip.Addr][]int // filled on demand
}

// Clock is the engine's clock, which stamps the nodes.
type Clock struct {
	Now time.Time
	// SteppedFrom is what it showed before it last jumped forward, if it was seen to.
	SteppedFrom time.Time
}

// Resolve binds each node. Neither the order of the nodes nor their ids change a binding.
func Resolve(nodes []fleet.Node, surveys []fleet.Survey, clock Clock) *Swarm {
	s := &Swarm{Bindings: make([]Binding, len(nodes)), ByID: map[string]*fleet.Group{}, Deleted: map[string]bool{}, clock: clock}

	for _, survey := range surveys {
		for i := range survey.Groups {
			s.Groups, s.ByID[survey.Groups[i].ID] = append(s.Groups, &survey.Groups[i]), &survey.Groups[i]
		}
	}
	addresses := fleet.Addresses(nodes)
	for i := range nodes {
		b := &s.Bindings[i]
		b.Node, b.address, b.swarm = withTrueReachability(&nodes[i], nodes), addresses[nodes[i].ID], s

		for _, survey := range surveys {
			b.add(survey.Findings[b.Node.ID])
		}
		b.Kind = kindOf(b.Match)
		if len(b.Groups) > 0 {
			b.Group = s.ByID[b.Groups[0]]
		}
	}
	s.tidySuggestedClaims()
	s.checkMissingGroups()
	s.index()
	if withdrawn := s.accountForMembers(); withdrawn {
		s.index()
	}
	// Each node is weighed against the others as the providers found them, so that no result depends on another's.
	changed := map[int]Binding{}
	var b Binding
	for i := range s.Bindings {
		if s.Bindings[i].Kind == Presumed {
			s.Bindings[i].Evidence = s.Bindings[i].presumption() + ": " + s.Bindings[i].Evidence
		}
		b = s.Bindings[i]
		if b.weigh(); b.Kind != s.Bindings[i].Kind || b.Contradicted {
			changed[i] = b
		}
	}
	for i := range changed {
		s.Bindings[i] = changed[i]
	}
	return s
}

// kindOf is a binding's kind before it is weighed. A match says what tied the node to a machine, and a kind how far that can be trusted.
func kindOf(match fleet.Match) Kind {
	switch match {
	case fleet.ByAdoption, fleet.ByEngineLabel:
		return Proven
	case fleet.ByName, fleet.ByAddress:
		return Inferred
	case fleet.Presumed:
		return Presumed
	default:
		return None
	}
}

// withTrueReachability gives each raft address one vote. Raft probes an address, not a node, so after a reimage
// the old seat shows Reachable as soon as the new manager listens there. It is certainly dead once it is Down and the new one Ready.
func withTrueReachability(node *fleet.Node, nodes []fleet.Node) *fleet.Node {
	if node.Raft != fleet.RaftReachable || !node.RaftAddr.IsValid() || node.Leader {
		return node
	}
	corrected := *node
	for i := range nodes {
		other := &nodes[i]
		sameRaftAddress := other.InRaft() && other.RaftAddr == node.RaftAddr && other.RaftPort == node.RaftPort
		switch {
		case !sameRaftAddress || !other.Joined.After(node.Joined):
		case node.State == fleet.NodeDown && other.State == fleet.NodeReady:
			corrected.Raft = fleet.RaftUnreachable
			return &corrected
		default:
			corrected.Raft = fleet.RaftUnclear
		}
	}
	return &corrected
}

// add takes in one cloud's finding.
func (b *Binding) add(finding fleet.Finding) {
	for _, id := range finding.Groups {
		if finding.Match == fleet.Presumed && !slices.Contains(finding.NamedIn, id) {
			b.groupsToAccountFor = append(b.groupsToAccountFor, id)
		}
	}
	b.Finding = strongest(b.Node, b.Finding, finding)
	// As in strongest, a live node's match in one cloud stands whatever the other cannot rule out.
	matchStands := b.Match > fleet.Presumed && b.Node.State != fleet.NodeDown && !b.Machine.State.Departed()
	if matchStands || b.Match >= fleet.ByEngineLabel {
		b.groupsToAccountFor = nil
	}
}

// strongest makes one finding of those of two clouds. The stronger match wins, and a tie keeps the node.
func strongest(node *fleet.Node, strong, weak fleet.Finding) fleet.Finding {
	if weak.Match > strong.Match {
		strong, weak = weak, strong
	}
	strong.Claim = cmp.Or(strong.Claim, weak.Claim)
	if weak.Match == fleet.NoMatch || strong.Match >= fleet.ByEngineLabel {
		return strong
	}
	strong.Lookalikes = slices.Concat(strong.Lookalikes, weak.Lookalikes)
	if weak.Match > fleet.Presumed {
		return fleet.Finding{
			Match: strong.Match, Groups: slices.Concat(strong.Groups, weak.Groups), Lookalikes: append(strong.Lookalikes, strong.Machine, weak.Machine),
			Evidence: "it fits a machine in each of two clouds (" + strong.Evidence + ", and " + weak.Evidence + ")",
		}
	}
	if strong.Match == fleet.Presumed {
		strong.Groups = slices.Concat(strong.Groups, weak.Groups)
		strong.Claimed, strong.CauseUnread = strong.Claimed || weak.Claimed, strong.CauseUnread || weak.CauseUnread
	}
	// One cloud's word must not remove a node while the other cannot rule itself out.
	if removable := strong.Machine.State.Departed() || node.State == fleet.NodeDown; removable && !weak.Machine.State.Departed() {
		strong.Machine.State, strong.Evidence = fleet.CannotTell, weak.Evidence
	}
	return strong
}

// checkMissingGroups tells a deleted group from a typo or a wrong account, which the cloud answers in the same way.
// It was deleted only if every node adopted from it is Down, and its machine gone. Otherwise nothing is known of those machines.
func (s *Swarm) checkMissingGroups() {
	var adopted []*Binding
	inUse := map[string]bool{}
	for i := range s.Bindings {
		if b := &s.Bindings[i]; b.Group != nil && b.Group.Missing && b.Match == fleet.ByAdoption {
			adopted = append(adopted, b)
			inUse[b.Group.ID] = inUse[b.Group.ID] || b.Node.State != fleet.NodeDown || !b.Machine.State.Departed()
		}
	}
	for _, b := range adopted {
		if inUse[b.Group.ID] {
			b.Machine.State, b.Evidence = fleet.CannotTell, b.Group.Err.Error()
		} else {
			s.Deleted[b.Group.ID] = true
		}
	}
	if at := slices.IndexFunc(s.Groups, func(g *fleet.Group) bool { return g.Err != nil && !s.Deleted[g.ID] }); at >= 0 {
		s.Unread = s.Groups[at]
	}
}

func (s *Swarm) index() {
	s.byMachine, s.liveWithNoMachine = make(map[string][]int, len(s.Bindings)), map[string][]int{}
	for i := range s.Bindings {
		b := &s.Bindings[i]
		s.byMachine[b.Machine.ID] = append(s.byMachine[b.Machine.ID], i)
		for _, lookalike := range b.Lookalikes {
			if !b.Machine.State.Exists() {
				s.byMachine[lookalike.ID] = append(s.byMachine[lookalike.ID], i)
			}
		}
	}
	delete(s.byMachine, "")
	for i := range s.Bindings {
		for _, group := range s.Bindings[i].Groups {
			if b := &s.Bindings[i]; b.Node.MayBeAlive() && (b.hasNoMachine() || b.contradictsListing()) {
				s.liveWithNoMachine[group] = append(s.liveWithNoMachine[group], i)
			}
		}
	}
}

func (b *Binding) hasNoMachine() bool {
	return b.Machine.State == fleet.Gone || b.Machine.State == fleet.CannotTell
}

// MayHostLiveNode reports whether a live node could be on the instance. Besides those that match it, that is any newer
// live node with no machine to itself, as when it connects through a load balancer or has another's hostname baked in.
// A manager counts even if it is labelled foreign.
func (s *Swarm) MayHostLiveNode(instance *fleet.Instance) bool {
	var lastJoin time.Time
	for _, at := range s.byMachine[instance.ID] {
		if node := s.Bindings[at].Node; node.MayBeAlive() {
			return true
		} else if node.Joined.After(lastJoin) {
			lastJoin = node.Joined
		}
	}
	return slices.ContainsFunc(s.liveWithNoMachine[instance.Group], func(at int) bool {
		b := &s.Bindings[at]
		livesElsewhere := b.Node.Labels[fleet.LabelForeign] != "" && !b.Node.InRaft()
		mayBeOnIt := b.hasNoMachine() || CouldHost(instance.Created, b.Node)
		return mayBeOnIt && b.Node.Joined.After(lastJoin) && !livesElsewhere
	})
}

// presumption says that a binding is a guess, and names every group that the node may be from.
func (b *Binding) presumption() string {
	var names []string
	for _, id := range b.Groups {
		names = append(names, cmp.Or(b.swarm.ByID[id], &fleet.Group{Name: id}).Name)
	}
	return fmt.Sprintf("it is %s from %s", map[bool]string{true: "claimed to be", false: "presumed to be"}[b.Claimed], strings.Join(names, " or "))
}
