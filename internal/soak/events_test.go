package soak

import (
	"net/http"
	"net/netip"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

// event is one thing that happens. Which and How choose among whatever there is by then.
type event struct {
	Kind       string
	Which, How int
	Then       time.Duration // how much time passes after it
	Cleanup    *visit        // a cleanup that follows
}

// visit is one run of a command, and what befalls it.
type visit struct {
	Keeper  int
	At      int  // the call at which something happens
	Writes  bool // only writes are counted
	After   bool // it happens after that call
	Crash   bool
	Stall   bool
	Rival   bool // another cleanup runs just then
	Meddles []event
}

var waits = []time.Duration{
	30 * time.Second, 0, time.Second, 30 * time.Second, 2 * time.Minute, 6 * time.Minute, 12 * time.Minute, 25 * time.Minute, 25 * time.Minute, 14 * time.Hour,
}

// evenly draws with no bias toward small values, which rapid's own generators have.
func evenly(t *rapid.T, label string, choices int) int {
	const prime = 1_000_003
	return int(uint64(rapid.Uint32().Draw(t, label)) * 2654435761 % prime % uint64(choices))
}

func events(outer bool) *rapid.Generator[event] {
	kinds := []string{"recover", "recover", "recover", "elect", "stop", "ignore", "pause", "restore", "spare", "reboot", "scale out", "scale in", "break"}
	if outer {
		kinds = append(kinds, "nothing", "scale out", "scale out", "scale in", "notice", "notice", "reimage", "break", "break", "stop", "start", "start", "partition", "heal", "heal",
			"fault", "mend", "mend", "detach", "mute", "impostor", "delete group", "stall update", "resume", "resume", "retire", "service", "service", "activate")
	}
	return rapid.Custom(func(t *rapid.T) event {
		e := event{Kind: kinds[evenly(t, "kind", len(kinds))], Which: evenly(t, "which", 60), How: evenly(t, "how", 60)}
		if !outer {
			return e
		}
		e.Then = waits[evenly(t, "then", len(waits))]
		if rapid.Bool().Draw(t, "cleanup") {
			e.Cleanup = &visit{
				Keeper: evenly(t, "keeper", 5) / 4, Writes: rapid.Bool().Draw(t, "writes"), At: evenly(t, "at", 12), After: rapid.Bool().Draw(t, "after"),
				Crash: evenly(t, "crash", 5) == 1, Stall: evenly(t, "stall", 4) == 1, Rival: evenly(t, "rival", 4) == 1,
				Meddles: rapid.SliceOfN(events(false), 0, 2).Draw(t, "meddles"),
			}
		}
		return e
	})
}

func (s *stage) apply(e event) {
	switch e.Kind {
	case "service":
		if s.service == nil {
			s.startService()
		} else {
			s.stopService(e.How%2 == 0)
		}
	case "retire":
		s.retire(e)
	default:
		s.locked(func() { s.happen(e) })
	}
	s.pass(e.Then)
	if e.Cleanup != nil {
		s.cleanup(keepers[e.Cleanup.Keeper], e.Cleanup)
	}
}

// pick chooses one of the hosts that pass the test, or gives nil.
func (s *stage) pick(which int, test func(*host) bool) *host {
	candidates := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return h.Gone || h.impostor || !test(h) })
	if len(candidates) == 0 {
		return nil
	}
	return candidates[which%len(candidates)]
}

// expendable keeps the world itself from taking the quorum, so that a loss is nodekeeper's doing.
func (s *stage) expendable(h *host) bool {
	if h.node == nil || !h.node.InRaft() {
		return true
	}
	seats, left := 0, 0
	for _, node := range s.world.Nodes() {
		other := s.hostOf[node.Machine]
		if node.Role == fleet.Worker && node.InRaft() || node.Labels[fleet.LabelOp] != "" && node.InRaft() {
			return false
		}
		if node.InRaft() {
			seats++
			if other == nil || other != h && other.node == node && other.alive() && !other.Doomed() && node.Raft == fleet.RaftReachable {
				left++
			}
		}
	}
	return 2*left > seats
}

func (s *stage) member(h *host) bool {
	return !h.stranger && !h.Doomed() && !h.Surplus && s.expendable(h)
}

func (s *stage) up(h *host) bool { return h.alive() && !h.Doomed() && s.expendable(h) }

