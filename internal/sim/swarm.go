package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
)

// ErrCostsQuorum is the engine's refusal of a demotion.
var ErrCostsQuorum = errors.New("can't remove member from the raft: this would result in a loss of quorum")

// Engine says which manager the link goes through.
func (l *Link) Engine(ctx context.Context) (engine fleet.Engine, err error) {
	err = l.call(Call{Context: ctx, Name: "Engine"}, func(w *World) error {
		engine = fleet.Engine{NodeID: l.local.ID, Hostname: l.local.Hostname, Version: "simulated", Time: w.engineNow(), Autolock: w.Autolock}
		return nil
	})
	return engine, err
}

// Nodes lists every node.
func (l *Link) Nodes(ctx context.Context) (nodes []fleet.Node, err error) {
	err = l.call(Call{Context: ctx, Name: "Nodes"}, func(w *World) error {
		nodes = make([]fleet.Node, 0, len(w.nodes))
		for _, node := range w.nodes {
			nodes = append(nodes, w.shown(node))
		}
		return nil
	})
	return nodes, err
}

// Managers lists the members of raft.
func (l *Link) Managers(ctx context.Context) (managers []fleet.Node, err error) {
	err = l.call(Call{Context: ctx, Name: "Managers"}, func(w *World) error {
		for _, node := range w.seats {
			managers = append(managers, w.shown(node))
		}
		return nil
	})
	return managers, err
}

// shown is the node as the engine reports it. Raft probes an address, so a dead seat shows Reachable once another manager listens there.
func (w *World) shown(node *Node) fleet.Node {
	shown := node.Node
	if node.InRaft() && slices.ContainsFunc(w.seats, func(other *Node) bool { return other.RaftAddr == node.RaftAddr && other.Raft == fleet.RaftReachable }) {
		shown.Raft = fleet.RaftReachable
	}
	return shown
}

func (l *Link) onNode(call Call, work func(w *World, node *Node) error) error {
	return l.call(call, func(w *World) error {
		if node := w.nodes[call.About]; node != nil {
			return work(w, node)
		}
		return fleet.ErrNotFound
	})
}

// Node reads one node.
func (l *Link) Node(ctx context.Context, id string) (read fleet.Node, err error) {
	err = l.onNode(Call{Context: ctx, Name: "Node", About: id}, func(w *World, node *Node) error {
		read = w.shown(node)
		return nil
	})
	return read, err
}

// UpdateNode replaces a node's spec, with the refusals and side effects of a real manager.
func (l *Link) UpdateNode(ctx context.Context, id string, version uint64, spec fleet.Spec) error {
	return l.onNode(Call{Context: ctx, Name: "UpdateNode", Write: true, About: id}, func(w *World, node *Node) error {
		demoted := node.Role == fleet.Manager && spec.Role == fleet.Worker
		switch {
		case version != node.Version, demoted && !node.InRaft():
			return fleet.ErrConflict
		case demoted && 2*w.reachable(node) <= len(w.seats)-1:
			return ErrCostsQuorum
		}
		l.announce(Write{Call: "UpdateNode", Node: node, Spec: &spec})
		promoted := node.Role == fleet.Worker && spec.Role == fleet.Manager
		spec.Labels = maps.Clone(spec.Labels)
		node.Spec = spec
		w.touch(node)
		if demoted {
			w.after(w.RaftExit, func() { w.unseat(node) })
		}
		if promoted {
			w.after(w.RaftEntry, func() { w.seatIfReachable(node) })
		}
		w.recheckTasks(node, promoted)
		return nil
	})
}

// seatIfReachable ends a promotion. A node whose port is blocked goes Down, and joins raft once it is open.
func (w *World) seatIfReachable(node *Node) {
	switch m := node.Machine; {
	case node.Removed, node.Wiped, node.InRaft(), m.Gone:
	case m.Blocked, m.Power != Running, node.State == fleet.NodeDown && !node.blocked:
		if m.Blocked && node.State != fleet.NodeDown {
			node.State, node.DownSince, node.blocked = fleet.NodeDown, w.now(), true
			w.touch(node)
		}
		w.after(time.Minute, func() { w.seatIfReachable(node) })
	default:
		node.State, node.blocked = fleet.NodeReady, false
		w.seat(node)
	}
}

func (w *World) unseat(node *Node) {
	w.seats = slices.DeleteFunc(w.seats, func(seated *Node) bool { return seated == node })
	node.Raft, node.Leader = fleet.NotInRaft, false
	w.touch(node)
	w.ensureLeader()
}

