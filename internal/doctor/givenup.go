package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
	"github.com/nodekeeper/nodekeeper/policy"
)

// givenUp finds the replicas that Swarm will not replace, because their restart policy is used up.
// It orders a replacement in the same write that ends a task, so a replica with no wanted task gets none later.
func givenUp(s *Snapshot) []Finding {
	nodes, tasks := s.nodesByID(), s.tasksByService()
	var findings []Finding
	for _, service := range s.services() {
		if service.Dormant || !mayChange(service) { // an update is stuckUpdates' to judge
			continue
		}
		if lost := lostReplicas(service, tasks[service.ID], nodes); len(lost) > 0 {
			findings = append(findings, s.describeLost(service, lost))
		}
	}
	return findings
}

// replica is a slot of a replicated service, or a global service's place on a node.
type replica struct {
	slot   int
	nodeID string
}

func replicaOf(task *fleet.Task) replica {
	if task.Slot != 0 {
		return replica{slot: task.Slot}
	}
	return replica{nodeID: task.NodeID}
}

// lostReplicas gives the last task of each replica that should run and has no task that is meant to.
func lostReplicas(service *fleet.Service, tasks []*fleet.Task, nodes map[string]*policy.Verdict) []*fleet.Task {
	var lost []*fleet.Task
	accountedFor := 0
	for _, attempts := range groupBy(tasks, replicaOf) {
		last := slices.MaxFunc(attempts, func(a, b *fleet.Task) int { return a.Created.Compare(b.Created) })
		endedAsMeant := last.State == "complete" && !service.Details.RestartsAlways
		switch {
		case endedAsMeant, slices.ContainsFunc(attempts, func(task *fleet.Task) bool { return task.Desired.Wanted() }):
			accountedFor++
		case last.Desired == "remove": // the service was scaled down
		case !service.Global || belongsOn(service, last, nodes[last.NodeID]):
			lost = append(lost, last)
		}
	}
	if service.Global {
		return lost
	}
	// Old slots stay in the task history, so only as many count as the service is short of.
	return lost[:min(len(lost), max(service.Details.Slots-accountedFor, 0))]
}

// belongsOn reports whether a global service's task failed on a node where the service should run.
func belongsOn(service *fleet.Service, last *fleet.Task, v *policy.Verdict) bool {
	if v == nil || last.State == fleet.TaskShutdown {
		return false
	}
	available := v.Node.State == fleet.NodeReady && v.Node.Availability == fleet.Active
	return available && constraint.Parse(service.Constraints).Fits(v.Node)
}

func (s *Snapshot) describeLost(service *fleet.Service, lost []*fleet.Task) Finding {
	detail := fmt.Sprintf("Replicas that Swarm has given up on, since their restart policy allows no more attempts: %d."+
		" The loss of a node counts as an attempt, and `docker service ls` may still count its task.", len(lost))
	if last := lost[len(lost)-1]; last.Err != "" {
		detail += " The last error: " + strings.TrimSuffix(last.Err, ".") + "."
	}
	if s.mayBeStateful(service) {
		detail += " A forced update would start them again, but could lose data: " + s.whyStateful(service) + "."
	} else {
		detail += " `docker service update --force " + service.Name + "` starts them again, and restarts the others too."
	}
	return Finding{Severity: Error, Subject: service.Name, Detail: detail, Fix: s.showTasks(service)}
}
