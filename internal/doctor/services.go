package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
	"github.com/nodekeeper/nodekeeper/policy"
)

// placingTime is how long any task may wait while another makes room for it.
const placingTime = 10 * time.Second

// takesTasks counts an Unknown node in, since an election makes every node Unknown for a moment.
func takesTasks(node *fleet.Node) bool {
	return node.State != fleet.NodeDown && node.Availability == fleet.Active
}

// placement is a service, with what its findings rest on.
type placement struct {
	*fleet.Service
	constraints constraint.Set
	tasks       []*fleet.Task
}

func unschedulable(s *Snapshot) []Finding {
	available, tasks := s.nodesWhere(func(v *policy.Verdict) bool { return takesTasks(v.Node) }), s.tasksByService()
	var findings []Finding
	for _, service := range s.services() {
		p := &placement{service, constraint.Parse(service.Constraints), tasks[service.ID]}
		needsNode := !service.Dormant || slices.ContainsFunc(p.tasks, s.waitsForNode)
		// A global job gets a task for each node that fits. With none, it ends at once, as if it had worked.
		neverRan := service.Details.GlobalJob && len(p.tasks) == 0
		var detail, fix string
		first, second, contradictory := p.constraints.Contradiction()
		switch {
		case contradictory:
			detail = fmt.Sprintf("Its constraints %s and %s contradict each other, so no node can ever fit.", first, second)
			fix = s.endContradiction(p, first, second)
		case !needsNode && !neverRan, s.machinesComeFor(service):
		case !slices.ContainsFunc(available, func(v *policy.Verdict) bool { return p.constraints.Fits(v.Node) }):
			detail, fix = s.fitsNoNode(p, available)
		case !isUpdating(service): // those are stuckUpdates' to judge
			detail, fix = s.schedulersReason(p), s.showTasks(service)
		}
		if detail == "" {
			continue
		}
		severity := Error
		if !needsNode {
			severity = Warning
		}
		findings = append(findings, Finding{Severity: severity, Subject: service.Name, Detail: detail, Fix: fix})
	}
	return findings
}

func (s *Snapshot) waitsForNode(task *fleet.Task) bool {
	return task.State == fleet.TaskPending && task.Desired.Wanted() && s.Now.Sub(task.Created) > placingTime
}

func isUpdating(service *fleet.Service) bool {
	return service.Update == fleet.Updating || service.Update == fleet.RollingBack
}

func isPaused(service *fleet.Service) bool {
	return service.Update == fleet.UpdatePaused || service.Update == fleet.RollbackPaused
}

// mayChange is false during an update. A change would resume a paused one, and replace the spec to roll back to.
func mayChange(service *fleet.Service) bool { return !isUpdating(service) && !isPaused(service) }

func canRollBack(service *fleet.Service) bool {
	unfinished := service.Update == fleet.Updating || service.Update == fleet.UpdatePaused
	return unfinished && service.HasPrevious
}

// rollback is the command that ends a service's update, or "" if it is not in one that can safely be rolled back.
// It checks that the service has not changed since, because a second rollback would bring the broken spec back.
func (s *Snapshot) rollback(service *fleet.Service, tasks []*fleet.Task) string {
	if !canRollBack(service) || s.rollbackMayLoseData(service, tasks) {
		return ""
	}
	return s.docker("service", "inspect", "-f", "{{.Version.Index}}", service.Name) + fmt.Sprintf(" | grep -qx %d && ", service.Version) +
		s.docker("service", "rollback", "--detach", service.Name)
}

func (s *Snapshot) showTasks(service *fleet.Service) string {
	return s.docker("service", "ps", "--no-trunc", service.Name)
}

// update is a command that changes a service, or only looks at one that may not be changed.
func (s *Snapshot) update(service *fleet.Service, flags ...string) string {
	if !mayChange(service) {
		return s.showTasks(service)
	}
	return s.docker(slices.Concat([]string{"service", "update", "--detach"}, flags, []string{service.Name})...)
}

func (s *Snapshot) fitsNoNode(p *placement, available []*policy.Verdict) (detail, fix string) {
	detail, fix = "No node is both Ready and active.", s.docker("node", "ls")
	left := available
	for i := 0; i < len(p.constraints) && len(left) > 0; i++ {
		excluding, before := &p.constraints[i], len(left)
		if left = where(left, func(v *policy.Verdict) bool { return excluding.Fits(v.Node) }); len(left) == 0 {
			var why string
			fix, why = s.undoConstraint(p, excluding)
			detail = fmt.Sprintf("Its constraint %s excludes the last of the available nodes (%d).%s", excluding.Text, before, why)
		}
	}
	fitting := s.nodesWhere(func(v *policy.Verdict) bool { return p.constraints.Fits(v.Node) })
	down, resting := where(fitting, isDown), slices.DeleteFunc(fitting, isDown)
	if len(down) > 0 {
		detail, fix = detail+" Would fit, but Down: "+names(down)+".", cmp.Or(s.rollback(p.Service, p.tasks), s.lookInto(down[0].Node))
	}
	// While a node that may hold the service's data can come back, no other is offered.
	awaitsNode := slices.ContainsFunc(down, func(v *policy.Verdict) bool { return !isDead(v) })
	if len(resting) > 0 {
		detail, fix = detail+" Would fit, but drained or paused: "+names(resting)+".", s.activateOneOf(resting, p)
	} else if command, why := s.restoreLabels(p, available); command != "" && !awaitsNode {
		detail, fix = detail+why, command
	}
	return detail, fix
}

// activateOneOf gives the command that makes one of the nodes active, or only looks at one where that could do harm.
func (s *Snapshot) activateOneOf(resting []*policy.Verdict, p *placement) string {
	for _, v := range resting[:min(len(resting), mostNamed)] {
		active := *v.Node
		active.Availability = fleet.Active
		drainedOnPurpose := hasNotice(v) || v.Node.Labels[fleet.LabelOp] != ""
		if !drainedOnPurpose && !s.wouldStartEmpty(&active, p) && !s.wouldEvict(&active) {
			return s.docker("node", "update", "--availability", "active", active.ID)
		}
	}
	return s.lookInto(resting[0].Node)
}

// wouldEvict reports whether writing a node as it is given here could cost a task, since Swarm then checks them all again.
func (s *Snapshot) wouldEvict(node *fleet.Node) bool {
	var tasks []*fleet.Task
	running := map[string]bool{}
	for i := range s.Workload.Tasks {
		if task := &s.Workload.Tasks[i]; task.NodeID == node.ID {
			tasks = append(tasks, task)
			running[task.ServiceID] = running[task.ServiceID] || isLive(task)
		}
	}
	misplaced := slices.ContainsFunc(s.services(), func(service *fleet.Service) bool {
		return running[service.ID] && !constraint.Parse(service.Constraints).Fits(node)
	})
	unknown := s.Unread[Tasks] != nil || s.Unread[Services] != nil
	return unknown || misplaced || capacity.Overbooked(node, tasks) != nil
}

func isLive(task *fleet.Task) bool { return task.Desired.Wanted() && !task.State.Finished() }

// schedulersReason covers what the constraints do not explain: resources, ports, platforms and the like.
// No change is offered. Fewer replicas or smaller reservations would hide the shortage, and outlast it.
func (s *Snapshot) schedulersReason(p *placement) string {
	for _, task := range p.tasks {
		if s.waitsForNode(task) && task.Err != "" {
			return "A task fits no node. The scheduler says: " + task.Err + ". Add a node that has room for it, or ask for less."
		}
	}
	return ""
}
