package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
	"github.com/nodekeeper/nodekeeper/policy"
)

// surgeTime is how long a replacement's new nodes may warm up beside the old ones, whose drain then spreads the tasks.
const surgeTime = 5 * time.Minute

// crowded finds the services that a scale-out has left on half, or less, of the nodes that they could use. Swarm never moves a running task.
func crowded(s *Snapshot) []Finding {
	available := s.nodesWhere(func(v *policy.Verdict) bool {
		return v.Node.State == fleet.NodeReady && takesTasks(v.Node) && !isLeaving(v)
	})
	tasks := s.tasksByService()
	var findings []Finding
	for _, service := range s.services() {
		running := where(tasks[service.ID], func(task *fleet.Task) bool { return task.State == fleet.TaskRunning && isLive(task) })
		isReplicated := !service.Job && !service.Global
		if !isReplicated || len(running) < 2 || !mayChange(service) {
			continue
		}
		hosts := map[string]bool{}
		var lastPlaced time.Time
		for _, task := range running {
			if hosts[task.NodeID] = true; task.Created.After(lastPlaced) {
				lastPlaced = task.Created
			}
		}
		// The scheduler has already passed over the older nodes, for reasons of its own.
		constraints := constraint.Parse(service.Constraints)
		newer := where(available, func(v *policy.Verdict) bool {
			return v.Node.Joined.After(lastPlaced) && !hosts[v.Node.ID] && constraints.Fits(v.Node)
		})
		if 2*len(hosts) > min(len(running), len(hosts)+len(newer)) {
			continue
		}
		finding := Finding{Severity: Warning, Subject: service.Name, Fix: s.showTasks(service)}
		if !slices.ContainsFunc(newer, func(v *policy.Verdict) bool { return s.Now.Sub(v.Node.Joined) >= surgeTime }) {
			finding.Severity = Info
		}
		finding.Detail = fmt.Sprintf("Its %d replicas run on only %d of the nodes that it fits, and Swarm moves none to the newer ones: %s.", len(running), len(hosts), names(newer))
		switch batch := service.Details.UpdateBatch; {
		case s.mayBeStateful(service):
			finding.Detail += " A forced update would spread them, but could lose data: " + s.whyStateful(service) + "."
		case batch == 0 || batch >= uint64(len(running)):
			finding.Detail += " A forced update would spread them, but its update policy restarts them all at once."
		default:
			finding.Detail += " The fix restarts them by the service's own update policy."
			finding.Fix = s.update(service, "--force")
		}
		findings = append(findings, finding)
	}
	return findings
}
