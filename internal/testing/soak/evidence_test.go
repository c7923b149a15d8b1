package soak

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

// These events make a cloud's or the swarm's answers misleading.
func init() {
	maps.Copy(hostEvents, map[string]hostEvent{
		"leave out a standby": {func(s *stage, h *host) bool { return s.ordinary(h) && h.onAWS() && !h.young }, func(_ *stage, h *host, _ int) {
			h.Lifecycle, h.Unlisted, h.lagUntil = "Standby", true, time.Now().Add(30*time.Minute)
		}},
		// It joins afresh through a load balancer, and so shows an address that is no machine's.
		"balancer": {func(s *stage, h *host) bool {
			return s.Claim && h.onAWS() && s.soundWorker(h)
		}, func(s *stage, h *host, _ int) {
			s.join(h)
			h.node.Addr = netip.AddrFrom4([4]byte{10, h.Group.Subnet, 8, byte(h.Number)})
			s.world.Frontends = append(s.world.Frontends, h.node.Addr)
		}},
		// A new machine starts from an image that has the hostname of this one, which has long been stopped.
		"bake": {func(s *stage, h *host) bool {
			longStopped := h.Power == sim.Stopped && s.world.Now().Sub(h.Stopped) > 5*time.Minute
			return longStopped && h.onAWS() && s.ordinary(h)
		}, func(s *stage, source *host, _ int) {
			clone := s.launch(source.Group, s.numbers[source.Group])
			s.join(clone)
			clone.node.Hostname, s.truth.impersonated[source.Hostname], s.focus = source.Hostname, true, clone
		}},
		"reimage a manager": {func(s *stage, h *host) bool {
			return h.node.InRaft() && s.ordinary(h) && h.alive()
		}, func(s *stage, h *host, _ int) {
			s.world.SetState(h.node, fleet.NodeDown)
			h.node.Raft = fleet.RaftUnreachable
			s.world.Start(h.Machine)
			s.join(h)
			s.world.Promote(h.node)
		}},
		"fail a health check": {func(s *stage, h *host) bool { return h.onAWS() && s.ordinary(h) }, func(s *stage, h *host, how int) {
			s.destroyFor(h, sim.CauseHealth)
			h.unhealthy, h.Group.CausesFail = true, how%2 == 0
		}},
		"finish jobs": {(*stage).soundWorker, func(s *stage, h *host, _ int) { s.world.FinishJobs(h.node) }},
	})
}

func (h *host) onAWS() bool { return h.Group.Kind == sim.AutoScaling }

func (h *host) behindBalancer() bool {
	member := h.onAWS() && !h.stranger
	return member && h.node != nil && h.node.Addr != h.Addr
}

func (s *stage) soundWorker(h *host) bool {
	inSwarm := !h.node.Removed && h.node.State == fleet.NodeReady
	return inSwarm && s.ordinary(h) && h.alive() && !h.node.InRaft()
}

// stepClock has the engine's clock jump two hours ahead under the running service.
// Every machine then seems younger than its node, which only an adoption outlasts.
func (s *stage) stepClock() {
	unsettled := slices.ContainsFunc(s.world.Nodes(), func(node *sim.Node) bool {
		h := s.hostOf[node.Machine]
		return h != nil && !h.stranger && (!node.Adopted() || node.Labels[fleet.LabelOp] != "")
	})
	if s.service == nil || time.Since(s.service.began) < time.Second || unsettled {
		return
	}
	s.Skew, s.truth.stepped = s.Skew+2*time.Hour, time.Now()
	s.world.Do(func() { s.world.EngineSkew = s.Skew })
	for _, h := range s.hosts {
		h.healed = time.Time{} // the swarm no longer shows that it was a moment ago
	}
}

// graceSeemsOver reports whether a node is Down on a running machine, and was so before a step of the clock that this process did not see.
func (s *stage) graceSeemsOver(p request, node *sim.Node) bool {
	c := s.truth.last[node]
	return recently(c.down) && recently(c.running) && s.missedClockStep(p, node.DownSince)
}

// lagSeemsOver says the same of the time for which a cloud may leave out the machine of a Down node.
func (s *stage) lagSeemsOver(p request, node *sim.Node) bool {
	return recently(s.truth.last[node].down) && node.Machine.Unlisted && s.missedClockStep(p, s.hostOf[node.Machine].joined)
}

func (s *stage) missedClockStep(p request, waitBegan time.Time) bool {
	return clockStepUnseen.when(waitBegan.Before(s.truth.stepped) && !p.began.Before(s.truth.stepped))
}

func (s *stage) checkHistory() {
	history, _ := store.History(s.ctx, s.world.Connect(s.world.Control))
	for node := range s.truth.last {
		recorded := slices.ContainsFunc(history, func(r store.Removal) bool { return r.ID == node.ID })
		if s.truth.removed[node] && !recorded {
			s.wrong("the removal of node %.6s is not in the history", node.ID)
		}
		if recorded && !node.Removed {
			s.wrong("the history has node %.6s, which was not removed", node.ID)
		}
	}
}
