package policy

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestEveryMachineIsAccountedFor(t *testing.T) {
	claimed := func(s *scene) *subject {
		n := s.node().unmatched().failed()
		s.settings.Claims = append(s.settings.Claims, n.Hostname)
		return n
	}
	// beside gives a claimed node, and adds a member that has no node.
	beside := func(member fleet.Instance) func(*scene) *subject {
		return func(s *scene) *subject {
			s.group.Instances = []fleet.Instance{member}
			return claimed(s)
		}
	}
	besideVacant := beside(machine("member", fleet.Stopped))
	check(t, []row{
		{"a member has no node", untouchedUnknown, besideVacant},
		{"each has a live one", removedAsScaledIn, claimed},
		{"or a Down one", removedAsScaledIn, func(s *scene) *subject { s.node().on(fleet.Stopped).failed(); return claimed(s) }},
		{"it is too young", removedAsScaledIn, beside(youngMachine("member", time.Hour))},
		{"it is terminating", removedAsScaledIn, beside(machine("member", fleet.Terminating))},
		{"it counts toward the brake", "failed hold brake", func(s *scene) *subject {
			for range 5 {
				besideVacant(s)
			}
			return s.node().adopted().failed()
		}},
		{"an address in another cloud does not outweigh it", untouchedUnknown, func(s *scene) *subject {
			n, gateway := besideVacant(s), machine("gateway", fleet.Running)
			gateway.Group, gateway.Addresses, n.Joined = otherID, []netip.Addr{n.Addr}, ago(3*time.Hour)
			s.other.Instances = []fleet.Instance{gateway}
			return n
		}},
		{"but a live node's match there stands", adopts, func(s *scene) *subject {
			n, own := besideVacant(s), machine("own", fleet.Running)
			own.Group, n.State = otherID, fleet.NodeReady
			return n.like(own)
		}},
		{"a name like a member's needs no count", removedAsScaledIn, func(s *scene) *subject { return besideVacant(s).presumed() }},
	})
	s := newScene()
	if reason := s.decide(besideVacant(s)).Reason; !strings.Contains(reason, "claimed to be from agents; ") || !strings.Contains(reason, "member has no node") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestReimagedManagersOldSeatIsDead(t *testing.T) {
	reimaged := func(s *scene, change func(newer *subject)) *subject {
		old := s.node().adopted().manager(fleet.RaftReachable).down(time.Minute)
		newer := s.twin(old).manager(fleet.RaftReachable)
		old.RaftAddr, newer.RaftAddr = old.Addr, old.Addr
		change(newer)
		return old
	}
	const alive = "failed hold live-manager"
	check(t, []row{
		{"same raft address", "superseded remove demote-and-remove", func(s *scene) *subject { return reimaged(s, func(*subject) {}) }},
		{"the newer one is only Unknown", "failed hold live-manager", func(s *scene) *subject {
			return reimaged(s, func(n *subject) { n.State = fleet.NodeUnknown }).failed()
		}},
		{"even then the address has one vote", "leaving hold quorum extend-hook", func(s *scene) *subject {
			reimaged(s, func(n *subject) { n.down(time.Second) })
			s.node().manager(fleet.RaftUnreachable).failed()
			return leaving(s, time.Minute).manager(fleet.RaftReachable)
		}},
		{"another port", alive, func(s *scene) *subject { return reimaged(s, func(n *subject) { n.RaftPort++ }).failed() }},
		{"the newer node is a worker", alive, func(s *scene) *subject { return reimaged(s, func(n *subject) { n.Raft = fleet.NotInRaft }).failed() }},
		{"another address", "failed wait", func(s *scene) *subject {
			return reimaged(s, func(n *subject) {
				n.Addr, n.RaftAddr = netip.MustParseAddr("10.9.9.9"), netip.MustParseAddr("10.9.9.9")
			})
		}},
		{"it is no vote for another's demotion", "leaving hold quorum extend-hook", func(s *scene) *subject {
			reimaged(s, func(*subject) {})
			s.node().manager(fleet.RaftUnreachable).failed()
			return leaving(s, time.Minute).manager(fleet.RaftReachable)
		}},
	})
}

func TestUnreadCauseTakesTheCautiousPolicy(t *testing.T) {
	with := func(class Class, rule Rule) func(*scene) *subject {
		return func(s *scene) *subject {
			s.settings.Rules[class], s.group.RecordsCauses = rule, true
			return s.node().dead()
		}
	}
	check(t, []row{
		{"replaced nodes are kept", "replaced none", with(Replaced, Rule{Action: None})},
		{"or wait longer", "replaced wait", with(Replaced, Rule{Action: Remove, Grace: time.Hour})},
		{"or less long", removedAsScaledIn, with(Replaced, Rule{Action: Remove})},
		{"scaled-in nodes are kept", "scaled-in none", with(ScaledIn, Rule{Action: None})},
	})
}

func TestMachineNewerThanItsNodeTakesTheCautiousPolicy(t *testing.T) {
	kept := func(class Class, createdAfterJoin time.Duration, change func(*subject) *subject) func(*scene) *subject {
		return func(s *scene) *subject {
			s.settings.Rules[class], s.group.RecordsCauses = Rule{Action: None}, true
			n := change(s.node())
			n.machine.Created = n.Joined.Add(createdAfterJoin)
			return n
		}
	}
	check(t, []row{
		{"its own may have been replaced", "failed none", kept(Replaced, 30*time.Second, (*subject).failed)},
		{"or scaled in", "failed none", kept(ScaledIn, 30*time.Second, (*subject).failed)},
		{"nor is that machine repaired", "failed hold shared-machine", func(s *scene) *subject {
			s.repairs()
			return kept(Replaced, 30*time.Second, (*subject).failed)(s)
		}},
		{"its cloud replaces none", removedAsFailed, func(s *scene) *subject {
			n := kept(Replaced, 30*time.Second, (*subject).failed)(s)
			s.group.RecordsCauses = false
			return n
		}},
		{"the machine is older", removedAsFailed, kept(Replaced, -30*time.Second, (*subject).failed)},
		{"an id ties it to the machine", removedAsFailed, kept(Replaced, 30*time.Second, func(n *subject) *subject { return n.adopted().failed() })},
	})
}

func TestNoWriteEvictsATask(t *testing.T) {
	const putOff = "healthy hold constraints"
	besideAJob := func(job fleet.Resources) func(*scene) *subject {
		return func(s *scene) *subject {
			n := s.node()
			n.Resources = fleet.Resources{"memory": 8}
			s.runs(n).Reserved = fleet.Resources{"memory": 4}
			finished := s.runs(n)
			finished.State, finished.Desired, finished.Reserved = "complete", "complete", job
			return n
		}
	}
	check(t, []row{
		{"a finished job fits too", adopts, besideAJob(fleet.Resources{"memory": 4})},
		{"it does not", putOff, besideAJob(fleet.Resources{"memory": 5})},
		{"a running job fails its constraints", putOff, func(s *scene) *subject {
			n := s.node()
			s.runs(n, "node.role==manager").Desired = "complete"
			return n
		}},
	})
}

func TestClockStepStartsEveryWaitAgain(t *testing.T) {
	stepped := func(s *scene, since time.Duration) *scene { s.ClockStepped = ago(since); return s }
	check(t, []row{
		{"a grace", "failed wait", func(s *scene) *subject { return stepped(s, time.Minute).node().failed() }},
		{"which then ends", removedAsFailed, func(s *scene) *subject { return stepped(s, time.Hour).node().failed() }},
		{"a drain", extendsHook, func(s *scene) *subject { return busy(s, leaving(stepped(s, time.Minute), time.Hour)) }},
	})
}

func TestEmptyOwnerIsTheDefault(t *testing.T) {
	check(t, []row{{"it is adopted once", "healthy none", func(s *scene) *subject { s.settings.Owner = ""; return s.node().adopted() }}})
}

// crowdedScene has many nodes on a few machines, names and addresses, so that most verdicts depend on other nodes.
func crowdedScene(random *rand.Rand) *scene {
	s := newScene()
	s.subjects, s.settings.BrakeNodes = s.subjects[:1], random.IntN(12)
	s.settings.Claims = []string{"claimed*"}
	if random.IntN(2) == 0 {
		s.repairs()
	}
	states := []fleet.MachineState{fleet.Running, fleet.Running, fleet.Running, fleet.Stopped, fleet.Terminating, fleet.Gone}
	for i := range 6 {
		shared := machine(fmt.Sprint("shared", i), states[random.IntN(len(states))])
		shared.Hostnames, shared.Addresses = []string{fmt.Sprint("agents-", i)}, []netip.Addr{netip.AddrFrom4([4]byte{10, 9, 9, byte(i)})}
		s.group.Instances = append(s.group.Instances, shared)
	}
	for i := range 2 + random.IntN(8) {
		n, on := s.node(), random.IntN(6)
		n.machine = s.group.Instances[on]
		n.Hostname, n.Addr = fmt.Sprint("agents-", on+random.IntN(2)), netip.AddrFrom4([4]byte{10, 9, 9, byte(on + random.IntN(2))})
		n.Joined = ago(day - time.Duration(i)*time.Hour)
		for _, mishap := range []func(){
			func() { n.adopted() }, func() { n.Hostname = fmt.Sprint("claimed", i) }, func() { n.failed() }, func() { n.failed() },
			func() { n.like(youngMachine(fmt.Sprint("young", i), time.Hour)) }, func() { n.manager(fleet.RaftReachable).RaftAddr = n.Addr },
		} {
			if random.IntN(3) == 0 {
				mishap()
			}
		}
	}
	return s
}

func TestNeitherOrderNorIDsChangeAVerdict(t *testing.T) {
	verdicts := func(s *scene) map[*subject]string {
		all := map[*subject]string{}
		for i, v := range Decide(s.snapshot(), s.settings, now).Verdicts {
			all[s.subjects[i]] = fmt.Sprint(v.Class, " ", v.Action, " ", v.Guard, " ", v.Step, " ", v.Due, " ", v.Finding.Machine.ID)
		}
		return all
	}
	classes := map[string]bool{}
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 1))
		s := crowdedScene(random)
		want, local := verdicts(s), s.subjects[0]
		random.Shuffle(len(s.subjects), func(i, j int) { s.subjects[i], s.subjects[j] = s.subjects[j], s.subjects[i] })
		for i, number := range random.Perm(len(s.subjects)) {
			s.subjects[i].ID = fmt.Sprint("shuffled", number)
		}
		s.LocalID = local.ID
		for n, got := range verdicts(s) {
			if classes[strings.Fields(got)[0]] = true; got != want[n] {
				t.Fatalf("seed %d: %s was %q, and is %q", seed, n.Hostname, want[n], got)
			}
		}
	}
	if unseen := slices.DeleteFunc([]Class{Healthy, Leaving, ScaledIn, Superseded, Failed, Stopped, Unknown}, func(c Class) bool { return classes[string(c)] }); len(unseen) > 0 {
		t.Errorf("no scene had %v", unseen)
	}
}