// hostEvents are the events that befall one host: which it may be, and what happens to it.
var hostEvents = map[string]struct {
	eligible func(*stage, *host) bool
	happen   func(s *stage, h *host, how int)
}{
	"scale in": {(*stage).member, func(s *stage, h *host, _ int) { s.destroy(h) }},
	"notice": {func(s *stage, h *host) bool { return s.member(h) && !h.Detached }, func(_ *stage, h *host, _ int) {
		if h.changed = time.Now(); h.Group.Kind == sim.AutoScaling {
			h.Lifecycle = sim.Waiting
		} else {
			h.Deleting = true
		}
	}},
	"spare": {func(_ *stage, h *host) bool {
		return h.Lifecycle == sim.Waiting && h.node.State == fleet.NodeReady && h.alive()
	}, func(_ *stage, h *host, _ int) {
		h.Lifecycle = ""
	}},
	"break": {(*stage).up, func(_ *stage, h *host, _ int) { h.broken = true }},
	"stop":  {func(s *stage, h *host) bool { return h.Power == sim.Running && !h.Doomed() && s.expendable(h) }, func(_ *stage, h *host, _ int) { h.Power = sim.Stopped }},
	"start": {func(_ *stage, h *host) bool { return h.Power == sim.Stopped }, func(s *stage, h *host, how int) {
		if h.Power, h.Started, h.changed = sim.Starting, s.world.Now(), time.Now(); how%2 == 0 {
			h.Power, h.broken = sim.Running, true // it runs, and its engine takes its time
		}
	}},
	"reboot": {(*stage).up, func(s *stage, h *host, _ int) { s.world.SetState(h.node, fleet.NodeDown) }},
	"recover": {func(_ *stage, h *host) bool { return h.Power == sim.Running && (h.broken || h.mute) }, func(s *stage, h *host, how int) {
		if h.broken, h.mute = false, false; !h.cut {
			s.comeUp(h.node)
		}
		if how%2 == 0 {
			s.world.Elect()
		}
	}},
	"heal": {func(_ *stage, h *host) bool { return h.cut }, func(s *stage, h *host, _ int) {
		if h.cut = false; h.alive() && !h.mute && h.node.State == fleet.NodeDown {
			h.healed = time.Now()
			s.comeUp(h.node)
		}
	}},
	"reimage": {func(s *stage, h *host) bool { return s.member(h) && h.Power == sim.Running && !h.cut }, func(s *stage, h *host, _ int) {
		s.world.Start(h.Machine)
		s.join(h)
	}},
	"restore": {func(s *stage, h *host) bool {
		return s.member(h) && h.Group.Kind != sim.Flexible && !h.Detached && !h.Group.Deleted && !h.Unlisted && !s.truth.impersonated[h.Hostname]
	}, func(s *stage, h *host, _ int) {
		s.destroy(h)
		moved := s.launch(h.Group, h.Number)
		moved.node, moved.Power, h.node.Machine, h.node = h.node, sim.Starting, moved.Machine, nil
		moved.young = true
		s.world.SetState(moved.node, fleet.NodeDown)
	}},
	"detach": {func(s *stage, h *host) bool {
		return s.member(h) && h.Group.Kind != sim.Uniform && !h.Unlisted && !h.young
	}, func(_ *stage, h *host, how int) {
		if h.Group.Kind == sim.AutoScaling && how%2 == 0 {
			h.Lifecycle = "Standby"
		} else {
			h.Detached = true
		}
	}},
	"mute": {func(_ *stage, h *host) bool { return h.alive() && h.node.InRaft() }, func(_ *stage, h *host, _ int) { h.mute = true }},
	"ignore": {func(_ *stage, h *host) bool { return !h.node.Removed }, func(s *stage, h *host, _ int) {
		s.world.Edit(h.node, func(spec fleet.Spec) fleet.Spec { return spec.WithLabels(map[string]string{fleet.LabelIgnore: "true"}) })
	}},
	"activate": {func(_ *stage, h *host) bool { return h.node.Availability == fleet.Drained && !h.node.Removed }, func(s *stage, h *host, _ int) {
		s.world.Edit(h.node, func(spec fleet.Spec) fleet.Spec { spec.Availability = fleet.Active; return spec })
	}},
	"stall update": {func(_ *stage, h *host) bool {
		return h.node.Role == fleet.Worker && h.node.Availability == fleet.Active && !h.node.Removed
	}, func(s *stage, h *host, _ int) {
		s.world.StallUpdate(s.world.AddService("db", nil, h.node), []string{"node.role==worker", "node.role==manager"})
	}},
	// A worker from elsewhere joins under a member's hostname. It either stays, or is gone for good.
	"impostor": {func(s *stage, h *host) bool {
		return s.member(h) && h.node.State == fleet.NodeReady && h.alive() && !h.node.Removed && !h.young && !s.NAT
	}, func(s *stage, h *host, how int) {
		twin := s.track(&sim.Machine{Hostname: h.Hostname, Addr: netip.AddrFrom4([4]byte{192, 168, 1, byte(len(s.hosts))}), Group: &sim.Group{}})
		twin.stranger, twin.impostor = true, true
		s.join(twin)
		twin.Gone, twin.Forgotten = how%2 == 0, true
		s.truth.impersonated[h.Hostname] = true
	}},
}

