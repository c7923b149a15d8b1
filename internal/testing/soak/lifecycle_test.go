package soak

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

const (
	tier    = "tier"
	tierTag = "nodekeeper.label." + tier
)

// These events bear on promotions, labels and waves.
func init() {
	maps.Copy(hostEvents, map[string]hostEvent{
		"interrupt": {func(s *stage, h *host) bool { return h.Spot != "" && h.onAWS() && s.member(h) && !h.Detached }, func(_ *stage, h *host, _ int) {
			h.Spot, h.changed = sim.Interrupted, time.Now()
		}},
		"notice to several": {(*stage).soundWorker, func(s *stage, first *host, how int) {
			for _, h := range s.hosts {
				if h.Group == first.Group && !h.Gone && !h.witness && s.soundWorker(h) {
					giveNotice(s, h, how)
				}
			}
		}},
		"lose a manager": {func(s *stage, h *host) bool { return h.node.InRaft() && s.member(h) }, func(s *stage, h *host, _ int) { s.destroy(h) }},
		"block":          {func(s *stage, h *host) bool { return s.soundWorker(h) && h.node.Role == fleet.Worker }, func(_ *stage, h *host, _ int) { h.firewalled = true }},
		"label": {func(_ *stage, h *host) bool { return !h.node.Removed && h.node.State == fleet.NodeReady }, func(s *stage, h *host, how int) {
			key, value := []string{tier, fleet.LabelPool, fleet.LabelPromote}[how%3], []string{"db", "mine", "false"}[how%3]
			s.truth.labelledByHand[h.node] = fleet.Spec{Labels: s.truth.labelledByHand[h.node]}.WithLabels(map[string]string{key: value}).Labels
			s.world.Edit(h.node, func(spec fleet.Spec) fleet.Spec { return spec.WithLabels(map[string]string{key: value}) })
		}},
		"tag": {(*stage).member, func(_ *stage, h *host, how int) {
			if h.Group.Tags[tierTag] = fmt.Sprint("web", how%3); how%3 == 0 {
				delete(h.Group.Tags, tierTag)
			}
		}},
	})
}

func (s *stage) managerCount() int { return max(s.Managers+1, 3) }

// allowPromotions is the part of `resume` that forgets a promotion which has failed.
func (s *stage) allowPromotions() {
	operator := s.world.Connect(s.world.Control)
	promotion, _ := store.ReadPromotion(s.ctx, operator)
	if promotion != nil && time.Now().Add(s.Skew).Sub(promotion.Started) > 2*time.Minute && promotion.Forget(s.ctx, operator) == nil {
		s.truth.promoted = nil
	}
}

// stayingManagers counts only those that the process could have seen to stay.
func (s *stage) stayingManagers(p request) int {
	staying := 1 // the control node
	for other, c := range s.truth.last {
		stays := other.Labels[fleet.LabelOp] == "" && !recently(c.doomed) && s.hostOf[other.Machine].node == other
		if other.Raft == fleet.RaftReachable && other.Role == fleet.Manager && stays && other.Updated.Before(p.listed.Add(s.Skew)) {
			staying++
		}
	}
	return staying
}

func (s *stage) judgePromotion(p request, node *sim.Node) {
	h, last := s.hostOf[node.Machine], s.truth.promoted
	lastHangs := last != nil && !last.InRaft() && last.Role == fleet.Manager && !last.Machine.Doomed()
	switch {
	case !s.Promote:
		s.wrong("promoted node %.6s with promotion off", node.ID)
	case h.stranger && (!s.showsAddressOfMember(h) || !s.passesForAnother(node)):
		s.wrong("promoted node %.6s, an impostor", node.ID)
	case h.stranger:
	case h.Group != s.groups[0] || h.Spot != "" || node.DeclinesPromotion() || node.Addr != h.Addr:
		s.wrong("promoted node %.6s, which is no candidate", node.ID)
	case s.stayingManagers(p) >= s.managerCount():
		s.wrong("promoted a manager too many")
	case lastHangs:
		s.wrong("promoted node %.6s, though node %.6s has not joined raft", node.ID, last.ID)
	}
	s.truth.promoted = node
}

