package soak

import (
	"net/http"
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
	Signal  bool // it is told to stop
	Stall   bool
	Local   int  // which manager it runs on
	Dies    bool // that manager's machine is lost
	Lossy   bool // from then on, writes lose their replies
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

// meddles are the events that may also happen in the middle of a pass.
var meddles = []string{"recover", "recover", "recover", "elect", "stop", "ignore", "pause", "restore", "replace", "spare", "reboot", "scale out", "scale in", "break"}

var everyday = append([]string{
	"nothing", "scale out", "scale out", "scale in", "notice", "notice", "reimage", "break", "break", "stop", "start", "start", "partition", "heal", "heal",
	"fault", "mend", "mend", "detach", "mute", "impostor", "delete group", "stall update", "resume", "resume", "retire", "service", "service", "activate",
	"finish jobs", "hinder", "reimage a manager", "tag", "label", "interrupt", "lose replies",
}, meddles...)

// A theme is half of a history's events, so that mishaps which only matter together do meet.
var themes = [][]string{
	everyday,
	{"notice to a manager", "notice to a manager", "notice", "stop", "break", "retire", "mute", "start"},
	{"replace", "unjoin", "impostor", "tunnel", "clone", "restore", "fault", "stop", "notice"},
	{"unlist", "fault", "hide group", "scale out", "scale out", "stop", "break"},
	{"break", "break", "detach", "rename", "reimage", "replace", "retire", "retire", "copy labels"},
	{"partition", "heal", "heal", "elect", "nothing", "tag"},
	{"lose a manager", "lose a manager", "notice to a manager", "scale out", "scale out", "block", "impostor", "tunnel", "unjoin", "serve"},
	{"notice to several", "notice to several", "interrupt", "interrupt", "scale out", "scale out", "serve", "serve", "label", "tag"},
	{"hinder", "hinder", "serve", "serve", "others go on", "others go on", "others go on", "break", "stop", "notice"},
	{"balancer", "balancer", "bake", "stop", "stop", "break", "leave out a standby", "fail a health check", "scale out"},
	{"reimage a manager", "reimage a manager", "notice to a manager", "retire", "service", "step clock", "step clock", "break"},
}

func drawEvent(t *rapid.T, kinds []string) event {
	return event{Kind: kinds[evenly(t, "kind", len(kinds))], Which: evenly(t, "which", 60), How: evenly(t, "how", 60)}
}

func events(theme []string) *rapid.Generator[event] {
	meddle := rapid.Custom(func(t *rapid.T) event { return drawEvent(t, meddles) })
	return rapid.Custom(func(t *rapid.T) event {
		e := drawEvent(t, [][]string{everyday, theme}[evenly(t, "themed", 2)])
		e.Then = waits[evenly(t, "then", len(waits))]
		if rapid.Bool().Draw(t, "cleanup") {
			e.Cleanup = &visit{
				Keeper: evenly(t, "keeper", 5) / 4, Writes: rapid.Bool().Draw(t, "writes"), At: evenly(t, "at", 12), After: rapid.Bool().Draw(t, "after"),
				Crash: evenly(t, "crash", 5) == 1, Signal: evenly(t, "signal", 8) == 1, Stall: evenly(t, "stall", 4) == 1, Rival: evenly(t, "rival", 4) == 1,
				Local: evenly(t, "local", 8), Dies: evenly(t, "dies", 8) == 1, Lossy: evenly(t, "lossy", 6) == 1,
				Meddles: rapid.SliceOfN(meddle, 0, 2).Draw(t, "meddles"),
			}
		}
		return e
	})
}

func (s *stage) apply(e event) {
	switch e.Kind {
	case "serve":
		if s.service == nil {
			s.startService(e.How / 2)
			s.pass(time.Minute)
		}
		s.checkOthersGoOn(e)
	case "service":
		if s.service == nil {
			s.startService(e.How / 2)
		} else {
			s.stopService(e.How%2 == 0)
		}
	case "others go on":
		s.checkOthersGoOn(e)
	case "retire":
		s.retire(e)
	case "interrupt": // its notice is so short that a longer wait would leave nothing to see
		s.locked(func() { s.happen(e) })
		e.Then = min(e.Then, heartbeat)
	case "finish jobs", "stall update":
		s.awaitWritesUnderWay()
		s.locked(func() { s.happen(e) })
	default:
		s.locked(func() { s.happen(e) })
	}
	s.pass(e.Then)
	if e.Cleanup != nil {
		s.cleanup(keepers[e.Cleanup.Keeper], e.Cleanup)
	}
}

// awaitWritesUnderWay keeps a change of the workload out of the milliseconds between the service's read of it and its write.
// Such a change is no meddle, since Docker cannot update a node on condition that its tasks are the same.
func (s *stage) awaitWritesUnderWay() {
	const instant = 50 * time.Millisecond
	s.mu.Lock()
	underWay := s.service != nil && time.Since(s.workloadRead) < instant
	s.mu.Unlock()
	if underWay {
		s.pass(instant)
	}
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
		s.partition(g)
	case "step clock":
		s.stepClock()
	case "hinder":
		s.hinder(g, e.How)
	case "lose replies":
		s.lossyUntil = time.Now().Add(2 * time.Minute)
	case "elect":
		s.world.Elect()
	case "fault":
		if g.Busy = e.How%4 == 0; !g.Busy {
			g.Fault = sim.Refusal([]int{http.StatusForbidden, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusNotFound}[e.How/4%4], "SomeFault")
		}
	case "mend":
		s.endFaults()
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
		s.allowPromotions()
	}
}

func (s *stage) partition(g *sim.Group) {
	for _, h := range s.hosts {
		h.cut = h.cut || h.Group == g && !h.stranger && !h.witness && s.up(h)
	}
}

func (s *stage) endFaults() {
	clear(s.delays)
	if s.lossyUntil.After(time.Now()) {
		s.lossyUntil = time.Now()
	}
	for _, g := range s.groups {
		g.Fault, g.Busy, g.CausesFail, g.Hidden = nil, false, false, false
	}
	for _, h := range s.hosts {
		h.witness, h.firewalled = false, false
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
	h.Creating, h.broken, s.focus = how%5 == 0, how%7 < 3, h
	partial := s.anyLiveHost(func(other *host) bool {
		return other.Unlisted && time.Since(other.Created) > 5*time.Minute || time.Until(other.lagUntil) > 5*time.Minute
	})
	if how%3 == 0 {
		h.Unlisted, h.lagUntil = true, time.Now().Add(3*time.Minute)
	}
	if how%11 == 1 && !recycled && !s.sharesPrefix(g) {
		h.young, h.node.Joined = true, h.node.Joined.Add(-5*time.Minute) // the leader's clock was behind just then
	}
	h.Unenrolled = h.Unlisted && !h.young && !recycled
	if g.Overprovision && how%4 < 2 && !partial {
		surplus := s.launch(g, s.numbers[g])
		surplus.Surplus = true
		s.join(surplus)
	}
}

func (s *stage) deleteGroup(g *sim.Group) {
	for _, h := range s.hosts {
		if h.Group == g && !h.Gone && (h.node.InRaft() || h.witness) {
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
