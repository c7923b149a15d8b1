package identity

import (
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestAMachineWithNoNodeKeepsItsLookalike(t *testing.T) {
	const kept = "possible [new] running"
	replaced := func(s *scene) *fleet.Instance { s.terminated(); return s.replace() }
	check(t, []rule{
		{"by its name", kept, func(s *scene) { replaced(s).Addresses = nil }},
		{"by its address", kept, func(s *scene) { replaced(s).Hostnames = nil }},
		{"member or not", kept, func(s *scene) { replaced(s).Group = "" }},
		{"a node that was never adopted", kept, func(s *scene) { s.vanish(); s.replace() }},
		{"which an outside machine leaves unknown", "possible [new] cannot tell", func(s *scene) { s.vanish(); s.replace().Group = "" }},
		{"of two, the stopped one", "possible [off] stopped", func(s *scene) {
			replaced(s)
			off := s.launch("off", 1)
			off.Addresses, off.State = nil, fleet.Stopped
		}},
		{"not one that is going", goneByID, func(s *scene) { replaced(s).State = fleet.Terminating }},
		{"nor one that has a node", goneByID, func(s *scene) { replaced(s); s.rejoin() }},
		{"unless that node is older than it", kept, func(s *scene) { replaced(s); s.rejoin().Joined = ago(time.Hour + 30*time.Second) }},
		{"or has only its name", kept, func(s *scene) {
			replaced(s)
			namesake := s.rejoin()
			namesake.Addr = outside
			adopt(namesake, "new")
		}},
		{"nor a live manager whose machine is going", "adoption [m1] terminating", func(s *scene) {
			s.down()
			adopt(s.node, "m1")
			s.node.Raft, s.machine.State, s.replace().Addresses = fleet.RaftReachable, fleet.Terminating, nil
		}},
	})
}

func TestNoAbsenceCountsInWhatMayBeTheWrongAccount(t *testing.T) {
	// absent adds a Ready node that the proof by address calls gone.
	absent := func(s *scene) *fleet.Node {
		s.survey.Holders[at(7)] = fleet.Holder{Kind: fleet.HeldByNothing}
		return s.join(7)
	}
	// absentFromSibling adds one that was adopted from another group of the same listing.
	absentFromSibling := func(s *scene) {
		s.notFound()
		s.survey.Groups, s.survey.Sought["m7"] = []fleet.Group{{ID: "sibling"}}, s.survey.Sought["m1"]
		node := s.join(7)
		adopt(node, "m7")
		node.Labels[fleet.LabelGroup] = "sibling"
	}
	// absentBesideLookalike adds an adopted one, and a new machine of the second group with its name and address.
	absentBesideLookalike := func(s *scene) *fleet.Instance {
		s.notFound()
		s.survey.Sought["m7"] = s.survey.Sought["m1"]
		adopt(s.join(7), "m7")
		lookalike := s.launch("new", 7)
		lookalike.Created, lookalike.Group = ago(time.Hour), s.second.ID
		return lookalike
	}
	// amongStrangers takes away the node that shows the group to be this swarm's.
	amongStrangers := func(s *scene) *fleet.Instance {
		s.notFound()
		s.nodes = s.nodes[:1]
		return s.machines[0]
	}
	check(t, []rule{
		{"a Ready node seems gone too", unproven, func(s *scene) { s.vanish(); absent(s) }},
		{"it holds for an id that is not found", unprovenID, func(s *scene) { s.notFound(); absent(s) }},
		{"but not for one that was terminated", goneByID, func(s *scene) { s.terminated(); absent(s) }},
		{"whoever owns that node", unproven, func(s *scene) { s.vanish(); absent(s).Labels = map[string]string{fleet.LabelOwner: "green"} }},
		{"though another machine has its name", unprovenID, func(s *scene) { absentBesideLookalike(s).Addresses = nil }},
		{"or its address", unprovenID, func(s *scene) { absentBesideLookalike(s).Hostnames = nil }},
		{"but not both, as after a restore", goneByID, func(s *scene) { absentBesideLookalike(s) }},
		{"nor if that is a member of its own group", goneByID, func(s *scene) {
			lookalike := absentBesideLookalike(s)
			lookalike.Addresses, lookalike.Group = nil, s.group.ID
		}},
		{"not if it is Down", gone, func(s *scene) { s.vanish(); absent(s).State = fleet.NodeDown }},
		{"unless raft reaches it", unproven, func(s *scene) {
			s.vanish()
			node := absent(s)
			node.State, node.Raft = fleet.NodeDown, fleet.RaftReachable
		}},
		{"nor an Unreachable manager", gone, func(s *scene) { s.vanish(); absent(s).Raft = fleet.RaftUnreachable }},
		{"nor in another group", goneByID, absentFromSibling},
		{"unless one token lists both", unprovenID, func(s *scene) { absentFromSibling(s); s.survey.OneProject = true }},
		{"no long-running member is in this swarm", unprovenID, func(s *scene) { amongStrangers(s) }},
		{"a new one may have yet to join", goneByID, func(s *scene) { amongStrangers(s).Created = ago(29 * time.Minute) }},
		{"and a stopped one cannot", goneByID, func(s *scene) { amongStrangers(s).State = fleet.Stopped }},
		{"a machine in no group is none", goneByID, func(s *scene) { amongStrangers(s).Group = "" }},
		{"unless one token lists all", unprovenID, func(s *scene) { amongStrangers(s).Group, s.survey.OneProject = "", true }},
	})
}

func TestAClaimNeedsEveryMemberAccountedFor(t *testing.T) {
	// besideVacant claims the node, and gives a member that has none.
	besideVacant := func(s *scene) *fleet.Instance {
		s.vanish()
		s.node.Hostname, s.Claims = "pet", []string{"pet"}
		return s.launch("m7", 7)
	}
	check(t, []rule{
		{"an older member has no node", unproven, func(s *scene) { besideVacant(s) }},
		{"whichever is listed first", unproven, func(s *scene) { besideVacant(s).Created = ago(time.Hour); s.launch("m8", 8) }},
		{"it has one", gone, func(s *scene) { besideVacant(s); s.join(7) }},
		{"it is newer", gone, func(s *scene) { besideVacant(s).Created = ago(time.Hour) }},
		{"or only seems so after a step of the clock", unproven, func(s *scene) { besideVacant(s).Created, s.ClockStepped = ago(time.Hour), now }},
		{"it is going", gone, func(s *scene) { besideVacant(s).State = fleet.Terminating }},
		{"it is no member", gone, func(s *scene) { besideVacant(s).Group = "" }},
		{"a name like a member's is no claim", gone, func(s *scene) { besideVacant(s); s.node.Hostname = "web-1" }},
	})
}

// A cloud is asked about an address after it has listed its machines, and may know more by then.
func TestAMemberThatWasListedWithNoAddressStillKeepsANode(t *testing.T) {
	listedBare := func(s *scene) {
		m := s.replace()
		s.survey.Holders[at(1)] = fleet.Holder{Kind: fleet.HeldByMachine, Machine: *m}
		m.Hostnames, m.Addresses = nil, nil
	}
	check(t, []rule{
		{"one that was never adopted", "possible [new] running", func(s *scene) { s.vanish(); listedBare(s) }},
		{"one whose own machine is gone", "possible [new] running", func(s *scene) { s.terminated(); listedBare(s) }},
	})
}
