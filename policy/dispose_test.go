package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestGrace(t *testing.T) {
	startedAgo := func(n *subject, d time.Duration) *subject { n.machine.Started = ago(d); return n }
	check(t, []row{
		{"a second short", "scaled-in wait", func(s *scene) *subject { return s.node().dead().down(9 * time.Second) }},
		{"on the second", removedAsScaledIn, func(s *scene) *subject { return s.node().dead().down(10 * time.Second) }},
		{"a failed node has an hour", "failed wait", func(s *scene) *subject { return s.node().down(59 * time.Minute) }},
		{"from its machine's last start", "failed wait", func(s *scene) *subject { return startedAgo(s.node().down(14*time.Hour), time.Minute) }},
		{"which does not count once it is gone", removedAsScaledIn, func(s *scene) *subject { return startedAgo(s.node().dead(), time.Second) }},
		{"a class that is kept", "failed none", func(s *scene) *subject { s.settings.Rules[Failed] = Rule{Action: None}; return s.node().failed() }},
		{"stopped nodes, if asked for", "stopped remove remove", func(s *scene) *subject {
			s.settings.Rules[Stopped] = Rule{Action: Remove, Grace: time.Hour}
			return s.node().on(fleet.Stopped).failed()
		}},
	})
}

func TestBrake(t *testing.T) {
	const braked = "failed hold brake"
	// with gives a failed node, after changing some of the group's other nine.
	with := func(count int, change func(*subject)) func(*scene) *subject {
		return func(s *scene) *subject {
			for _, n := range s.subjects[1 : 1+count] {
				change(n)
			}
			return s.subjects[9].failed()
		}
	}
	fail := func(n *subject) { n.failed() }
	// inZones fails two nodes of the ten, in a zone that has so many.
	inZones := func(size int) func(*scene) *subject {
		return func(s *scene) *subject {
			for _, n := range s.subjects[10-size:] {
				n.machine.Zone = "b"
			}
			s.subjects[8].failed()
			return s.subjects[9].failed()
		}
	}
	cameBack := func(n *subject) { n.Updated = ago(9 * time.Minute) }
	movedAway := func(s *scene) *subject {
		elsewhere := youngMachine("younger", 3*time.Hour)
		elsewhere.Group = otherID
		return s.node().dead().failed().like(elsewhere)
	}
	check(t, []row{
		{"30 percent", removedAsFailed, with(2, fail)},
		{"40 percent", braked, with(3, fail)},
		{"two of three", braked, func(s *scene) *subject {
			defer func() { s.subjects = append(s.subjects[:2], s.subjects[9]) }()
			return with(1, fail)(s)
		}},
		{"both of a pair", braked, func(s *scene) *subject {
			defer func() { s.subjects = s.subjects[8:] }()
			s.subjects[8].failed()
			return s.subjects[9].failed()
		}},
		{"but never one alone", removedAsFailed, func(s *scene) *subject { s.subjects = s.subjects[9:]; return s.subjects[0].failed() }},
		{"all of a zone", braked, inZones(2)},
		{"not while one there is Ready", removedAsFailed, inZones(3)},
		{"nor with the brake off", removedAsFailed, func(s *scene) *subject { s.settings.BrakePercent = 100; return inZones(2)(s) }},
		{"those that came back count", braked, with(3, cameBack)},
		{"but not after ten minutes", removedAsFailed, with(3, func(n *subject) { n.Updated = ago(10 * time.Minute) })},
		{"nor if they are new", removedAsFailed, with(3, func(n *subject) { n.Updated, n.Joined = ago(time.Minute), ago(2*time.Minute) })},
		{"nor if they were just adopted", removedAsFailed, with(3, func(n *subject) { cameBack(n); n.label(fleet.LabelAdopted, n.Updated.Format(time.RFC3339)) })},
		{"Unknown nodes count", braked, with(3, func(n *subject) { n.State = fleet.NodeUnknown })},
		{"so do those with no power state", braked, with(3, func(n *subject) { n.failed().on(fleet.Present) })},
		{"and another owner's", braked, with(3, func(n *subject) { n.failed().label(fleet.LabelOwner, "green") })},
		{"and those of whose machines nobody can tell", braked, with(3, func(n *subject) { n.failed().on(fleet.CannotTell) })},
		{"in each group that they could be from", braked, func(s *scene) *subject {
			s.other.Hostnames, s.other.Subnets = s.group.Hostnames, s.group.Subnets
			return with(3, func(n *subject) { clear(n.Labels); n.failed().unproven() })(s)
		}},
		{"a node has the brake of the machine that it is treated as being on", braked, func(s *scene) *subject {
			with(3, fail)(s)
			return s.node().failed().presumed().like(youngMachine("younger", 3*time.Hour))
		}},
		{"and keeps that of its own group", braked, func(s *scene) *subject { with(3, fail)(s); return movedAway(s) }},
		{"toward which it still counts", braked, func(s *scene) *subject { movedAway(s); return with(2, fail)(s) }},
		{"lookalikes do not water it down", braked, func(s *scene) *subject {
			for i := range 4 {
				s.node().dead().like(machine(fmt.Sprint("younger", i), fleet.Stopped))
			}
			return with(3, fail)(s)
		}},
		{"an Unknown node counts with no word on its machine", braked, with(3, func(n *subject) { n.on(fleet.CannotTell).State = fleet.NodeUnknown })},
		{"and so does one that came back", braked, with(3, func(n *subject) { cameBack(n.on(fleet.CannotTell)) })},
		{"even onto a machine too new to be taken for its own", braked, with(3, func(n *subject) {
			cameBack(n.on(fleet.Gone).like(youngMachine("new-"+n.ID, time.Second)))
		})},
		{"stopped ones do not", removedAsFailed, with(5, func(n *subject) { n.failed().on(fleet.Stopped) })},
		{"dead nodes do not water it down", braked, func(s *scene) *subject {
			for range 100 {
				s.node().dead()
			}
			return with(3, fail)(s)
		}},
		{"machines that are gone have none", removedAsScaledIn, func(s *scene) *subject { with(8, fail)(s); return s.node().dead() }},
		{"a witness is not adopted", "healthy hold brake", func(s *scene) *subject { with(3, fail)(s); return s.node().with(cameBack) }},
		{"other nodes are", adopts, func(s *scene) *subject { with(3, fail)(s); return s.node() }},
		{"it holds repairs", braked, func(s *scene) *subject { return with(3, fail)(s.repairs()) }},
	})
}

