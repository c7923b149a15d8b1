// Package identity says which machine each node is on, and whether that machine is gone.
//
// Resolve matches the nodes to the machines (match.go), puts two proofs to them (proofs.go), and applies three vetoes (vetoes.go).
// Where there is no proof, the machine's state is "cannot tell". The package knows no cloud by name.
package identity

import (
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/claim"
)

// Evidence is all that identity is decided on. Its times are on the engine's clock.
type Evidence struct {
	Nodes   []fleet.Node
	Surveys []fleet.Survey
	Claims  claim.Set
	Now     time.Time
	// ClockStepped is when that clock was last seen to jump forward, which makes no node older.
	ClockStepped time.Time
}

// Swarm is the identity of every node.
type Swarm struct {
	Bindings []Binding      // in the order of the nodes
	Groups   []*fleet.Group // in the order of the surveys
	ByID     map[string]*fleet.Group
	Deleted  map[string]bool // the ids of the groups that are missing because they were deleted, not mistyped

	Evidence
	index
}

// Binding ties a node to a machine.
type Binding struct {
	fleet.Finding
	Node  *fleet.Node  // with the reachability of a dead manager corrected
	Group *fleet.Group // nil if it is in no configured group
	// AdoptedFrom is the configured group that it was adopted from, if any.
	AdoptedFrom *fleet.Group
	// Successor is the Ready node as which this node's host has joined again, if any.
	Successor *fleet.Node
	// Former is its own machine, where that is gone and Machine only has its name or address.
	Former *fleet.Instance

	machine               *machine
	name                  string
	address               netip.Addr
	adoptedID, labelledID string // the machine that its adoption names, and the one that its engine label does
	score                 int    // how well it fits that machine
	claimed               bool   // only a claim ties it to a group
	unexplained           bool   // its own machine is absent, and Machine is from elsewhere, with only its name or its address
}

// Resolve binds each node. Neither the order of the nodes nor their ids change a binding.
func Resolve(evidence Evidence) *Swarm {
	s := &Swarm{Evidence: evidence, Bindings: make([]Binding, len(evidence.Nodes)), Deleted: map[string]bool{}}
	s.indexSurveys()
	for i, node := range fleet.WithTrueReachability(evidence.Nodes) {
		s.Bindings[i] = s.newBinding(node)
		s.noteEngineLabel(&s.Bindings[i])
	}
	s.each(s.match)
	s.each(s.yieldToRival)
	s.each(s.proveByAddress, s.matchRestoredDisk, s.doubtMovedDisk, s.findSuccessor)
	s.doubtAbsences()
	s.each(s.keepForLookalike, s.accountForMembers, s.awaitWholeListing, s.awaitReading, s.setGroup)
	s.findDeletedGroups()
	return s
}

func (s *Swarm) newBinding(node *fleet.Node) Binding {
	b := Binding{Node: node, name: node.ShortName(), address: node.Address(), labelledID: asID(node.EngineLabels[fleet.LabelInstance])}
	if node.Adopted() {
		b.adoptedID = asID(node.Labels[fleet.LabelInstance])
	}
	if b.adoptedID != "" {
		b.AdoptedFrom = s.groupWithID(node.Labels[fleet.LabelGroup])
	}
	return b
}

// AllRead reports whether every group that exists was read.
func (s *Swarm) AllRead() bool { return s.unread == nil }

// Unmatched lists the nodes that nothing ties to a machine or a group.
func (s *Swarm) Unmatched() (nodes []*fleet.Node) {
	s.each(func(b *Binding) {
		if b.Group == nil && b.Match == fleet.NoMatch {
			nodes = append(nodes, b.Node)
		}
	})
	return nodes
}

// each takes every node through the steps. A step that needs another's result for all nodes goes in a later call.
func (s *Swarm) each(steps ...func(*Binding)) {
	for i := range s.Bindings {
		for _, step := range steps {
			step(&s.Bindings[i])
		}
	}
}

// AtWorst gives the node's machine, or the one that it may be on, in the state that the cloud gives.
func (b *Binding) AtWorst() *fleet.Instance {
	if b.Match == fleet.Possible && b.machine != nil {
		return b.machine.Instance
	}
	return &b.Machine
}

func (b *Binding) cannotTell(why string) {
	b.Machine.State = fleet.CannotTell
	b.Evidence = why
	b.Successor = nil
}

// awaitWholeListing concludes nothing about a dead node from a part of its group's listing,
// which may lack the machine that its disk was restored to. A live node is still drained by it.
func (s *Swarm) awaitWholeListing(b *Binding) {
	if s.unread == nil || b.Node.MayBeAlive() {
		return
	}
	for _, id := range b.Groups {
		if group := s.ByID[id]; group.Unread() && b.Machine.State != fleet.CannotTell {
			b.cannotTell(group.Err.Error())
		}
	}
}

// awaitReading keeps to the rule that the cloud is read after the swarm.
// A machine may have been created, or stopped, between an earlier reading and the node's change.
func (s *Swarm) awaitReading(b *Binding) {
	adopted := b.Match == fleet.ByAdoption
	if adopted && b.Node.State == fleet.NodeReady && b.Machine.State != fleet.Gone {
		return // any step for it waits for a new reading anyway
	}
	wasAdopted := adopted || b.Former != nil && b.Node.Adopted()
	certain := wasAdopted || b.OnMachine() && b.machine.holds(b.address)
	mayBeRestored := b.Node.State == fleet.NodeDown && b.Machine.State.Departed()
	mayBeAnywhere := !certain || mayBeRestored
	for i := range s.Surveys {
		survey := &s.Surveys[i]
		if !survey.Outdated[b.Node.ID] || !mayBeAnywhere && !s.hasGroupOf(survey, b) {
			continue
		}
		b.Match = max(b.Match, fleet.Presumed)
		b.cannotTell("it has changed since the cloud was last read, and waits for the next reading")
		if len(b.Groups) == 0 {
			b.Groups = idsOf(survey.Groups)
		}
	}
}

func (s *Swarm) setGroup(b *Binding) {
	if len(b.Groups) > 0 {
		b.Group = s.ByID[b.Groups[0]]
	}
}

// findDeletedGroups tells a deleted group from a mistyped one, which the cloud answers in the same way.
// It was deleted if nodes were adopted from it, and the machine of each is gone.
func (s *Swarm) findDeletedGroups() {
	inUse := map[string]bool{}
	s.each(func(b *Binding) {
		if group := b.AdoptedFrom; group != nil && group.Missing {
			inUse[group.ID] = inUse[group.ID] || b.Former == nil && !b.Machine.State.Departed()
		}
	})
	for id, used := range inUse {
		if !used {
			s.Deleted[id] = true
		}
	}
}
