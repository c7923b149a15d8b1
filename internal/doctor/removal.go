package doctor

import (
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

// cleanupWait is how long a proposed cleanup waits for what is due shortly.
const cleanupWait = 2 * time.Minute

const irreversible = " A removed node can never come back, so first make sure that it will not."

// removal gives the gentlest command that gets rid of some of these nodes, and what to know before running it.
// It never proposes removing a node that is alive, is another's, or that a safety rule protects.
func (s *Snapshot) removal(nodes []*policy.Verdict) (fix, caution string) {
	if len(nodes) == 0 {
		return "", ""
	}
	dead := where(nodes, func(v *policy.Verdict) bool { return isDead(v) && v.Action != policy.Hold })
	// A fix takes only nodes that the finding names.
	named := nodes[:min(len(nodes), mostNamed)]
	strays := where(named, func(v *policy.Verdict) bool {
		// An adopted node has a machine to ask about, which may only be rebooting.
		mayBeAsked := v.Node.Adopted() && !s.HasCloud
		seemsDead := !showsLife(v) && !mayBeAsked
		return v.Class == policy.Unmanaged && seemsDead && !s.belongsToOthers(v.Node)
	})
	switch v := nodes[0]; {
	case s.Pause != nil:
		return s.lookInto(v.Node), " nodekeeper is paused, and removes no node."
	// A cleanup may do more than is asked for here, so it is offered only when the rest is as safe.
	case slices.ContainsFunc(dead, s.isDueSoon) && len(s.dueWithMachines()) == 0:
		return s.OwnCommand("cleanup", "--wait", text.RoughDuration(cleanupWait)), ""
	case len(dead) > 0:
		dead = dead[:min(len(dead), mostNamed)]
		return s.OwnCommand(append([]string{"retire"}, ids(dead)...)...), " These cannot come back: " + names(dead) + "."
	case slices.ContainsFunc(strays, func(v *policy.Verdict) bool { return v.Node.InRaft() }):
		return s.OwnCommand(append([]string{"retire"}, ids(strays)...)...), irreversible
	case len(strays) > 0:
		return s.docker(append([]string{"node", "rm"}, ids(strays)...)...), irreversible
	case v.Finding.Machine.State.Exists() && !isDead(v):
		return s.lookInto(v.Node), " Bring it back, or see why nodekeeper leaves it."
	default:
		return s.lookInto(v.Node), " nodekeeper leaves " + v.Node.DisplayName() + ": " + v.Reason + "."
	}
}

// isDead reports whether a node is proven never to come back: its machine is gone, or has joined again.
func isDead(v *policy.Verdict) bool {
	return slices.Contains([]policy.Class{policy.Overprovisioned, policy.Replaced, policy.ScaledIn, policy.Superseded}, v.Class)
}

func (s *Snapshot) isDueSoon(v *policy.Verdict) bool {
	return !v.Due.IsZero() && v.Due.Before(s.Now.Add(cleanupWait))
}

// dueWithMachines lists the nodes that a cleanup would act on though their machines exist, now or if it is pasted later.
func (s *Snapshot) dueWithMachines() []*policy.Verdict {
	return s.nodesWhere(func(v *policy.Verdict) bool {
		mayComeBack := v.Class == policy.Failed || v.Class == policy.Stopped
		return mayComeBack && !v.Due.IsZero()
	})
}

func showsLife(v *policy.Verdict) bool {
	return v.Node.MayBeAlive() || v.Finding.Machine.State.Exists()
}

// lookInto is the command that says more of a node.
func (s *Snapshot) lookInto(node *fleet.Node) string {
	if s.HasCloud {
		return s.OwnCommand("explain", node.ID)
	}
	return s.docker("node", "inspect", "--pretty", node.ID)
}

// belongsToOthers reports whether an operator has told nodekeeper to leave a node alone, or another nodekeeper owns it.
func (s *Snapshot) belongsToOthers(node *fleet.Node) bool {
	ownedByAnother := node.Adopted() && node.Labels[fleet.LabelOwner] != s.Settings.Owner
	return node.Ignored() || ownedByAnother
}