func (s *stage) showsAddressOfMember(impostor *host) bool {
	return slices.ContainsFunc(s.hosts, func(h *host) bool { return h.Group == s.groups[0] && h.Addr == impostor.Addr })
}

func (s *stage) judgeLabels(w sim.Write) {
	for key, value := range s.truth.labelledByHand[w.Node] {
		if w.Spec.Labels[key] != value {
			s.wrong("changed an operator's label %s of node %.6s", key, w.Node.ID)
		}
	}
}

// judgeWave checks the drain of a paused node that still has time: it must not take the last running replica while others are on their way.
func (s *stage) judgeWave(p request, node *sim.Node) {
	op, h := operationOf(node.Spec), s.hostOf[node.Machine]
	paced := op != nil && op.Phase == fleet.PhasePaused && node.Availability == fleet.Paused && node.State == fleet.NodeReady
	if paced && h.Lifecycle == sim.Waiting && h.Spot == "" && time.Now().Add(s.Skew).Sub(op.Started) < drainTimeout/2 {
		s.truth.writes["drains in a wave"]++
		here := 0
		for _, task := range s.world.Tasks {
			if task.ServiceID == s.replicated && task.NodeID == node.ID && !task.Desired.Finished() {
				here++
			}
		}
		takesLast := s.world.Serving(s.replicated) > 0 && !s.servesOff(node) && here < replicas
		if takesLast && !changedAfterRead.when(s.truth.replicaLost.After(p.listed) || s.truth.drainer != p.process && s.truth.drainedAt.After(p.listed)) {
			s.wrong("drained node %.6s, which ran the last replica", node.ID)
		}
	}
	s.truth.drainer, s.truth.drainedAt = p.process, time.Now()
}

func (s *stage) servesOff(node *sim.Node) bool {
	return slices.ContainsFunc(s.world.Tasks, func(task *fleet.Task) bool {
		return task.ServiceID == s.replicated && task.NodeID != node.ID && task.State == fleet.TaskRunning && !task.Desired.Finished()
	})
}

// isPlain reports whether a host is a live member with one node, adopted as its own, and with nothing to cast doubt on that.
func (s *stage) isPlain(h *host) bool {
	if h.Gone || h.stranger || h.Doomed() || h.Detached || h.Group.Deleted || h.node.Removed {
		return false
	}
	ownNode := h.node.State == fleet.NodeReady && h.node.Labels[fleet.LabelInstance] == h.ID && h.node.Labels[fleet.LabelOp] == ""
	return ownNode && !h.node.Ignored()
}

func (s *stage) isCandidate(h *host) bool {
	if !s.isPlain(h) || h.Group != s.groups[0] || h.node.Role != fleet.Worker || h.node.DeclinesPromotion() {
		return false
	}
	rival := slices.ContainsFunc(slices.Collect(maps.Keys(s.truth.last)), func(other *sim.Node) bool {
		return other != h.node && !other.Removed && (other.Addr == h.Addr || other.Hostname == h.Hostname || other.Hostname == h.node.Hostname)
	})
	addressIsListed := h.onAWS() || !s.NetworkDenied
	return addressIsListed && h.Spot == "" && h.Lifecycle == "" && h.node.Addr == h.Addr && !rival
}

// checkAllIsPutBack runs once the faults have stopped.
func (s *stage) checkAllIsPutBack() {
	members, deadVoter := 0, false
	for _, node := range s.world.Nodes() {
		if node.InRaft() {
			members, deadVoter = members+1, deadVoter || node.Raft != fleet.RaftReachable
		}
	}
	short := s.Promote && members < s.managerCount() && slices.ContainsFunc(s.hosts, s.isCandidate)
	if short && !deadVoter { // one that may not be removed keeps its seat, and comes before any promotion
		s.wrong("the swarm has %d managers beside a candidate", members)
	}
	for _, h := range s.hosts {
		if !s.isPlain(h) || s.truth.labelledByHand[h.node][tier] != "" {
			continue
		}
		if got, want := h.node.Labels[tier], h.Group.Tags[tierTag]; got != want {
			s.wrong("node %.6s has the tier %q, and its group %q", h.node.ID, got, want)
		}
	}
}
