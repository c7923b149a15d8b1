package policy

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	promoted  = "healthy promote promote"
	untouched = "healthy none"
)

// promoting turns promotion on, with one more manager beside the local one. The nine workers are no candidates.
func (s *scene) promoting() *scene {
	s.settings.ManagerGroups = []string{"agents"}
	for _, n := range s.subjects[:10] {
		n.label(fleet.LabelPromote, "false")
	}
	s.managers(1)
	return s
}

// candidate adds a worker that may be promoted.
func (s *scene) candidate() *subject {
	n := s.node().adopted()
	delete(n.Labels, fleet.LabelPromote)
	return n
}

func (s *scene) promotedAgo(n *subject, age time.Duration) *subject {
	n.Role, n.Updated, s.Promotion = fleet.Manager, ago(age), &fleet.Promotion{Node: n.ID, Hostname: n.Hostname, Started: ago(age)}
	return n
}

func TestWhoIsACandidate(t *testing.T) {
	rows := []row{{"a plain one", promoted, func(s *scene) *subject { return s.promoting().candidate() }}}
	for name, spoil := range map[string]func(*scene, *subject){
		"promotion is off":         func(s *scene, _ *subject) { s.settings.ManagerGroups = nil },
		"another group is named":   func(s *scene, _ *subject) { s.settings.ManagerGroups = []string{"other"} },
		"a name in another case":   func(s *scene, _ *subject) { s.settings.ManagerGroups = []string{"Agents"} },
		"two groups have the name": func(s *scene, _ *subject) { s.group.Name, s.settings.ManagerGroups = "other", []string{"other"} },
		"the count is reached":     func(s *scene, _ *subject) { s.managers(1) },
		"a stopped manager's seat": func(s *scene, _ *subject) {
			s.node().adopted().manager(fleet.RaftUnreachable).on(fleet.Stopped).down(day)
		},
		"a lost one is not Down yet": func(s *scene, _ *subject) { s.node().adopted().manager(fleet.RaftUnreachable).on(fleet.Gone) },
		"it declines":                func(_ *scene, n *subject) { n.label(fleet.LabelPromote, " False") },
		"spot":                       func(_ *scene, n *subject) { n.machine.Spot = true },
		"it may be a surplus VM": func(s *scene, _ *subject) {
			s.group.Overprovisions, s.group.Desired = true, len(s.subjects)-1
		},
		"standby":                 func(_ *scene, n *subject) { n.machine.Reserve = true },
		"power state unknown":     func(_ *scene, n *subject) { n.on(fleet.Present) },
		"detached":                func(_ *scene, n *subject) { n.machine.Group = "" },
		"a partial reading":       func(s *scene, _ *subject) { s.group.Err = fleet.ErrRefused },
		"addresses unread":        func(_ *scene, n *subject) { n.machine.Addresses = nil },
		"seen at another address": func(_ *scene, n *subject) { n.Addr = netip.MustParseAddr("192.0.2.1") },
		"a live namesake":         func(s *scene, n *subject) { s.namesake(n) },
		"a newer namesake, Down":  func(s *scene, n *subject) { s.namesake(n).down(time.Minute) },
		"a host connects through it": func(s *scene, n *subject) {
			s.node().unmatched().Addr = n.Addr
		},
		"a better zone": func(s *scene, _ *subject) {
			s.candidate().with(func(o *subject) { o.machine.Zone, o.Joined = "b", ago(time.Hour) })
		},
		"an older one": func(s *scene, _ *subject) { s.candidate().Joined = ago(2 * day) },
	} {
		rows = append(rows, row{name, untouched, func(s *scene) *subject { n := s.promoting().candidate(); spoil(s, n); return n }})
	}
	check(t, append(rows,
		row{"it is adopted first", adopts, func(s *scene) *subject {
			return s.promoting().node().with(func(n *subject) { clear(n.Labels) })
		}},
		row{"it is ignored", untouchedOthers, func(s *scene) *subject { return s.promoting().candidate().label(fleet.LabelIgnore, "true") }},
		row{"one that is being retired does not stand in the way", promoted, func(s *scene) *subject {
			s.promoting().candidate().in(fleet.OpRetire, fleet.PhaseDraining, time.Minute).Joined = ago(2 * day)
			return s.candidate()
		}},
	))
}

