package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Pending is the tasks of one service that wait for a node.
type Pending struct {
	Service   string    `json:"service"`
	ServiceID string    `json:"id"`
	Tasks     int       `json:"tasks"`
	Since     time.Time `json:"since"` // when the oldest was created
	// Lacks is empty if a node seems to have room, as it does in the moment before Swarm places a task.
	Lacks  string `json:"lacks"`
	Remedy string `json:"remedy,omitempty"` // what is being done about it
	// MachinesCome says that machines are on their way for all of its tasks.
	MachinesCome bool `json:"-"`
}

func (p Pending) String() string {
	sentence := count(p.Tasks, "task") + " of " + p.Service
	if p.Lacks != "" {
		sentence += ", for lack of " + p.Lacks
	}
	if p.Remedy != "" {
		sentence += "; " + p.Remedy
	}
	return sentence
}

// Pending lists the services whose tasks wait for a node, by name.
func (s *Swarm) Pending() (all []Pending) {
	for _, of := range s.byName(s.pending) {
		pending := Pending{Service: of.Name, ServiceID: of.ID}
		for _, task := range s.tasksOf[of.ID] {
			if !task.AwaitsNode() {
				continue
			}
			// Any update of a node resets a pending task's own timestamp.
			if pending.Tasks++; pending.Tasks == 1 || task.Created.Before(pending.Since) {
				pending.Since = task.Created
			}
		}
		if pending.Tasks > 0 {
			pending.Lacks = s.lacks(of, s.hosts)
			all = append(all, pending)
		}
	}
	return all
}

// lacks says why none of the hosts can take a service's task, with the commonest cause first. It gives "" if one can.
func (s *Swarm) lacks(of *service, hosts []*host) string {
	if len(hosts) == 0 {
		return "an active node"
	}
	nodes := map[string]int{}
	for _, h := range hosts {
		cause := s.lackOn(of, h)
		if cause == "" {
			return ""
		}
		nodes[cause]++
	}
	causes := slices.SortedFunc(maps.Keys(nodes), func(a, b string) int { return cmp.Or(cmp.Compare(nodes[b], nodes[a]), cmp.Compare(a, b)) })
	for i, cause := range causes {
		causes[i] = fmt.Sprintf("%s on %s", cause, count(nodes[cause], "node"))
	}
	return strings.Join(causes, ", ")
}

// lackOn names a mismatch before a shortage, since more room would not help with that.
func (s *Swarm) lackOn(of *service, h *host) string {
	if mismatch := h.mismatch(of); mismatch != "" {
		return mismatch
	}
	for kind, amount := range of.needs {
		if h.free[kind] < amount {
			return s.kinds[kind]
		}
	}
	if port := h.portInUse(of); port != "" {
		return "the port " + port
	}
	if h.slots(of) == 0 {
		return "a place under its limit of replicas per node"
	}
	return ""
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Suits reports whether a service's task would fit on a new node like this one.
func (s *Swarm) Suits(serviceID string, like *fleet.Node) bool {
	return s.imagine(like).slots(s.services[serviceID]) > 0
}

// NodesWithRoom lists the nodes that could take one more task of a service.
func (s *Swarm) NodesWithRoom(serviceID string) (nodes []*fleet.Node) {
	for _, h := range s.hosts {
		if h.slots(s.services[serviceID]) > 0 {
			nodes = append(nodes, h.node)
		}
	}
	return nodes
}

// PendingThatSuits names a service that has a task with no room, which a new node like this one could take. It gives "" if there is none.
func (s *Swarm) PendingThatSuits(like *fleet.Node) string {
	for _, of := range s.byName(s.pending) {
		if s.Suits(of.ID, like) && len(s.NodesWithRoom(of.ID)) == 0 {
			return of.Name
		}
	}
	return ""
}