func TestManagers(t *testing.T) {
	const demoted, alive = "scaled-in remove demote-and-remove", "scaled-in hold live-manager"
	dead := func(s *scene) *subject { s.managers(1); return s.node().dead().manager(fleet.RaftUnreachable) }
	check(t, []row{
		{"dead", demoted, dead},
		{"Reachable", alive, func(s *scene) *subject { return dead(s).manager(fleet.RaftReachable) }},
		{"of unclear reachability", alive, func(s *scene) *subject { return dead(s).manager(fleet.RaftUnclear) }},
		{"the leader", alive, func(s *scene) *subject { return dead(s).with(func(n *subject) { n.Leader = true }) }},
		{"the local node", alive, func(s *scene) *subject { return dead(s).with(func(n *subject) { s.LocalID = n.ID }) }},
		{"no longer in raft", removedAsScaledIn, func(s *scene) *subject { return dead(s).manager(fleet.NotInRaft) }},
		{"demoted, and still in raft", "scaled-in hold demotion-under-way", func(s *scene) *subject { return dead(s).with(func(n *subject) { n.Role = fleet.Worker }) }},
		{"another is", "scaled-in hold demotion-under-way", func(s *scene) *subject { dead(s).Role = fleet.Worker; return dead(s) }},
		{"after trouble with the lock", "scaled-in hold lock", func(s *scene) *subject { s.LockTrouble = "busy"; return dead(s) }},
		{"workers need no lock", removedAsScaledIn, func(s *scene) *subject { s.LockTrouble = "busy"; return s.node().dead() }},
		{"failed, with two left", "failed hold min-managers", func(s *scene) *subject { return dead(s).on(fleet.Running).failed() }},
		{"failed, with three left", "failed remove demote-and-remove", func(s *scene) *subject { s.managers(1); return dead(s).on(fleet.Running).failed() }},
		{"of which one is leaving", "failed hold min-managers", func(s *scene) *subject {
			s.node().adopted().manager(fleet.RaftReachable).waiting()
			return dead(s).on(fleet.Running).failed()
		}},
	})
}

