// Package sick finds the Ready nodes that cannot start tasks which other nodes can. It does no I/O.
//
// A full disk, a broken network and lost access to a registry all look so. A bad image fails everywhere, and does not.
package sick

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

const (
	// leastServices keeps one service's own fault, such as a folder that only some nodes have, from counting against a node.
	leastServices = 2
	// pastTasksKept is how many ended tasks Swarm keeps of each replica, by default.
	pastTasksKept = 4

	rejected fleet.TaskState = "rejected"
)

// Health is what a node's tasks say of it.
type Health struct {
	Evidence string // empty unless it is sick
	// Recovered says that it has started a task since it was paused for being sick.
	Recovered bool
}

// slot is one replica. A global service has one on each node.
type slot struct {
	service, node string
	number        int
}

func slotOf(task *fleet.Task) slot {
	if task.Slot == 0 {
		return slot{service: task.ServiceID, node: task.NodeID}
	}
	return slot{service: task.ServiceID, number: task.Slot}
}

type examiner struct {
	services map[string]*fleet.Service
	tasksOn  map[string][]*fleet.Task
	history  map[slot][]*fleet.Task
	runsOn   map[string][]string // by service id: the ids of the nodes
	// overdue is the latest time at which a failure has lasted its grace.
	overdue time.Time
}

// Examine gives, by node id, the nodes that are sick or have recovered. The workload must have all tasks.
func Examine(nodes []fleet.Node, workload *fleet.Workload, grace time.Duration, now time.Time) map[string]Health {
	e := &examiner{
		services: map[string]*fleet.Service{},
		tasksOn:  map[string][]*fleet.Task{},
		history:  map[slot][]*fleet.Task{},
		runsOn:   map[string][]string{},
		overdue:  now.Add(-grace),
	}
	for i := range workload.Services {
		e.services[workload.Services[i].ID] = &workload.Services[i]
	}
	for i := range workload.Tasks {
		e.add(&workload.Tasks[i])
	}
	found := map[string]Health{}
	for i := range nodes {
		if health := e.examine(&nodes[i]); health != (Health{}) {
			found[nodes[i].ID] = health
		}
	}
	return found
}

func (e *examiner) add(task *fleet.Task) {
	if e.services[task.ServiceID] == nil {
		return
	}
	e.tasksOn[task.NodeID] = append(e.tasksOn[task.NodeID], task)
	e.history[slotOf(task)] = append(e.history[slotOf(task)], task)
	if task.Serving() {
		e.runsOn[task.ServiceID] = append(e.runsOn[task.ServiceID], task.NodeID)
	}
}

func (e *examiner) examine(node *fleet.Node) Health {
	if node.State != fleet.NodeReady {
		return Health{}
	}
	lastStart := e.lastStart(node)
	pausedAt, err := time.Parse(time.RFC3339, node.Labels[fleet.LabelSick])
	return Health{Evidence: e.evidence(node, lastStart), Recovered: err == nil && lastStart.After(pausedAt)}
}

func (e *examiner) lastStart(node *fleet.Node) (last time.Time) {
	for _, task := range e.tasksOn[node.ID] {
		switch task.State {
		case fleet.TaskRunning:
			last = fleet.Later(last, task.Changed)
		case "complete":
			last = fleet.Later(last, task.Created)
		}
	}
	return last
}

func (e *examiner) evidence(node *fleet.Node, lastStart time.Time) string {
	var names []string
	var lastError *fleet.Task
	for _, task := range e.tasksOn[node.ID] {
		if !didNotStart(task) || task.Changed.Before(lastStart) || !e.blamesNode(task, node) {
			continue
		}
		if task.Changed.Before(e.overdue) || e.fillsHistory(task) {
			names = append(names, e.services[task.ServiceID].Name)
		}
		if task.Err != "" && (lastError == nil || task.Changed.After(lastError.Changed)) {
			lastError = task
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) < leastServices {
		return ""
	}
	cause := cmp.Or(lastError, &fleet.Task{Err: "they are stuck, with no error"}).Err
	return fmt.Sprintf("it starts no tasks of %s, which run elsewhere: %s", text.FewOf(names), cause)
}

// didNotStart leaves out a pending task, which waits for room, and one that only waits out its restart delay.
func didNotStart(task *fleet.Task) bool {
	switch task.State {
	case rejected:
		return true
	case "assigned", "accepted", "preparing", "ready", "starting":
		return task.Desired == fleet.TaskRunning
	default:
		return false
	}
}

// blamesNode leaves out a task whose constraints the node fails. Swarm evicts that, and calls it rejected too.
func (e *examiner) blamesNode(task *fleet.Task, node *fleet.Node) bool {
	runsElsewhere := slices.ContainsFunc(e.runsOn[task.ServiceID], func(id string) bool { return id != node.ID })
	return runsElsewhere && constraint.Parse(e.services[task.ServiceID].Constraints).Fits(node)
}

// fillsHistory reports whether all that Swarm remembers of a replica is rejections by one node.
// They come every few seconds, so the first is forgotten long before any grace is over.
func (e *examiner) fillsHistory(task *fleet.Task) bool {
	rejections := 0
	for _, other := range e.history[slotOf(task)] {
		switch {
		case other.State == rejected && other.NodeID == task.NodeID:
			rejections++
		case other.State == fleet.TaskRunning, other.State.Finished():
			return false
		}
	}
	return rejections >= pastTasksKept
}
