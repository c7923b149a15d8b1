package policy

import (
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/labels"
)

// WithoutOperation gives a node's spec with its operation called off, whatever its phase. It is for a swarm that was restored from a backup.
func WithoutOperation(node *fleet.Node) fleet.Spec {
	if op, _ := node.Operation(); op != nil {
		return undone(node, op)
	}
	return node.WithLabels(map[string]string{fleet.LabelOp: ""})
}

// justRestored holds what is done about a failed node. After a restore every worker is Down until it has joined again.
func (d *decider) justRestored(v *Verdict) *hold {
	if !d.now.Before(d.Recovery.HeldUntil) {
		return nil
	}
	v.LookAgain = d.Recovery.HeldUntil
	return held(GuardRestore, "the swarm was restored from a backup, and its machine has until %s to join again; `nodekeeper resume` ends that",
		d.Recovery.HeldUntil.UTC().Format(time.RFC3339))
}

// isFromBackup reports whether an adopted node has come with a restored backup.
func (d *decider) isFromBackup(node *fleet.Node) bool {
	return node.Adopted() && node.Joined.Before(d.Recovery.Restored)
}

// withSpecBeforeRestore gives a machine that has had to join again the labels and the availability of its old node.
// The old node need not be Down yet: after an election it is Unknown for a while.
func (d *decider) withSpecBeforeRestore(v *Verdict) fleet.Spec {
	if v.Node.Adopted() || !v.Node.Joined.After(d.Recovery.Restored) || d.Recovery.Restored.IsZero() {
		return v.Node.Spec
	}
	old := d.find(func(other *Verdict) bool {
		// The restored node has the labels of a dead machine, and not of this one.
		isRestored := other.Node.Labels[fleet.LabelRestored] != ""
		sameMachine := other.Finding.OnMachine() && other.Finding.Machine.ID == v.Finding.Machine.ID
		return sameMachine && d.isFromBackup(other.Node) && !isRestored
	})
	if old == nil {
		return v.Node.Spec
	}
	spec := v.Node.WithLabels(labels.Operators(old.Node.Spec)).WithLabels(v.Node.Labels)
	if spec.Availability == fleet.Active {
		spec.Availability = old.Node.Availability
	}
	return spec
}

// successorAwaitsLabels keeps a node from a backup until its machine's new node has taken its labels over.
func (d *decider) successorAwaitsLabels(v *Verdict) *hold {
	successor := v.binding.Successor
	awaitsAdoption := successor != nil && !successor.Adopted() && !successor.Ignored()
	if !awaitsAdoption || !d.isFromBackup(v.Node) {
		return nil
	}
	return heldBriefly(GuardRestore, "node %s takes over its labels first", successor.ID)
}
