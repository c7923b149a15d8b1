package policy

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	releasesHook = "leaving drain release-hook"
	extendsHook  = "leaving drain extend-hook"
	demotes      = "leaving drain demote"
)

func leaving(s *scene, age time.Duration) *subject {
	return s.node().adopted().waiting().in(fleet.OpLeave, fleet.PhaseDraining, age)
}

func busy(s *scene, n *subject) *subject { s.runs(n).Desired = fleet.TaskShutdown; return n }

func TestLeave(t *testing.T) {
	replacedBy := func(s *scene, next fleet.Task, stopped time.Duration) *subject {
		n := leaving(s, time.Minute)
		old := s.runs(n)
		old.State, old.Changed = fleet.TaskShutdown, ago(stopped)
		next.ServiceID, next.Slot, next.Desired = old.ServiceID, old.Slot, fleet.TaskRunning
		s.Workload.Tasks = append(s.Workload.Tasks, next)
		return n
	}
	besideATwin := func(s *scene, change func(*subject)) *subject {
		n := leaving(s, 5*time.Minute)
		twin := s.twin(n)
		if change != nil {
			change(twin)
		}
		return n
	}
	check(t, []row{
		{"notice", "leaving drain drain", func(s *scene) *subject { return s.node().adopted().waiting() }},
		{"with draining off", "leaving none", func(s *scene) *subject { s.settings.Drain = false; return s.node().adopted().waiting() }},
		{"a task still runs", extendsHook, func(s *scene) *subject { return busy(s, leaving(s, time.Minute)) }},
		{"the tasks are unread", extendsHook, func(s *scene) *subject { s.Workload = nil; return leaving(s, time.Minute) }},
		{"its replacement is starting", extendsHook, func(s *scene) *subject { return replacedBy(s, fleet.Task{State: "starting"}, time.Second) }},
		{"or takes too long", releasesHook, func(s *scene) *subject { return replacedBy(s, fleet.Task{State: "preparing"}, 20*time.Second) }},
		{"or fits nowhere", releasesHook, func(s *scene) *subject {
			return replacedBy(s, fleet.Task{State: fleet.TaskPending, Err: "no node"}, time.Second)
		}},
		{"an attachment is not waited for", releasesHook, func(s *scene) *subject { n := leaving(s, time.Minute); s.runs(n).ServiceID = ""; return n }},
		{"the deadline", releasesHook, func(s *scene) *subject { return busy(s, leaving(s, 5*time.Minute)) }},
		{"not while the machine has another node, which is not drained", "leaving hold shared-machine", func(s *scene) *subject { return besideATwin(s, nil) }},
		{"nor once an operator has made it active again", "leaving hold operation", func(s *scene) *subject {
			return leaving(s, time.Minute).in(fleet.OpLeave, fleet.PhaseCommitted, time.Minute).with(func(n *subject) { n.Availability = fleet.Active })
		}},
		{"nor while it is Unknown", "unknown none extend-hook", func(s *scene) *subject {
			return besideATwin(s, nil).with(func(n *subject) { n.State = fleet.NodeUnknown })
		}},
		{"a drained one is no reason to wait", releasesHook, func(s *scene) *subject { return besideATwin(s, func(n *subject) { n.Availability = fleet.Drained }) }},
		{"unless it is in raft", "leaving hold shared-machine", func(s *scene) *subject {
			return besideATwin(s, func(n *subject) { n.manager(fleet.RaftReachable).Availability = fleet.Drained })
		}},
		{"a Down one is none", releasesHook, func(s *scene) *subject { return besideATwin(s, func(n *subject) { n.down(time.Minute) }) }},
		{"a live namesake is, since it may be on the machine", "leaving hold shared-machine", func(s *scene) *subject { n := leaving(s, time.Minute); s.namesake(n); return n }},
		{"back in service", "healthy none undo", func(s *scene) *subject { return leaving(s, time.Minute).on(fleet.Running) }},
		{"made active", "leaving none undo", func(s *scene) *subject {
			return leaving(s, time.Minute).with(func(n *subject) { n.Availability = fleet.Active })
		}},
		{"and then not drained again", "leaving none", func(s *scene) *subject {
			n := leaving(s, time.Minute)
			n.Availability = fleet.Active
			n.Spec = *s.decide(n).Spec
			return n
		}},
		{"it outlives the machine", "leaving none undo", func(s *scene) *subject { return leaving(s, time.Hour).on(fleet.Gone) }},
		{"a stranger outlives the machine that it was taken for", "unmanaged none undo", func(s *scene) *subject {
			return s.node().in(fleet.OpLeave, fleet.PhaseCommitted, time.Hour).unmatched()
		}},
		{"not while its set cannot be read", "unknown drain", func(s *scene) *subject {
			s.group.Err = errors.New("denied")
			return s.node().in(fleet.OpLeave, fleet.PhaseCommitted, time.Hour).unmatched()
		}},
		{"but beside a set that is not found", "unknown none undo", func(s *scene) *subject {
			s.other.Missing, s.other.Err = true, errors.New("not found")
			return s.node().in(fleet.OpLeave, fleet.PhaseCommitted, time.Hour).unmatched()
		}},
		{"a stranger with a copy of another's label is left alone", "unmanaged hold operation", func(s *scene) *subject {
			return s.node().label(fleet.LabelOp, leaving(s, time.Hour).Labels[fleet.LabelOp]).unmatched()
		}},
		{"an old reading does not stop a heartbeat", extendsHook, func(s *scene) *subject { s.group.ReadAt = ago(time.Minute); return busy(s, leaving(s, time.Minute)) }},
		{"Unknown at the deadline, it may be back and undrained, so its hook is kept", "unknown none extend-hook", func(s *scene) *subject {
			return leaving(s, 5*time.Minute).with(func(n *subject) { n.State = fleet.NodeUnknown })
		}},
		{"Down, it is removed as usual", removedAsScaledIn, func(s *scene) *subject { return leaving(s, time.Minute).down(time.Minute) }},
		{"Unknown, it is not written to", "unknown none extend-hook", func(s *scene) *subject {
			return leaving(s, time.Minute).with(func(n *subject) { n.State = fleet.NodeUnknown })
		}},
	})
}

