package sim

import (
	"cmp"
	"context"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
)

// Deploy adds a replicated service, which the world places as Swarm does: by free memory, and spread and not packed.
// It shares no code with package capacity, so that each checks the other.
func (w *World) Deploy(service fleet.Service) (id string) {
	w.Do(func() {
		service.ID, service.Version = w.newID(), w.next()
		w.Services = append(w.Services, service)
		w.sized = append(w.sized, service.ID)
		w.scheduleSized()
		w.notify("")
	})
	return service.ID
}

// Scale is an operator's change of a deployed service's count.
func (w *World) Scale(serviceID string, replicas int) {
	w.Do(func() { w.scale(w.service(serviceID), replicas) })
}

func (w *World) scale(service *fleet.Service, replicas int) {
	service.Replicas, service.Version = replicas, w.next()
	w.scheduleSized()
	w.notify("")
}

// SetReplicas changes a deployed service's count and labels.
func (l *Link) SetReplicas(ctx context.Context, id string, version uint64, replicas int, labels map[string]string) error {
	return l.call(Call{Context: ctx, Name: "SetReplicas", Write: true, About: id}, func(w *World) error {
		service := w.service(id)
		if service == nil || service.Version != version {
			return fleet.ErrConflict
		}
		l.announce(Write{Call: "SetReplicas", Service: service})
		service.Labels = fleet.Spec{Labels: service.Labels}.WithLabels(labels).Labels
		w.scale(service, replicas)
		return nil
	})
}

// ImageVolumes gives the paths that the world has for an image. Any other is not found, as on a manager that has never run it.
func (l *Link) ImageVolumes(ctx context.Context, image string) (paths []string, err error) {
	err = l.call(Call{Context: ctx, Name: "ImageVolumes", About: image}, func(w *World) error {
		var pulled bool
		if paths, pulled = w.ImageVolumes[image]; !pulled {
			return fleet.ErrNotFound
		}
		return nil
	})
	return paths, err
}

// Spread counts a service's running replicas on each node that has any, the fewest first.
func (w *World) Spread(serviceID string) (counts []int) {
	w.Do(func() {
		onNode := map[string]int{}
		for _, task := range w.Tasks {
			if task.ServiceID == serviceID && task.Serving() {
				onNode[task.NodeID]++
			}
		}
		for _, count := range onNode {
			counts = append(counts, count)
		}
	})
	slices.Sort(counts)
	return counts
}

func (w *World) scheduleSized() {
	for _, id := range w.sized {
		service := w.service(id)
		for _, task := range w.liveTasks(id) {
			if node := w.nodes[task.NodeID]; node != nil && node.State == fleet.NodeDown {
				task.Desired = fleet.TaskShutdown
			}
		}
		for len(w.liveTasks(id)) > service.Replicas {
			w.removeReplica(w.liveTasks(id))
		}
		for slot := 1; len(w.liveTasks(id)) < service.Replicas; slot++ {
			if w.wantedTask(service, slot) == nil {
				task := w.newReplica(service, slot)
				task.Reserved, task.WritesLocally = service.Needs.Reserved, service.WritesLocally
			}
		}
		for _, task := range w.liveTasks(id) {
			if task.NodeID == "" && !w.placeSized(service, task) {
				break
			}
		}
	}
}

func (w *World) liveTasks(serviceID string) []*fleet.Task {
	return slices.DeleteFunc(slices.Clone(w.Tasks), func(task *fleet.Task) bool { return task.ServiceID != serviceID || !task.Live() })
}

// removeReplica takes a task with no node first, and otherwise the highest slot of the fullest node. It leaves no history.
func (w *World) removeReplica(live []*fleet.Task) {
	onNode := map[string]int{}
	for _, task := range live {
		onNode[task.NodeID]++
	}
	onNode[""] = len(live) + 1
	task := slices.MaxFunc(live, func(a, b *fleet.Task) int {
		return cmp.Or(cmp.Compare(onNode[a.NodeID], onNode[b.NodeID]), cmp.Compare(a.Slot, b.Slot))
	})
	task.Desired = "remove"
	w.after(w.TaskStop, func() {
		w.Tasks = slices.DeleteFunc(w.Tasks, func(other *fleet.Task) bool { return other == task })
		w.scheduleSized()
	})
}

// placeSized takes the node with the fewest tasks of the service, and then with the fewest of all. A stopping task keeps its memory.
func (w *World) placeSized(service *fleet.Service, task *fleet.Task) (placed bool) {
	own, all, used := map[string]int{}, map[string]int{}, map[string]int64{}
	for _, other := range w.Tasks {
		if !other.State.Finished() {
			used[other.NodeID] += other.Reserved["memory"]
		}
		if other.Live() {
			all[other.NodeID]++
		}
		if other.Live() && other.ServiceID == service.ID {
			own[other.NodeID]++
		}
	}
	constraints := constraint.Parse(service.Constraints)
	nodes := slices.DeleteFunc(w.sortedNodes(), func(node *Node) bool {
		available := node.State == fleet.NodeReady && node.Availability == fleet.Active
		return !available || used[node.ID]+task.Reserved["memory"] > node.Resources["memory"] || !constraints.Fits(&node.Node)
	})
	if len(nodes) == 0 {
		return false
	}
	node := slices.MinFunc(nodes, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(own[a.ID], own[b.ID]), cmp.Compare(all[a.ID], all[b.ID]))
	})
	task.NodeID, task.State, task.Err, task.Changed = node.ID, "accepted", "", w.engineNow()
	w.after(w.TaskStart, func() {
		if task.Live() && !node.Machine.DiskFull {
			task.State, task.Changed = fleet.TaskRunning, w.engineNow()
		}
	})
	return true
}
