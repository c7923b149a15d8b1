package capacity

import (
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Overbooked gives a task that Swarm may evict when it next checks the node's reservations, or nil.
// Engines before 29.6 count the finished tasks of jobs in that check, though the scheduler does not.
func Overbooked(node *fleet.Node, tasks []*fleet.Task) *fleet.Task {
	reserved := fleet.Resources{}
	for _, task := range tasks {
		for kind, amount := range task.Reserved {
			if task.Desired.Wanted() {
				reserved[kind] += amount
			}
		}
	}
	at := slices.IndexFunc(tasks, func(task *fleet.Task) bool {
		for kind, amount := range task.Reserved {
			if amount > 0 && reserved[kind] > node.Resources[kind] {
				return task.Desired.Wanted() && !task.State.Finished()
			}
		}
		return false
	})
	if at < 0 {
		return nil
	}
	return tasks[at]
}