func TestWhatHoldsAPromotion(t *testing.T) {
	onlyOn := func(s *scene, n *subject) *fleet.Service {
		s.runs(n, "node.role==worker", "node.hostname=="+n.Hostname)
		return &s.Workload.Services[0]
	}
	var rows []row
	for name, c := range map[string]struct {
		want    string
		arrange func(*scene, *subject)
	}{
		"it has just changed": {"healthy wait", func(_ *scene, n *subject) { n.Updated = ago(time.Second) }},
		"a dead voter":        {"healthy hold demotion-under-way", func(s *scene, _ *subject) { s.node().manager(fleet.RaftUnreachable).dead() }},
		"a demotion":          {"healthy hold demotion-under-way", func(s *scene, _ *subject) { s.node().adopted().Raft = fleet.RaftReachable }},
		"one is under way":    {"healthy hold demotion-under-way", func(s *scene, _ *subject) { s.promotedAgo(s.node().adopted(), time.Minute) }},
		"one has failed":      {"healthy hold promotion", func(s *scene, _ *subject) { s.promotedAgo(s.node().adopted(), 3*time.Minute) }},
		"and its node is removed": {"healthy hold promotion", func(s *scene, _ *subject) {
			s.Promotion = &fleet.Promotion{Node: "removed", Started: ago(day)}
		}},
		"it reached raft in the end": {promoted, func(s *scene, _ *subject) {
			s.settings.ManagerCount, s.promotedAgo(s.node().adopted(), day).Raft = 5, fleet.RaftReachable
		}},
		"and has been stopped since": {promoted, func(s *scene, _ *subject) {
			s.settings.ManagerCount, s.promotedAgo(s.node().adopted(), day).on(fleet.Stopped).down(time.Hour).Raft = 5, fleet.RaftUnreachable
		}},
		"a slow listing": {"healthy hold stale-reading", func(s *scene, _ *subject) { s.group.ReadBegan = ago(time.Minute) }},
		"an operator has just promoted another": {"healthy hold demotion-under-way", func(s *scene, _ *subject) {
			s.node().adopted().with(func(o *subject) { o.Role, o.Updated = fleet.Manager, now })
		}},
		"the last one's machine went first":   {promoted, func(s *scene, _ *subject) { s.promotedAgo(s.node().dead(), time.Minute) }},
		"a manager with a notice has no seat": {promoted, func(s *scene, _ *subject) { s.node().adopted().manager(fleet.RaftReachable).waiting() }},
		"its role was never written":          {promoted, func(s *scene, _ *subject) { s.promotedAgo(s.node().adopted(), day).Role = fleet.Worker }},
		"a manager outside raft":              {promoted, func(s *scene, _ *subject) { s.node().adopted().Role = fleet.Manager }},
		"the record is unread":                {"healthy hold promotion", func(s *scene, _ *subject) { s.PromotionUnread = true }},
		"autolock":                            {"healthy hold promotion", func(s *scene, _ *subject) { s.Autolock = true }},
		"a pause":                             {"healthy hold pause", func(s *scene, _ *subject) { s.Pause = &fleet.Pause{} }},
		"an old reading":                      {"healthy hold stale-reading", func(s *scene, _ *subject) { s.group.ReadAt = ago(time.Minute) }},
		"the services are unread":             {"healthy hold constraints", func(s *scene, _ *subject) { s.Workload = nil }},
		"a service's last worker":             {"healthy hold constraints", func(s *scene, n *subject) { onlyOn(s, n) }},
		"but not a global one's":              {promoted, func(s *scene, n *subject) { onlyOn(s, n).Global = true }},
		"nor one with other workers":          {promoted, func(s *scene, n *subject) { s.runs(n, "node.role==worker") }},
	} {
		rows = append(rows, row{name, c.want, func(s *scene) *subject { n := s.promoting().candidate(); c.arrange(s, n); return n }})
	}
	check(t, rows)
}