func TestLeavingManager(t *testing.T) {
	manager := func(s *scene, age time.Duration) *subject { return leaving(s, age).manager(fleet.RaftReachable) }
	besideDyingLocal := func(s *scene, mayDemote bool) *subject {
		s.node().adopted().manager(fleet.RaftReachable)
		s.subjects[0].on(fleet.Terminating)
		s.MayDemoteLocal = mayDemote
		return leaving(s, time.Minute).manager(fleet.RaftReachable)
	}
	local := func(s *scene, mayDemote bool) *subject {
		n := manager(s, time.Minute)
		s.LocalID, s.MayDemoteLocal = n.ID, mayDemote
		return n
	}
	check(t, []row{
		{"it ignores the minimum", demotes, func(s *scene) *subject { return manager(s, time.Minute) }},
		{"and an old reading", demotes, func(s *scene) *subject {
			s.managers(3)
			s.group.ReadAt = ago(time.Minute)
			return manager(s, time.Minute)
		}},
		{"in a pause it keeps its hook, whatever its class", "unknown hold pause extend-hook", func(s *scene) *subject {
			s.Pause = &fleet.Pause{}
			return manager(s, time.Minute).with(func(n *subject) { n.State = fleet.NodeUnknown })
		}},
		{"tasks first", extendsHook, func(s *scene) *subject { return busy(s, manager(s, time.Minute)) }},
		{"but not to the last moment", demotes, func(s *scene) *subject { return busy(s, manager(s, 4*time.Minute)) }},
		{"though it shows Down", demotes, func(s *scene) *subject { return manager(s, time.Minute).down(time.Minute) }},
		{"never the last", "leaving hold quorum extend-hook", func(s *scene) *subject { s.subjects = nil; return manager(s, time.Minute) }},
		{"never at the cost of quorum", "leaving hold quorum extend-hook", func(s *scene) *subject {
			s.node().manager(fleet.RaftUnreachable)
			return manager(s, time.Minute)
		}},
		{"the hook is answered at the deadline all the same", releasesHook, func(s *scene) *subject { s.subjects = nil; return manager(s, 5*time.Minute) }},
		{"a busy lock gets a little longer", "leaving hold lock extend-hook", func(s *scene) *subject { s.LockTrouble = "busy"; return manager(s, 6*time.Minute) }},
		{"but not for ever", releasesHook, func(s *scene) *subject { s.managers(1); s.LockTrouble = "busy"; return manager(s, 7*time.Minute) }},
		{"unless the quorum would go with it", "leaving hold lock extend-hook", func(s *scene) *subject { s.LockTrouble = "busy"; return manager(s, time.Hour) }},
		{"even while it is Unknown", "unknown none extend-hook", func(s *scene) *subject {
			return manager(s, time.Hour).with(func(n *subject) { n.State = fleet.NodeUnknown })
		}},
		{"with no hook, it does not wait for its tasks", demotes, func(s *scene) *subject {
			return busy(s, manager(s, time.Second)).with(func(n *subject) { n.machine.AwaitsHook = false })
		}},
		{"and it goes before one that has a hook", "leaving hold quorum extend-hook", func(s *scene) *subject {
			s.node().adopted().manager(fleet.RaftReachable).on(fleet.Terminating)
			return manager(s, time.Minute)
		}},
		{"it is demoted even after that", demotes, func(s *scene) *subject { return manager(s, 0).in(fleet.OpLeave, fleet.PhaseCommitted, 7*time.Minute) }},
		{"the local one is left to another copy", "leaving hold live-manager extend-hook", func(s *scene) *subject { return local(s, false) }},
		{"unless there is none", demotes, func(s *scene) *subject { return local(s, true) }},
		{"and then it goes last", "leaving hold live-manager extend-hook", func(s *scene) *subject { leaving(s, time.Minute); return local(s, true) }},
		{"a dying local one is waited for, if another copy can demote it", "leaving hold quorum extend-hook", func(s *scene) *subject { return besideDyingLocal(s, false) }},
		{"and otherwise not", demotes, func(s *scene) *subject { return besideDyingLocal(s, true) }},
	})
}

