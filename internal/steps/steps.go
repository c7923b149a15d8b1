// Package steps describes each step once: how it is worded, its event, its metric, and what taking it means for a pass.
package steps

import (
	"slices"

	"github.com/nodekeeper/nodekeeper/policy"
)

// RollBack is the step that rolls a service back. It is about no node, so policy does not name it.
const RollBack policy.Step = "roll-back"

// The steps of scaling and rebalancing, which are about a group or a service.
const (
	GrowGroup     policy.Step = "grow-group"
	ShrinkGroup   policy.Step = "shrink-group" // it comes with the delete of an unneeded node's machine
	FailScaling   policy.Step = "fail-scaling"
	AddReplica    policy.Step = "add-replica"
	RemoveReplica policy.Step = "remove-replica"
)

// Counter is the metric that counts a step.
type Counter int

// The counters.
const (
	Uncounted Counter = iota
	Removals
	Rollbacks
	Scalings
)

// Tense is a phrase before and after the step is taken.
type Tense struct{ Planned, Done string }

// In gives the one or the other.
func (t Tense) In(done bool) string {
	if done {
		return t.Done
	}
	return t.Planned
}

// Description is all that the rest of the program needs to know of a step.
type Description struct {
	Step policy.Step

	Cell    Tense // in a table's ACTION column; empty: the verdict's action stands there
	Summary Tense // in a summary, before a count of Noun; empty: left out
	Noun    string
	Event   string // the event's type; empty: none
	Did     string // the event's message, before its subject
	Notify  bool   // the event also goes to the webhook
	Counter Counter

	SpecOnly bool // writing the node's spec is the whole step
	LeadsOn  bool // another step may be due at once
}

var (
	removal   = Tense{"remove", "removed"}
	adoption  = Tense{"adopt", "adopted"}
	release   = Tense{"release", "released"}
	promotion = Tense{"promote", "promoted"}
	labelling = Tense{"label", "labelled"}
)

// All lists the steps, in the order of a summary.
var All = []Description{
	{Step: policy.StepRemove, Cell: removal, Summary: removal, Noun: "node", Event: "removed", Did: "removed", Notify: true, Counter: Removals},
	{Step: policy.StepRemoveManager, Cell: removal, Summary: removal, Noun: "node", Event: "removed", Did: "demoted and removed", Notify: true, Counter: Removals},
	{Step: policy.StepForceRemove, Cell: removal, Summary: removal, Noun: "node", Event: "removed", Did: "retired", Notify: true, Counter: Removals},
	{Step: policy.StepAdopt, Cell: adoption, Summary: adoption, Noun: "node", Event: "adopted", Did: "adopted", SpecOnly: true},
	{Step: policy.StepDrain, Summary: Tense{"drain", "drained"}, Noun: "node", Event: "drained", Did: "drained", Notify: true, SpecOnly: true, LeadsOn: true},
	{Step: policy.StepDemote, Summary: Tense{"demote", "demoted"}, Noun: "manager", Event: "demoted", Did: "demoted", LeadsOn: true},
	{
		Step: policy.StepPromote, Cell: promotion, Summary: promotion, Noun: "manager",
		Event: "promoted", Did: "promoted", Notify: true, LeadsOn: true,
	},
	{Step: policy.StepLabel, Cell: labelling, Summary: labelling, Noun: "node", Event: "labelled", Did: "updated the labels of", SpecOnly: true},
	{Step: policy.StepPause, Cell: Tense{"pause", "paused"}, Summary: Tense{"pause", "paused"}, Noun: "node", Event: "node-paused", Did: "paused", SpecOnly: true, LeadsOn: true},
	{
		Step: policy.StepMoveServices, Cell: Tense{"move services", "services updated"}, Summary: Tense{"move services off", "began to move services off"}, Noun: "node",
		Event: "services-moved", Did: "forced an update of the services on", Notify: true,
	},
	{Step: policy.StepExtendHook},
	{Step: policy.StepReleaseHook, Summary: Tense{"complete", "completed"}, Noun: "hook", Event: "hook-completed", Did: "completed the hook of"},
	{
		Step: policy.StepDeleteMachine, Cell: Tense{"delete VM", "VM deleted"}, Summary: Tense{"delete", "deleted"}, Noun: "VM",
		Event: "machine-deleted", Did: "deleted the machine of", Notify: true,
	},
	{
		Step: policy.StepRepairMachine, Cell: Tense{"repair", "repair sent"}, Summary: Tense{"repair", "sent for repair"}, Noun: "machine",
		Event: "repaired", Did: "sent for repair", Notify: true,
	},
	{
		Step: policy.StepUndo, Cell: Tense{"undo", "undone"}, Summary: Tense{"undo", "undid"}, Noun: "operation",
		Event: "undone", Did: "ended the operation on", SpecOnly: true, LeadsOn: true,
	},
	{Step: policy.StepRelease, Cell: release, Summary: release, Noun: "node", Event: "released", Did: "released", SpecOnly: true},
	{Step: policy.StepRelabel, Event: "relabelled", Did: "relabelled", SpecOnly: true, LeadsOn: true},
	{Step: RollBack, Event: "rolled-back", Did: "rolled back service", Notify: true, Counter: Rollbacks},
	{Step: GrowGroup, Summary: Tense{"grow", "grew"}, Noun: "group", Event: "group-grown", Did: "grew", Notify: true, Counter: Scalings},
	{Step: ShrinkGroup, Event: "group-shrunk", Did: "shrank", Notify: true, Counter: Scalings},
	{Step: FailScaling, Event: "scaling-failed", Did: "could not grow", Notify: true, Counter: Scalings},
	{Step: AddReplica, Event: "rebalancing", Did: "added a replica to spread"},
	{Step: RemoveReplica, Summary: Tense{"end", "ended"}, Noun: "rebalancing move", Event: "rebalanced", Did: "ended the move of a replica of"},
}

// Of describes a step. One that is not listed gets the zero Description, which no pass takes.
func Of(step policy.Step) Description {
	if at := slices.IndexFunc(All, func(d Description) bool { return d.Step == step }); at >= 0 {
		return All[at]
	}
	return Description{}
}