func TestAFailedPromotionNamesThePort(t *testing.T) {
	s := newScene().promoting()
	s.promotedAgo(s.node().adopted(), 3*time.Minute)
	if alerts := Decide(s.snapshot(), s.settings, now).Alerts; len(alerts) != 1 || !strings.Contains(alerts[0].Message, "2377") {
		t.Errorf("%+v", alerts)
	}
}

func TestWarningsAndAlertsAboutSeats(t *testing.T) {
	for want, arrange := range map[string]func(*scene){
		"fits 2 groups":                      func(s *scene) { s.group.Name, s.settings.ManagerGroups = "other", []string{"other"} },
		"is not among the configured groups": func(s *scene) { s.settings.ManagerGroups = []string{"typo"} },
		"has no worker that can be promoted": func(*scene) {},
		"no manager has replaced it":         func(s *scene) { leaving(s, 10*time.Minute).manager(fleet.RaftReachable) },
	} {
		s := newScene().promoting()
		arrange(s)
		plan := Decide(s.snapshot(), s.settings, now)
		if said := fmt.Sprint(plan.Warnings, plan.Alerts); !strings.Contains(said, want) {
			t.Errorf("%q is not in %q", want, said)
		}
	}
}

func TestRetiringSeveralManagersCountsEachVacancy(t *testing.T) {
	s := newScene().promoting()
	first, second := s.subjects[len(s.subjects)-1], s.node().adopted().manager(fleet.RaftReachable)
	s.candidate()
	s.candidate()
	if _, err := Retire(s.snapshot(), s.settings, now, []string{first.ID, second.ID}, false); err != nil {
		t.Error(err)
	}
}

