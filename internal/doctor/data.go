package doctor

import (
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
)

// whyStateful says why replacing a service's tasks could lose data, or gives "" if it cannot.
// A task that moves leaves its volumes behind. One that stays still gets a new, empty volume for each VOLUME
// of its image, so a postgres with no mount at all starts again with no database.
func (s *Snapshot) whyStateful(service *fleet.Service) string {
	if service.Details.HasLocalData {
		return "it mounts volumes or folders, which a task leaves behind when it moves"
	}
	volumes, inspected := s.ImageVolumes[service.Details.Image]
	if !inspected {
		return "its image could not be inspected on this manager, and may declare a volume; pull it here and run doctor again"
	}
	if len(volumes) > 0 {
		return "its image declares a volume, which is empty in each new task: " + strings.Join(volumes, ", ")
	}
	return ""
}

func (s *Snapshot) mayBeStateful(service *fleet.Service) bool { return s.whyStateful(service) != "" }

// runningStateful picks the services that could lose data if they were restarted now.
func (s *Snapshot) runningStateful(services []*fleet.Service) []*fleet.Service {
	tasks := s.tasksByService()
	return where(services, func(service *fleet.Service) bool {
		return s.mayBeStateful(service) && slices.ContainsFunc(tasks[service.ID], isLive)
	})
}

// mayRunStatefulTask reports whether evicting a node's tasks could lose data.
func (s *Snapshot) mayRunStatefulTask(node *fleet.Node) bool {
	if s.Unread[Tasks] != nil || s.Unread[Services] != nil {
		return true
	}
	runs := map[string]bool{}
	for i := range s.Workload.Tasks {
		if task := &s.Workload.Tasks[i]; task.NodeID == node.ID && isLive(task) {
			runs[task.ServiceID] = true
		}
	}
	return slices.ContainsFunc(s.services(), func(service *fleet.Service) bool { return runs[service.ID] && s.mayBeStateful(service) })
}

// rollbackMayLoseData looks only at the tasks that the update has started, since a rollback replaces no others.
func (s *Snapshot) rollbackMayLoseData(service *fleet.Service, tasks []*fleet.Task) bool {
	if !s.mayBeStateful(service) {
		return false
	}
	if s.Unread[Tasks] != nil {
		return true
	}
	return slices.ContainsFunc(tasks, func(task *fleet.Task) bool {
		return task.State == fleet.TaskRunning && !task.Created.Before(service.UpdateStarted)
	})
}

// wouldStartEmpty reports whether a node, once it takes tasks, could be given a replica whose data is elsewhere.
// Besides the service in question, that can be one of any other that waits for a node.
func (s *Snapshot) wouldStartEmpty(node *fleet.Node, p *placement) bool {
	tasks := s.tasksByService()
	return slices.ContainsFunc(s.services(), func(service *fleet.Service) bool {
		if service.Global || !s.mayBeStateful(service) || !constraint.Parse(service.Constraints).Fits(node) {
			return false
		}
		replicas := groupBy(tasks[service.ID], func(task *fleet.Task) int { return task.Slot })
		inQuestion := service.ID == p.ID
		if inQuestion && len(replicas) == 0 { // the tasks of a removed node leave no trace
			return true
		}
		return slices.ContainsFunc(replicas, func(replica []*fleet.Task) bool {
			waits := inQuestion || slices.ContainsFunc(replica, func(task *fleet.Task) bool { return isLive(task) && !wasPlaced(task) })
			return waits && lastNodeOf(replica) != node.ID
		})
	})
}

// lastNodeOf gives the id of the node that was given the newest of the tasks, or "".
func lastNodeOf(tasks []*fleet.Task) string {
	placed := where(tasks, wasPlaced)
	if len(placed) == 0 {
		return ""
	}
	return slices.MaxFunc(placed, func(a, b *fleet.Task) int { return a.Created.Compare(b.Created) }).NodeID
}
