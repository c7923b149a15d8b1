package sick

import (
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestExamine(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	task := func(service, node string, slot int, state fleet.TaskState, ago time.Duration) fleet.Task {
		return fleet.Task{ServiceID: service, NodeID: node, Slot: slot, State: state, Desired: fleet.TaskRunning, Changed: now.Add(-ago), Err: "no space left"}
	}
	// The tasks are those of a and b on a well node, and then those of a and b on the ill one.
	for name, c := range map[string]struct {
		change func(w *fleet.Workload)
		sick   bool
	}{
		"rejected and stuck":      {func(*fleet.Workload) {}, true},
		"only one service":        {func(w *fleet.Workload) { w.Tasks = w.Tasks[:3] }, false},
		"within the grace":        {func(w *fleet.Workload) { w.Tasks[3].Changed = now.Add(-time.Minute) }, false},
		"a bad image":             {func(w *fleet.Workload) { w.Tasks[0].State = rejected }, false},
		"waiting for room":        {func(w *fleet.Workload) { w.Tasks[3].State = fleet.TaskPending }, false},
		"in its restart delay":    {func(w *fleet.Workload) { w.Tasks[3].Desired = "ready" }, false},
		"evicted by a constraint": {func(w *fleet.Workload) { w.Services[0].Constraints = []string{"node.id!=ill"} }, false},
		"one started before":      {func(w *fleet.Workload) { w.Tasks = append(w.Tasks, task("a", "ill", 3, fleet.TaskRunning, time.Hour)) }, true},
		"one started since": {func(w *fleet.Workload) {
			w.Tasks = append(w.Tasks, task("a", "ill", 3, fleet.TaskRunning, time.Second))
		}, false},
		"a history of rejections": {func(w *fleet.Workload) {
			w.Tasks = w.Tasks[:3]
			for range 4 {
				w.Tasks = append(w.Tasks, task("b", "ill", 2, rejected, time.Second))
			}
		}, true},
	} {
		w := &fleet.Workload{Services: []fleet.Service{{ID: "a", Name: "a"}, {ID: "b", Name: "b"}}, Tasks: []fleet.Task{
			task("a", "well", 1, fleet.TaskRunning, time.Hour), task("b", "well", 1, fleet.TaskRunning, time.Hour),
			task("a", "ill", 2, rejected, 10*time.Minute), task("b", "ill", 2, "accepted", 10*time.Minute),
		}}
		c.change(w)
		found := Examine([]fleet.Node{{ID: "well", State: fleet.NodeReady}, {ID: "ill", State: fleet.NodeReady}}, w, 2*time.Minute, now)
		if evidence := found["ill"].Evidence; strings.Contains(evidence, "no space left") != c.sick || found["well"] != (Health{}) {
			t.Errorf("%s: %+v", name, found)
		}
	}
}
