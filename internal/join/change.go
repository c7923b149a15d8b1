package join

import "slices"

// Change is how much the agents need the next record in place of the current one.
type Change int

// The kinds of change.
const (
	// Nothing also covers entries that have merely expired. They harm no one, and go with the next write.
	Nothing Change = iota
	// NewRemovals are for agents whose nodes were removed, and whose old tasks may still run.
	NewRemovals
	// Urgent means that the current record keeps machines from joining, or would take a member out.
	Urgent
)

// Change compares the current record with the one that Next gave for it.
func (s *Swarm) Change(current, next *Record) Change {
	isNew := func(entry Removed) bool { return !slices.Contains(current.Removed, entry) }
	isWrong := func(entry Removed) bool { return !slices.Contains(next.Removed, entry) && s.hasMemberAgainst(entry) }
	switch {
	case current.Token != next.Token, !slices.Equal(current.Managers, next.Managers):
		return Urgent
	case slices.ContainsFunc(current.Removed, isWrong):
		return Urgent
	case slices.ContainsFunc(next.Removed, isNew):
		return NewRemovals
	default:
		return Nothing
	}
}

// hasMemberAgainst finds a removed node that a backup has brought back, and a retired machine that was joined again by hand.
// The entry would stop the tasks of the first, and keep the second out after its next leave.
func (s *Swarm) hasMemberAgainst(entry Removed) bool {
	keepsMachineOut := !entry.Rejoin && entry.Instance != ""
	return slices.ContainsFunc(s.Nodes, func(n Node) bool {
		return n.ID == entry.Node || keepsMachineOut && n.Instance == entry.Instance
	})
}