func TestUnattendedHooks(t *testing.T) {
	elsewhere := func(n *subject) *subject { n.Addr = netip.MustParseAddr("10.9.9.9"); return n }
	for name, c := range map[string]struct {
		released bool
		arrange  func(s *scene, n *subject)
	}{
		"no node":                             {true, func(s *scene, _ *subject) { s.subjects = s.subjects[:10] }},
		"a Down node":                         {true, func(_ *scene, n *subject) { n.down(time.Second) }},
		"a Ready node":                        {false, func(*scene, *subject) {}},
		"a Down one that may yet join raft":   {false, func(_ *scene, n *subject) { n.down(time.Second).Role = fleet.Manager }},
		"a live node with no machine":         {false, func(_ *scene, n *subject) { elsewhere(n).presumed() }},
		"one whose disk was restored":         {false, func(_ *scene, n *subject) { n.machine = machine("old", fleet.Gone); n.adopted() }},
		"one with another machine's hostname": {false, func(s *scene, n *subject) { n.Hostname = s.subjects[1].Hostname }},
		"one that joined before the machine's own, Down node": {true, func(s *scene, n *subject) { n.down(time.Second); s.node().presumed().Joined = ago(2 * day) }},
		"no node, but during a pause":                         {false, func(s *scene, _ *subject) { s.subjects, s.Pause = nil, &fleet.Pause{} }},
		"no node, but draining is off":                        {false, func(s *scene, _ *subject) { s.subjects, s.settings.Drain = nil, false }},
	} {
		s := newScene()
		n := s.node().waiting()
		s.group.Instances = []fleet.Instance{n.machine}
		c.arrange(s, n)
		if got := len(Decide(s.snapshot(), s.settings, now).Unattended) > 0; got != c.released {
			t.Errorf("%s: released is %v", name, got)
		}
	}
}

