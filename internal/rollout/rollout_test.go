package rollout

import (
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

func TestStalls(t *testing.T) {
	pending := fleet.Task{ServiceID: "s", Slot: 1, State: fleet.TaskPending, Desired: "ready", Created: ago(9 * time.Minute)}
	other := func(task fleet.Task) fleet.Task { task.ServiceID = "s"; return task }
	for name, c := range map[string]struct {
		stood  time.Duration // or 0 for no stall
		update fleet.UpdateState
		delay  time.Duration
		tasks  []fleet.Task
	}{
		"stuck":                     {9 * time.Minute, fleet.Updating, 0, []fleet.Task{pending}},
		"a stuck rollback":          {9 * time.Minute, fleet.RollingBack, 0, []fleet.Task{pending}},
		"paused":                    {0, "paused", 0, []fleet.Task{pending}},
		"pending from before":       {0, fleet.Updating, 0, []fleet.Task{other(fleet.Task{State: fleet.TaskPending, Created: ago(24 * time.Hour)})}},
		"its old task is stopping":  {0, fleet.Updating, 0, []fleet.Task{pending, other(fleet.Task{Slot: 1, State: fleet.TaskRunning, Desired: fleet.TaskShutdown})}},
		"or has just stopped":       {time.Minute, fleet.Updating, 0, []fleet.Task{pending, other(fleet.Task{Slot: 1, State: fleet.TaskShutdown, Desired: fleet.TaskShutdown, Changed: ago(time.Minute)})}},
		"another is still starting": {0, fleet.Updating, 0, []fleet.Task{pending, other(fleet.Task{State: "preparing", Created: ago(9 * time.Minute), Changed: ago(9 * time.Minute)})}},
		"others keep moving":        {time.Minute, fleet.Updating, 0, []fleet.Task{pending, other(fleet.Task{State: fleet.TaskRunning, Created: ago(2 * time.Minute), Changed: ago(time.Minute)})}},
		"between two steps":         {time.Minute, fleet.Updating, 5 * time.Minute, []fleet.Task{pending, other(fleet.Task{State: fleet.TaskRunning, Created: ago(7 * time.Minute), Changed: ago(6 * time.Minute)})}},
	} {
		workload := &fleet.Workload{Services: []fleet.Service{{ID: "s", Update: c.update, UpdateStarted: ago(10 * time.Minute), UpdateDelay: c.delay}}, Tasks: c.tasks}
		var stood time.Duration
		for _, stall := range Stalls(workload, nil) {
			stood = now.Sub(stall.Since)
		}
		if stood != c.stood {
			t.Errorf("%s: it has stood for %s, not %s", name, stood, c.stood)
		}
	}
}

func TestStallsOfNewTasksAndBesideDownNodes(t *testing.T) {
	waiting := func(state fleet.TaskState, slot int, node string) fleet.Task {
		return fleet.Task{ServiceID: "s", Slot: slot, NodeID: node, State: state, Desired: "ready", Created: ago(9 * time.Minute)}
	}
	stopping := func(slot int, node string) fleet.Task {
		return fleet.Task{ServiceID: "s", Slot: slot, NodeID: node, State: fleet.TaskRunning, Desired: fleet.TaskShutdown}
	}
	nodes := []fleet.Node{{ID: "up", State: fleet.NodeReady}, {ID: "other", State: fleet.NodeReady}, {ID: "down", State: fleet.NodeDown}}
	for name, c := range map[string]struct {
		stalls bool
		tasks  []fleet.Task
	}{
		"a task with no address":                   {true, []fleet.Task{waiting(fleet.TaskNew, 1, "")}},
		"which its predecessor is about to free":   {false, []fleet.Task{waiting(fleet.TaskNew, 1, ""), stopping(1, "up")}},
		"a replica's old task is on a Down node":   {true, []fleet.Task{waiting(fleet.TaskPending, 1, ""), stopping(1, "down")}},
		"a global service has one on a Down node":  {true, []fleet.Task{waiting(fleet.TaskPending, 0, "up"), stopping(0, "down")}},
		"or one that stops on another node":        {true, []fleet.Task{waiting(fleet.TaskPending, 0, "up"), stopping(0, "other")}},
		"but waits for the one on its own node":    {false, []fleet.Task{waiting(fleet.TaskPending, 0, "up"), stopping(0, "up")}},
		"a task on a Down node is not seen moving": {true, []fleet.Task{waiting(fleet.TaskPending, 1, ""), waiting("preparing", 2, "down")}},
	} {
		workload := &fleet.Workload{Services: []fleet.Service{{ID: "s", Update: fleet.Updating, UpdateStarted: ago(10 * time.Minute)}}, Tasks: c.tasks}
		if stalls := Stalls(workload, nodes); (len(stalls) == 1) != c.stalls {
			t.Errorf("%s: got %+v", name, stalls)
		}
	}
}

func TestRollbackTimeout(t *testing.T) {
	labelled := func(value string) fleet.Service {
		return fleet.Service{Update: fleet.Updating, HasPrevious: true, Labels: map[string]string{fleet.LabelUpdateTimeout: value}}
	}
	for name, c := range map[string]struct {
		service fleet.Service
		want    time.Duration
	}{
		"the setting":      {fleet.Service{Update: fleet.Updating, HasPrevious: true}, time.Hour},
		"the label wins":   {labelled("2 min"), 2 * time.Minute},
		"0s opts out":      {labelled("0s"), 0},
		"no duration":      {labelled("30"), 0},
		"no previous spec": {fleet.Service{Update: fleet.Updating}, 0},
		"a rollback":       {fleet.Service{Update: fleet.RollingBack, HasPrevious: true}, 0},
	} {
		if got := RollbackTimeout(&c.service, time.Hour); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
