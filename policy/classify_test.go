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
		s.group.Overprovisions = true
		return s.node().presumed().down(day - 2*time.Minute)
	}
	check(t, []row{
		{"an adopted node is left alone", "healthy none", func(s *scene) *subject { return s.node().adopted() }},
		{"gone", removedAsScaledIn, func(s *scene) *subject { return s.node().dead() }},
		{"terminating", removedAsScaledIn, func(s *scene) *subject { return s.node().on(fleet.Terminating).down(time.Minute) }},
		{"replaced", "replaced remove remove", func(s *scene) *subject {
			return s.node().dead().with(func(n *subject) { n.machine.Cause.Replacement = "a failed health check" })
		}},
		{"surplus", "overprovisioned remove remove", surplus},
		{"not surplus if it lived long", removedAsScaledIn, func(s *scene) *subject { return surplus(s).down(time.Hour) }},
		{"not surplus if it was adopted", removedAsScaledIn, func(s *scene) *subject {
			return surplus(s).with(func(n *subject) { n.machine.ID = "surplus" }).dead().down(day - 2*time.Minute)
		}},
		{"not surplus with no batch", removedAsScaledIn, func(s *scene) *subject {
			return surplus(s).with(func(n *subject) { n.Joined, n.Updated = ago(time.Hour), ago(58*time.Minute) })
		}},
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
		return s.node().failed().unmatched()
	}
	check(t, []row{
		{"ignored", untouchedOthers, func(s *scene) *subject { return s.node().dead().label(fleet.LabelIgnore, "true") }},
		{"ignored, with no value", untouchedOthers, func(s *scene) *subject { return s.node().dead().label(fleet.LabelIgnore, "") }},
		{"not ignored", removedAsScaledIn, func(s *scene) *subject { return s.node().dead().label(fleet.LabelIgnore, "False") }},
		{"another owner's", untouchedOthers, func(s *scene) *subject { return s.node().dead().label(fleet.LabelOwner, "green") }},
		{"adopted from elsewhere", untouchedOthers, func(s *scene) *subject { return s.node().dead().presumed().label(fleet.LabelGroup, "elsewhere") }},
		{"labelled foreign by an earlier version", untouchedOthers, func(s *scene) *subject { return s.node().presumed().failed().label(fleet.LabelForeign, "true") }},
		{"foreign until it matches", adopts, func(s *scene) *subject { return s.node().label(fleet.LabelForeign, "true") }},
		{"on a machine of no group", untouchedOthers, func(s *scene) *subject { return s.node().failed().with(func(n *subject) { n.machine.Group = "" }) }},
		{"no match", untouchedOthers, unmatched},
		{"no match while a group is unread", untouchedUnknown, func(s *scene) *subject { s.group.Err = errors.New("denied"); return unmatched(s) }},
	})
}

func TestSuperseded(t *testing.T) {
	rejoined := func(s *scene, change func(old, newer *subject)) *subject {
		old := s.node().adopted().down(time.Minute)
		change(old, s.twin(old).with(func(n *subject) { n.EngineLabels = map[string]string{fleet.LabelInstance: old.machine.ID} }))
		return old
	}
	check(t, []row{
		{"same machine and address", "superseded remove remove", func(s *scene) *subject { return rejoined(s, func(_, _ *subject) {}) }},
		{"with no id on either", "superseded remove remove", func(s *scene) *subject { old := s.node().down(time.Minute); s.twin(old); return old }},
		{"another address", "failed wait", func(s *scene) *subject {
			return rejoined(s, func(_, newer *subject) { newer.Addr = netip.MustParseAddr("10.9.9.9") })
		}},
		{"an address that says nothing", "failed wait", func(s *scene) *subject {
			return rejoined(s, func(old, newer *subject) { old.Addr, newer.Addr = netip.IPv4Unspecified(), netip.IPv4Unspecified() })
		}},
		{"the other is older", "failed wait", func(s *scene) *subject { return rejoined(s, func(_, newer *subject) { newer.Joined = ago(2 * day) }) }},
		{"the other is Down", "failed wait", func(s *scene) *subject { return rejoined(s, func(_, newer *subject) { newer.down(time.Second) }) }},
		{"only the address ties the newer one", "failed wait", func(s *scene) *subject {
			return rejoined(s, func(_, newer *subject) { newer.Hostname, newer.EngineLabels = "behind-a-gateway", nil })
		}},
		{"the machine is another's gateway", untouchedUnknown, func(s *scene) *subject {
			return s.twin(s.node()).down(time.Minute).with(func(n *subject) { n.Hostname, n.Joined = "behind-a-gateway", ago(day+time.Second) })
		}},
	})
}

