package sim

import (
	"context"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
)

// AddReplicated adds a service like AddService, whose replicas the world then keeps running as Swarm's scheduler does.
func (w *World) AddReplicated(name string, labels map[string]string, constraints []string, on ...*Node) (id string) {
	id = w.AddService(name, constraints, on...)
	w.Do(func() {
		if w.replicas == nil {
			w.replicas = map[string]int{}
		}
		w.replicas[id], w.service(id).Labels = len(on), labels
	})
	return id
}

// Serving counts the replicas of a service that run, and have not been told to stop. Call it inside Do.
func (w *World) Serving(serviceID string) (count int) {
	for _, task := range w.Tasks {
		if task.ServiceID == serviceID && task.State == fleet.TaskRunning && !task.Desired.Finished() {
			count++
		}
	}
	return count
}

func (w *World) stopTask(task *fleet.Task) {
	task.Desired = fleet.TaskShutdown
	w.after(w.TaskStop, func() {
		task.State, task.Changed = fleet.TaskShutdown, w.engineNow()
		w.scheduleSized()
	})
}

// schedule replaces the replicas that were stopped or whose node is Down, and places those that are pending.
func (w *World) schedule() {
	w.scheduleSized()
	for i := range w.Services {
		service := &w.Services[i]
		for slot := 1; slot <= w.replicas[service.ID]; slot++ {
			switch task := w.wantedTask(service, slot); {
			case task == nil:
				w.place(service, w.newReplica(service, slot))
			case task.State == fleet.TaskPending:
				w.place(service, task)
			case w.nodes[task.NodeID].State == fleet.NodeDown:
				task.Desired = fleet.TaskShutdown
				w.place(service, w.newReplica(service, slot))
			}
		}
	}
}

func (w *World) wantedTask(service *fleet.Service, slot int) *fleet.Task {
	for _, task := range slices.Backward(w.Tasks) {
		if task.ServiceID == service.ID && task.Slot == slot && !task.Desired.Finished() {
			return task
		}
	}
	return nil
}

func (w *World) newReplica(service *fleet.Service, slot int) *fleet.Task {
	task := w.addTask(&fleet.Task{ServiceID: service.ID, Slot: slot, Forced: service.Forced, Err: "no suitable node"})
	task.State = fleet.TaskPending
	return task
}

// place takes the first node that fits, even one that is about to leave. Once the task runs, it replaces any older one of its slot.
func (w *World) place(service *fleet.Service, task *fleet.Task) {
	nodes, constraints := w.sortedNodes(), constraint.Parse(service.Constraints)
	at := slices.IndexFunc(nodes, func(node *Node) bool {
		return node.State == fleet.NodeReady && node.Availability == fleet.Active && constraints.Fits(&node.Node)
	})
	if at < 0 {
		return
	}
	task.NodeID, task.State, task.Err = nodes[at].ID, "starting", ""
	w.after(w.TaskStop+w.TaskStart, func() {
		if task.Desired.Finished() {
			return
		}
		task.State, task.Changed = fleet.TaskRunning, w.engineNow()
		for _, old := range w.Tasks {
			sameReplica := old.ServiceID == task.ServiceID && old.Slot == task.Slot
			if sameReplica && old != task && !old.Desired.Finished() {
				w.stopTask(old)
				w.service(task.ServiceID).Update = fleet.UpdateCompleted
			}
		}
	})
}

// ForceUpdate replaces all of a service's replicas, each new one starting before the old one stops.
func (l *Link) ForceUpdate(ctx context.Context, id string, version uint64) error {
	return l.call(Call{Context: ctx, Name: "ForceUpdate", Write: true, About: id}, func(w *World) error {
		service := w.service(id)
		if service == nil || service.Version != version {
			return fleet.ErrConflict
		}
		l.announce(Write{Call: "ForceUpdate", Service: service})
		service.Forced++
		service.Version, service.Update, service.UpdateStarted = w.next(), fleet.Updating, w.engineNow()
		for slot := 1; slot <= w.replicas[id]; slot++ {
			w.place(service, w.newReplica(service, slot))
		}
		return nil
	})
}

// Volumes lists the cluster volumes.
func (l *Link) Volumes(ctx context.Context) (volumes []fleet.Volume, err error) {
	err = l.call(Call{Context: ctx, Name: "Volumes"}, func(w *World) error {
		volumes = slices.Clone(w.Volumes)
		return nil
	})
	return volumes, err
}