func TestAdoption(t *testing.T) {
	const putOff = "healthy hold constraints"
	check(t, []row{
		{"a Ready node", adopts, func(s *scene) *subject { return s.node() }},
		{"not while it is provisioned", "healthy none", func(s *scene) *subject {
			return s.node().with(func(n *subject) { n.machine.Provisioned = false })
		}},
		{"not to a machine that is off", untouchedUnknown, func(s *scene) *subject { return s.node().on(fleet.Stopped) }},
		{"with a task that fits", adopts, func(s *scene) *subject { n := s.node(); s.runs(n, "node.role==worker"); return n }},
		{"with one that does not", putOff, func(s *scene) *subject { n := s.node(); s.runs(n, "node.role==manager"); return n }},
		{"with one that the labels would unfit", putOff, func(s *scene) *subject { n := s.node(); s.runs(n, "node.labels.nodekeeper.owner!=default"); return n }},
		{"with one that is stopping", adopts, func(s *scene) *subject {
			n := s.node()
			s.runs(n, "node.role==manager").Desired = fleet.TaskShutdown
			return n
		}},
		{"a paused node evicts nothing", adopts, func(s *scene) *subject {
			n := s.node()
			n.Availability = fleet.Paused
			s.runs(n, "node.role==manager")
			return n
		}},
		{"with the tasks unread", putOff, func(s *scene) *subject { s.Workload = nil; return s.node() }},
		{"a Down node is never put off", "scaled-in remove demote-and-remove", func(s *scene) *subject {
			s.Workload = nil
			return s.node().dead().manager(fleet.RaftUnreachable)
		}},
	})
}

func TestAdoptionKeepsTheRestOfTheSpec(t *testing.T) {
	s := newScene()
	n := s.node().label("disk", "ssd").manager(fleet.RaftReachable)
	n.Name, n.Availability, n.machine.Name = "pet", fleet.Paused, "agents_7"
	want := "{pet map[disk:ssd nodekeeper.adopted:2030-01-02T03:04:05Z nodekeeper.group:group-id nodekeeper.instance:vm10 nodekeeper.owner:default nodekeeper.vm:agents_7] manager pause}"
	if got := fmt.Sprint(*s.decide(n).Spec); got != want {
		t.Errorf("got %s", got)
	}
}

func TestGuardsBeforeEveryWrite(t *testing.T) {
	stale := func(s *scene) *scene { s.group.ReadAt = ago(31 * time.Second); return s }
	check(t, []row{
		{"a pause holds a removal", "scaled-in hold pause", func(s *scene) *subject { s.Pause = &fleet.Pause{}; return s.node().dead() }},
		{"and an adoption", "healthy hold pause", func(s *scene) *subject { s.Pause = &fleet.Pause{}; return s.node() }},
		{"an old reading of a live machine", "failed hold stale-reading", func(s *scene) *subject { return stale(s).node().failed() }},
		{"of a name that was not there", "scaled-in hold stale-reading", func(s *scene) *subject { return stale(s).node().presumed().failed() }},
		{"of a machine that was only terminating", "scaled-in hold stale-reading", func(s *scene) *subject { return stale(s).node().dead().on(fleet.Terminating) }},
		{"of the notice that lifts a retiring manager's floor", "leaving hold stale-reading extend-hook", func(s *scene) *subject {
			return stale(s).node().adopted().manager(fleet.RaftReachable).waiting().in(fleet.OpRetire, fleet.PhaseDraining, time.Minute)
		}},
		{"an id that is gone stays gone", removedAsScaledIn, func(s *scene) *subject { return stale(s).node().dead() }},
		{"a preview may use an old one", removedAsFailed, func(s *scene) *subject { s.Preview = true; return stale(s).node().failed() }},
	})
}

func TestWarnsOfTheLastNodeThatAServiceFits(t *testing.T) {
	for name, others := range map[string]int{"last": 0, "not the last": 1} {
		s := newScene()
		n := s.node().dead().label("gpu", "yes")
		s.runs(n, "node.labels.gpu==yes")
		for range others {
			s.node().label("gpu", "yes")
		}
		if warning := s.decide(n).Warning; strings.Contains(warning, "service0") != (others == 0) {
			t.Errorf("%s: the warning is %q", name, warning)
		}
	}
}

func TestANodeIsNotAdoptedToANewerMachineWhileItsDeathMayBeUnnoticed(t *testing.T) {
	for age, want := range map[time.Duration]Action{10 * time.Second: None, 2 * time.Minute: Adopt} {
		s := newScene()
		n := s.node()
		n.machine.Created, n.machine.Started = ago(age), ago(age)
		n.Joined, n.Updated = ago(age+45*time.Second), ago(age+45*time.Second)
		if v := s.decide(n); v.Action != want || v.Class != Healthy {
			t.Errorf("with a machine that is %s old: %s, %s: %s", age, v.Class, v.Action, v.Reason)
		}
	}
}

func TestTheOldNodesOfAStoppedMachineLiftNoBrake(t *testing.T) {
	s := newScene()
	for _, n := range s.subjects[6:] {
		n.failed()
	}
	stopped := s.subjects[5].adopted().on(fleet.Stopped).failed()
	for range 4 {
		old := s.twin(stopped)
		old.machine = stopped.machine
		old.adopted().failed()
	}
	if v := s.decide(s.subjects[9]); v.Guard != GuardBrake {
		t.Errorf("4 of 10 machines have failed, and it is %s: %s", v.Action, v.Reason)
	}
}