func TestRetirementAndCascade(t *testing.T) {
	const deletes, shared = "leaving drain delete-machine", "leaving hold shared-machine"
	retiring := func(s *scene, phase fleet.Phase) *subject {
		return s.node().adopted().in(fleet.OpRetire, phase, time.Minute)
	}
	cascading := func(s *scene, phase fleet.Phase) *subject {
		return s.node().adopted().in(fleet.OpCascade, phase, time.Minute)
	}
	active := func(n *subject) { n.Availability = fleet.Active }
	check(t, []row{
		{"a retirement waits for tasks", "leaving drain", func(s *scene) *subject { return busy(s, retiring(s, fleet.PhaseDraining)) }},
		{"and then uses force", "leaving remove force-remove", func(s *scene) *subject { return retiring(s, fleet.PhaseDraining) }},
		{"but not on a node that is in use again", "healthy none undo", func(s *scene) *subject { return retiring(s, fleet.PhaseCommitted).with(active) }},
		{"nor on one that is a manager again", "leaving hold live-manager", func(s *scene) *subject { return retiring(s, fleet.PhaseCommitted).manager(fleet.RaftReachable) }},
		{"it keeps the minimum of managers", "leaving hold min-managers", func(s *scene) *subject { return retiring(s, fleet.PhaseDraining).manager(fleet.RaftReachable) }},
		{"and the spare vote, once another goes Down", "leaving hold quorum", func(s *scene) *subject {
			s.managers(3)
			s.node().adopted().manager(fleet.RaftUnreachable).down(time.Second)
			return retiring(s, fleet.PhaseDraining).manager(fleet.RaftReachable)
		}},
		{"and is undone if that lasts", "healthy none undo", func(s *scene) *subject {
			return s.node().adopted().in(fleet.OpRetire, fleet.PhaseDraining, time.Hour).manager(fleet.RaftReachable)
		}},
		{"so is that of the local manager, if no other copy takes over", "healthy none undo", func(s *scene) *subject {
			s.managers(3)
			n := s.node().adopted().in(fleet.OpRetire, fleet.PhaseDraining, time.Hour).manager(fleet.RaftReachable)
			s.LocalID, s.MayDemoteLocal = n.ID, true
			return n
		}},
		{"a label for another node is void", "healthy none undo", func(s *scene) *subject {
			return s.node().adopted().label(fleet.LabelOp, retiring(s, fleet.PhaseCommitted).Labels[fleet.LabelOp]).with(func(n *subject) { n.Availability = fleet.Drained })
		}},
		{"so is one for another machine", "healthy none undo", func(s *scene) *subject {
			return cascading(s, fleet.PhaseCommitted).with(func(n *subject) { n.machine.ID = "another" }).adopted()
		}},
		{"a damaged label", "healthy hold operation", func(s *scene) *subject { return s.node().label(fleet.LabelOp, "{") }},
		{"does not keep a dead node", removedAsScaledIn, func(s *scene) *subject { return s.node().dead().label(fleet.LabelOp, "{") }},
		{"another keeper's cascade", "healthy hold operation", func(s *scene) *subject {
			s.settings.Owner = "green"
			return s.node().in(fleet.OpCascade, fleet.PhaseDraining, time.Minute)
		}},
		{"anyone finishes retiring a node with no owner", "leaving remove force-remove", func(s *scene) *subject {
			s.settings.Owner = "green"
			return s.node().in(fleet.OpRetire, fleet.PhaseDraining, time.Minute)
		}},
		{"a cascade deletes", deletes, func(s *scene) *subject { return cascading(s, fleet.PhaseDraining) }},
		{"not once the group has shrunk to its minimum", "leaving hold operation", func(s *scene) *subject {
			s.group.Minimum = s.group.Desired
			return cascading(s, fleet.PhaseRefused)
		}},
		{"and tries again after a refusal", deletes, func(s *scene) *subject { return cascading(s, fleet.PhaseRefused) }},
		{"but gives the cloud time to show it", "leaving drain", func(s *scene) *subject { return cascading(s, fleet.PhaseSent) }},
		{"then it waits for the node to go Down", "leaving none", func(s *scene) *subject { return cascading(s, fleet.PhaseSent).on(fleet.Terminating) }},
		{"not while the cloud is unread", "leaving drain", func(s *scene) *subject { return cascading(s, fleet.PhaseCommitted).on(fleet.CannotTell) }},
		{"not a machine in use again", "leaving hold operation", func(s *scene) *subject { return cascading(s, fleet.PhaseCommitted).with(active) }},
		{"not one that another node matches", shared, func(s *scene) *subject { n := cascading(s, fleet.PhaseDraining); s.twin(n); return n }},
		{"not a gateway whose own node is Down", shared, func(s *scene) *subject {
			n := cascading(s, fleet.PhaseDraining)
			own := s.twin(n).failed()
			own.Hostname, own.Joined, n.machine.Hostnames = "gateway", ago(day+time.Second), []string{"gateway"}
			return n
		}},
		{"not one that has left the group", shared, func(s *scene) *subject {
			return cascading(s, fleet.PhaseDraining).with(func(n *subject) { n.machine.Group = "" })
		}},
		{"nor is a node retired once it is ignored", "unmanaged hold operation", func(s *scene) *subject {
			return retiring(s, fleet.PhaseDraining).label(fleet.LabelIgnore, "true")
		}},
		{"unless it was when the order came", "leaving remove force-remove", func(s *scene) *subject {
			return s.node().label(fleet.LabelIgnore, "true").in(fleet.OpRetire, fleet.PhaseDraining, time.Minute)
		}},
		{"not once it is ignored", "unmanaged hold operation", func(s *scene) *subject { return cascading(s, fleet.PhaseDraining).label(fleet.LabelIgnore, "true") }},
		{"a copied label is no order to touch an ignored node", "unmanaged hold operation", func(s *scene) *subject {
			retired := s.node().label(fleet.LabelIgnore, "true").in(fleet.OpRetire, fleet.PhaseDraining, time.Minute)
			return s.node().label(fleet.LabelIgnore, "true").label(fleet.LabelOp, retired.Labels[fleet.LabelOp])
		}},
	})
}

