package soak

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// calmDown ends every fault, gives both keepers time, and checks that all the work gets done, and then stops.
func (s *stage) calmDown() {
	s.stopService(false)
	s.locked(func() {
		s.happen(event{Kind: "mend"})
		s.happen(event{Kind: "resume"})
		s.world.Tasks = slices.DeleteFunc(s.world.Tasks, func(task *fleet.Task) bool { return task.ServiceID != s.world.Services[0].ID })
		for _, h := range s.hosts {
			if h.broken, h.cut, h.mute = false, false, false; h.Power != sim.Running && !h.Gone {
				s.world.Start(h.Machine)
			}
		}
	})
	// The last ones are for managers whose hooks timed out: each leaves raft slowly, which restarts its grace, and then another is promoted.
	for _, minutes := range []int{2, 2, 25, 25, 121, 25, 3, 3, 3, 3, 1} {
		wait := time.Duration(minutes) * time.Minute
		s.pass(wait)
		s.locked(s.rejoinTheRemoved)
		s.locked(s.allowPromotions)
		if wait > time.Hour {
			s.locked(s.spareTheQuorum)
		}
		s.last = describe(s.cleanup(blue, nil)) + describe(s.cleanup(green, nil))
	}
	s.locked(s.checkNothingIsLeft)
	s.locked(s.checkAllIsPutBack)
	s.locked(s.checkHistory)
	told := len(s.story)
	if s.cleanup(blue, nil); len(s.story) > told+1 {
		s.wrong("a further pass wrote again")
	}
}

func (s *stage) rejoinTheRemoved() {
	for _, h := range s.hosts {
		if !h.Doomed() && h.node.Removed && !h.stranger {
			s.join(h)
		}
	}
}

// spareTheQuorum calls off each termination that has waited all this time because the quorum rests on it.
func (s *stage) spareTheQuorum() {
	for _, h := range s.hosts {
		if !h.Gone && h.node.InRaft() && h.Lifecycle != "Terminating:Proceed" {
			h.Deleting, h.Lifecycle = false, ""
			if h.Spot != "" {
				h.Spot = "fulfilled"
			}
		}
	}
}

func (s *stage) checkNothingIsLeft() {
	if !s.world.HasQuorum() {
		s.wrong("the swarm has lost its quorum")
	}
	if s.world.Evictions > 0 {
		s.wrong("a write evicted a task")
	}
	for _, node := range s.world.Nodes() {
		if node == s.world.Control || node.Ignored() {
			continue
		}
		if h := s.hostOf[node.Machine]; (h.Gone || h.node != node) && !s.mayStay(node) {
			s.wrong("dead node %.6s on %s was left behind", node.ID, node.Hostname)
		}
		if node.Availability != fleet.Active && node.State == fleet.NodeReady && !s.truth.retired[node] && !s.truth.drainedByHand[node] {
			s.wrong("node %.6s stays drained", node.ID)
		}
	}
}

// mayStay reports whether the evidence that a removal needs is lacking for a dead node.
func (s *stage) mayStay(node *sim.Node) bool {
	g, h := node.Machine.Group, s.hostOf[node.Machine]
	groupHasLiveNode := s.anyLiveHost(func(other *host) bool { return other.Group == g }) || s.impostorPassesFor(g)
	sameMachineUnclear := s.NAT || h.Detached || h.young || h.behindBalancer() || h.onAWS() && node.Addr != h.Addr
	switch {
	case notAMember.when(h.stranger),
		borrowedName.when(s.truth.impersonated[node.Hostname] || node.Hostname != h.Hostname),
		sharedPrefix.when(s.hasNamesake(h)),
		mayBeReplaced.when(s.KeepReplaced && h.Gone && s.causeIsNotScaleIn(node)),
		groupMayBeMistyped.when(g.Deleted && groupHasLiveNode),
		successorUnproven.when(!h.Gone && (sameMachineUnclear || h.renamed())),
		passesForNamesake.when(s.passesForANamesake(node)),
		cascadeHeld.when(!h.Gone && s.truth.condemned[h.Machine] && s.anyGroupDeleted()):
		return true
	case node.Adopted():
		return adoptedAsAnother.when(node.Labels[fleet.LabelInstance] != node.Machine.ID)
	default:
		return labelledForeign.when(node.Labels[fleet.LabelForeign] != "") || s.cannotPresume(g)
	}
}

