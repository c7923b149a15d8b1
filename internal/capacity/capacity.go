// Package capacity answers one question: given some nodes and their tasks, would more tasks fit?
// It does no I/O, and never goes by a task's error, which names only the first of its causes.
package capacity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
)

// Demand counts tasks that need a node, by the id of their service.
type Demand map[string]int

// Total counts the tasks of all services.
func (d Demand) Total() (total int) {
	for _, tasks := range d {
		total += tasks
	}
	return total
}

// Swarm is the nodes that take tasks, and the room that each has left.
type Swarm struct {
	hosts    []*host
	leaving  []*fleet.Node
	services map[string]*service
	globals  []*service
	kinds    []string // the kinds of resource that any service reserves, in the order of host.free

	tasksOn map[string][]*fleet.Task // by node id, past ones too
	tasksOf map[string][]*fleet.Task // by service id, likewise
	pending Demand
	serving map[string]int // by service id
}

type service struct {
	*fleet.Service
	constraints constraint.Set
	needs       []int64 // by kind
}

// New takes the nodes on which tasks may be placed, those whose tasks are about to need another, and all of the swarm's tasks.
func New(staying, leaving []*fleet.Node, workload *fleet.Workload) *Swarm {
	s := &Swarm{
		leaving:  leaving,
		services: make(map[string]*service, len(workload.Services)),
		kinds:    reservedKinds(workload.Services),
		tasksOn:  map[string][]*fleet.Task{},
		tasksOf:  map[string][]*fleet.Task{},
		pending:  Demand{},
		serving:  map[string]int{},
	}
	for i := range workload.Services {
		s.addService(&workload.Services[i])
	}
	for i := range workload.Tasks {
		s.addTask(&workload.Tasks[i])
	}
	for _, node := range staying {
		s.hosts = append(s.hosts, s.hostOf(node))
	}
	return s
}

func reservedKinds(services []fleet.Service) []string {
	kinds := map[string]bool{}
	for i := range services {
		for kind, amount := range services[i].Needs.Reserved {
			if amount > 0 {
				kinds[fleet.KindOf(kind)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(kinds))
}

func (s *Swarm) amounts(resources fleet.Resources) []int64 {
	amounts := make([]int64, len(s.kinds))
	for resource, amount := range resources {
		if at, reserved := slices.BinarySearch(s.kinds, fleet.KindOf(resource)); reserved {
			amounts[at] += amount
		}
	}
	return amounts
}

func (s *Swarm) addService(from *fleet.Service) {
	added := &service{Service: from, constraints: constraint.Parse(from.Constraints), needs: s.amounts(from.Needs.Reserved)}
	s.services[from.ID] = added
	if from.Global {
		s.globals = append(s.globals, added)
	}
}

func (s *Swarm) addTask(task *fleet.Task) {
	s.tasksOn[task.NodeID] = append(s.tasksOn[task.NodeID], task)
	if s.services[task.ServiceID] == nil {
		return
	}
	s.tasksOf[task.ServiceID] = append(s.tasksOf[task.ServiceID], task)
	if task.NodeID == "" && task.Live() {
		s.pending[task.ServiceID]++
	}
	if task.Serving() {
		s.serving[task.ServiceID]++
	}
}

// TasksOn gives a node's tasks and attachments, past ones too.
func (s *Swarm) TasksOn(node *fleet.Node) []*fleet.Task { return s.tasksOn[node.ID] }

// TasksOf gives a service's tasks, past ones too.
func (s *Swarm) TasksOf(serviceID string) []*fleet.Task { return s.tasksOf[serviceID] }

// Service gives nil for an attachment's, or for a service that has been removed.
func (s *Swarm) Service(id string) *fleet.Service {
	if found := s.services[id]; found != nil {
		return found.Service
	}
	return nil
}

// Whole reports whether a service runs all of its replicas. One that has been removed lacks none.
func (s *Swarm) Whole(serviceID string) bool {
	found := s.services[serviceID]
	return found == nil || s.serving[serviceID] >= found.Replicas
}

// Replicas counts the replicated tasks that are meant to run on a node. A drain moves those.
func (s *Swarm) Replicas(node *fleet.Node) Demand {
	replicas := Demand{}
	for _, task := range s.tasksOn[node.ID] {
		if of := s.services[task.ServiceID]; of != nil && of.Replicated() && task.Live() {
			replicas[of.ID]++
		}
	}
	return replicas
}

// byName gives the services of a demand in a fixed order.
func (s *Swarm) byName(demand Demand) []*service {
	services := make([]*service, 0, len(demand))
	for id, tasks := range demand {
		if tasks > 0 {
			services = append(services, s.services[id])
		}
	}
	slices.SortFunc(services, func(a, b *service) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return services
}
