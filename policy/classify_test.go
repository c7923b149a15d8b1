package policy

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestClasses(t *testing.T) {
	surplus := func(s *scene) *subject {
		s.group.Overprovisions, s.group.Instances = true, []fleet.Instance{machine("survivor", fleet.Running)}
		return s.node().presumed().down(day - 2*time.Minute)
	}
	check(t, []row{
		{"an adopted node is left alone", "healthy none", func(s *scene) *subject { return s.node().adopted() }},
		{"gone", removedAsScaledIn, func(s *scene) *subject { return s.node().dead() }},
		{"terminating", removedAsScaledIn, func(s *scene) *subject { return s.node().on(fleet.Terminating).down(time.Minute) }},
		{"replaced", "replaced remove remove", func(s *scene) *subject { return s.node().dead().with(func(n *subject) { n.finding.Replaced = true }) }},
		{"surplus", "overprovisioned remove remove", surplus},
		{"not surplus if it lived long", removedAsScaledIn, func(s *scene) *subject { return surplus(s).down(time.Hour) }},
		{"not surplus if it was adopted", removedAsScaledIn, func(s *scene) *subject { return surplus(s).adopted() }},
		{"not surplus with no batch", removedAsScaledIn, func(s *scene) *subject { defer func() { s.group.Instances = nil }(); return surplus(s) }},
		{"failed", removedAsFailed, func(s *scene) *subject { return s.node().failed() }},
		{"stopped", "stopped none", func(s *scene) *subject { return s.node().on(fleet.Stopped).down(day) }},
		{"starting", "stopped none", func(s *scene) *subject { return s.node().on(fleet.Starting).down(day) }},
		{"no power state", untouchedUnknown, func(s *scene) *subject { return s.node().on(fleet.Present).failed() }},
		{"the cloud cannot tell", untouchedUnknown, func(s *scene) *subject { return s.node().dead().on(fleet.CannotTell) }},
		{"the swarm cannot tell", untouchedUnknown, func(s *scene) *subject {
			return s.node().dead().with(func(n *subject) { n.State = fleet.NodeUnknown })
		}},
		{"Ready on a machine that is gone", "leaving none", func(s *scene) *subject { return s.node().adopted().on(fleet.Gone) }},
	})
}

func TestOwnership(t *testing.T) {
	unmatched := func(s *scene) *subject {
		return s.node().failed().with(func(n *subject) { n.finding = fleet.Finding{} })
	}
	check(t, []row{
		{"ignored", untouchedOthers, func(s *scene) *subject { return s.node().dead().label(fleet.LabelIgnore, "true") }},
		{"ignored, with no value", untouchedOthers, func(s *scene) *subject { return s.node().dead().label(fleet.LabelIgnore, "") }},
		{"not ignored", removedAsScaledIn, func(s *scene) *subject { return s.node().dead().label(fleet.LabelIgnore, "False") }},
		{"another owner's", untouchedOthers, func(s *scene) *subject { return s.node().dead().label(fleet.LabelOwner, "green") }},
		{"adopted from elsewhere", untouchedOthers, func(s *scene) *subject { return s.node().dead().presumed() }},
		{"foreign", untouchedOthers, func(s *scene) *subject { return s.node().presumed().failed().label(fleet.LabelForeign, "true") }},
		{"foreign until it matches", adopts, func(s *scene) *subject { return s.node().label(fleet.LabelForeign, "true") }},
		{"on a machine of no group", untouchedOthers, func(s *scene) *subject { return s.node().failed().with(func(n *subject) { n.finding.Groups = nil }) }},
		{"no match", untouchedOthers, unmatched},
		{"no match while a group is unread", untouchedUnknown, func(s *scene) *subject { s.group.Err = errors.New("denied"); return unmatched(s) }},
	})
}