func TestAManagerThatMayBeOnADyingMachineIsNoVoteToRelyOn(t *testing.T) {
	s := newScene()
	hooked := s.node().adopted().manager(fleet.RaftReachable).waiting().in(fleet.OpLeave, fleet.PhaseDraining, time.Second)
	unsure := s.node().manager(fleet.RaftReachable).on(fleet.Terminating)
	unsure.Hostname, unsure.Joined = "custom", unsure.Joined.Add(2*time.Hour)
	if v := s.decide(hooked); v.Guard != GuardQuorum || s.decide(unsure).Finding.Match != fleet.Possible {
		t.Errorf("the other manager's action is %s: %s", v.Action, v.Reason)
	}
}

func TestAGoneMachinesNodeWaitsForAnUnreadGroupThatGivesItsName(t *testing.T) {
	for names, want := range map[string]Class{"host*": Unknown, "other*": ScaledIn} {
		s := newScene()
		n := s.node().notFound().down(time.Minute)
		s.other.Hostnames, s.other.Err = []string{names}, errors.New("throttled")
		if v := s.decide(n); v.Class != want {
			t.Errorf("beside an unread group of %s, it is %s: %s", names, v.Class, v.Reason)
		}
	}
}

func TestANodeThatMayBeInEitherGroupCountsTowardBothBrakes(t *testing.T) {
	s := newScene()
	n := s.node().failed()
	namesake := n.machine
	namesake.ID, namesake.Group, namesake.Addresses, n.machine.Addresses = "namesake", otherID, nil, nil
	s.other.Instances, n.Addr = []fleet.Instance{namesake}, netip.MustParseAddr("192.168.9.9")
	if v := s.decide(n); v.Class != Unknown || len(v.Finding.Groups) != 2 {
		t.Errorf("it is %s, and of the groups %q", v.Class, v.Finding.Groups)
	}
}

func TestADrainIsUndoneOnceItsMachineHasLeftTheGroup(t *testing.T) {
	s := newScene()
	n := s.node().in(fleet.OpLeave, fleet.PhaseCommitted, time.Hour)
	n.machine.Group = ""
	if v := s.decide(n); v.Class != Unmanaged || v.Step != StepUndo {
		t.Errorf("it is %s, with the step %q: %s", v.Class, v.Step, v.Reason)
	}
}

func TestAHookWaitsForARestoredManagerThatShowsDown(t *testing.T) {
	s := newScene()
	n := s.node().manager(fleet.RaftReachable).notFound().down(time.Hour)
	restored := youngMachine("restored", 2*time.Hour)
	restored.Group, restored.Hostnames, restored.Addresses = s.group.ID, []string{n.Hostname}, []netip.Addr{n.Addr}
	restored.State, restored.AwaitsHook = fleet.Terminating, true
	s.group.Instances = append(s.group.Instances, restored)
	if plan := Decide(s.snapshot(), s.settings, now); len(plan.Unattended) > 0 {
		t.Errorf("the hook of %s is completed", plan.Unattended[0].Name)
	}
}
