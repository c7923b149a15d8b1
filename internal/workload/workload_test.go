package workload

import (
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestSwarmCountsFinishedJobsWhenANodeIsWritten(t *testing.T) {
	node := &fleet.Node{ID: "n", Resources: fleet.Resources{"memory": 8, "generic gpu=0": 1}}
	running := fleet.Task{NodeID: "n", ServiceID: "web", State: fleet.TaskRunning, Desired: fleet.TaskRunning, Reserved: fleet.Resources{"memory": 4, "generic gpu=0": 1}}
	for name, c := range map[string]struct {
		evicts   bool
		reserved fleet.Resources
		desired  fleet.TaskState
	}{
		"a finished job fits too":                  {false, fleet.Resources{"memory": 4}, "complete"},
		"it does not":                              {true, fleet.Resources{"memory": 5}, "complete"},
		"it had the same GPU":                      {true, fleet.Resources{"generic gpu=0": 1}, "complete"},
		"a task that was shut down does not count": {false, fleet.Resources{"memory": 5}, fleet.TaskShutdown},
	} {
		finished := fleet.Task{NodeID: "n", ServiceID: "job", State: "complete", Desired: c.desired, Reserved: c.reserved}
		view := NewView(&fleet.Workload{Tasks: []fleet.Task{running, finished}})
		if why := view.Eviction(node, node.Spec, false); (why != "") != c.evicts {
			t.Errorf("%s: got %q", name, why)
		}
	}
}
