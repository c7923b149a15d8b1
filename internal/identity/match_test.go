package identity

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

var errDenied = errors.New("access denied")

func TestTwoOfThreeMustAgree(t *testing.T) {
	behindNAT := func(s *scene, afterCreation time.Duration) {
		s.node.Addr, s.node.Joined = outside, s.machine.Created.Add(afterCreation)
	}
	check(t, []rule{
		{"all three", onItByName, func(*scene) {}},
		{"name and address", onItByName, (*scene).joinLate},
		{"name and time", onItByName, func(s *scene) { behindNAT(s, 30*time.Minute) }},
		{"name and the time of its last start", onItByName, func(s *scene) { behindNAT(s, time.Hour); s.machine.Started = s.node.Joined }},
		{"address and time", "address [m1] running", func(s *scene) { s.node.Hostname = "pet" }},
		{"a manager's raft address", "address [m1] running", func(s *scene) {
			s.node.Hostname, s.node.Addr, s.node.RaftAddr = "pet", netip.IPv4Unspecified(), at(1)
		}},
		{"a name alone", mayBeOnIt, func(s *scene) { behindNAT(s, 31*time.Minute) }},
		{"a start long after it joined is no time", mayBeOnIt, func(s *scene) { behindNAT(s, time.Hour); s.machine.Started = now }},
		{"an address alone", mayBeOnIt, func(s *scene) { s.joinLate(); s.node.Hostname = "pet" }},
		{"a time alone", unmatched, func(s *scene) { s.node.Hostname, s.node.Addr = "pet", outside }},
		{"the clocks have a minute's slack", onItByName, func(s *scene) { behindNAT(s, -time.Minute) }},
		{"a machine that is newer than that", unproven, func(s *scene) { behindNAT(s, -61*time.Second) }},
	})
}

func TestNothingElseMayFit(t *testing.T) {
	seenAt := func(holder fleet.HolderKind) func(*scene) {
		return func(s *scene) { s.node.Addr, s.survey.Holders[at(7)] = at(7), fleet.Holder{Kind: holder} }
	}
	check(t, []rule{
		{"another machine fits", mayBeOnIt, func(s *scene) { s.node.Addr, s.launch("clone", 1).Addresses = outside, nil }},
		{"unless the address chooses", onItByName, func(s *scene) { s.launch("clone", 1).Addresses = nil }},
		{"a newer machine has its address too", mayBeOnIt, func(s *scene) { s.replace() }},
		{"which does not count once it is going", onItByName, func(s *scene) { s.replace().State = fleet.Terminating }},
		{"another member has its address", mayBeOnIt, func(s *scene) { s.node.Addr, s.launch("m7", 7).Created = at(7), ago(time.Hour) }},
		{"a machine outside the groups has", mayBeOnIt, seenAt(fleet.HeldByMachine)},
		{"nothing has", mayBeOnIt, seenAt(fleet.HeldByNothing)},
		{"a load balancer has", onItByName, seenAt(fleet.HeldByOther)},
		{"the cloud was not asked", mayBeOnIt, func(s *scene) { s.node.Addr = at(7) }},
		{"its machine's own node has only just lost its address", mayBeOnIt, func(s *scene) {
			s.node.Addr, s.machine.Addresses = outside, nil
			s.join(1)
			s.survey.Holders[at(1)] = fleet.Holder{Kind: fleet.HeldByNothing}
		}},
		{"an unread group may give the name", mayBeOnIt, func(s *scene) { s.node.Addr, s.second.Err = outside, errDenied }},
		{"but not the address", onItByName, func(s *scene) { s.second.Err = errDenied }},
		{"another Ready node fits", mayBeOnIt, func(s *scene) { s.rejoin() }},
		{"a Down one is no rival", onItByName, func(s *scene) { s.rejoin().State = fleet.NodeDown }},
		{"unless it fits better", mayBeOnIt, func(s *scene) { s.node.Hostname, s.join(1).State = "pet", fleet.NodeDown }},
		{"or is the same host's earlier node", onItByName, func(s *scene) { s.joinLate(); s.join(1).State = fleet.NodeDown }},
		{"a Ready node and a stopped machine", mayBeOnIt, func(s *scene) { s.machine.State = fleet.Stopped }},
		{"one on its way into a warm pool still runs", "hostname [m1] stopped", func(s *scene) {
			s.machine.State, s.machine.Notice = fleet.Stopped, fleet.NoticeWarmPool
		}},
		{"a Down node and a stopped machine", "hostname [m1] stopped", func(s *scene) { s.down(); s.machine.State = fleet.Stopped }},
	})
}