func (s *stage) anyGroupDeleted() bool {
	return slices.ContainsFunc(s.groups, func(g *sim.Group) bool { return g.Deleted })
}

// brakeMayStayOn reports whether a deleted group could keep enough Down nodes unexplained to hold the brake for good.
func (s *stage) brakeMayStayOn() bool {
	down := 0
	for _, node := range s.world.Nodes() {
		if node.State == fleet.NodeDown {
			down++
		}
	}
	return s.anyGroupDeleted() && down > policy.Defaults().BrakeNodes
}

// passesForANamesake reports whether a dead node may be taken for the failed node of a live machine, and kept as such:
// for repair, by the managers' floor or the brake, or because that machine is in no group or seems to have no other node,
// or because neither its age nor an address tells it from the node's own.
func (s *stage) passesForANamesake(node *sim.Node) bool {
	kept := s.Repair || node.InRaft() && s.Floor > 2 || s.brakeMayStayOn()
	return s.anyLiveHost(func(other *host) bool {
		tooClose := s.NAT && !node.Adopted() && other.Created.Add(s.Skew).Sub(node.Joined) <= time.Minute
		seemsVacant := other.renamed() || other.young && other.node.Labels[fleet.LabelInstance] != other.ID
		return other.Hostname == node.Hostname && (kept || other.Machine != node.Machine && (other.Detached || seemsVacant || tooClose))
	})
}

// cannotPresume reports whether a name alone fails to tie a node that was never adopted to the group.
func (s *stage) cannotPresume(g *sim.Group) bool {
	sameCloud := func(other *sim.Group) bool { return (other.Kind == sim.AutoScaling) == (g.Kind == sim.AutoScaling) }
	unreadable := slices.ContainsFunc(s.groups, func(other *sim.Group) bool { return other.Deleted && (sameCloud(other) || s.Claim) })
	// After a step of the clock, every machine seems younger than its node.
	unmatchedLiveNode := !s.truth.stepped.IsZero() || s.anyLiveHost(func(other *host) bool { return other.young && !other.node.Adopted() })
	return nameProvesNothing.when(g.Kind == sim.Flexible && (!s.Claim || s.NAT)) ||
		groupUnreadable.when(unreadable) ||
		subnetIsShared.when(g.SubnetOwner != "" && !s.Claim) ||
		memberUnmatched.when(s.Claim && s.anyLiveHost(s.unmatchedMember)) ||
		listingContradicted.when(s.Strangers || s.groups[0].SubnetOwner != "" || len(s.truth.impersonated) > 0 || unmatchedLiveNode)
}

// impostorPassesFor reports whether a live impostor was adopted in a member's absence.
func (s *stage) impostorPassesFor(g *sim.Group) bool {
	return slices.ContainsFunc(s.hosts, func(h *host) bool {
		return h.impostor() && !h.Gone && !h.node.Removed && strings.HasSuffix(h.node.Labels[fleet.LabelGroup], g.Name)
	})
}

func (s *stage) anyLiveHost(test func(*host) bool) bool {
	return slices.ContainsFunc(s.hosts, func(h *host) bool { return !h.Gone && !h.stranger && test(h) })
}

// causeIsNotScaleIn reports whether AWS says that a node's machine was replaced, or cannot be asked for want of its id or its group.
func (s *stage) causeIsNotScaleIn(node *sim.Node) bool {
	h := s.hostOf[node.Machine]
	awsIsAsked := h.onAWS() || s.Claim && slices.Contains(s.Kinds, sim.AutoScaling)
	noActivities := h.Group.Deleted || node.Labels[fleet.LabelInstance] != h.ID
	return h.unhealthy || awsIsAsked && noActivities
}

// unmatchedMember reports whether nothing ties a live host's node to it for certain.
func (s *stage) unmatchedMember(h *host) bool {
	nameIsAmbiguous := s.hasNamesake(h) || s.truth.impersonated[h.Hostname]
	return h.behindBalancer() || h.renamed() || h.node.Labels[fleet.LabelInstance] != h.ID && (h.node.Adopted() || nameIsAmbiguous)
}

func describe(report *reconcile.Report) (text string) {
	for _, row := range cmp.Or(report, &reconcile.Report{}).Nodes {
		if row.Class != policy.Unmanaged && (row.Class != policy.Healthy || row.Action == policy.Hold) {
			text += fmt.Sprintf("node %.6s on %s is %s: %s\n", row.ID, row.Hostname, row.Class, row.Reason)
		}
	}
	return text
}
