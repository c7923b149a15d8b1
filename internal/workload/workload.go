// Package workload answers questions about the services and tasks of a swarm: what runs where, and what a change to a node would do to it.
// It does no I/O, and decides nothing.
package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
)

// ReplacementTime bounds the wait for a stopped task's replacement, which may have an image to pull or be broken.
const ReplacementTime = 15 * time.Second

// View is a workload, indexed. Nil stands for one that was not read.
type View struct {
	Services         map[string]*Service // by id
	AnyMovesByUpdate bool

	tasks    map[string][]*fleet.Task // service tasks, by node id
	starting map[replica]bool
	wanted   map[string]int // by service id: the tasks that are meant to run
	volumes  []fleet.Volume
	tasksOf  map[string]bool
}

type replica struct {
	service string
	slot    int
}

// Service is a service, with its constraints parsed.
type Service struct {
	*fleet.Service
	constraints constraint.Set
}

// Fits reports whether a node passes the service's constraints.
func (s *Service) Fits(node *fleet.Node) bool { return s.constraints.Fits(node) }

// NewView gives nil for nil.
func NewView(workload *fleet.Workload) *View {
	if workload == nil {
		return nil
	}
	view := &View{
		Services: map[string]*Service{},
		tasks:    map[string][]*fleet.Task{},
		starting: map[replica]bool{},
		wanted:   map[string]int{},
		volumes:  workload.Volumes,
		tasksOf:  workload.TasksOf,
	}
	for i := range workload.Services {
		service := &Service{&workload.Services[i], constraint.Parse(workload.Services[i].Constraints)}
		view.Services[service.ID] = service
		view.AnyMovesByUpdate = view.AnyMovesByUpdate || service.MovesByUpdate()
	}
	for i := range workload.Tasks {
		view.add(&workload.Tasks[i])
	}
	return view
}

func (w *View) add(task *fleet.Task) {
	if !task.Attachment() {
		w.tasks[task.NodeID] = append(w.tasks[task.NodeID], task)
	}
	if !isWanted(task) {
		return
	}
	w.wanted[task.ServiceID]++
	fitsNowhere := task.State == fleet.TaskPending && task.Err != ""
	if task.State != fleet.TaskRunning && task.Slot != 0 && !fitsNowhere {
		w.starting[replica{task.ServiceID, task.Slot}] = true
	}
}

func isWanted(task *fleet.Task) bool { return !task.State.Finished() && !task.Desired.Finished() }

func runs(task *fleet.Task) bool { return task.State == fleet.TaskRunning && !task.Desired.Finished() }

// HasTasksOf reports whether all of a node's tasks were read.
func (w *View) HasTasksOf(node *fleet.Node) bool {
	return w != nil && (w.tasksOf == nil || w.tasksOf[node.ID])
}

// Eviction says why writing a spec to an active node would kill a task, or gives "". On any update, even of a label,
// Swarm rejects the tasks that fail their service's current constraints, or whose reservations no longer fit.
// With firstLabels, a task that is there only because it was placed before the node had its labels does not count.
func (w *View) Eviction(node *fleet.Node, spec fleet.Spec, firstLabels bool) string {
	after := *node
	after.Spec = spec
	for _, task := range w.tasks[node.ID] {
		service, live := w.Services[task.ServiceID], task.Desired.Wanted() && !task.State.Finished()
		if !live || service == nil || service.Fits(&after) {
			continue
		}
		if !firstLabels || !service.Fits(node) {
			return fmt.Sprintf("a write would evict its task of service %s, whose constraints it fails", service.Name)
		}
	}
	if capacity.Overbooked(node, w.tasks[node.ID]) != nil {
		return "a write would evict a task, since its tasks reserve more than it has; Swarm counts finished jobs too, so remove those"
	}
	return ""
}

