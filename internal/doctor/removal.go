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

// checkBeforeRetiring goes with a node of which no cloud can say that it is dead. Only a person can tell.
const checkBeforeRetiring = " Check whether its machine still exists, and whether it holds data. Only if it is gone for good, use `nodekeeper retire`: a removed node can never come back."

// removal gives the gentlest command that gets rid of some of these nodes, and what to know before running it.
// The command removes only what the policy would. For any other node it shows more, and the caution says what to check.
func (s *Snapshot) removal(nodes []*policy.Verdict) (fix, caution string) {
	if len(nodes) == 0 {
		return "", ""
	}
	if s.Pause != nil {
		return s.lookInto(nodes[0].Node), " nodekeeper is paused, and removes no node."
	}
	dead := where(nodes, func(v *policy.Verdict) bool { return isDead(v) && v.Action != policy.Hold })
	// A cleanup may do more than is asked for here, so it is offered only when the rest is as safe.
	if slices.ContainsFunc(dead, s.isRemovedSoon) && len(s.dueWithMachines()) == 0 {
		return s.OwnCommand("cleanup", "--wait", text.RoughDuration(cleanupWait)), ""
	}
	// `retire` skips the grace period, so it is offered only once that is over.
	if due := where(dead, func(v *policy.Verdict) bool { return v.Action == policy.Remove }); len(due) > 0 {
		due = due[:min(len(due), mostNamed)]
		return s.OwnCommand(append([]string{"retire"}, ids(due)...)...), " These cannot come back: " + names(due) + "."
	}
	return s.lookInto(nodes[0].Node), s.whyKept(nodes[0])
}

func (s *Snapshot) whyKept(v *policy.Verdict) string {
	if v.Node.State == fleet.NodeReady && v.Node.InRaft() {
		return " The finding `manager` gives the cause."
	}
	if v.Finding.Machine.State.Exists() && !isDead(v) {
		return " Bring it back, or see why nodekeeper leaves it."
	}
	why := " nodekeeper leaves " + v.Node.DisplayName() + ": " + v.Reason + "."
	switch {
	case isDead(v) && v.Action == policy.Wait:
		return why + " Its grace period ends in " + text.RoughDuration(v.Due.Sub(s.Now)) + "."
	case isDead(v) && v.Action == policy.None:
		return why + " The policy keeps " + string(v.Class) + " nodes; check why before you use `nodekeeper retire`."
	case isDead(v), showsLife(v), s.belongsToOthers(v.Node):
		return why
	default:
		return why + checkBeforeRetiring
	}
}

// isDead reports whether a node is proven never to come back: its machine is gone, or has joined again.
func isDead(v *policy.Verdict) bool {
	return slices.Contains([]policy.Class{policy.Overprovisioned, policy.Replaced, policy.ScaledIn, policy.Superseded}, v.Class)
}

func (s *Snapshot) isRemovedSoon(v *policy.Verdict) bool {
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
