package identity

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestProofByID(t *testing.T) {
	lagging := func(s *scene, age time.Duration) { s.group.Lag, s.node.Joined = 5*time.Minute, ago(age) }
	check(t, []rule{
		{"terminating", "adoption [m1] terminating", func(s *scene) { s.down(); adopt(s.node, "m1"); s.machine.State = fleet.Terminating }},
		{"terminated", goneByID, (*scene).terminated},
		{"not found", goneByID, (*scene).notFound},
		{"only left out of the listing", unprovenID, func(s *scene) { s.notFound(); clear(s.survey.Sought) }},
		{"found outside the group", "adoption [m1] stopped", func(s *scene) { s.notFound(); s.survey.Sought["m1"] = fleet.Instance{ID: "m1", State: fleet.Stopped} }},
		{"its group was read only in part", unprovenID, func(s *scene) { s.notFound(); s.group.Err = errDenied }},
		{"which is enough for a live node", "adoption [m1] running", func(s *scene) { adopt(s.node, "m1"); s.group.Err = errDenied }},
		{"but not for a Down one", unprovenID, func(s *scene) { s.down(); adopt(s.node, "m1"); s.group.Err = errDenied }},
		{"nor for one that fits by name", "hostname [m1] cannot tell", func(s *scene) { s.down(); s.group.Err = errDenied }},
		{"nor for one whose engine label names a terminated member", "engine label [m1] cannot tell", func(s *scene) {
			s.down()
			label(s.node, "m1")
			s.machine.State, s.group.Err = fleet.Gone, errDenied
		}},
		{"another group's trouble is not its own", goneByID, func(s *scene) { s.notFound(); s.second.Err = errDenied }},
		{"too new to be listed", unprovenID, func(s *scene) { s.notFound(); lagging(s, 4*time.Minute) }},
		{"old enough", goneByID, func(s *scene) { s.notFound(); lagging(s, 6*time.Minute) }},
		{"a step of the clock makes it no older", unprovenID, func(s *scene) { s.notFound(); lagging(s, day); s.ClockStepped = ago(time.Minute) }},
		{"a record of its end needs no wait", goneByID, func(s *scene) { s.terminated(); lagging(s, time.Minute) }},
		{"an older machine has its address, so it was moved", unprovenID, func(s *scene) { s.notFound(); s.heldByUnnamed(2 * day) }},
		{"a newer one has", goneByID, func(s *scene) { s.notFound(); s.heldByUnnamed(time.Hour) }},
		{"an older member has, through which it connected", goneByID, func(s *scene) { s.notFound(); s.node.Addr = at(9) }},
		{"it has changed since the reading began", unprovenID, func(s *scene) { s.notFound(); s.survey.Outdated = map[string]bool{s.node.ID: true} }},
	})
}

func TestProofByAddress(t *testing.T) {
	heldBy := func(kind fleet.HolderKind) func(*scene) {
		return func(s *scene) { s.vanish(); s.survey.Holders[at(1)] = fleet.Holder{Kind: kind} }
	}
	namedByEC2 := func(s *scene, hostname string) {
		s.vanish()
		s.group.Hostnames, s.group.HostnamesAreCloudWide, s.node.Hostname = []string{"ip-*"}, true, hostname
	}
	check(t, []rule{
		{"nothing has it", gone, (*scene).vanish},
		{"a newer machine has", gone, func(s *scene) { s.vanish(); s.heldByUnnamed(time.Hour) }},
		{"an older one has", unproven, func(s *scene) { s.vanish(); s.heldByUnnamed(2 * day) }},
		{"one of unknown age has", unproven, heldBy(fleet.HeldByMachine)},
		{"a load balancer has", unproven, heldBy(fleet.HeldByOther)},
		{"the cloud cannot tell", unproven, heldBy(fleet.HolderUnknown)},
		{"it was not asked", unproven, func(s *scene) { s.vanish(); clear(s.survey.Holders) }},
		{"it is outside the subnets", unproven, func(s *scene) { s.vanish(); s.group.Subnets = nil }},
		{"an older machine has its name", "possible [m7] cannot tell", func(s *scene) { s.vanish(); s.launch("m7", 1).Addresses = nil }},
		{"another group cannot be read", unproven, func(s *scene) { s.vanish(); s.second.Err = errDenied }},
		{"one that is missing has no machine", gone, func(s *scene) { s.vanish(); s.second.Err, s.second.Missing = errDenied, true }},
		{"another network with the same range must answer too", unproven, func(s *scene) {
			s.vanish()
			s.second.Hostnames, s.second.Subnets = s.group.Hostnames, s.group.Subnets
		}},
		{"it has only just joined", unproven, func(s *scene) { s.vanish(); s.group.Lag, s.node.Joined = 5*time.Minute, ago(4*time.Minute) }},
		{"it is not named like a member", unmatched, func(s *scene) { s.vanish(); s.node.Hostname = "pet" }},
		{"but claimed", gone, func(s *scene) { s.vanish(); s.node.Hostname, s.Claims = "pet", []string{"p*"} }},
		{"an earlier version saw it run elsewhere", unmatched, func(s *scene) { s.vanish(); s.node.Labels = map[string]string{fleet.LabelForeign: "true"} }},
		{"an EC2 name", gone, func(s *scene) { namedByEC2(s, "ip-10-0-0-1") }},
		{"that spells another address", unmatched, func(s *scene) { namedByEC2(s, "ip-192-168-0-1") }},
		{"or is outside the subnets", unmatched, func(s *scene) { namedByEC2(s, "ip-10-0-0-1"); s.group.Subnets = nil }},
	})
}

func TestWhatTheCloudIsAsked(t *testing.T) {
	for name, c := range map[string]struct {
		want    string
		arrange func(*scene)
	}{
		"nothing while all is listed": {"[] []", func(*scene) {}},
		"an id that is not listed":    {"[m1] [10.0.0.1]", (*scene).notFound},
		"the cause of one that goes":  {"[m1] []", func(s *scene) { s.down(); s.machine.State = fleet.Terminating }},
		"a Down node's address first": {"[] [10.0.0.7 10.0.0.1]", func(s *scene) { s.vanish(); s.node.State, s.join(7).State = fleet.NodeReady, fleet.NodeDown }},
		"not that of a stranger":      {"[] []", func(s *scene) { s.vanish(); s.node.Hostname = "pet" }},
		"nor one outside the subnets": {"[] []", func(s *scene) { s.vanish(); s.node.Addr = outside }},
	} {
		s := newScene()
		c.arrange(s)
		questions := Ask(s.evidence())
		var ids []string
		for _, sought := range questions.Machines(false) {
			ids = append(ids, sought.ID)
		}
		if got := fmt.Sprint(ids, questions.Addresses()); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAMissingGroupWasDeletedOnlyIfItsMachinesAreGone(t *testing.T) {
	for name, c := range map[string]struct {
		deleted bool
		arrange func(*scene)
	}{
		"its node's machine is gone": {true, func(*scene) {}},
		"that node is Ready":         {false, func(s *scene) { s.node.State = fleet.NodeReady }},
		"it had no node":             {false, func(s *scene) { s.node.Labels = nil }},
	} {
		s := newScene()
		s.notFound()
		s.nodes, s.machines, s.group.Missing, s.group.Err = s.nodes[:1], nil, true, errDenied
		c.arrange(s)
		if got := Resolve(s.evidence()).Deleted["g"]; got != c.deleted {
			t.Errorf("%s: deleted is %v", name, got)
		}
	}
}
