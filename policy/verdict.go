package policy

import (
	"cmp"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// Class says why a node is in the state that it is in.
type Class string

// The classes of a node.
const (
	Healthy         Class = "healthy"
	Sick            Class = "sick"
	Maintenance     Class = "maintenance"
	Leaving         Class = "leaving"
	Overprovisioned Class = "overprovisioned"
	Replaced        Class = "replaced"
	ScaledIn        Class = "scaled-in"
	Superseded      Class = "superseded"
	Failed          Class = "failed"
	Stopped         Class = "stopped"
	Unknown         Class = "unknown"
	Unmanaged       Class = "unmanaged"
)

// machineGone reports whether the class is one of a Down node whose machine is proven gone.
func (c Class) machineGone() bool { return c == Overprovisioned || c == Replaced || c == ScaledIn }

// mayComeBack reports whether the class is one of a Down node that its machine could still bring back.
func (c Class) mayComeBack() bool { return c == Failed || c == Stopped }

// Action is what is to be done about a node.
type Action string

// The actions. Wait means that grace is running, and Hold that a safety rule is in the way.
const (
	None    Action = "none"
	Adopt   Action = "adopt"
	Wait    Action = "wait"
	Hold    Action = "hold"
	Remove  Action = "remove"
	Drain   Action = "drain"
	Repair  Action = "repair"
	Promote Action = "promote"
	Demote  Action = "demote"
	Label   Action = "label"
	Pause   Action = "pause"
)

// Guard names the safety rule behind a Hold.
type Guard string

// The safety rules that can hold a node.
const (
	GuardBrake       Guard = "brake"
	GuardLiveManager Guard = "live-manager"
	GuardMinManagers Guard = "min-managers"
	GuardQuorum      Guard = "quorum"
	GuardDemotion    Guard = "demotion-under-way"
	GuardLock        Guard = "lock"
	GuardShared      Guard = "shared-machine"
	GuardRepair      Guard = "repair"
	GuardConstraints Guard = "constraints"
	GuardOperation   Guard = "operation"
	GuardStale       Guard = "stale-reading"
	GuardPause       Guard = "pause"
	GuardPromotion   Guard = "promotion"
	GuardReplacement Guard = "replacement"
	GuardRestore     Guard = "restore"
)

// Step is the very next thing to do to a node. Where a verdict has a Spec, that is written first.
type Step string

// The steps.
const (
	NoStep            Step = ""
	StepAdopt         Step = "adopt"
	StepRemove        Step = "remove"
	StepRemoveManager Step = "demote-and-remove"
	StepForceRemove   Step = "force-remove"
	StepDrain         Step = "drain"
	StepDemote        Step = "demote"
	StepUndo          Step = "undo"
	StepRelabel       Step = "relabel"
	StepExtendHook    Step = "extend-hook"
	StepReleaseHook   Step = "release-hook"
	StepDeleteMachine Step = "delete-machine"
	StepRepairMachine Step = "repair-machine"
	StepRelease       Step = "release"
	StepPromote       Step = "promote"
	StepLabel         Step = "label"
	StepPause         Step = "pause"
	StepMoveServices  Step = "move-services"
)

// Verdict is the decision about one node.
type Verdict struct {
	Node    *fleet.Node
	Group   *fleet.Group   // nil if it is in none
	Finding *fleet.Finding // its Machine is only the best guess where Class is Unknown or Unmanaged

	Class  Class
	Action Action
	Reason string
	Claim  string    // a glob that would tie it to the groups, where its name alone does not
	Guard  Guard     // with Hold
	Due    time.Time // when its grace, or its operation's phase, ends
	Rules  []string  // each rule that applied, in order

	Step      Step
	Spec      *fleet.Spec
	Operation *fleet.Operation // as it stands once Spec is written
	Services  []*fleet.Service // with StepMoveServices: those of which an update is forced
	// Expires is when the cloud reading behind Step grows too old to act on. It is zero if that never happens.
	Expires time.Time

	KeepsHook bool      // its machine's hook is to get heartbeats, even if Step is held or fails
	Unsettled bool      // the swarm or the cloud is about to change this verdict
	LookAgain time.Time // when to decide again, even if nothing is heard of
	Warning   string

	binding *identity.Binding
	// stored is the operation that the node's label holds. It is nil if there is none, or if storedErr says why it cannot be read.
	stored                                     *fleet.Operation
	storedErr                                  error
	needsWorkload, needsAllTasks, needsHistory bool
}

func newVerdict(b *identity.Binding) Verdict {
	v := Verdict{Node: b.Node, Group: b.Group, Finding: &b.Finding, Action: None, binding: b}
	v.stored, v.storedErr = b.Node.Operation()
	return v
}

// hasOperation also counts one whose label cannot be read.
func (v *Verdict) hasOperation() bool { return v.stored != nil || v.storedErr != nil }

func (v *Verdict) maintained() bool { return v.stored != nil && v.stored.Kind == fleet.OpMaintain }

// Removes reports whether the next step takes the node out of the swarm.
func (v *Verdict) Removes() bool {
	return v.Step == StepRemove || v.Step == StepRemoveManager || v.Step == StepForceRemove
}

// NeedsLock reports whether the step is taken under the swarm-wide lock: a change to raft, or the last call of an operation.
// So is the end of an operation whose last call may be on its way, since under the lock no copy has one in flight.
func (v *Verdict) NeedsLock() bool {
	switch v.Step {
	case StepPromote, StepDemote, StepRemoveManager, StepForceRemove, StepDeleteMachine, StepRepairMachine:
		return true
	case StepUndo, StepRelease:
		op := v.stored
		return op != nil && op.Kind != fleet.OpLeave && op.Phase == fleet.PhaseCommitted
	default:
		return false
	}
}

// Plan is the decision about a whole swarm.
type Plan struct {
	Verdicts []Verdict // in the order of the snapshot's nodes
	// Deleted holds the ids of the groups that are missing because they were deleted, not mistyped.
	Deleted map[string]bool
	// Unattended are instances that wait for the hook, and have no node to drain.
	Unattended []fleet.Instance
	// NeedsTasks lists the nodes whose verdicts would go further if the snapshot had their tasks.
	NeedsTasks []string
	// NeedsAllTasks says that one of those would need the tasks of the whole swarm.
	NeedsAllTasks bool
	// NeedsHistory says the same of the snapshot's PreviousLabels.
	NeedsHistory bool
	// PromotionOver says that the record of the last promotion has served its purpose.
	PromotionOver bool
	Warnings      []string
	Alerts        []Alert
}

// Alert is trouble that lasts until a person acts.
type Alert struct {
	Kind    AlertKind `json:"kind"`
	NodeID  string    `json:"id"`
	Subject string    `json:"subject"`
	Message string    `json:"message"`
}

// AlertKind names an alert, and with "-started" and "-ended" its events.
type AlertKind string

// The kinds of alert.
const (
	AlertPromotionFailed    AlertKind = "promotion-failed"
	AlertReplacementOverdue AlertKind = "replacement-overdue"
	AlertSick               AlertKind = "sick-node"
)

func (v *Verdict) note(rule string) { v.Rules = append(v.Rules, rule) }

// Warn adds to the verdict's warning.
func (v *Verdict) Warn(warning string) {
	v.note(warning)
	v.Warning = strings.TrimPrefix(v.Warning+"; "+warning, "; ")
}

// say adds to the reason what happens next.
func (v *Verdict) say(action Action, more string) {
	v.Action = action
	v.Reason += "; " + more
	v.note(more)
}

func (v *Verdict) write(step Step, spec fleet.Spec) { v.Step, v.Spec = step, &spec }

// setRole adds a role to whatever else the step writes.
func (v *Verdict) setRole(step Step, role fleet.Role) {
	v.write(step, *cmp.Or(v.Spec, &v.Node.Spec))
	v.Spec.Role = role
}