func (w *World) recheckTasks(node *Node, promoted bool) {
	var reserved int64
	for _, task := range w.Tasks {
		if task.NodeID == node.ID && task.Desired != fleet.TaskShutdown {
			reserved += task.Reserved["memory"]
		}
	}
	for _, task := range w.Tasks {
		overbooked := task.Reserved["memory"] > 0 && reserved > node.Resources["memory"]
		switch {
		case task.NodeID != node.ID, task.Attachment(), task.Desired.Finished(), node.State == fleet.NodeDown:
		case node.Availability == fleet.Drained:
			w.stopTask(task)
		case node.Availability == fleet.Paused:
		case overbooked || !constraint.Parse(w.service(task.ServiceID).Constraints).Fits(&node.Node):
			task.State, task.Desired = "rejected", fleet.TaskShutdown
			if !promoted {
				w.Evictions++
			}
		}
	}
	w.schedule()
}

// RemoveNode refuses what a real manager refuses, and no more: an Unknown node goes, and so does a demoted one still in raft.
func (l *Link) RemoveNode(ctx context.Context, id string, force bool) error {
	return l.onNode(Call{Context: ctx, Name: "RemoveNode", Write: true, About: id}, func(w *World, node *Node) error {
		switch {
		case node.InRaft() && node.Role == fleet.Manager:
			return errors.New("the node is a member of the raft cluster. It must be demoted to worker before removal")
		case node.State == fleet.NodeReady && !force:
			return fleet.ErrNotDown
		}
		l.announce(Write{Call: "RemoveNode", Node: node, Force: force})
		node.Removed = true
		delete(w.nodes, id)
		w.Tasks = slices.DeleteFunc(w.Tasks, func(task *fleet.Task) bool { return task.NodeID == id })
		w.schedule()
		w.notify("")
		return nil
	})
}

// Services lists every service.
func (l *Link) Services(ctx context.Context) (services []fleet.Service, err error) {
	err = l.call(Call{Context: ctx, Name: "Services"}, func(w *World) error {
		services = slices.Clone(w.Services)
		return nil
	})
	return services, err
}

// Tasks lists the tasks that the filter chooses, and no others.
func (l *Link) Tasks(ctx context.Context, filter fleet.TaskFilter) (tasks []fleet.Task, err error) {
	err = l.call(Call{Context: ctx, Name: "Tasks"}, func(w *World) error {
		for _, task := range w.Tasks {
			if chooses(filter.IDs, task.ID) && chooses(filter.NodeIDs, task.NodeID) && chooses(filter.ServiceIDs, task.ServiceID) {
				tasks = append(tasks, *task)
			}
		}
		return nil
	})
	return tasks, err
}

func chooses(filter []string, id string) bool { return len(filter) == 0 || slices.Contains(filter, id) }

// Networks lists the overlay networks.
func (l *Link) Networks(ctx context.Context) (networks []fleet.Network, err error) {
	err = l.call(Call{Context: ctx, Name: "Networks"}, func(w *World) error {
		networks = slices.Clone(w.Networks)
		return nil
	})
	return networks, err
}

// Rotation gives nil, since the world never rotates its CA.
func (l *Link) Rotation(ctx context.Context) (*fleet.Rotation, error) {
	return nil, l.call(Call{Context: ctx, Name: "Rotation"}, func(*World) error { return nil })
}

// RollBack ends a service's update.
func (l *Link) RollBack(ctx context.Context, id string, version uint64) error {
	return l.call(Call{Context: ctx, Name: "RollBack", Write: true, About: id}, func(w *World) error {
		service := w.service(id)
		if service == nil || service.Version != version {
			return fleet.ErrConflict
		}
		l.announce(Write{Call: "RollBack"})
		service.Update, service.Version, service.Constraints = "rollback_completed", w.next(), nil
		w.Tasks = slices.DeleteFunc(w.Tasks, func(task *fleet.Task) bool { return task.ServiceID == id && task.State == fleet.TaskPending })
		return nil
	})
}

type watcher struct {
	configName string
	changed    func()
}

// Watch reports changes until the context ends. changed must not call the world.
func (l *Link) Watch(ctx context.Context, configName string, changed func()) error {
	me := &watcher{configName, changed}
	err := l.call(Call{Context: ctx, Name: "Watch"}, func(w *World) error {
		w.watchers[me] = true
		return nil
	})
	if err == nil {
		<-ctx.Done()
		err = ctx.Err()
	}
	l.world.Do(func() { delete(l.world.watchers, me) })
	return err
}

func (w *World) notify(configName string) {
	for watcher := range w.watchers {
		if configName == "" || configName == watcher.configName {
			watcher.changed()
		}
	}
}