func TestRepair(t *testing.T) {
	const repairs, held = "failed repair repair-machine", "failed hold repair"
	failed := func(s *scene) *subject { return s.repairs().node().adopted().failed() }
	check(t, []row{
		{"a failed worker", repairs, failed},
		{"not in its grace", "failed wait", func(s *scene) *subject { return failed(s).down(time.Minute) }},
		{"never a manager", held, func(s *scene) *subject { return failed(s).manager(fleet.RaftUnreachable) }},
		{"one at a time", held, func(s *scene) *subject { failed(s); return failed(s) }},
		{"even if the other's machine is in doubt", held, func(s *scene) *subject {
			s.node().failed().in(fleet.OpRepair, fleet.PhaseSent, time.Hour).unproven()
			return failed(s)
		}},
		{"a Ready node that only may be on the other's machine is no sign of help", held, func(s *scene) *subject {
			other := failed(s).in(fleet.OpRepair, fleet.PhaseSent, time.Hour)
			s.namesake(other)
			return failed(s)
		}},
		{"or a short listing leaves the other's machine out", held, func(s *scene) *subject {
			s.node().failed().in(fleet.OpRepair, fleet.PhaseSent, time.Hour).unmatched()
			return failed(s)
		}},
		{"but not once that machine is gone", repairs, func(s *scene) *subject {
			failed(s).in(fleet.OpRepair, fleet.PhaseSent, time.Hour).notFound()
			return failed(s)
		}},
		{"even across passes", held, func(s *scene) *subject {
			n := failed(s)
			failed(s).in(fleet.OpRepair, fleet.PhaseSent, time.Hour)
			return n
		}},
		{"never a lookalike", "failed hold shared-machine", func(s *scene) *subject { return failed(s).on(fleet.Gone).like(machine("restored", fleet.Running)) }},
		{"never a machine with a Ready node", "failed hold shared-machine", func(s *scene) *subject { n := failed(s); s.namesake(n); return n }},
		{"nor one whose other node reboots", "failed hold shared-machine", func(s *scene) *subject { n := failed(s); s.twin(n).down(time.Second); return n }},
		{"nor one at whose address a renamed node lives", "failed hold shared-machine", func(s *scene) *subject {
			n := failed(s)
			s.node().unmatched().Addr = n.Addr
			return n
		}},
		{"nor one that has joined again through a load balancer", "failed hold shared-machine", func(s *scene) *subject {
			n := failed(s)
			s.namesake(n).Addr = netip.MustParseAddr("192.0.2.1")
			return n
		}},
		{"even if that address is shared", "failed hold shared-machine", func(s *scene) *subject {
			n := failed(s)
			s.node().unmatched().Addr = n.Addr
			s.node().adopted().Addr = n.Addr
			return n
		}},
		{"nor while that node reboots", "failed hold shared-machine", func(s *scene) *subject {
			n := failed(s)
			s.twin(n).down(time.Second).Hostname = "renamed"
			return n
		}},
		{"nor while a newer node that only may be its own reboots", "failed hold shared-machine", func(s *scene) *subject {
			n := failed(s)
			s.namesake(n).down(time.Second)
			return n
		}},
		{"nor one on standby", held, func(s *scene) *subject { return failed(s).with(func(n *subject) { n.machine.Reserve = true }) }},
		{"not one that failed again after a reimage", held, func(s *scene) *subject {
			return failed(s).with(func(n *subject) { n.Joined, n.machine.Started = ago(121*time.Minute), ago(125*time.Minute) })
		}},
		{"nor where the cloud has no way", held, func(s *scene) *subject { s.group.NoRepair = "it cannot"; return failed(s) }},
		{"sent once", "failed wait", func(s *scene) *subject { return failed(s).in(fleet.OpRepair, fleet.PhaseSent, time.Minute) }},
		{"even if a crash leaves that in doubt", "failed wait", func(s *scene) *subject { return failed(s).in(fleet.OpRepair, fleet.PhaseCommitted, time.Minute) }},
		{"it has not helped", held, func(s *scene) *subject { return failed(s).in(fleet.OpRepair, fleet.PhaseSent, time.Hour) }},
		{"it never reached the cloud", "failed none undo", func(s *scene) *subject { return failed(s).in(fleet.OpRepair, fleet.PhaseCommitted, time.Hour) }},
		{"it did, and was not recorded", held, func(s *scene) *subject {
			return failed(s).in(fleet.OpRepair, fleet.PhaseCommitted, time.Hour).with(func(n *subject) { n.machine.Started = ago(59 * time.Minute) })
		}},
		{"it was refused", repairs, func(s *scene) *subject { return failed(s).in(fleet.OpRepair, fleet.PhaseRefused, time.Hour) }},
		{"it is not sent again under the brake", "failed hold brake", func(s *scene) *subject {
			for range 10 {
				failed(s).down(time.Minute)
			}
			return failed(s).in(fleet.OpRepair, fleet.PhaseRefused, time.Hour)
		}},
		{"one that has helped holds no other", repairs, func(s *scene) *subject {
			s.node().adopted().in(fleet.OpRepair, fleet.PhaseSent, time.Minute)
			return failed(s)
		}},
		{"nor once the node has stirred", "failed none undo", func(s *scene) *subject {
			return failed(s).in(fleet.OpRepair, fleet.PhaseRefused, time.Hour).down(time.Minute)
		}},
		{"it came back", "healthy none undo", func(s *scene) *subject { return s.node().adopted().in(fleet.OpRepair, fleet.PhaseSent, time.Minute) }},
	})
}

