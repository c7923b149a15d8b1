package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/duration"
)

// Stall is an update, or a rollback, that waits for a task which no node takes.
type Stall struct {
	Service *fleet.Service
	// Since is when it should last have moved: the later of its oldest pending task's creation,
	// and the end of the delay after its last task's start.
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
	var lastProgress time.Time
	stopping := map[int]bool{}
	for _, task := range tasks {
		stopping[task.Slot] = stopping[task.Slot] || task.Desired.Finished() && !task.State.Finished()
	}
	for _, task := range tasks {
		// A task from before the update does not hold it up, and a finished one is history.
		if task.Created.Before(service.UpdateStarted) || task.Desired.Finished() {
			continue
		}
		// One whose predecessor is still stopping may only be waiting for its port or its memory.
		if task.State == fleet.TaskPending && !stopping[task.Slot] && (oldest == nil || task.Created.Before(oldest.Created)) {
			oldest = task
		} else if task.State != fleet.TaskPending && task.Changed.After(lastProgress) {
			lastProgress = task.Changed
		}
	}
	if oldest == nil {
		return Stall{}, false
	}
	stall := Stall{Service: service, Since: oldest.Created, Why: oldest.Err}
	if nextStep := lastProgress.Add(service.UpdateDelay); nextStep.After(stall.Since) {
		stall.Since = nextStep
	}
	return stall, true
}

// UpdateTimeout is how long the service's update may stall. Zero is never, as it is with an error.
func UpdateTimeout(service *fleet.Service, settings Settings) (time.Duration, error) {
	label, set := service.Labels[fleet.LabelUpdateTimeout]
	if !set {
		return settings.UpdateTimeout, nil
	}
	timeout, err := duration.Parse(label)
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
