package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// stuckAfter is how long a task of an update may be pending.
	stuckAfter = time.Minute
	// placingTime is how long any task may be pending while another makes room for it.
	placingTime = 10 * time.Second
)

// takesTasks counts an Unknown node in, since an election makes every node Unknown for a moment.
func takesTasks(node *fleet.Node) bool {
	return node.State != fleet.NodeDown && node.Availability == fleet.Active
}

func unschedulable(s *Snapshot) []Finding {
	available := s.nodesWhere(func(v *policy.Verdict) bool { return takesTasks(v.Node) })
	tasks := map[string][]*fleet.Task{}
	for i := range s.Workload.Tasks {
		if task := &s.Workload.Tasks[i]; !task.Desired.Finished() {
			tasks[task.ServiceID] = append(tasks[task.ServiceID], task)
		}
	}
	var findings []Finding
	for i := range s.Workload.Services {
		service := &s.Workload.Services[i]
		constraints := constraint.Parse(service.Constraints)
		var detail, fix string
		first, second, contradictory := constraints.Contradiction()
		switch {
		case contradictory:
			detail = fmt.Sprintf("Its constraints %s and %s contradict each other, so no node can ever fit.", first, second)
			fix = s.dropConstraint(service, second)
		case service.Dormant:
		case !slices.ContainsFunc(available, func(v *policy.Verdict) bool { return constraints.Fits(v.Node) }):
			detail, fix = s.fitsNoNode(service, constraints, available)
		case service.Update != fleet.Updating && service.Update != fleet.RollingBack: // those are stuckUpdates' to judge
			detail, fix = s.schedulersReason(service, tasks[service.ID])
		}
		if detail == "" {
			continue
		}
		severity := Error
		if service.Dormant {
			severity = Warning
		}
		findings = append(findings, Finding{Severity: severity, Subject: service.Name, Detail: detail, Fix: fix})
	}
	return findings
}

// rollback is the command that ends a service's update, or "" if it is not in one that can be rolled back.
// It checks that the service has not changed since, because a second rollback would bring the broken spec back.
func (s *Snapshot) rollback(service *fleet.Service) string {
	if service.Update != fleet.Updating || !service.HasPrevious {
		return ""
	}
	return s.docker("service", "inspect", "-f", "{{.Version.Index}}", service.Name) + fmt.Sprintf(" | grep -qx %d && ", service.Version) +
		s.docker("service", "rollback", "--detach", service.Name)
}

func (s *Snapshot) showTasks(service *fleet.Service) string {
	return s.docker("service", "ps", "--no-trunc", service.Name)
}

// change is a command that changes a service. Any change would resume an update that a failure has paused, so then it only looks.
func (s *Snapshot) change(service *fleet.Service, verb string, words ...string) string {
	if service.Update == fleet.UpdatePaused || service.Update == fleet.RollbackPaused {
		return s.showTasks(service)
	}
	return s.docker(append([]string{"service", verb, "--detach"}, words...)...)
}

func (s *Snapshot) dropConstraint(service *fleet.Service, text string) string {
	return cmp.Or(s.rollback(service), s.change(service, "update", "--constraint-rm", text, service.Name))
}

func (s *Snapshot) fitsNoNode(service *fleet.Service, constraints constraint.Set, available []*policy.Verdict) (detail, fix string) {
	detail, fix = "No node is both Ready and active.", s.docker("node", "ls")
	left := slices.Clone(available)
	for i := 0; i < len(constraints) && len(left) > 0; i++ {
		before := len(left)
		if left = slices.DeleteFunc(left, func(v *policy.Verdict) bool { return !constraints[i].Fits(v.Node) }); len(left) == 0 {
			detail = fmt.Sprintf("Its constraint %s excludes the last of the available nodes (%d).", constraints[i].Text, before)
			fix = s.dropConstraint(service, constraints[i].Text)
		}
	}
	fitting := s.nodesWhere(func(v *policy.Verdict) bool { return constraints.Fits(v.Node) })
	down := slices.DeleteFunc(slices.Clone(fitting), func(v *policy.Verdict) bool { return v.Node.State != fleet.NodeDown })
	resting := slices.DeleteFunc(fitting, func(v *policy.Verdict) bool { return v.Node.State == fleet.NodeDown })
	if len(down) > 0 {
		detail += " Would fit, but Down: " + names(down) + "."
		// Without its constraint, the service would start away from the data on a node that may be back.
		if i := slices.IndexFunc(down, func(v *policy.Verdict) bool { return !v.Finding.Machine.State.Departed() }); i >= 0 {
			fix = cmp.Or(s.rollback(service), s.lookInto(down[i].Node))
		}
	}
	if len(resting) > 0 {
		detail += " Would fit, but drained or paused: " + names(resting) + "."
		if node := resting[0].Node; node.Labels[fleet.LabelOp] == "" {
			fix = s.docker("node", "update", "--availability", "active", node.ID)
		}
	}
	return detail, fix
}

// schedulersReason covers what the constraints do not explain: resources, ports, platforms and the like.
func (s *Snapshot) schedulersReason(service *fleet.Service, tasks []*fleet.Task) (detail, fix string) {
	placed := 0
	for _, task := range tasks {
		if task.State != fleet.TaskPending {
			placed++
		} else if task.Err != "" && s.Now.Sub(task.Created) > placingTime {
			detail = "A task fits no node. The scheduler says: " + task.Err + "."
		}
	}
	switch {
	case detail == "":
		return "", ""
	case placed > 0 && tasks[0].Slot > 0:
		fix = s.change(service, "scale", service.Name+"="+strconv.Itoa(placed))
	case strings.Contains(detail, "insufficient resources"):
		fix = s.change(service, "update", "--reserve-cpu", "0", "--reserve-memory", "0", service.Name)
	default:
		fix = s.showTasks(service)
	}
	return detail, fix
}

func stuckUpdates(s *Snapshot) []Finding {
	var findings []Finding
	for _, stall := range policy.Stalls(&s.Workload) {
		if stood := s.Now.Sub(stall.Since); stood > stuckAfter {
			what := map[fleet.UpdateState]string{fleet.Updating: "update", fleet.RollingBack: "rollback"}[stall.Service.Update]
			findings = append(findings, Finding{
				Severity: Error, Subject: stall.Service.Name,
				Detail: fmt.Sprintf("Its %s has had a task pending for %s, and Swarm sets it no time-out. The scheduler says: %s.",
					what, text.RoughDuration(stood), cmp.Or(stall.Why, "nothing")),
				Fix: cmp.Or(s.rollback(stall.Service), s.showTasks(stall.Service)),
			})
		}
	}
	for i := range s.Workload.Services {
		service := &s.Workload.Services[i]
		if _, err := policy.UpdateTimeout(service, policy.Settings{}); err != nil {
			finding := Finding{
				Severity: Warning, Subject: service.Name, Detail: "Its updates are never rolled back, because of its " + err.Error() + ".",
				Fix: s.change(service, "update", "--label-add", fleet.LabelUpdateTimeout+"=10m", service.Name),
			}
			if service.Update == fleet.Updating {
				finding.Detail += " Mend it once this update is over: a change now would replace the spec to roll back to."
				finding.Fix = s.showTasks(service)
			}
			findings = append(findings, finding)
		}
	}
	return findings
}
