// Package scale decides which groups grow, and which nodes are unneeded. It does no I/O, and reads no clock.
package scale

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/policy"
)

// State is all that a decision rests on.
type State struct {
	Verdicts []policy.Verdict
	Groups   []*fleet.Group
	Workload *fleet.Workload // with all tasks

	Sizings map[string]fleet.Sizing // by group id
	Growth  map[string]fleet.Growth // likewise
	// UnneededSince is the Unneeded of the last decision. Without it, every wait starts again.
	UnneededSince map[string]time.Time
	// JustRestored says that the workers are still joining a restored swarm, so that every task is pending and no machine is lacking.
	JustRestored bool
}

// Plan is the decision.
type Plan struct {
	Groups  []*Group // in the order of scale.groups
	Pending []capacity.Pending

	Unneeded map[string]time.Time // by node id: since when
	Notes    map[string]string    // by node id: why it stays, or when it goes
	// Shrink is the group, if any, whose nodes with the ids in Retire go now.
	Shrink *Group
	Retire []string

	Mistakes  []string // in scale.groups
	LookAgain time.Time
}

type decider struct {
	State
	Plan     *Plan
	settings policy.Settings
	now      time.Time
	fit      *capacity.Swarm
}

// Decide gives the plan. The time is the engine's.
func Decide(state State, settings policy.Settings, now time.Time) *Plan {
	d := &decider{State: state, settings: settings, now: now}
	d.fit = policy.Capacity(d.withLabelsToCome(), state.Workload)
	d.Plan = &Plan{Pending: d.fit.Pending(), Unneeded: map[string]time.Time{}, Notes: map[string]string{}}
	var groups []*fleet.Group
	groups, d.Plan.Mistakes = Chosen(state.Groups, settings)
	for _, group := range groups {
		d.Plan.Groups = append(d.Plan.Groups, d.examine(group))
	}
	// After an election every node is Unknown for a moment, and all room seems gone.
	inDoubt := slices.ContainsFunc(state.Verdicts, func(v policy.Verdict) bool { return v.Node.State == fleet.NodeUnknown })
	inDoubt = inDoubt || slices.ContainsFunc(d.Plan.Groups, d.growsUnseen)
	if len(groups) > 0 && !inDoubt && !state.JustRestored {
		d.scaleOut()
		d.scaleIn()
	}
	return d.Plan
}

// Chosen gives the groups that scale.groups names, in its order, and a sentence for each name that fits none or several.
func Chosen(all []*fleet.Group, settings policy.Settings) (chosen []*fleet.Group, mistakes []string) {
	allRead := !slices.ContainsFunc(all, func(group *fleet.Group) bool { return group.Err != nil })
	for _, limits := range settings.Scale.Groups {
		named := slices.DeleteFunc(slices.Clone(all), func(group *fleet.Group) bool { return !group.IsNamed(limits.Name) })
		switch {
		case len(named) == 0 && allRead:
			mistakes = append(mistakes, fmt.Sprintf("scale.groups names %q, which is not among the configured groups; correct the name, or configure that group", limits.Name))
		case len(named) > 1:
			mistakes = append(mistakes, fmt.Sprintf("scale.groups names %q, which fits %d groups; give an id, such as %s", limits.Name, len(named), named[0].ID))
		case len(named) == 1 && !slices.Contains(chosen, named[0]):
			chosen = append(chosen, named[0])
		}
	}
	return chosen, mistakes
}

// Group gives nil for a group that is not in scale.groups.
func (p *Plan) Group(id string) *Group {
	for _, group := range p.Groups {
		if group.ID == id {
			return group
		}
	}
	return nil
}

func (d *decider) lookAgainAt(at time.Time) {
	if at.After(d.now) && (d.Plan.LookAgain.IsZero() || at.Before(d.Plan.LookAgain)) {
		d.Plan.LookAgain = at
	}
}