func TestRetireRefuses(t *testing.T) {
	manager := func(s *scene) *subject { return s.node().adopted().manager(fleet.RaftReachable) }
	for name, c := range map[string]struct {
		want    string
		cascade bool
		arrange func(*scene) []*subject
	}{
		"nothing, for a worker":    {"", true, func(s *scene) []*subject { return []*subject{s.node()} }},
		"nothing, for one of four": {"", false, func(s *scene) []*subject { s.managers(2); return []*subject{manager(s)} }},
		"nothing, for a dead one": {"", false, func(s *scene) []*subject {
			s.managers(1)
			return []*subject{manager(s).failed().manager(fleet.RaftUnreachable)}
		}},
		"nothing, if unmanaged":     {"", false, func(s *scene) []*subject { return []*subject{s.node().label(fleet.LabelIgnore, "true")} }},
		"an unmanaged cascade":      {"for certain", true, func(s *scene) []*subject { return []*subject{s.node().label(fleet.LabelIgnore, "true")} }},
		"a shared machine":          {"may also be on", true, func(s *scene) []*subject { n := s.node().adopted(); s.twin(n); return []*subject{n} }},
		"two of four managers":      {"min_managers", false, func(s *scene) []*subject { s.managers(1); return []*subject{manager(s), manager(s)} }},
		"one of four, as one goes":  {"min_managers", false, func(s *scene) []*subject { s.managers(1); manager(s).waiting(); return []*subject{manager(s)} }},
		"the local manager":         {"talking to", false, func(s *scene) []*subject { s.managers(4); return s.subjects[:1] }},
		"the last active node":      {"last active", false, func(s *scene) []*subject { s.subjects[0].Availability = fleet.Drained; return s.subjects[1:] }},
		"below the group's minimum": {"minimum size", true, func(s *scene) []*subject { s.group.Minimum = 9; return s.subjects[1:3] }},
		"the spare vote": {"host13 is Down or Unreachable", false, func(s *scene) []*subject {
			s.managers(3)
			manager(s).failed().manager(fleet.RaftUnreachable)
			return []*subject{manager(s)}
		}},
		"or one that raft has yet to miss": {"no vote to spare", false, func(s *scene) []*subject {
			s.managers(3)
			manager(s).down(time.Second)
			return []*subject{manager(s)}
		}},
		"nothing, if its machine goes anyway": {"", false, func(s *scene) []*subject {
			s.managers(3)
			manager(s).failed().manager(fleet.RaftUnreachable)
			return []*subject{manager(s).on(fleet.Terminating)}
		}},
		"a protected machine":        {"protected from scale-in", true, func(s *scene) []*subject { s.subjects[1].machine.Protected = true; return s.subjects[1:2] }},
		"nothing, if that stays":     {"", false, func(s *scene) []*subject { s.subjects[1].machine.Protected = true; return s.subjects[1:2] }},
		"a cloud that cannot delete": {"set command.delete", true, func(s *scene) []*subject { s.group.NoDelete = "set command.delete"; return s.subjects[1:2] }},
		"in a pause":                 {"resume", false, func(s *scene) []*subject { s.Pause = &fleet.Pause{}; return s.subjects[1:2] }},
		"during another operation":   {"under way", false, func(s *scene) []*subject { return []*subject{leaving(s, time.Minute)} }},
	} {
		s := newScene()
		var ids []string
		for _, n := range c.arrange(s) {
			ids = append(ids, n.ID)
		}
		verdicts, err := Retire(s.snapshot(), s.settings, now, ids, c.cascade)
		if c.want == "" && (err != nil || verdicts[0].Spec.Availability != fleet.Drained) || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestRetiringANodeAgainIsNoError(t *testing.T) {
	s := newScene()
	n := s.node().adopted().in(fleet.OpRetire, fleet.PhaseDraining, time.Minute)
	if verdicts, err := Retire(s.snapshot(), s.settings, now, []string{n.ID}, false); err != nil || verdicts[0].Step != NoStep {
		t.Errorf("%+v, %v", verdicts, err)
	}
}

func TestACascadeWarnsOfUnevenZones(t *testing.T) {
	for name, c := range map[string]struct {
		rebalances bool
		zones      string // of the ten nodes, of which the last is retired
		warns      bool
	}{
		"from the smaller zone":       {true, "aaaabbbccc", true},
		"from the larger":             {true, "aaabbbcccc", false},
		"the cloud leaves it at that": {false, "aaaabbbccc", false},
	} {
		s := newScene()
		s.group.RebalancesZones = c.rebalances
		for i, n := range s.subjects {
			n.machine.Zone = c.zones[i : i+1]
		}
		verdicts, err := Retire(s.snapshot(), s.settings, now, []string{s.subjects[9].ID}, true)
		if err != nil || strings.Contains(verdicts[0].Warning, "uneven") != c.warns {
			t.Errorf("%s: %+v, %v", name, verdicts, err)
		}
	}
}

func TestTheMachineOfAPromotedNodeStaysWhileItsVoteCouldCostTheQuorum(t *testing.T) {
	promoted := func(n *subject) { n.Role = fleet.Manager }
	hooked := func(s *scene) *subject {
		return s.node().adopted().waiting().in(fleet.OpLeave, fleet.PhaseDraining, time.Minute).with(promoted)
	}
	retired := func(s *scene) *subject {
		return s.node().adopted().in(fleet.OpCascade, fleet.PhaseDraining, time.Minute).with(promoted)
	}
	check(t, []row{
		{"its hook is not completed", "leaving hold quorum extend-hook", hooked},
		{"until the promotion has had its time", releasesHook, func(s *scene) *subject {
			return hooked(s).in(fleet.OpLeave, fleet.PhaseDraining, 7*time.Minute)
		}},
		{"two such nodes count together", "leaving hold quorum extend-hook", func(s *scene) *subject { s.managers(1); hooked(s); return hooked(s) }},
		{"unless two managers stay", releasesHook, func(s *scene) *subject { s.managers(1); return hooked(s) }},
		{"it is not deleted", "leaving hold quorum", retired},
		{"and in the end its cascade is undone", "healthy none undo", func(s *scene) *subject {
			return retired(s).in(fleet.OpCascade, fleet.PhaseDraining, time.Hour)
		}},
		{"unless two stay", "leaving drain delete-machine", func(s *scene) *subject { s.managers(1); return retired(s) }},
	})
}

func TestADyingManagerWaitsForOneWhoseAddressIsFree(t *testing.T) {
	beside := func(state fleet.NodeState) func(s *scene) *subject {
		return func(s *scene) *subject {
			s.node().presumed().manager(fleet.RaftReachable).State = state
			n := s.node().adopted().waiting().manager(fleet.RaftReachable).in(fleet.OpLeave, fleet.PhaseDraining, time.Second)
			n.machine.AwaitsHook = false
			return n
		}
	}
	check(t, []row{
		{"it still shows Ready", "leaving hold quorum", beside(fleet.NodeReady)},
		{"it shows Down, and Reachable", "leaving hold quorum", beside(fleet.NodeDown)},
	})
}
