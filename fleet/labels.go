package fleet

import (
	"slices"
	"strings"
	"time"
)

// The node labels that nodekeeper reads and writes.
const (
	LabelOwner    = "nodekeeper.owner"
	LabelGroup    = "nodekeeper.group"
	LabelInstance = "nodekeeper.instance" // it is an engine label too
	LabelVM       = "nodekeeper.vm"
	LabelAdopted  = "nodekeeper.adopted"
	LabelIgnore   = "nodekeeper.ignore"
	LabelForeign  = "nodekeeper.foreign" // no longer written; a node that has it was seen to run outside the groups
	LabelOp       = "nodekeeper.op"
	LabelDeclined = "nodekeeper.declined" // the instance whose drain an operator called off
	LabelPromote  = "nodekeeper.promote"  // an operator sets it to false to keep a worker from being promoted
	LabelWritten  = "nodekeeper.written"  // which of the other labels nodekeeper wrote; see Written
	LabelLabelled = "nodekeeper.labelled" // when it last changed those, after the adoption
	LabelSick     = "nodekeeper.sick"     // when it was paused for being sick
	LabelKept     = "nodekeeper.kept"     // when its scale-in was undone
	LabelScale    = "nodekeeper.scale"    // an operator sets it to false, on a node or a service, to keep a node from being scaled in
)

// The node labels that describe the machine.
const (
	LabelPool = "nodekeeper.pool"
	LabelZone = "nodekeeper.zone"
	LabelSize = "nodekeeper.size"
	LabelSpot = "nodekeeper.spot"
)

// The service labels.
const (
	LabelUpdateTimeout = "nodekeeper.update-timeout" // overrides the update time-out
	LabelMove          = "nodekeeper.move"           // with the value "update", a forced update moves the service off its last node
	LabelRebalance     = "nodekeeper.rebalance"      // with the value "true", its replicas are spread over new nodes
	LabelRebalancing   = "nodekeeper.rebalancing"    // while a replica is moved: the count to go back to
)

// IsOwnLabel reports whether a label's key is one of those that nodekeeper keeps for itself.
func IsOwnLabel(key string) bool { return strings.HasPrefix(strings.ToLower(key), "nodekeeper.") }

// Adoption ties a node to one machine, by an identity that is never reused.
type Adoption struct {
	Owner    string
	Group    string
	Instance string
	VM       string
	Time     time.Time
}

// Adoption reads the labels that were written when the node was adopted.
func (n *Node) Adoption() (Adoption, bool) {
	if !n.Adopted() {
		return Adoption{}, false
	}
	// The time only exempts a node from the brake's count, so an unreadable one errs on the safe side.
	adopted, _ := time.Parse(time.RFC3339, n.Labels[LabelAdopted])
	return Adoption{
		Owner:    n.Labels[LabelOwner],
		Group:    n.Labels[LabelGroup],
		Instance: strings.ToLower(strings.TrimSpace(n.Labels[LabelInstance])),
		VM:       n.Labels[LabelVM],
		Time:     adopted,
	}, true
}

// Adopted reports whether any owner has adopted the node.
func (n *Node) Adopted() bool { return n.Labels[LabelOwner] != "" }

// Labels is the adoption as changes for Spec.WithLabels. The zero Adoption takes the labels off.
func (a Adoption) Labels() map[string]string {
	labels := map[string]string{LabelOwner: a.Owner, LabelGroup: a.Group, LabelInstance: a.Instance, LabelVM: a.VM, LabelAdopted: ""}
	if !a.Time.IsZero() {
		labels[LabelAdopted] = a.Time.UTC().Format(time.RFC3339)
	}
	return labels
}

// Ignored reports whether an operator asked for the node to be left alone.
// Whoever sets the label means it, so anything short of a plain "no" counts.
func (n *Node) Ignored() bool {
	value, set := n.Labels[LabelIgnore]
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "false", "no", "off", "0":
		return false
	}
	return set
}

// DeclinesPromotion reports whether an operator asked for the node to stay a worker. Anything short of a plain "yes" counts.
func (n *Node) DeclinesPromotion() bool { return declines(n.Labels, LabelPromote) }

// DeclinesScaling says the same of scaling in, given a node's labels or a service's.
func DeclinesScaling(labels map[string]string) bool { return declines(labels, LabelScale) }

func declines(labels map[string]string, key string) bool {
	value, set := labels[key]
	return set && !slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(strings.TrimSpace(value)))
}
