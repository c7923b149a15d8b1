package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// OpKind names the work that an Operation records.
type OpKind string

// The kinds of operation.
const (
	OpLeave    OpKind = "leave"    // the cloud gave notice
	OpRetire   OpKind = "retire"   // an operator takes the node out, and keeps the machine
	OpCascade  OpKind = "cascade"  // an operator takes out both
	OpRepair   OpKind = "repair"   // a failed worker's machine is reimaged or replaced
	OpMaintain OpKind = "maintain" // an operator patches or reboots the machine, until the deadline
)

// Purpose says what a cascade is for, where that is more than an operator's order to delete.
type Purpose string

// The purposes of a cascade.
const (
	Replace  Purpose = "replace"  // it waits for a new node of its group, and then becomes a plain cascade
	Unneeded Purpose = "unneeded" // the service scales in; it is undone unless the tasks run elsewhere in time
)

// Phase is how far an Operation has come. Each is written before its effect.
type Phase string

// The phases of an operation.
const (
	PhasePaused    Phase = "paused" // it takes no new tasks, and waits for its turn to drain
	PhaseDraining  Phase = "draining"
	PhaseDrained   Phase = "drained" // only in a maintenance
	PhaseDemoting  Phase = "demoting"
	PhaseCommitted Phase = "committed" // the last step may have been taken
	PhaseRefused   Phase = "refused"   // the cloud turned the last step down, so it was not taken
	PhaseSent      Phase = "sent"      // the cloud accepted the last step
)

// operationFormat is the newest that can be read.
const operationFormat = 3

// Operation is work on one node that outlasts a pass. It is stored in LabelOp.
type Operation struct {
	Kind     OpKind       `json:"kind"`
	Phase    Phase        `json:"phase"`
	Owner    string       `json:"owner"`
	Node     string       `json:"node"`
	Instance string       `json:"instance"`
	Started  time.Time    `json:"started"`
	Deadline time.Time    `json:"deadline"`
	Before   Availability `json:"before"`
	Ignored  bool         `json:"ignored,omitempty"` // the node had LabelIgnore already, so the label does not hold the operation
	Notice   Notice       `json:"notice,omitempty"`
	Hooked   time.Time    `json:"hooked,omitzero"` // since when a lifecycle hook holds its machine, if one does
	// HookSeconds is that hook's time-out, for the passes that cannot read it.
	HookSeconds int `json:"hook_seconds,omitempty"`

	Purpose Purpose `json:"purpose,omitempty"`
	Moving  string  `json:"moving,omitempty"` // with Unneeded: the ids of the services that ran on the node, between spaces
	Forced  bool    `json:"forced,omitempty"` // with Replace: its tasks need not fit
}

// format is the oldest in which the operation can be stored. A version that does not know a format leaves the node alone.
func (o Operation) format() int {
	if o.Kind == OpMaintain || o.Purpose != "" { // taken for a plain cascade, either would lose the machine at its deadline
		return 3
	}
	if o.Phase == PhasePaused || o.Notice != "" {
		return 2
	}
	return 1
}

type storedOperation struct {
	Format int `json:"format"`
	Operation
}

// Committed reports whether its last step may have been taken.
func (o Operation) Committed() bool { return o.Phase == PhaseCommitted || o.Phase == PhaseSent }

// Availability is the one that a departure gives its node.
func (o Operation) Availability() Availability {
	if o.Phase == PhasePaused {
		return Paused
	}
	return Drained
}

// In returns the operation in another phase.
func (o Operation) In(phase Phase) Operation {
	o.Phase = phase
	return o
}

// Label is the operation as the value of LabelOp.
func (o Operation) Label() string {
	o.Started, o.Deadline = o.Started.UTC().Truncate(time.Millisecond), o.Deadline.UTC().Truncate(time.Millisecond)
	o.Hooked = o.Hooked.UTC().Truncate(time.Millisecond)
	text, err := json.Marshal(storedOperation{Format: o.format(), Operation: o})
	if err != nil {
		return err.Error() // only for a year past 9999; it reads back as a damaged label, which holds the node
	}
	return string(text)
}

// Operation reads the node's operation. It gives nil if there is none.
func (n *Node) Operation() (*Operation, error) {
	label := n.Labels[LabelOp]
	if label == "" {
		return nil, nil //nolint:nilnil // most nodes have no operation, and that is no error
	}
	var stored storedOperation
	err := json.Unmarshal([]byte(label), &stored)
	switch {
	case stored.Format > operationFormat:
		return nil, fmt.Errorf("label %s has format %d, from a newer nodekeeper; upgrade this one", LabelOp, stored.Format)
	case err == nil && !stored.whole():
		err = errors.New("a field is missing or has an unknown value")
	}
	if err != nil {
		return nil, fmt.Errorf("label %s is damaged (%w); take it off with `docker node update --label-rm %s %s`", LabelOp, err, LabelOp, n.ID)
	}
	return &stored.Operation, nil
}

// Maintained reports whether the node's operation is a maintenance. Unlike the others, that is no sign of leaving.
func (n *Node) Maintained() bool {
	op, _ := n.Operation()
	return op != nil && op.Kind == OpMaintain
}

// MaintainedAt is Maintained, unless the maintenance has run out by then.
func (n *Node) MaintainedAt(now time.Time) bool {
	op, _ := n.Operation()
	return n.Maintained() && now.Before(op.Deadline)
}

// whole reports whether every field is there, and would be written back as it was read.
func (s *storedOperation) whole() bool {
	hasMachine := s.Instance != "" || s.Kind == OpRetire || s.Kind == OpMaintain
	switch {
	case s.Format != s.format(), s.Node == "", !hasMachine:
		return false
	case s.Deadline.Truncate(time.Millisecond).IsZero(), !storable(s.Deadline), !storable(s.Started), !storable(s.Hooked):
		return false
	case !slices.Contains([]OpKind{OpLeave, OpRetire, OpCascade, OpRepair, OpMaintain}, s.Kind):
		return false
	case !slices.Contains([]Purpose{"", Replace, Unneeded}, s.Purpose):
		return false
	case !slices.Contains([]Availability{Active, Paused, Drained}, s.Before):
		return false
	case !slices.Contains([]Notice{"", NoticeSpot, NoticeRootVolume, NoticeWarmPool}, s.Notice):
		return false
	case s.Phase == PhaseDrained:
		return s.Kind == OpMaintain
	default:
		return slices.Contains([]Phase{PhasePaused, PhaseDraining, PhaseDemoting, PhaseCommitted, PhaseRefused, PhaseSent}, s.Phase)
	}
}

func storable(t time.Time) bool {
	_, err := t.UTC().MarshalJSON()
	return err == nil
}