// LeftOn lists what is left on a drained node: service tasks that have not stopped, or whose replacements are just starting;
// jobs, which a drain does not stop; and cluster volumes, which only the node itself can unpublish. Attachments never stop.
func (w *View) LeftOn(node *fleet.Node, now time.Time) (left []string) {
	moving := 0
	for _, task := range w.tasks[node.ID] {
		service := w.Services[task.ServiceID]
		beingReplaced := w.starting[replica{task.ServiceID, task.Slot}] && now.Sub(task.Changed) < ReplacementTime
		switch isJob := service != nil && service.Job; {
		case isJob && !task.State.Finished():
			left = append(left, "job "+service.Name+" to finish")
		case !task.State.Finished() || beingReplaced:
			moving++
		}
	}
	for _, volume := range w.volumes {
		if slices.Contains(volume.NodeIDs, node.ID) {
			left = append(left, "volume "+volume.Name+" to be unpublished")
		}
	}
	if moving > 0 {
		left = append(left, fmt.Sprintf("%d of its tasks to move", moving))
	}
	slices.Sort(left)
	return slices.Compact(left)
}

// Replicas is a replicated service, with the part of it that runs on one node.
type Replicas struct {
	*Service
	Running int
	Wanted  int  // on any node, or on none yet; not those that are only starting on this one
	Updated bool // an update has been forced since the oldest of them was created
}

// ReplicasOn lists the replicated services that run on a node, by name.
func (w *View) ReplicasOn(node *fleet.Node) []Replicas {
	byID, starting := map[string]Replicas{}, map[string]int{}
	for _, task := range w.tasks[node.ID] {
		switch service := w.Services[task.ServiceID]; {
		case service == nil || service.Global || service.Job:
		case runs(task):
			here := byID[service.ID]
			byID[service.ID] = Replicas{Service: service, Running: here.Running + 1, Updated: here.Updated || task.Forced != service.Forced}
		case isWanted(task):
			starting[service.ID]++
		}
	}
	services := slices.SortedFunc(maps.Values(byID), func(a, b Replicas) int { return strings.Compare(a.Name, b.Name) })
	for i := range services {
		services[i].Wanted = w.wanted[services[i].ID] - starting[services[i].ID]
	}
	return services
}

// CountRunning adds a node's running tasks to the counts, which are by service id.
func (w *View) CountRunning(node *fleet.Node, counts map[string]int) {
	for _, task := range w.tasks[node.ID] {
		if runs(task) {
			counts[task.ServiceID]++
		}
	}
}

// Stranded gives, by the id of each going node, the names of the services that it fits and no staying node does.
func (w *View) Stranded(going, staying []*fleet.Node) map[string][]string {
	stranded := map[string][]string{}
	for _, service := range w.Services {
		if service.Dormant || len(service.constraints) == 0 || slices.ContainsFunc(staying, service.Fits) {
			continue
		}
		for _, node := range going {
			if service.Fits(node) {
				stranded[node.ID] = append(stranded[node.ID], service.Name)
			}
		}
	}
	for _, names := range stranded {
		slices.Sort(names)
	}
	return stranded
}

// FitsOther reports whether a service fits any of the nodes but one.
func (s *Service) FitsOther(nodes []*fleet.Node, except *fleet.Node) bool {
	return slices.ContainsFunc(nodes, func(node *fleet.Node) bool { return node != except && s.Fits(node) })
}

// StrandedByPromotion names the services that need a worker, and fit none of the staying nodes but this one.
func (w *View) StrandedByPromotion(node *fleet.Node, staying []*fleet.Node) (names []string) {
	promoted := *node
	promoted.Role = fleet.Manager
	for _, service := range w.Services {
		needsNode := !service.Global && !service.Dormant
		losesNode := node.Availability == fleet.Active && service.Fits(node) && !service.Fits(&promoted)
		if needsNode && losesNode && !service.FitsOther(staying, node) {
			names = append(names, service.Name)
		}
	}
	slices.Sort(names)
	return names
}