func TestSuperseded(t *testing.T) {
	rejoined := func(s *scene, change func(old, newer *subject)) *subject {
		old := s.node().down(time.Minute)
		newer := s.twin(old)
		newer.Addr = old.Addr
		change(old, newer)
		return old
	}
	check(t, []row{
		{"same machine and address", "superseded remove remove", func(s *scene) *subject { return rejoined(s, func(_, _ *subject) {}) }},
		{"another address", "failed hold shared-machine", func(s *scene) *subject {
			return rejoined(s, func(_, newer *subject) { newer.Addr = netip.MustParseAddr("10.9.9.9") })
		}},
		{"an address that says nothing", "failed wait", func(s *scene) *subject {
			return rejoined(s, func(old, newer *subject) { old.Addr, newer.Addr = netip.IPv4Unspecified(), netip.IPv4Unspecified() })
		}},
		{"an address that Ready nodes share", "failed wait", func(s *scene) *subject { return rejoined(s, func(old, _ *subject) { s.node().Addr = old.Addr }) }},
		{"the other is older", "failed wait", func(s *scene) *subject { return rejoined(s, func(_, newer *subject) { newer.Joined = ago(2 * day) }) }},
		{"the other is Down", "failed wait", func(s *scene) *subject { return rejoined(s, func(_, newer *subject) { newer.down(time.Second) }) }},
		{"only the address ties them", "failed wait", func(s *scene) *subject {
			return rejoined(s, func(old, newer *subject) {
				old.Hostname, old.finding.Match, newer.finding.Match = "behind-a-gateway", fleet.ByAddress, fleet.ByAddress
			})
		}},
		{"only the address ties the newer one", "failed wait", func(s *scene) *subject {
			return rejoined(s, func(_, newer *subject) { newer.Hostname, newer.finding.Match = "behind-a-gateway", fleet.ByAddress })
		}},
		{"the machine is another's gateway", untouchedUnknown, func(s *scene) *subject {
			return rejoined(s, func(old, _ *subject) { old.Hostname, old.finding.Match = "behind-a-gateway", fleet.ByAddress })
		}},
		{"a terminating gateway's node stays, to show whose machine it is", "scaled-in hold shared-machine", func(s *scene) *subject {
			return rejoined(s, func(old, newer *subject) {
				old.on(fleet.Terminating)
				newer.down(time.Minute).on(fleet.Terminating).Hostname, newer.finding.Match = "behind-a-gateway", fleet.ByAddress
			})
		}},
	})
}

