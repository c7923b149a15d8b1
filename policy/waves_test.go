package policy

import (
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// operation changes the record of the node's operation.
func (n *subject) operation(change func(*fleet.Operation)) *subject {
	op := operationOf(&n.Node)
	change(op)
	return n.label(fleet.LabelOp, op.Label())
}

func TestWhoIsPausedFirst(t *testing.T) {
	const paused, drained = "leaving drain pause", "leaving drain drain"
	notified := func(s *scene) *subject { return s.node().adopted().waiting() }
	check(t, []row{
		{"one of two", paused, func(s *scene) *subject { notified(s); return notified(s) }},
		{"not if the other's drain was called off", drained, func(s *scene) *subject {
			other := notified(s)
			other.label(fleet.LabelDeclined, other.machine.ID)
			return notified(s)
		}},
		{"nor a manager that no hook holds", drained, func(s *scene) *subject {
			notified(s)
			return s.node().adopted().manager(fleet.RaftReachable).on(fleet.Terminating).with(func(n *subject) { n.machine.DeleteWaits = true })
		}},
	})
}

func TestWhenAPausedNodeIsDrained(t *testing.T) {
	const waits, drained, moved = extendsHook, "leaving drain drain", "leaving drain move-services"
	starting := func(s *scene, node string) {
		s.Workload.Tasks = append(s.Workload.Tasks, fleet.Task{NodeID: node, ServiceID: "service0", Slot: 2, State: "preparing", Desired: fleet.TaskRunning})
	}
	byUpdate := func(service *fleet.Service) { service.Labels = map[string]string{fleet.LabelMove: "update"} }
	var rows []row
	for name, c := range map[string]struct {
		want    string
		arrange func(*scene, *subject, *fleet.Service)
	}{
		"it has the only replica":  {drained, func(*scene, *subject, *fleet.Service) {}},
		"another is starting":      {waits, func(s *scene, _ *subject, _ *fleet.Service) { starting(s, s.LocalID) }},
		"but on this very node":    {drained, func(s *scene, n *subject, _ *fleet.Service) { starting(s, n.ID) }},
		"or of a global service":   {drained, func(s *scene, _ *subject, v *fleet.Service) { starting(s, s.LocalID); v.Global = true }},
		"another leaver is active": {waits, func(s *scene, _ *subject, _ *fleet.Service) { s.node().adopted().waiting() }},
		"a delete waits five minutes, whatever the time-out": {drained, func(s *scene, n *subject, _ *fleet.Service) {
			starting(s, s.LocalID)
			n.machine.AwaitsHook, n.machine.DeleteWaits = false, true
			n.operation(func(op *fleet.Operation) { op.Started, op.Deadline = ago(4*time.Minute), now.Add(time.Hour) })
		}},
		"a manager's replacement gets time to start its tasks": {waits, func(s *scene, n *subject, _ *fleet.Service) {
			starting(s, s.LocalID)
			s.promoting().node().adopted().manager(fleet.RaftReachable).Updated = now
			n.manager(fleet.RaftReachable).operation(func(op *fleet.Operation) { op.Started, op.Deadline = ago(6*time.Minute), ago(time.Minute) })
		}},
		"a service moves by an update": {moved, func(_ *scene, _ *subject, v *fleet.Service) { byUpdate(v) }},
		"which is forced only once":    {waits, func(_ *scene, _ *subject, v *fleet.Service) { byUpdate(v); v.Forced = 1 }},
		"not during another update":    {waits, func(_ *scene, _ *subject, v *fleet.Service) { byUpdate(v); v.Update = fleet.Updating }},
		"nor with no other node to fit": {waits, func(_ *scene, n *subject, v *fleet.Service) {
			byUpdate(v)
			v.Constraints = []string{"node.id==" + n.ID}
		}},
		"nor once it left the task in place": {drained, func(_ *scene, _ *subject, v *fleet.Service) {
			byUpdate(v)
			v.Forced, v.Update = 1, fleet.UpdateCompleted
		}},
		"nor once it was rolled back": {drained, func(_ *scene, _ *subject, v *fleet.Service) {
			byUpdate(v)
			v.Update, v.UpdateStarted = fleet.RolledBack, now
		}},
	} {
		rows = append(rows, row{name, c.want, func(s *scene) *subject {
			n := s.node().adopted().waiting().in(fleet.OpLeave, fleet.PhasePaused, time.Minute)
			n.Availability = fleet.Paused
			s.runs(n)
			c.arrange(s, n, &s.Workload.Services[0])
			return n
		}})
	}
	check(t, rows)
}

func TestALeaveWhileTheCloudIsUnread(t *testing.T) {
	const waits = "unknown drain"
	unread := func(s *scene, phase fleet.Phase, age time.Duration) *subject {
		n := s.node().adopted().in(fleet.OpLeave, phase, age).on(fleet.CannotTell)
		n.Availability = operationOf(&n.Node).Availability()
		return n
	}
	manager := func(s *scene, age time.Duration) *subject {
		return unread(s, fleet.PhaseDraining, age).manager(fleet.RaftReachable)
	}
	hooked := func(op *fleet.Operation) { op.Hooked = op.Started }
	check(t, []row{
		{"a recent notice is enough to drain", "unknown drain drain", func(s *scene) *subject { return unread(s, fleet.PhasePaused, 4*time.Minute) }},
		{"one past its deadline is not", waits, func(s *scene) *subject { return unread(s, fleet.PhasePaused, 10*time.Minute) }},
		{"even if the node is Down", waits, func(s *scene) *subject { return unread(s, fleet.PhasePaused, 10*time.Minute).down(time.Minute) }},
		{"nor is an old one", waits, func(s *scene) *subject { return unread(s, fleet.PhasePaused, time.Hour).operation(hooked) }},
		{"not even for a manager that the quorum can spare", waits, func(s *scene) *subject {
			s.managers(1)
			return unread(s, fleet.PhasePaused, 25*time.Minute).manager(fleet.RaftReachable).operation(hooked)
		}},
		{"but for one that it cannot, while heartbeats show that its notice stands", "unknown drain drain", func(s *scene) *subject {
			n := unread(s, fleet.PhasePaused, 25*time.Minute).manager(fleet.RaftReachable).operation(hooked)
			s.HookExtended = map[string]time.Time{n.machine.ID: ago(10 * time.Second)}
			return n
		}},
		{"or while its delete may still be waiting", "unknown drain drain", func(s *scene) *subject {
			return unread(s, fleet.PhasePaused, 10*time.Minute).manager(fleet.RaftReachable)
		}},
		{"and not once its hook must have run out", waits, func(s *scene) *subject {
			return unread(s, fleet.PhasePaused, 25*time.Minute).manager(fleet.RaftReachable).operation(hooked)
		}},
		{"a recent notice is enough to demote", "unknown drain demote", func(s *scene) *subject { return manager(s, 10*time.Minute) }},
		{"an old one demotes nobody", waits, func(s *scene) *subject { return manager(s, time.Hour) }},
		{"but a dead manager gives up its seat", "unknown drain demote", func(s *scene) *subject {
			return manager(s, time.Hour).manager(fleet.RaftUnreachable).down(time.Hour)
		}},
		{"before a dying one, which could not go first", "unknown drain demote", func(s *scene) *subject {
			dead := manager(s, 10*time.Minute).manager(fleet.RaftUnreachable).down(time.Minute)
			s.node().adopted().manager(fleet.RaftReachable).on(fleet.Terminating)
			return dead
		}},
		{"or one that is being retired while drains are off", "unknown drain demote", func(s *scene) *subject {
			s.settings.Drain = false
			dead := manager(s, 10*time.Minute).manager(fleet.RaftUnreachable).down(time.Minute)
			s.node().adopted().manager(fleet.RaftReachable).on(fleet.Terminating).in(fleet.OpRetire, fleet.PhaseDraining, time.Minute)
			return dead
		}},
		{"but not before one that another nodekeeper is draining", "unknown hold quorum", func(s *scene) *subject {
			cutOff := manager(s, 10*time.Minute).manager(fleet.RaftUnreachable)
			s.node().adopted().manager(fleet.RaftReachable).on(fleet.Terminating).in(fleet.OpLeave, fleet.PhaseDraining, time.Minute).
				operation(func(op *fleet.Operation) { op.Owner = "another" })
			return cutOff
		}},
		{"or one that is ignored, since it may yet return", "unknown hold quorum", func(s *scene) *subject {
			cutOff := manager(s, 10*time.Minute).manager(fleet.RaftUnreachable)
			s.node().adopted().manager(fleet.RaftReachable).on(fleet.Terminating).label(fleet.LabelIgnore, "true")
			return cutOff
		}},
		{"or one whose drain was called off", "unknown hold quorum", func(s *scene) *subject {
			cutOff := manager(s, 10*time.Minute).manager(fleet.RaftUnreachable)
			dying := s.node().adopted().manager(fleet.RaftReachable).on(fleet.Terminating)
			dying.label(fleet.LabelDeclined, dying.Labels[fleet.LabelInstance])
			return cutOff
		}},
		{"a manager that may only be rebooting keeps its seat", waits, func(s *scene) *subject {
			return manager(s, 72*time.Hour).manager(fleet.RaftUnreachable).down(time.Minute)
		}},
		{"a hook may hold a manager for hours", "unknown drain demote", func(s *scene) *subject { return manager(s, time.Hour).operation(hooked) }},
		{"but not for three days", waits, func(s *scene) *subject { return manager(s, 72*time.Hour).operation(hooked) }},
	})
}

func TestNoticesThatAMachineOutlives(t *testing.T) {
	pooled := func(s *scene) *subject {
		n := s.node().adopted().in(fleet.OpLeave, fleet.PhaseCommitted, 3*time.Hour).operation(func(op *fleet.Operation) { op.Notice = fleet.NoticeWarmPool })
		n.machine.Reserve = true
		return n
	}
	check(t, []row{
		{"it stays drained in the pool", "leaving none", pooled},
		{"once Down, the usual rules apply", "stopped none", func(s *scene) *subject { return pooled(s).on(fleet.Stopped).failed() }},
		{"a drain that was called off counts for one notice", "healthy none relabel", func(s *scene) *subject { return s.node().adopted().label(fleet.LabelDeclined, "vm10") }},
	})
}

func TestASpotInstanceIsDrainedWithinItsNotice(t *testing.T) {
	s := newScene()
	n := s.node().adopted().with(func(n *subject) { n.machine.Notice = fleet.NoticeSpot })
	if deadline := s.decide(n).Operation.Deadline; !deadline.Before(now.Add(2 * time.Minute)) {
		t.Errorf("its drain may take %s", deadline.Sub(now))
	}
}

func TestWarningsAboutLeavingNodes(t *testing.T) {
	for want, arrange := range map[string]func(*scene) *subject{
		"is left to time out": func(s *scene) *subject { s.settings.Drain = false; return s.node().adopted().waiting() },
		"loses its quorum": func(s *scene) *subject {
			s.node().manager(fleet.RaftUnreachable)
			return leaving(s, time.Minute).manager(fleet.RaftReachable)
		},
	} {
		s := newScene()
		if warning := s.decide(arrange(s)).Warning; !strings.Contains(warning, want) {
			t.Errorf("%q is not in %q", want, warning)
		}
	}
}
