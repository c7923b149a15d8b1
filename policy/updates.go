package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// Stall is an update, or a rollback, that waits for a task which no node takes.
type Stall struct {
	Service *fleet.Service
	// Since is when it should last have moved: the latest of its oldest pending task's creation,
	// the stop of that task's predecessor, and the end of the delay after its last task's start.
	Since time.Time
	Why   string // the scheduler's own words
}

// Stalls lists the updates and rollbacks that have a pending task.
func Stalls(workload *fleet.Workload) []Stall {
	tasks := map[string][]*fleet.Task{}
	for i := range workload.Tasks {
		tasks[workload.Tasks[i].ServiceID] = append(tasks[workload.Tasks[i].ServiceID], &workload.Tasks[i])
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

func stallOf(service *fleet.Service, tasks []*fleet.Task) (Stall, bool) {
	var oldest *fleet.Task
	var lastStart time.Time
	stopping, stopped := map[int]bool{}, map[int]time.Time{}
	for _, task := range tasks {
		stopping[task.Slot] = stopping[task.Slot] || task.Desired.Finished() && !task.State.Finished()
		if task.State == fleet.TaskShutdown {
			stopped[task.Slot] = later(stopped[task.Slot], task.Changed)
		}
	}
	for _, task := range tasks {
		switch {
		case task.Created.Before(service.UpdateStarted), task.Desired.Finished(): // it does not hold the update up
		case task.State == fleet.TaskRunning, task.State.Finished():
			lastStart = later(lastStart, task.Changed)
		case task.State != fleet.TaskPending: // it is pulling its image or starting, so the update moves
			return Stall{}, false
		case stopping[task.Slot]: // it may only be waiting for its predecessor's port or memory
		case oldest == nil || task.Created.Before(oldest.Created):
			oldest = task
		}
	}
	if oldest == nil {
		return Stall{}, false
	}
	since := later(later(oldest.Created, stopped[oldest.Slot]), lastStart.Add(service.UpdateDelay))
	return Stall{Service: service, Since: since, Why: oldest.Err}, true
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// UpdateTimeout is how long the service's update may stall. Zero is never, as it is with an error.
func UpdateTimeout(service *fleet.Service, settings Settings) (time.Duration, error) {
	label, set := service.Labels[fleet.LabelUpdateTimeout]
	if !set {
		return settings.UpdateTimeout, nil
	}
	timeout, err := text.ParseDuration(label)
	if err != nil {
		return 0, fmt.Errorf("label %s: %w", fleet.LabelUpdateTimeout, err)
	}
	return timeout, nil
}

// RollbackTimeout is UpdateTimeout, or zero for a service that is not to be rolled back as it stands.
// A rollback is no longer updating, which makes it once for each update.
func RollbackTimeout(service *fleet.Service, settings Settings) time.Duration {
	if service.Update != fleet.Updating || !service.HasPrevious {
		return 0
	}
	timeout, _ := UpdateTimeout(service, settings) // doctor reports a bad label
	return timeout
}
