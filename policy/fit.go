package policy

import (
	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
)

// Capacity is the swarm as the verdicts leave it, for asking whether tasks fit. The workload must have all tasks.
func Capacity(verdicts []Verdict, workload *fleet.Workload) *capacity.Swarm {
	var staying, leaving []*fleet.Node
	for i := range verdicts {
		if v := &verdicts[i]; takesTasks(v) {
			staying = append(staying, v.Node)
		} else if isVacating(v) {
			leaving = append(leaving, v.Node)
		}
	}
	return capacity.New(staying, leaving, workload)
}

func isVacating(v *Verdict) bool { return v.Class == Leaving || v.hasOperation() }

// takesTasks reports whether a node can be counted on to run a task that Swarm gives it.
func takesTasks(v *Verdict) bool { return available(v) && v.Class != Sick && !isVacating(v) }

// Serving counts the nodes of a group that are up, well and staying. A stopped, broken or drained machine does not make up its least size.
func Serving(verdicts []Verdict, group *fleet.Group) (count int) {
	for i := range verdicts {
		v := &verdicts[i]
		isMember := v.Group != nil && v.Group.ID == group.ID && v.Finding.Machine.State.Exists()
		isWell := v.Node.State != fleet.NodeDown && v.Class != Sick && v.Node.Availability == fleet.Active
		if isMember && isWell && !isVacating(v) {
			count++
		}
	}
	return count
}

// capacityFor gives nil unless all tasks were read, and then asks for them on a node's behalf.
func (d *decider) capacityFor(v *Verdict) *capacity.Swarm {
	if d.Workload == nil || d.Workload.TasksOf != nil {
		v.needsWorkload, v.needsAllTasks = true, true
		return nil
	}
	if d.capacity == nil {
		d.capacity = Capacity(d.verdicts, d.Workload)
	}
	return d.capacity
}