func TestIDs(t *testing.T) {
	onlyLabelled := func(s *scene) {
		s.node.Hostname, s.node.Addr = "pet", outside
		label(s.node, " M1 ")
	}
	check(t, []rule{
		{"an adoption needs nothing else", "adoption [m1] running", func(s *scene) { s.node.Hostname, s.node.Addr = "pet", outside; adopt(s.node, "m1") }},
		{"and yields to no rival", "adoption [m1] running", func(s *scene) { adopt(s.node, "m1"); adopt(s.rejoin(), "m1") }},
		{"an engine label", onItByLabel, onlyLabelled},
		{"it outranks a live node that has only the name and address", onItByLabel, func(s *scene) { onlyLabelled(s); s.join(1) }},
		{"and takes the machine from it", mayBeOnIt, func(s *scene) { label(s.join(7), "m1") }},
		{"one that names no member", unmatched, func(s *scene) { onlyLabelled(s); s.machine.Group = "" }},
		{"or a stopped one", unmatched, func(s *scene) { onlyLabelled(s); s.machine.State = fleet.Stopped }},
		{"one that two live nodes carry", unmatched, func(s *scene) { onlyLabelled(s); label(s.join(7), "m1") }},
		{"but not a Down one", onItByLabel, func(s *scene) {
			onlyLabelled(s)
			earlier := s.join(7)
			earlier.State = fleet.NodeDown
			label(earlier, "m1")
		}},
		{"one that names a machine while another fits", onItByName, func(s *scene) { label(s.node, s.launch("m7", 7).ID) }},
	})
}

func TestARestoredDisk(t *testing.T) {
	const adoptedAgain, mayBeOnNew = "hostname [new] running", "possible [new] cannot tell"
	restored := func(s *scene) *fleet.Instance {
		s.terminated()
		s.node.State = fleet.NodeReady
		return s.replace()
	}
	deadNamesake := func(s *scene) *fleet.Node {
		node := s.rejoin()
		node.State, node.Addr, node.Joined = fleet.NodeDown, outside, ago(time.Hour-time.Minute)
		return node
	}
	check(t, []rule{
		{"its name and address fit a machine with no node", adoptedAgain, func(s *scene) { restored(s) }},
		{"or its engine label does", adoptedAgain, func(s *scene) { restored(s).Hostnames = nil; label(s.node, "new") }},
		{"only its address does", mayBeOnNew, func(s *scene) { restored(s).Hostnames = nil }},
		{"only its name does", mayBeOnNew, func(s *scene) { restored(s).Addresses = nil }},
		{"two machines fit", mayBeOnNew, func(s *scene) { restored(s); s.launch("clone", 1).Addresses = nil }},
		{"the machine is no member", mayBeOnNew, func(s *scene) { restored(s).Group = "" }},
		{"it has a node", goneByID, func(s *scene) { restored(s); s.rejoin() }},
		{"even one that is Down", goneByID, func(s *scene) { restored(s); s.rejoin().State = fleet.NodeDown }},
		{"a dead namesake from another address is not its node", adoptedAgain, func(s *scene) { restored(s); deadNamesake(s) }},
		{"nor is a live one that fits another machine as well", adoptedAgain, func(s *scene) {
			restored(s)
			deadNamesake(s).State = fleet.NodeReady
			twin := s.launch("twin", 1)
			twin.Created, twin.Addresses = ago(time.Hour), nil
		}},
		{"unless that carries its id", goneByID, func(s *scene) { restored(s); adopt(deadNamesake(s), "new") }},
		{"it is stopped", goneByID, func(s *scene) { restored(s).State = fleet.Stopped }},
		{"it is so new that the node may only seem Ready", goneByID, func(s *scene) { restored(s).Created = ago(30 * time.Second) }},
		{"unless the node has come back since", adoptedAgain, func(s *scene) { restored(s).Created, s.node.Updated = ago(30*time.Second), now }},
	})
}

func TestSuperseded(t *testing.T) {
	adoptedAndDown := func(s *scene) { s.down(); adopt(s.node, "m1") }
	const failed = "adoption [m1] running"
	check(t, []rule{
		{"its machine has a newer Ready node", failed + ", superseded", func(s *scene) { adoptedAndDown(s); s.rejoin() }},
		{"so has one with its name and address", "possible [m1] running, superseded", func(s *scene) { s.down(); s.rejoin() }},
		{"under another name, if both carry the id", failed + ", superseded", func(s *scene) {
			adoptedAndDown(s)
			next := s.rejoin()
			next.Hostname = "renamed"
			label(next, "m1")
		}},
		{"not if only the address is the same", mayBeOnIt, func(s *scene) { s.down(); s.node.Hostname = "behind-it"; s.rejoin() }},
		{"nor from another address", failed, func(s *scene) { adoptedAndDown(s); next := s.rejoin(); next.Addr = outside; label(next, "m1") }},
		{"nor by an older node", failed, func(s *scene) { adoptedAndDown(s); s.join(1).Joined = ago(day + time.Second) }},
		{"nor by a Down one", failed, func(s *scene) { adoptedAndDown(s); s.rejoin().State = fleet.NodeDown }},
		{"nor while it is Ready itself", failed, func(s *scene) { adopt(s.node, "m1"); adopt(s.rejoin(), "m1") }},
	})
}