func TestLookalikes(t *testing.T) {
	restored := machine("restored", fleet.Running)
	booting := restored
	booting.Created, booting.Started = ago(time.Minute), ago(time.Minute)
	check(t, []row{
		{"a restored disk gets time to boot", "failed wait", func(s *scene) *subject { return s.node().dead().failed().like(booting) }},
		{"the doubt never removes a node that would be kept if it were gone", "failed none", func(s *scene) *subject {
			s.settings.Rules[ScaledIn] = Rule{Action: None}
			return s.node().dead().failed().like(restored)
		}},
		{"of two, the stopped one counts", "stopped none", func(s *scene) *subject {
			return s.node().dead().failed().like(restored).like(machine("off", fleet.Stopped))
		}},
		{"a newer node has that machine", removedAsScaledIn, func(s *scene) *subject {
			s.node().with(func(n *subject) { n.finding.Machine, n.Joined = booting, ago(time.Second) })
			return s.node().dead().like(booting)
		}},
		{"but not one that could be from another set", "failed wait", func(s *scene) *subject {
			s.node().with(func(n *subject) {
				n.finding.Machine, n.finding.Groups, n.Joined = booting, []string{groupID, "other-id"}, ago(time.Second)
			})
			return s.node().dead().like(booting)
		}},
		{"nor one that has only its name, and another machine's address", "failed wait", func(s *scene) *subject {
			s.node().like(machine("clone", fleet.Stopped)).with(func(n *subject) { n.finding.Machine, n.Joined = booting, ago(time.Second) })
			return s.node().dead().like(booting)
		}},
		{"a truly vacant machine comes before that one", "failed wait", func(s *scene) *subject {
			s.node().with(func(n *subject) {
				n.finding.Machine, n.finding.Groups, n.Joined = restored, []string{groupID, "other-id"}, ago(time.Hour)
			})
			return s.node().dead().failed().like(restored).like(machine("other", fleet.Running)).with(func(n *subject) { n.finding.Lookalikes[1].Started = now })
		}},
		{"Ready again, it is adopted again", adopts, func(s *scene) *subject { return s.node().adopted().on(fleet.Gone).like(booting) }},
		{"but not to one that is seconds old, since it may only seem Ready", "leaving none", func(s *scene) *subject {
			newborn := booting
			newborn.Created = ago(10 * time.Second)
			return s.node().adopted().on(fleet.Gone).like(newborn)
		}},
		{"unless it has come back since", adopts, func(s *scene) *subject {
			newborn := booting
			newborn.Created = ago(10 * time.Second)
			return s.node().adopted().on(fleet.Gone).like(newborn).with(func(n *subject) { n.Updated = now })
		}},
		{"of which its own adoption is no sign", "leaving none", func(s *scene) *subject {
			newborn := booting
			newborn.Created = ago(10 * time.Second)
			return s.node().with(func(n *subject) { n.Joined, n.Updated = now, now }).adopted().on(fleet.Gone).like(newborn)
		}},
		{"nor is a change before that machine could have booted", "leaving none", func(s *scene) *subject {
			newborn := booting
			newborn.Created = ago(10 * time.Second)
			return s.node().adopted().on(fleet.Gone).like(newborn).with(func(n *subject) { n.Updated = ago(9 * time.Second) })
		}},
		{"nor is its drain", "leaving drain relabel", func(s *scene) *subject {
			newborn := booting
			newborn.Created = ago(10 * time.Second)
			return s.node().adopted().in(fleet.OpLeave, fleet.PhaseDraining, 0).on(fleet.Gone).like(newborn).with(func(n *subject) { n.Updated = now })
		}},
		{"never to another's machine", "leaving none", func(s *scene) *subject {
			s.node().finding.Machine = booting
			return s.node().adopted().on(fleet.Gone).like(booting)
		}},
		{"a stranger waits for the machine's own node", untouchedUnknown, func(s *scene) *subject { return s.node().presumed().like(booting) }},
		{"and is adopted if none comes", adopts, func(s *scene) *subject { return s.node().presumed().like(restored) }},
		{"it may be on a machine outside the groups", untouchedUnknown, func(s *scene) *subject {
			outside := restored
			outside.Group = ""
			return s.node().presumed().failed().like(outside)
		}},
		{"a name that fits two machines", untouchedUnknown, func(s *scene) *subject { return s.node().failed().like(booting) }},
	})
}

func TestNamesakes(t *testing.T) {
	sharedName := func(s *scene) *subject {
		return s.node().with(func(n *subject) { n.finding.Groups = []string{groupID, "other-id"} })
	}
	check(t, []row{
		{"a name that two groups give is adopted if it joined as the machine came up", adopts, sharedName},
		{"or as it last started", adopts, func(s *scene) *subject {
			return sharedName(s).with(func(n *subject) { n.finding.Machine.Created = ago(2 * day) })
		}},
		{"otherwise its own machine may just have been deleted", untouchedUnknown, func(s *scene) *subject {
			return sharedName(s).with(func(n *subject) { n.Joined = ago(time.Hour) })
		}},
		{"such a name is never enough for a repair", "failed hold shared-machine", func(s *scene) *subject { return sharedName(s.repairs()).failed() }},
		{"two Ready nodes on one machine", untouchedUnknown, func(s *scene) *subject { return s.twin(s.node()) }},
		{"the adopted one stays healthy", "healthy none", func(s *scene) *subject { n := s.node().adopted(); s.twin(n); return n }},
		{"the true one is rebooting", untouchedUnknown, func(s *scene) *subject { return s.twin(s.node().down(time.Second)) }},
		{"the other's match is ambiguous", untouchedUnknown, func(s *scene) *subject {
			n := s.node()
			s.node().with(func(other *subject) { other.finding.Machine = fleet.Instance{} }).like(n.finding.Machine)
			return n
		}},
		{"a Down namesake of an adopted node", "failed hold shared-machine", func(s *scene) *subject { return s.twin(s.node().adopted().down(time.Second)).failed() }},
		{"a dying node shields its live namesake", "scaled-in hold shared-machine", func(s *scene) *subject {
			n := s.node().on(fleet.Terminating).down(time.Minute)
			s.twin(n)
			return n
		}},
	})
}

