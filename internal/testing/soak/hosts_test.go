package soak

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// pick chooses one of the hosts that pass the test, or gives nil.
// Half the time it stays with the last one, since most faults take several mishaps in one place.
func (s *stage) pick(which int, test func(*host) bool) *host {
	candidates := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return h.Gone || h.impostor() || h.witness || !test(h) })
	if len(candidates) == 0 {
		return nil
	}
	if which%2 == 1 || !slices.Contains(candidates, s.focus) {
		s.focus = candidates[which/2%len(candidates)]
	}
	return s.focus
}

// expendable keeps the world itself from taking the quorum, so that a loss is nodekeeper's doing.
func (s *stage) expendable(h *host) bool {
	changing := func(node *sim.Node) bool {
		return node.InRaft() && (node.Role == fleet.Worker || node.Labels[fleet.LabelOp] != "")
	}
	if h.node != nil && h.node.Role == fleet.Manager && !h.node.InRaft() && !h.Blocked { // it is joining raft
		return false
	}
	return h.node == nil || !h.node.InRaft() || !slices.ContainsFunc(s.world.Nodes(), changing) && s.quorumOutlasts(h, (*host).Doomed)
}

// quorumOutlasts reports whether a majority would be left without this host, and without those that pass the test.
func (s *stage) quorumOutlasts(h *host, lost func(*host) bool) bool {
	if h.node == nil || !h.node.InRaft() {
		return true
	}
	seats, left := 0, 0
	for _, node := range s.world.Nodes() {
		if other := s.hostOf[node.Machine]; node.InRaft() {
			seats++
			if other == nil || other != h && other.node == node && other.alive() && !lost(other) && node.Raft == fleet.RaftReachable && node.Role == fleet.Manager {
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

// raftIsPlain reports whether raft shows each manager as it truly is.
func (s *stage) raftIsPlain() bool {
	return !slices.ContainsFunc(s.world.Nodes(), func(node *sim.Node) bool {
		h := s.hostOf[node.Machine]
		return h != nil && node.Raft == fleet.RaftReachable && (h.node != node || !h.alive() || h.Lifecycle == "Terminating:Proceed")
	})
}

// ordinary reports whether a host is a listed member, under a name of its own.
func (s *stage) ordinary(h *host) bool {
	return s.member(h) && !h.Detached && !h.Group.Deleted && !h.Unlisted && !s.truth.impersonated[h.Hostname] && !s.truth.impersonated[h.node.Hostname] && !h.behindBalancer()
}

func (s *stage) impersonable(h *host) bool {
	return s.member(h) && h.node.State == fleet.NodeReady && h.alive() && !h.node.Removed && !h.young && !h.renamed() && !h.Unlisted && !s.NAT
}

func giveNotice(_ *stage, h *host, how int) {
	if h.changed = time.Now(); h.Group.Kind == sim.AutoScaling && how%4 != 3 {
		h.Lifecycle = sim.Waiting
	} else {
		h.Deleting = true
	}
}

// impersonate has a worker from elsewhere join. It stays, falls silent, or is gone for good.
func (s *stage) impersonate(member *host, hostname string, address netip.Addr, how int) {
	h := s.track(&sim.Machine{Hostname: hostname, Addr: address, Group: &sim.Group{}})
	h.stranger, h.posesAs = true, member.Hostname
	s.join(h)
	h.Gone, h.broken, h.Forgotten = how%3 == 0, how%3 == 1, true
	s.truth.impersonated[member.Hostname] = true
}

// unjoin has an operator take a worker out of the swarm, and leave its machine running.
func (s *stage) unjoin(h *host) {
	s.world.OnWrite = nil
	if err := s.world.Connect(s.world.Control).RemoveNode(s.ctx, h.node.ID, true); err != nil {
		s.wrong("the operator could not remove a node: %v", err)
	}
	s.world.OnWrite = s.judge
}

// hostEvent is something that happens to one host: which it may be, and what happens to it.
type hostEvent struct {
	eligible func(*stage, *host) bool
	happen   func(s *stage, h *host, how int)
}

var hostEvents = map[string]hostEvent{
	"scale in": {(*stage).member, func(s *stage, h *host, _ int) { s.destroy(h) }},
	"notice":   {func(s *stage, h *host) bool { return s.member(h) && !h.Detached }, giveNotice},
	// The quorum may rest on this one. The cloud then bides its time, unless nodekeeper lets it go on.
	"notice to a manager": {func(s *stage, h *host) bool {
		return h.node.InRaft() && h.alive() && !h.Doomed() && !h.Detached && s.raftIsPlain()
	}, giveNotice},
	"replace": {func(s *stage, h *host) bool { return s.ordinary(h) && !s.sharesPrefix(h.Group) }, func(s *stage, h *host, how int) {
		s.destroy(h)
		next := s.launch(h.Group, h.Number)
		if s.join(next); how%2 == 0 {
			s.unjoin(next)
		}
	}},
	"unjoin": {func(s *stage, h *host) bool {
		return s.member(h) && !h.node.InRaft() && !h.node.Removed
	}, func(s *stage, h *host, _ int) { s.unjoin(h) }},
	// It joins afresh under a name that the cloud does not know.
	"rename": {func(s *stage, h *host) bool {
		return s.ordinary(h) && h.alive() && h.Group.Kind == sim.Uniform
	}, func(s *stage, h *host, _ int) {
		s.join(h)
		h.node.Hostname = "pet"
	}},
	// An image with a hostname baked in gives two machines one name, and only the second joins.
	"clone": {func(s *stage, h *host) bool { return s.ordinary(h) && h.Group.Kind == sim.Flexible }, func(s *stage, h *host, _ int) {
		first, second := s.launch(h.Group, s.numbers[h.Group]), s.launch(h.Group, s.numbers[h.Group])
		second.Hostname, s.truth.impersonated[first.Hostname] = first.Hostname, true
		s.join(first)
		s.unjoin(first)
		s.join(second)
	}},
	// A surplus VM would make up the count, which no listing could be blamed for.
	"unlist": {func(s *stage, h *host) bool {
		return s.ordinary(h) && h.Lifecycle == "" && !h.young && !s.anyLiveHost(func(other *host) bool { return other.Surplus })
	}, func(_ *stage, h *host, _ int) { h.Unlisted, h.lagUntil = true, time.Now().Add(30*time.Minute) }},
	// The set is not found, as with a wrong subscription. This host stays up, and is all that says otherwise.
	"hide group": {func(s *stage, h *host) bool {
		return s.ordinary(h) && s.impersonable(h) && !h.mute && h.Group.Kind != sim.AutoScaling && h.node.Labels[fleet.LabelInstance] == h.ID && !s.truth.retired[h.node]
	}, func(_ *stage, h *host, _ int) {
		h.witness, h.Group.Hidden = true, true
	}},
	// A script copies a retiring node's labels and availability to another.
	"copy labels": {func(s *stage, h *host) bool {
		isAnothers := s.truth.lastRetirement != "" && !strings.Contains(s.truth.lastRetirement, h.node.ID)
		return isAnothers && s.ordinary(h) && !h.node.Removed && !h.node.InRaft() && !s.truth.retired[h.node] &&
			h.node.Labels[fleet.LabelOwner] == blue && h.node.Labels[fleet.LabelOp] == ""
	}, func(s *stage, h *host, _ int) {
		s.truth.drained[h.node], s.truth.drainedByHand[h.node] = time.Now(), true
		s.world.Edit(h.node, func(spec fleet.Spec) fleet.Spec {
			spec.Availability = fleet.Drained
			return spec.WithLabels(map[string]string{fleet.LabelOp: s.truth.lastRetirement})
		})
	}},
	"spare": {func(_ *stage, h *host) bool {
		return h.Lifecycle == sim.Waiting && h.node.State == fleet.NodeReady && h.alive()
	}, func(_ *stage, h *host, _ int) {
		h.Lifecycle = ""
	}},
	"break": {(*stage).up, func(_ *stage, h *host, _ int) { h.broken = true }},
	"stop":  {func(s *stage, h *host) bool { return h.Power == sim.Running && !h.Doomed() && s.expendable(h) }, func(s *stage, h *host, _ int) { s.world.Stop(h.Machine) }},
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
		return s.ordinary(h) && h.Group.Kind != sim.Flexible && !h.renamed()
	}, func(s *stage, h *host, _ int) {
		s.destroy(h)
		moved := s.launch(h.Group, h.Number)
		moved.node, moved.Power, h.node.Machine, h.node = h.node, sim.Starting, moved.Machine, nil
		moved.young = true
		s.world.SetState(moved.node, fleet.NodeDown)
	}},
	"detach": {func(s *stage, h *host) bool {
		return s.ordinary(h) && h.Group.Kind != sim.Uniform && !h.young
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
	// A name that no cloud knows, and that the operator has claimed, makes any host a member.
	"impostor": {func(s *stage, h *host) bool {
		tunnelled := slices.ContainsFunc(s.hosts, func(other *host) bool { return other.impostor() && other.Addr == h.Addr })
		return s.impersonable(h) && !tunnelled && (h.Group.Kind != sim.AutoScaling || !s.Claim)
	}, func(s *stage, h *host, how int) {
		s.impersonate(h, h.Hostname, netip.AddrFrom4([4]byte{192, 168, 1, byte(len(s.hosts))}), how)
	}},
	// A worker from elsewhere connects through a member, and so shows that member's address.
	"tunnel": {func(s *stage, h *host) bool {
		return s.ordinary(h) && s.impersonable(h) && h.Group.Kind == sim.AutoScaling && !s.Claim
	}, func(s *stage, h *host, how int) {
		s.impersonate(h, fmt.Sprint("office-", len(s.hosts)), h.Addr, how)
	}},
}
