// Package rollout finds the service updates that stand still, and says when one is to be rolled back. It does no I/O.
package rollout

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// Stall is an update, or a rollback, that waits for a task which gets no node or no address.
type Stall struct {
	Service *fleet.Service
	// Since is when it should last have moved: the latest of its oldest waiting task's creation,
	// the stop of that task's predecessor, and the end of the delay after its last task's start.
	Since time.Time
	Why   string // the scheduler's own words, unless the task lacks an address
	// LacksAddress says that the task is still new, so that the scheduler has not seen it.
	LacksAddress bool
}

// Stalls lists the updates and rollbacks that have a new or pending task.
func Stalls(workload *fleet.Workload, nodes []fleet.Node) []Stall {
	down := map[string]bool{}
	for i := range nodes {
		down[nodes[i].ID] = nodes[i].State == fleet.NodeDown
	}
	tasks := map[string][]*fleet.Task{}
	for i := range workload.Tasks {
		// A task on a Down node keeps its last state for a day, and Swarm waits neither for its stop nor for its start.
		if task := &workload.Tasks[i]; !down[task.NodeID] {
			tasks[task.ServiceID] = append(tasks[task.ServiceID], task)
		}
	}
	var stalls []Stall
	for i := range workload.Services {
		service := &workload.Services[i]
		if service.Update != fleet.Updating && service.Update != fleet.RollingBack {
			continue
		}
		if stall, found := stallOf(service, tasks[service.ID]); found {
			stalls = append(stalls, stall)
		}
	}
	return stalls
}

// place is what a task shares with its replacement: the slot, or in a global service the node.
type place struct {
	slot int
	node string
}

func placeOf(task *fleet.Task) place {
	if task.Slot == 0 {
		return place{node: task.NodeID}
	}
	return place{slot: task.Slot}
}

func stallOf(service *fleet.Service, tasks []*fleet.Task) (Stall, bool) {
	var oldest *fleet.Task
	var lastStart time.Time
	stopping, stopped := map[place]bool{}, map[place]time.Time{}
	for _, task := range tasks {
		wasPlaced := task.State != fleet.TaskNew && task.State != fleet.TaskPending
		isStopping := task.Desired.Finished() && !task.State.Finished()
		if wasPlaced && isStopping {
			stopping[placeOf(task)] = true
		}
		if task.State == fleet.TaskShutdown {
			stopped[placeOf(task)] = fleet.Later(stopped[placeOf(task)], task.Changed)
		}
	}
	for _, task := range tasks {
		switch {
		case task.Created.Before(service.UpdateStarted), task.Desired.Finished(): // it does not hold the update up
		case task.State == fleet.TaskRunning, task.State.Finished():
			lastStart = fleet.Later(lastStart, task.Changed)
		case task.State != fleet.TaskPending && task.State != fleet.TaskNew: // it is pulling its image or starting, so the update moves
			return Stall{}, false
		case stopping[placeOf(task)]: // it may only be waiting for its predecessor's port, memory or address
		case oldest == nil || task.Created.Before(oldest.Created):
			oldest = task
		}
	}
	if oldest == nil {
		return Stall{}, false
	}
	since := fleet.Later(fleet.Later(oldest.Created, stopped[placeOf(oldest)]), lastStart.Add(service.UpdateDelay))
	stall := Stall{Service: service, Since: since, Why: oldest.Err, LacksAddress: oldest.State == fleet.TaskNew}
	if stall.LacksAddress {
		stall.Why = "Swarm has found it no address on one of its networks"
	}
	return stall, true
}

// UpdateTimeout is how long the service's update may stall. Zero is never, as it is with an error.
func UpdateTimeout(service *fleet.Service, fallback time.Duration) (time.Duration, error) {
	label, set := service.Labels[fleet.LabelUpdateTimeout]
	if !set {
		return fallback, nil
	}
	timeout, err := text.ParseDuration(label)
	if err != nil {
		return 0, fmt.Errorf("label %s: %w", fleet.LabelUpdateTimeout, err)
	}
	return timeout, nil
}

// RollbackTimeout is UpdateTimeout, or zero for a service that is not to be rolled back as it stands.
// A rollback is no longer updating, which makes it once for each update.
func RollbackTimeout(service *fleet.Service, fallback time.Duration) time.Duration {
	if service.Update != fleet.Updating || !service.HasPrevious {
		return 0
	}
	timeout, _ := UpdateTimeout(service, fallback) // doctor reports a bad label
	return timeout
}