func (s *stage) happen(e event) {
	g := s.groups[e.Which%len(s.groups)]
	if kind, found := hostEvents[e.Kind]; found {
		if h := s.pick(e.Which, func(h *host) bool { return kind.eligible(s, h) }); h != nil {
			s.tell("%s (%d): %s of %s, node %.6s", e.Kind, e.How%2, h.Hostname, h.Group.Name, h.node.ID)
			kind.happen(s, h, e.How)
		}
		return
	}
	s.tell("%s (%d): %s", e.Kind, e.How, g.Name)
	switch operator := s.world.Connect(s.world.Control); e.Kind {
	case "scale out":
		s.scaleOut(g, e.How)
	case "partition":
		for _, h := range s.hosts {
			h.cut = h.cut || h.Group == g && !h.stranger && s.up(h)
		}
	case "elect":
		s.world.Elect()
	case "fault":
		if g.Busy = e.How%4 == 0; !g.Busy {
			g.Fault = sim.Refusal([]int{http.StatusForbidden, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusNotFound}[e.How/4%4], "SomeFault")
		}
	case "mend":
		for _, g := range s.groups {
			g.Fault, g.Busy = nil, false
		}
	case "delete group":
		s.deleteGroup(g)
	case "pause":
		if s.truth.paused.IsZero() && store.WritePause(s.ctx, operator, fleet.Pause{By: "an operator", Since: time.Now()}) == nil {
			s.truth.paused = time.Now()
		}
	case "resume":
		if _, err := store.Resume(s.ctx, operator); err == nil {
			s.truth.paused = time.Time{}
		}
	}
}

// scaleOut adds a machine, perhaps under a dead one's name and address, unlisted for a while, or with a surplus twin.
func (s *stage) scaleOut(g *sim.Group, how int) {
	if g.Deleted {
		return
	}
	number, recycled := s.numbers[g], false
	for free := range number {
		taken := slices.ContainsFunc(s.hosts, func(h *host) bool { return h.Group == g && h.Number == free && !h.Gone })
		if how%2 == 0 && !taken && !recycled {
			number, recycled = free, true
		}
	}
	h := s.launch(g, number)
	s.join(h)
	s.tell("%s of %s joins as node %.6s", h.Hostname, g.Name, h.node.ID)
	h.Creating, h.broken = how%5 == 0, how%7 < 3
	if how%3 == 0 {
		h.Unlisted, h.lagUntil = true, time.Now().Add(3*time.Minute)
	}
	if how%11 == 1 && !recycled && !s.Namesakes {
		h.young, h.node.Joined = true, h.node.Joined.Add(-5*time.Minute) // the leader's clock was behind just then
	}
	if g.Overprovision && how%4 < 2 {
		surplus := s.launch(g, s.numbers[g])
		surplus.Surplus = true
		s.join(surplus)
	}
}

func (s *stage) deleteGroup(g *sim.Group) {
	for _, h := range s.hosts {
		if h.Group == g && !h.Gone && h.node.InRaft() {
			return
		}
	}
	g.Deleted = true
	for _, h := range s.hosts {
		if h.Group == g && !h.Gone && !h.Detached {
			s.destroy(h)
		}
	}
}