func TestManagersMakeWay(t *testing.T) {
	const held, demoted = "leaving hold replacement extend-hook", "leaving drain demote"
	leaver := func(s *scene, age time.Duration) *subject {
		s.group.HookTimeout = 5 * time.Minute
		return s.promoting().node().adopted().manager(fleet.RaftReachable).waiting().in(fleet.OpLeave, fleet.PhaseDraining, age)
	}
	failed := func(s *scene) *subject {
		return s.promoting().node().adopted().manager(fleet.RaftUnreachable).failed()
	}
	check(t, []row{
		{"a hook is kept past the deadline", held, func(s *scene) *subject { return leaver(s, time.Hour) }},
		{"also in an election", "unknown none extend-hook", func(s *scene) *subject {
			s.settings.ManagerCount = 5
			s.managers(2)
			return leaver(s, time.Hour).with(func(n *subject) { n.State = fleet.NodeUnknown })
		}},
		{"and in a pause", "leaving hold pause extend-hook", func(s *scene) *subject { s.Pause = &fleet.Pause{}; return leaver(s, time.Hour) }},
		{"even before its drain", "leaving hold pause extend-hook", func(s *scene) *subject {
			s.Pause = &fleet.Pause{}
			return s.node().adopted().manager(fleet.RaftReachable).waiting()
		}},
		{"so is a worker's", "leaving hold pause extend-hook", func(s *scene) *subject { s.Pause = &fleet.Pause{}; return s.node().adopted().waiting() }},
		{"the seat outlasts an unread cloud", "unknown hold replacement", func(s *scene) *subject {
			n := leaver(s, 10*time.Minute)
			op := *operationOf(&n.Node)
			op.Hooked, n.machine.State, n.machine.AwaitsHook = op.Started, fleet.CannotTell, false
			return n.label(fleet.LabelOp, op.Label())
		}},
		{"it leaves raft before AWS's limit", demoted, func(s *scene) *subject { return leaver(s, 460*time.Minute) }},
		{"which runs from the hook's start", demoted, func(s *scene) *subject {
			return leaver(s, time.Hour).operation(func(op *fleet.Operation) { op.Hooked = ago(460 * time.Minute) })
		}},
		{"once it is replaced", demoted, func(s *scene) *subject { s.managers(1); return leaver(s, time.Minute) }},
		{"a group that has shrunk supplies nobody", demoted, func(s *scene) *subject { s.group.Desired = 2; return leaver(s, time.Minute) }},
		{"unless managers outside it make up the count", held, func(s *scene) *subject {
			s.group.Desired = 2
			clear(s.subjects[0].unmatched().Labels)
			return leaver(s, time.Minute)
		}},
		{"or it cannot be read", held, func(s *scene) *subject {
			s.group.Desired, s.group.Err = 0, fleet.ErrRefused
			return leaver(s, time.Minute)
		}},
		{"a replacement that came late gives it time again", "leaving hold lock extend-hook", func(s *scene) *subject {
			s.managers(1)
			s.LockTrouble, s.node().adopted().manager(fleet.RaftReachable).Updated = "busy", now
			return leaver(s, time.Hour)
		}},
		{"an autolocked swarm supplies nobody", demoted, func(s *scene) *subject { s.Autolock = true; return leaver(s, time.Minute) }},
		{"with no hook it goes at once", demoted, func(s *scene) *subject {
			return leaver(s, time.Second).with(func(n *subject) { n.machine.AwaitsHook = false })
		}},
		{"but not while the quorum would rest on one that is gone already", "leaving hold quorum", func(s *scene) *subject {
			s.node().adopted().manager(fleet.RaftReachable).on(fleet.Gone)
			return s.node().adopted().manager(fleet.RaftReachable).on(fleet.Terminating).in(fleet.OpLeave, fleet.PhaseDraining, time.Second)
		}},
		{"unless a candidate is ready now", "leaving hold demotion-under-way", func(s *scene) *subject {
			s.candidate()
			return leaver(s, time.Second).with(func(n *subject) { n.machine.AwaitsHook = false })
		}},
		{"but only for seconds", demoted, func(s *scene) *subject {
			s.candidate()
			return leaver(s, time.Minute).with(func(n *subject) { n.machine.AwaitsHook = false })
		}},
		{"a failed one stays with no candidate", "failed hold min-managers", failed},
		{"and goes with one", "failed remove demote-and-remove", func(s *scene) *subject { s.candidate(); return failed(s) }},
		{"that could be promoted", "failed hold min-managers", func(s *scene) *subject { s.candidate(); s.Autolock = true; return failed(s) }},
		{"and has settled", "failed hold min-managers", func(s *scene) *subject { s.candidate().Updated = now; return failed(s) }},
		{"not after a promotion has failed", "failed hold min-managers", func(s *scene) *subject {
			s.candidate()
			s.promotedAgo(s.node().adopted(), time.Hour)
			return failed(s)
		}},
		{"nor during one", "failed hold min-managers", func(s *scene) *subject {
			s.candidate()
			s.promotedAgo(s.node().adopted(), time.Second)
			return failed(s)
		}},
		{"a dead voter that is kept leaves raft", "scaled-in demote demote", func(s *scene) *subject {
			s.settings.Rules[ScaledIn] = Rule{Action: None, Grace: time.Second}
			return s.promoting().node().manager(fleet.RaftUnreachable).dead()
		}},
		{"only with promotion on", "scaled-in none", func(s *scene) *subject {
			s.settings.Rules[ScaledIn] = Rule{Action: None}
			return s.node().manager(fleet.RaftUnreachable).dead()
		}},
	})
}
