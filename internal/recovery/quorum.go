package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// recordLag is how long after a write to the join record a read may still give the record before it.
const recordLag = 5 * time.Second

// voterList is one account of who the members of raft are. Each may be out of date, so the proof must hold for each on its own.
type voterList struct {
	source string
	voters []fleet.Voter
}

func (f *Facts) voterLists() []voterList {
	var recorded, backedUp, known []fleet.Voter
	if f.Record != nil {
		recorded = f.Record.Voters
	}
	if f.Backup != nil {
		for _, voter := range f.Backup.Voters() {
			if voter.Instance == "" { // it was not adopted yet
				voter = withMachine(voter, recorded)
			}
			backedUp = append(backedUp, voter)
		}
	}
	for _, peer := range f.Engine.Peers {
		known = append(known, withMachine(peer, slices.Concat(recorded, backedUp)))
	}
	lists := []voterList{{"the join record", recorded}, {"this engine", known}, {"the newest backup", backedUp}}
	return slices.DeleteFunc(lists, func(list voterList) bool { return len(list.voters) == 0 })
}

// withMachine finds a voter in a list that has machines.
func withMachine(voter fleet.Voter, others []fleet.Voter) fleet.Voter {
	for _, other := range others {
		if other.Node == voter.Node && other.Instance != "" {
			return other
		}
	}
	return voter
}

// machinesToProve lists the machines whose fates a decision may need.
func (f *Facts) machinesToProve() (machines []fleet.Voter) {
	var all []fleet.Voter
	for _, list := range f.voterLists() {
		all = append(all, list.voters...)
	}
	if open := f.openClaim(); open != nil {
		all = append(all, open.Machine)
	}
	for _, voter := range all {
		isListed := slices.ContainsFunc(machines, func(listed fleet.Voter) bool { return listed.Instance == voter.Instance })
		if voter.Instance != "" && !isListed {
			machines = append(machines, voter)
		}
	}
	return machines
}

func leavesNoMajority(gone, voters int) bool { return 2*(voters-gone) <= voters }

// isHere goes by the node too, since a manager's disk may have been moved to this machine.
func (f *Facts) isHere(voter fleet.Voter) bool {
	return voter.Instance == f.Place.Machine.Instance || f.Folder.HasRaft && voter.Node == f.Folder.NodeID
}

// whyNotGone gives "" only for a machine that can never vote again. One that is stopped or terminating can.
func (f *Facts) whyNotGone(voter fleet.Voter) string {
	fate, asked := f.Fates[voter.Instance]
	switch {
	case voter.Instance == "":
		return "no cloud is known to have the machine of " + cmp.Or(voter.Hostname, voter.Node)
	case !asked:
		return "the cloud was not asked about " + voter.Instance
	case !fate.Gone:
		return fmt.Sprintf("%s (%s)", fate.Evidence, cmp.Or(voter.Hostname, voter.Node))
	}
	for _, other := range fate.Lookalikes {
		if !f.hasStated(other.ID, func(s statement) bool { return !s.HasData }) {
			return fmt.Sprintf("%s is gone, but %s has its name or address, and no agent there has said that it lacks its disk", voter.Instance, other.Name)
		}
	}
	return ""
}

// whyQuorumMayReturn gives the voters that are in the way, or none if the rest can never be a majority.
func (f *Facts) whyQuorumMayReturn(voters []fleet.Voter) (obstacles []string) {
	gone := 0
	for _, voter := range voters {
		if f.isHere(voter) {
			continue
		}
		if why := f.whyNotGone(voter); why != "" {
			obstacles = append(obstacles, why)
		} else {
			gone++
		}
	}
	switch {
	case leavesNoMajority(gone, len(voters)):
		return nil
	case len(obstacles) == 0:
		return []string{"this machine is a majority of them"}
	default:
		return obstacles
	}
}

// othersLeft describes the voters of any list that are not gone, apart from those that have made a statement which excuses them.
func (f *Facts) othersLeft(excuses func(statement) bool) (left []string) {
	for _, list := range f.voterLists() {
		for _, voter := range list.voters {
			if f.isHere(voter) || f.hasStated(voter.Instance, excuses) {
				continue
			}
			if why := f.whyNotGone(voter); why != "" && !slices.Contains(left, why) {
				left = append(left, why)
			}
		}
	}
	return left
}

// hasStated reports whether a machine has spoken about this very loss of the quorum, and all that it said passes the test.
func (f *Facts) hasStated(machine string, test func(statement) bool) (stated bool) {
	if f.Record == nil {
		return false
	}
	for _, s := range f.Statements {
		if s.Machine != machine || s.Generation != f.nextGeneration() || s.Voters != digest(f.Record.Voters) {
			continue
		}
		if !test(s) {
			return false
		}
		stated = true
	}
	return stated
}
