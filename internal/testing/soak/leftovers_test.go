package soak

import (
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// mayStay reports whether a dead node of one of the groups may be left once the faults have stopped.
func (s *stage) mayStay(node *sim.Node) bool {
	h := s.hostOf[node.Machine]
	// A machine that was restored to, or stamped by a clock that was behind, is not known for the node's own.
	onKnownMachine := node.Labels[fleet.LabelInstance] == h.ID || !node.Adopted() && (s.seemsOlder(h, node) || node.EngineLabels[fleet.LabelInstance] == h.ID)
	mayBeFromEarlierMachine := !node.Adopted() && !h.Gone && h.Created.Add(s.Skew+time.Second).After(node.Joined)
	if s.KeepReplaced && mayBeFromEarlierMachine { // the policy that keeps it longer applies
		return true
	}
	if !h.Gone && onKnownMachine { // its host has joined again
		mayBeNewer := !node.Adopted() && !s.isPlainlyOlder(h, node)
		return s.mayStayBesideItsSuccessor(node, h) || mayBeNewer && s.lacksProof(node, false)
	}
	if s.KeepReplaced && !s.isKnownScaleIn(node) { // the policy keeps it
		return true
	}
	return s.lacksProof(node, onKnownMachine && node.Adopted() && !h.Forgotten)
}

func (s *stage) mayStayBesideItsSuccessor(node *sim.Node, h *host) bool {
	sameHost := h.node.Hostname == node.Hostname && h.node.Addr == node.Addr
	return mayBeOnIt.when(!sameHost || !s.hasCertainNode(h) || s.mayBeOnAnother(node)) ||
		noProof.when(!node.Adopted() && (h.Detached || !s.cloudShowsAddress(h) && !h.bears(node.Hostname) && !s.EngineLabels))
}

// lacksProof reports whether nothing proves that a dead node's machine is gone, or a veto keeps it.
func (s *stage) lacksProof(node *sim.Node, terminationIsShown bool) bool {
	h := s.hostOf[node.Machine]
	return mayBeOnIt.when(s.mayBeOnAnother(node) || !h.Gone && (!s.hasCertainNode(h) || h.node.Addr != h.Addr)) ||
		noProof.when(!node.Adopted() && !s.addressCanProve(node)) ||
		mayBeWrong.when(!terminationIsShown && s.mayBeWrongAccount(node)) ||
		claimLoose.when(!node.Adopted() && isOnlyClaimed(node) && s.anyLiveHost(func(other *host) bool {
			return !other.Detached && s.seemsOlder(other, node) && !s.hasCertainNode(other)
		}))
}

// isKnownScaleIn reports whether the cloud can say that a node's machine was not replaced. AWS needs its id and its group for that.
func (s *stage) isKnownScaleIn(node *sim.Node) bool {
	h := s.hostOf[node.Machine]
	return !h.onAWS() || !h.unhealthy && !h.Group.Deleted && node.Labels[fleet.LabelInstance] == h.ID
}

// hasCertainNode reports whether a host's node is live, and carries its id.
func (s *stage) hasCertainNode(h *host) bool {
	return !h.node.Removed && h.node.State == fleet.NodeReady && h.node.Labels[fleet.LabelInstance] == h.ID
}

func (s *stage) seemsOlder(h *host, node *sim.Node) bool {
	return h.Created.Add(s.Skew).Sub(node.Joined) <= time.Minute+time.Second
}

// isPlainlyOlder leaves out the very edge of the clocks' slack, where a machine may as rightly be taken for a newer one.
func (s *stage) isPlainlyOlder(h *host, node *sim.Node) bool {
	return h.Created.Add(s.Skew).Sub(node.Joined) <= time.Minute-time.Second
}

// bears reports whether the cloud knows a machine by a name.
func (h *host) bears(hostname string) bool {
	return h.Hostname == hostname && !strings.Contains(hostname, "-host-")
}

// mayBeOnAnother reports whether a live machine, not the node's own, could pass for it.
func (s *stage) mayBeOnAnother(node *sim.Node) bool {
	return slices.ContainsFunc(s.hosts, func(other *host) bool {
		if other.Gone || other.Machine == node.Machine || other.impostor() {
			return false
		}
		alike := other.bears(node.Hostname) || other.Addr == node.Address()
		takenForIt := node.Labels[fleet.LabelInstance] == other.ID && other.ID != "" || !node.Adopted() && alike && s.seemsOlder(other, node)
		mayBeMoved := other.Addr == node.Addr && other.Detached && (s.seemsOlder(other, node) || s.Crowded && !other.onAWS())
		fitsBetter := other.Addr == node.Address() && other.node.Addr != other.Addr
		return takenForIt || mayBeMoved || fitsBetter || alike && !s.hasCertainNode(other)
	})
}

func isOnlyClaimed(node *sim.Node) bool {
	return node.Machine.Group.Kind == sim.Flexible || strings.Contains(node.Hostname, "-host-")
}

// addressCanProve reports whether a node is named or claimed as its group's, and the cloud can say what has its address.
func (s *stage) addressCanProve(node *sim.Node) bool {
	h, g := s.hostOf[node.Machine], node.Machine.Group
	named := node.Hostname == h.Hostname && (!isOnlyClaimed(node) || s.Claim)
	answered := !g.Deleted && !s.NetworkDenied && g.SubnetOwner == ""
	// In a crowded subnet Azure says only that an address is taken, and not by what.
	takenByOutsider := s.Crowded && s.anyLiveHost(func(other *host) bool { return other.Addr == node.Addr })
	return named && answered && node.Addr == h.Addr && !takenByOutsider
}

// mayBeWrongAccount reports whether a node's group looks as it would with the credentials of another account.
func (s *stage) mayBeWrongAccount(node *sim.Node) bool {
	return slices.ContainsFunc(s.groups, func(g *sim.Group) bool {
		mayBeItsGroup := g == node.Machine.Group || g.Subnet == node.Machine.Group.Subnet
		if node.Adopted() {
			mayBeItsGroup = strings.HasSuffix(node.Labels[fleet.LabelGroup], g.Name)
		}
		return mayBeItsGroup && s.looksLikeAStrangers(g)
	})
}

func (s *stage) looksLikeAStrangers(g *sim.Group) bool {
	isMember := func(h *host) bool { return h.Group == g && !h.Detached }
	allStrangers := s.anyLiveHost(isMember) && !s.anyLiveHost(func(h *host) bool { return isMember(h) && s.hasCertainNode(h) })
	return allStrangers || slices.ContainsFunc(s.hosts, func(h *host) bool {
		if h.Gone || h.node.Removed || h.node.Labels[fleet.LabelInstance] == h.ID && h.ID != "" {
			return false
		}
		if h.node.Adopted() { // to a machine that it is not on
			// A name explains it only within that group, since two groups can give the same names.
			explained := s.cloudShowsAddress(h) || h.Group == g && h.bears(h.node.Hostname)
			return strings.HasSuffix(h.node.Labels[fleet.LabelGroup], g.Name) && (h.stranger || h.Detached || !explained)
		}
		return g.Range().Contains(h.Addr) && h.Created.Add(s.Skew).Sub(h.node.Joined) > time.Minute // its address seems to have gone to a newer machine
	})
}

func (s *stage) cloudShowsAddress(h *host) bool {
	return h.node.Addr == h.Addr && (h.onAWS() || !s.NetworkDenied)
}

// isPlainlyItsOwn reports whether a live member has its node's name and address, is older than it, and could be no other node's.
func (s *stage) isPlainlyItsOwn(h *host) bool {
	if h.Gone || h.stranger || h.Detached || h.Doomed() || h.Surplus {
		return false
	}
	node := h.node
	agrees := h.bears(node.Hostname) && s.isPlainlyOlder(h, node) && s.cloudShowsAddress(h)
	return agrees && !s.hasNamesake(h) && !s.truth.impersonated[h.Hostname] && !slices.ContainsFunc(s.world.Nodes(), func(other *sim.Node) bool {
		return other != node && (other.Addr == h.Addr || other.Hostname == h.Hostname)
	})
}