func TestLookalikes(t *testing.T) {
	restored, booting, newborn := youngMachine("restored", 3*time.Hour), youngMachine("booting", 2*time.Minute), youngMachine("newborn", 10*time.Second)
	outlived := func(s *scene) *subject { return s.node().adopted().on(fleet.Gone) }
	check(t, []row{
		{"a restored disk gets time to boot", "failed wait", func(s *scene) *subject { return s.node().dead().failed().like(booting) }},
		{"and has failed if it does not", removedAsFailed, func(s *scene) *subject { return s.node().dead().failed().like(restored) }},
		{"the doubt never removes a node that would be kept if it were gone", "failed none", func(s *scene) *subject {
			s.settings.Rules[ScaledIn] = Rule{Action: None}
			return s.node().dead().failed().like(restored)
		}},
		{"of two, the stopped one counts", "stopped none", func(s *scene) *subject {
			return s.node().dead().failed().like(restored).like(machine("off", fleet.Stopped))
		}},
		{"a newer node has that machine", removedAsScaledIn, func(s *scene) *subject {
			n := s.node().dead().like(booting)
			s.twin(n).Joined = ago(time.Second)
			return n
		}},
		{"but not one that has only its name", "failed wait", func(s *scene) *subject {
			n := s.node().dead().like(booting)
			s.namesake(n).Joined = ago(time.Second)
			return n
		}},
		{"Ready again, it is adopted again", adopts, func(s *scene) *subject { return outlived(s).like(booting) }},
		{"but not to one that is seconds old, since it may only seem Ready", "leaving none", func(s *scene) *subject { return outlived(s).like(newborn) }},
		{"unless it has come back since", adopts, func(s *scene) *subject {
			return outlived(s).like(youngMachine("quick", 30*time.Second)).with(func(n *subject) { n.Updated = now })
		}},
		{"of which its own adoption is no sign", "leaving none", func(s *scene) *subject {
			return outlived(s).like(newborn).label(fleet.LabelAdopted, now.Format(time.RFC3339)).with(func(n *subject) { n.Updated = now })
		}},
		{"nor is a change before that machine could have booted", "leaving none", func(s *scene) *subject {
			return outlived(s).like(newborn).with(func(n *subject) { n.Updated = ago(9 * time.Second) })
		}},
		{"nor is its drain", "leaving drain relabel", func(s *scene) *subject {
			return outlived(s).in(fleet.OpLeave, fleet.PhaseDraining, 0).like(newborn).with(func(n *subject) { n.Updated = now })
		}},
		{"never to another's machine", "leaving none", func(s *scene) *subject {
			n := outlived(s).like(booting)
			s.twin(n).Joined = ago(time.Second)
			return n
		}},
		{"a stranger waits for the machine's own node", untouchedUnknown, func(s *scene) *subject { return s.node().presumed().like(newborn) }},
		{"and is adopted if none comes", adopts, func(s *scene) *subject { return s.node().presumed().like(restored) }},
		{"it may be on a machine outside the groups", untouchedUnknown, func(s *scene) *subject {
			outside := restored
			outside.Group = ""
			return s.node().presumed().failed().like(outside)
		}},
		{"a name that fits two machines", untouchedUnknown, func(s *scene) *subject { return s.node().failed().like(machine("clone", fleet.Running)) }},
	})
}

func TestNamesakes(t *testing.T) {
	// behindNAT leaves only the name and the time to agree.
	behindNAT := func(s *scene) *subject {
		return s.node().with(func(n *subject) { n.Addr = netip.MustParseAddr("192.0.2.1") })
	}
	check(t, []row{
		{"a name is enough if it joined as the machine came up", adopts, behindNAT},
		{"or as it last started", adopts, func(s *scene) *subject {
			return behindNAT(s).with(func(n *subject) { n.machine.Created = ago(2 * day) })
		}},
		{"a name alone is not", untouchedUnknown, func(s *scene) *subject { return behindNAT(s).with(func(n *subject) { n.Joined = ago(time.Hour) }) }},
		{"nor for a repair", untouchedUnknown, func(s *scene) *subject {
			return behindNAT(s.repairs()).failed().with(func(n *subject) { n.Joined = ago(3 * time.Hour) })
		}},
		{"two Ready nodes on one machine", untouchedUnknown, func(s *scene) *subject { return s.twin(s.node()) }},
		{"neither is adopted", untouchedUnknown, func(s *scene) *subject { n := s.node(); s.twin(n); return n }},
		{"the adopted one stays healthy", "healthy none", func(s *scene) *subject { n := s.node().adopted(); s.twin(n); return n }},
		{"the true one is rebooting", untouchedUnknown, func(s *scene) *subject { return s.namesake(s.node().down(time.Second)) }},
		{"a Down namesake of an adopted node", untouchedUnknown, func(s *scene) *subject { return s.namesake(s.node().adopted().down(time.Second)).failed() }},
		{"a dying node's live namesake is not drained", untouchedUnknown, func(s *scene) *subject { return s.namesake(s.node().on(fleet.Terminating).down(time.Minute)) }},
	})
}

