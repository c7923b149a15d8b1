package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Node is a node of the swarm, with what the swarm does not know of it.
type Node struct {
	fleet.Node
	Machine   *Machine
	DownSince time.Time // on the clouds' clock
	Removed   bool
	Wiped     bool // its machine has joined afresh

	blocked bool // it is Down only because its promotion hangs
}

var nodeResources = fleet.Resources{"memory": 8 << 30}

// Join adds a Ready worker that runs on the machine.
func (w *World) Join(m *Machine) *Node {
	node := &Node{Machine: m}
	w.Do(func() {
		node.Node = fleet.Node{
			Spec: fleet.Spec{Role: fleet.Worker, Availability: fleet.Active},
			ID:   w.newID(), Hostname: m.Hostname, State: fleet.NodeReady, Joined: w.engineNow(), Addr: m.Addr, OS: "linux", Arch: "x86_64",
			Resources: nodeResources,
		}
		w.nodes[node.ID] = node
		w.touch(node)
		w.schedule()
	})
	return node
}

// Promote makes a node a manager.
func (w *World) Promote(node *Node) {
	w.Do(func() { w.seat(node) })
}

func (w *World) seat(node *Node) {
	node.Role, node.Raft, node.RaftAddr = fleet.Manager, fleet.RaftReachable, node.Machine.Addr
	w.seats = append(w.seats, node)
	w.touch(node)
}

// SetState has the swarm notice a change in a node's heartbeat.
func (w *World) SetState(node *Node, state fleet.NodeState) {
	w.Do(func() {
		if node.State == state {
			return
		}
		node.State = state
		if state == fleet.NodeDown {
			node.DownSince = w.now()
		}
		if node.InRaft() && state != fleet.NodeUnknown {
			node.Raft = map[fleet.NodeState]fleet.RaftState{fleet.NodeReady: fleet.RaftReachable, fleet.NodeDown: fleet.RaftUnreachable}[state]
		}
		w.touch(node)
		w.ensureLeader()
		w.schedule()
	})
}

// Kill destroys a node's machine, and has the swarm notice at once.
func (w *World) Kill(node *Node) {
	w.Destroy(node.Machine, CauseScaleIn)
	w.SetState(node, fleet.NodeDown)
}

// Edit changes a node's spec as an operator would.
func (w *World) Edit(node *Node, change func(fleet.Spec) fleet.Spec) {
	w.Do(func() {
		node.Spec = change(node.Spec)
		w.touch(node)
		w.schedule()
	})
}

// Elect has a new leader take over: every node is written to, and those that are not Down turn Unknown.
func (w *World) Elect() {
	w.Do(func() {
		for _, node := range w.sortedNodes() {
			if node.State == fleet.NodeReady {
				node.State = fleet.NodeUnknown
			}
			w.touch(node)
		}
	})
}

// Nodes lists the nodes that are in the swarm.
func (w *World) Nodes() (nodes []*Node) {
	w.Do(func() { nodes = w.sortedNodes() })
	return nodes
}

// Look gives a copy of a node as it is now.
func (w *World) Look(node *Node) (copied Node) {
	w.Do(func() { copied = *node })
	return copied
}

func (w *World) sortedNodes() []*Node {
	return slices.SortedFunc(maps.Values(w.nodes), func(a, b *Node) int { return cmp.Compare(a.ID, b.ID) })
}

func (w *World) touch(node *Node) {
	node.Version, node.Updated = w.next(), w.engineNow()
	w.notify("")
}

func (w *World) ensureLeader() {
	for _, node := range w.seats {
		node.Leader = node.Leader && node.Raft == fleet.RaftReachable
	}
	if slices.ContainsFunc(w.seats, func(n *Node) bool { return n.Leader }) {
		return
	}
	if at := slices.IndexFunc(w.seats, func(n *Node) bool { return n.Raft == fleet.RaftReachable }); at >= 0 {
		w.seats[at].Leader = true
	}
}

// AddService adds a service with one running task on each of the nodes, and gives its id.
func (w *World) AddService(name string, constraints []string, on ...*Node) (id string) {
	w.Do(func() {
		id = w.newID()
		w.Services = append(w.Services, fleet.Service{ID: id, Name: name, Version: w.next(), Constraints: constraints})
		for i, node := range on {
			w.addTask(&fleet.Task{NodeID: node.ID, ServiceID: id, Slot: i + 1})
		}
	})
	return id
}

// FinishJobs gives the node a task that reserves half of its memory, beside finished jobs that each did too.
func (w *World) FinishJobs(node *Node) {
	service := w.AddService("jobs", nil)
	w.Do(func() {
		for i := range 3 {
			task := w.addTask(&fleet.Task{NodeID: node.ID, ServiceID: service, Reserved: fleet.Resources{"memory": node.Resources["memory"] / 2}})
			if i > 0 {
				task.State, task.Desired = "complete", "complete"
			}
		}
	})
}

// StallUpdate starts an update of a service to these constraints, whose first new task stays pending.
func (w *World) StallUpdate(serviceID string, constraints []string) {
	w.Do(func() {
		service := w.service(serviceID)
		service.Constraints, service.Version, service.HasPrevious = constraints, w.next(), true
		service.Update, service.UpdateStarted = fleet.Updating, w.engineNow()
		pending := w.addTask(&fleet.Task{ServiceID: serviceID, Err: "no suitable node (scheduling constraints not satisfied)"})
		pending.State = fleet.TaskPending
		w.notify("")
	})
}

func (w *World) service(id string) *fleet.Service {
	if at := slices.IndexFunc(w.Services, func(s fleet.Service) bool { return s.ID == id }); at >= 0 {
		return &w.Services[at]
	}
	return nil
}

// Attach connects a plain container on the node to an overlay network, which it creates if need be.
func (w *World) Attach(node *Node, network string) {
	w.Do(func() {
		if !slices.ContainsFunc(w.Networks, func(n fleet.Network) bool { return n.ID == network }) {
			w.Networks = append(w.Networks, fleet.Network{ID: network, Name: network})
		}
		w.addTask(&fleet.Task{NodeID: node.ID, Addresses: []fleet.NetworkAddress{{NetworkID: network, Addr: address(0, len(w.Tasks))}}})
	})
}

// RemoveNetwork fails, as `docker network rm` does, while a task holds the network.
func (w *World) RemoveNetwork(network string) (err error) {
	w.Do(func() {
		for _, task := range w.Tasks {
			if slices.ContainsFunc(task.Addresses, func(a fleet.NetworkAddress) bool { return a.NetworkID == network }) {
				err = fmt.Errorf("network %s is in use by task %s", network, task.ID)
				return
			}
		}
		w.Networks = slices.DeleteFunc(w.Networks, func(n fleet.Network) bool { return n.ID == network })
	})
	return err
}

func (w *World) addTask(task *fleet.Task) *fleet.Task {
	task.ID, task.State, task.Desired = w.newID(), fleet.TaskRunning, fleet.TaskRunning
	task.Created, task.Changed = w.engineNow(), w.engineNow()
	w.Tasks = append(w.Tasks, task)
	return task
}
