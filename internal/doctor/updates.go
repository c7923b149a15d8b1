package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/rollout"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// stuckAfter is how long a task of an update may wait.
const stuckAfter = time.Minute

func stuckUpdates(s *Snapshot) []Finding {
	var findings []Finding
	nodes := make([]fleet.Node, len(s.Plan.Verdicts))
	for i := range nodes {
		nodes[i] = *s.Plan.Verdicts[i].Node
	}
	tasks := s.tasksByService()
	for _, stall := range rollout.Stalls(&s.Workload, nodes) {
		if s.Now.Sub(stall.Since) > stuckAfter {
			findings = append(findings, s.stalled(stall, tasks[stall.Service.ID]))
		}
	}
	for _, service := range s.services() {
		if isPaused(service) {
			findings = append(findings, s.pausedUpdate(service, tasks[service.ID]))
		}
		if _, err := rollout.UpdateTimeout(service, 0); err != nil {
			finding := Finding{
				Severity: Warning, Subject: service.Name, Detail: "Its updates are never rolled back, because of its " + err.Error() + ".",
				Fix: s.update(service, "--label-add", fleet.LabelUpdateTimeout+"=10m"),
			}
			if !mayChange(service) {
				finding.Detail += " Fix it once this update is over: a change now would replace the spec to roll back to."
			}
			findings = append(findings, finding)
		}
	}
	return findings
}

func updateOrRollback(service *fleet.Service) string {
	if service.Update == fleet.RollingBack || service.Update == fleet.RollbackPaused {
		return "rollback"
	}
	return "update"
}

func (s *Snapshot) stalled(stall rollout.Stall, tasks []*fleet.Task) Finding {
	state, cause := fleet.TaskPending, "The scheduler says: "+cmp.Or(stall.Why, "nothing")
	if stall.LacksAddress {
		state, cause = fleet.TaskNew, stall.Why
	}
	fix, caution := s.endUpdate(stall.Service, tasks)
	return Finding{
		Severity: Error, Subject: stall.Service.Name, Fix: fix,
		Detail: fmt.Sprintf("Its %s has had a task %s for %s, and Swarm sets it no time-out. %s.",
			updateOrRollback(stall.Service), state, text.RoughDuration(s.Now.Sub(stall.Since)), cause) + caution,
	}
}

// endUpdate gives the rollback, or else a command that only looks, and what to check before rolling back by hand.
func (s *Snapshot) endUpdate(service *fleet.Service, tasks []*fleet.Task) (fix, caution string) {
	if rollback := s.rollback(service, tasks); rollback != "" {
		return rollback, ""
	}
	if !canRollBack(service) {
		return s.showTasks(service), ""
	}
	return s.showTasks(service), " A rollback would replace the tasks that already run the new spec, so first check what data they hold: " + s.whyStateful(service) + "."
}

// pausedUpdate offers a rollback only while the service is short of tasks. One that recovered may have run on its new spec for weeks.
func (s *Snapshot) pausedUpdate(service *fleet.Service, tasks []*fleet.Task) Finding {
	finding := Finding{
		Severity: Warning, Subject: service.Name, Fix: s.showTasks(service),
		Detail: "Its " + updateOrRollback(service) + " is paused, because a task failed, so its tasks may run different specs.",
	}
	failed := where(tasks, func(task *fleet.Task) bool {
		return task.State.Finished() && task.Err != "" && !task.Created.Before(service.UpdateStarted)
	})
	if len(failed) > 0 {
		latest := slices.MaxFunc(failed, func(a, b *fleet.Task) int { return a.Changed.Compare(b.Changed) })
		finding.Detail += " The last error: " + strings.TrimSuffix(latest.Err, ".") + "."
	}
	runs := func(task *fleet.Task) bool { return task.State == fleet.TaskRunning && task.Desired.Wanted() }
	short := slices.ContainsFunc(tasks, func(task *fleet.Task) bool { return task.Desired.Wanted() && !runs(task) })
	// Between two attempts, or once Swarm has given up, a failed replica has no task that is meant to run.
	replicaIsOut := slices.ContainsFunc(failed, func(lost *fleet.Task) bool {
		return lost.Slot != 0 && !slices.ContainsFunc(tasks, func(task *fleet.Task) bool { return task.Slot == lost.Slot && runs(task) })
	})
	if short || replicaIsOut {
		fix, caution := s.endUpdate(service, tasks)
		finding.Severity = Error
		finding.Fix = fix
		finding.Detail += caution
	}
	return finding
}