func TestALiveNodeWithNoMachinePutsAbsencesInDoubt(t *testing.T) {
	ghost := func(s *scene) *subject { return s.node().presumed().down(time.Minute) }
	check(t, []row{
		{"no doubt", removedAsScaledIn, ghost},
		{"a Ready node with no machine", untouchedUnknown, func(s *scene) *subject { s.node().presumed(); return ghost(s) }},
		{"that node is never written to", untouchedUnknown, func(s *scene) *subject { return s.node().presumed() }},
		{"one that was adopted elsewhere", untouchedUnknown, func(s *scene) *subject {
			s.node().adopted().presumed().label(fleet.LabelGroup, "elsewhere")
			return ghost(s)
		}},
		{"a Reachable manager that shows Down", untouchedUnknown, func(s *scene) *subject { ghost(s).manager(fleet.RaftReachable); return ghost(s) }},
		{"an id that is not found is in doubt too", untouchedUnknown, func(s *scene) *subject { s.node().presumed(); return s.node().notFound().failed() }},
		{"one that was terminated is not", removedAsScaledIn, func(s *scene) *subject { s.node().presumed(); return s.node().dead() }},
		{"an earlier version's foreign label ends it", removedAsScaledIn, func(s *scene) *subject { s.node().presumed().label(fleet.LabelForeign, "true"); return ghost(s) }},
	})
}

func TestMissingGroup(t *testing.T) {
	missing := func(s *scene) *subject {
		s.group.Missing, s.group.Err, s.subjects = true, errors.New("not found"), nil
		return s.node().notFound().down(time.Minute)
	}
	check(t, []row{
		{"deleted", removedAsScaledIn, missing},
		{"one of its nodes is Ready", untouchedUnknown, func(s *scene) *subject { n := missing(s); s.node().notFound(); return n }},
		{"a failed node is held, since the others cannot be counted", "failed hold brake", func(s *scene) *subject {
			missing(s)
			n := s.node().adopted().failed()
			n.machine.Group = ""
			return n
		}},
		{"one of its machines lives on outside it", removedAsScaledIn, func(s *scene) *subject {
			n := missing(s)
			s.node().adopted().failed().machine.Group = ""
			return n
		}},
	})
}

func TestTwoClouds(t *testing.T) {
	theirs := func(state fleet.MachineState) fleet.Instance {
		m := machine("theirs", state)
		m.Group = otherID
		return m
	}
	unread := func(s *scene) *scene { s.other.Err = errors.New("denied"); return s }
	check(t, []row{
		{"gone from one, and the other unread", untouchedUnknown, func(s *scene) *subject { return unread(s).node().presumed().failed() }},
		{"gone from one, and the other cannot tell", untouchedUnknown, func(s *scene) *subject {
			s.other.Hostnames, s.other.Subnets = s.group.Hostnames, s.group.Subnets
			return s.node().presumed().failed()
		}},
		{"alive in the other", "stopped none", func(s *scene) *subject { return s.node().presumed().failed().like(theirs(fleet.Stopped)) }},
		{"a machine in each", untouchedUnknown, func(s *scene) *subject { return s.node().failed().like(theirs(fleet.Running)) }},
		{"a Ready node is then adopted to neither", untouchedUnknown, func(s *scene) *subject { return s.node().like(theirs(fleet.Running)) }},
		{"a name and a time in one, and the other unread", untouchedUnknown, func(s *scene) *subject {
			return unread(s).node().failed().with(func(n *subject) { n.Addr = netip.MustParseAddr("192.0.2.1") })
		}},
		{"adoption settles it", removedAsScaledIn, func(s *scene) *subject { return unread(s).node().dead() }},
	})
}