func TestContradiction(t *testing.T) {
	ghost := func(s *scene) *subject { return s.node().presumed().down(time.Minute) }
	contradictedFor := func(s *scene, n *subject, d time.Duration) *subject {
		s.ContradictedSince = map[string]time.Time{n.ID: ago(d)}
		return n
	}
	check(t, []row{
		{"no doubt", removedAsScaledIn, ghost},
		{"a Ready node with no machine", untouchedUnknown, func(s *scene) *subject { s.node().presumed(); return ghost(s) }},
		{"one that was adopted elsewhere", untouchedUnknown, func(s *scene) *subject { s.node().adopted().presumed(); return ghost(s) }},
		{"a Reachable manager that shows Down", untouchedUnknown, func(s *scene) *subject { ghost(s).manager(fleet.RaftReachable); return ghost(s) }},
		{"two live nodes under one name", untouchedUnknown, func(s *scene) *subject { s.twin(s.node()); return ghost(s) }},
		{"adopted nodes are not in doubt", removedAsScaledIn, func(s *scene) *subject { s.node().presumed(); return s.node().dead() }},
		{"an operator's foreign label ends it", removedAsScaledIn, func(s *scene) *subject { s.node().presumed().label(fleet.LabelForeign, "true"); return ghost(s) }},
		{"the service's does for later nodes", removedAsScaledIn, func(s *scene) *subject {
			s.node().presumed().label(fleet.LabelForeign, ago(2*day).Format(time.RFC3339))
			return ghost(s)
		}},
		{"but not for possible siblings", untouchedUnknown, func(s *scene) *subject {
			s.node().presumed().label(fleet.LabelForeign, ago(time.Hour).Format(time.RFC3339))
			return ghost(s)
		}},
		{"nine minutes", untouchedUnknown, func(s *scene) *subject { return contradictedFor(s, s.node().presumed(), 9*time.Minute) }},
		{"ten minutes", "unknown none mark-foreign", func(s *scene) *subject { return contradictedFor(s, s.node().presumed(), 10*time.Minute) }},
		{"an adopted node that outlives its machine", "leaving none mark-foreign", func(s *scene) *subject {
			return contradictedFor(s, s.node().adopted().on(fleet.Gone), time.Hour)
		}},
	})
}

func TestMissingGroup(t *testing.T) {
	missing := func(s *scene) *subject {
		s.group.Missing, s.group.Err, s.subjects = true, errors.New("not found"), nil
		return s.node().dead()
	}
	check(t, []row{
		{"deleted", removedAsScaledIn, missing},
		{"one of its nodes is Ready", untouchedUnknown, func(s *scene) *subject { n := missing(s); s.node().adopted().on(fleet.Gone); return n }},
		{"one of its machines lives", untouchedUnknown, func(s *scene) *subject { n := missing(s); s.node().adopted().failed(); return n }},
	})
}

func TestTwoClouds(t *testing.T) {
	also := func(s *scene, n *subject, match fleet.Match, state fleet.MachineState) *subject {
		s.others[n.ID] = fleet.Finding{Match: match, Groups: []string{"other-id"}, Evidence: "theirs", Machine: fleet.Instance{State: state}}
		return n
	}
	check(t, []row{
		{"gone from both", removedAsScaledIn, func(s *scene) *subject { return also(s, s.node().presumed().failed(), fleet.Presumed, fleet.Gone) }},
		{"gone from one", untouchedUnknown, func(s *scene) *subject {
			return also(s, s.node().presumed().failed(), fleet.Presumed, fleet.CannotTell)
		}},
		{"alive in the other", "stopped none", func(s *scene) *subject { return also(s, s.node().presumed().failed(), fleet.ByAddress, fleet.Stopped) }},
		{"a machine in each", untouchedUnknown, func(s *scene) *subject { return also(s, s.node().failed(), fleet.ByAddress, fleet.Running) }},
		{"failed in one, and the other unread", untouchedUnknown, func(s *scene) *subject { return also(s, s.node().failed(), fleet.Presumed, fleet.CannotTell) }},
		{"adoption settles it", removedAsScaledIn, func(s *scene) *subject { return also(s, s.node().dead(), fleet.Presumed, fleet.CannotTell) }},
	})
}
