package policy

import (
	"fmt"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// MayEvictTasks reports whether the step's write could kill a task. Swarm checks them again on any update of an active node.
func (v *Verdict) MayEvictTasks() bool {
	return v.Spec != nil && v.Spec.Availability == fleet.Active && v.Node.State != fleet.NodeDown
}

// knowsTasksOf reports whether a node's tasks were read, and asks for them if not.
func (d *decider) knowsTasksOf(v *Verdict) bool {
	known := d.work.HasTasksOf(v.Node)
	v.needsWorkload = v.needsWorkload || !known
	return known
}

// evictsTask puts off a write that would kill a task.
func (d *decider) evictsTask(v *Verdict) *hold {
	if !v.MayEvictTasks() || v.Step == StepPromote { // a promotion has its own check
		return nil
	}
	if !d.knowsTasksOf(v) {
		return held(GuardConstraints, "its tasks could not be read, and a write could evict one")
	}
	firstLabels := (v.Step == StepAdopt || v.Step == StepLabel) && d.now.Sub(v.Node.Joined) < newNodeTime
	if why := d.work.Eviction(v.Node, *v.Spec, firstLabels); why != "" {
		return held(GuardConstraints, "%s", why)
	}
	return nil
}

// awaitedTasks says what is left on a drained node, or gives "". A Down node reports nothing.
func (d *decider) awaitedTasks(v *Verdict) string {
	if v.Node.State == fleet.NodeDown {
		return ""
	}
	if !d.knowsTasksOf(v) {
		return "its tasks to move"
	}
	return text.FewOf(d.work.LeftOn(v.Node, d.now))
}

// warnOfLastFit says so when a node that is to go is the last that a service fits.
func (d *decider) warnOfLastFit(v *Verdict) {
	if d.work == nil || !d.going(v) {
		return
	}
	if d.stranded == nil {
		d.stranded = d.work.Stranded(d.nodesThat(d.going), d.nodesThat(d.stays))
	}
	if names := d.stranded[v.Node.ID]; len(names) > 0 {
		v.Warn(fmt.Sprintf("without %s, no available node fits the constraints of service %s", v.Node.DisplayName(), strings.Join(names, ", ")))
	}
}

func (d *decider) going(v *Verdict) bool {
	return v.Class == Leaving || v.Node.State != fleet.NodeReady && d.settings.Rules[v.Class].Action == Remove
}

func (d *decider) stays(v *Verdict) bool { return available(v) && !d.going(v) }

func available(v *Verdict) bool {
	return v.Node.State == fleet.NodeReady && v.Node.Availability == fleet.Active
}

func (d *decider) nodesThat(test func(*Verdict) bool) (nodes []*fleet.Node) {
	for _, v := range d.oldest {
		if test(v) {
			nodes = append(nodes, v.Node)
		}
	}
	return nodes
}
