// Package rebalance decides how to spread a service's replicas over nodes that came after them. It does no I/O, and reads no clock.
//
// Swarm has no call to move a task. But it starts a new replica on the node with the fewest, and takes one away from the
// node with the most. So one more, and then one fewer, moves a task with no gap and restarts no other.
package rebalance

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Change is one write to a service. Its label is the record of the move, so no crash can part the two.
type Change struct {
	Service  *fleet.Service
	Replicas int
	Label    string // the value of fleet.LabelRebalancing: the count to go back to. Empty takes it off
	Reason   string
	Attempt  Attempt // with a Label
}

// Begins reports whether the change is the first half of a move.
func (c *Change) Begins() bool { return c.Label != "" }

// Attempt is how things stood when a service's last move began.
type Attempt struct {
	nodesChanged time.Time
	nodes        int
	replicas     int
	// crowding is the sum of the squares of the replicas on each node. Every move that helps lowers it.
	crowding int
}

// Plan is the decision.
type Plan struct {
	Changes   []Change
	Warnings  []string
	LookAgain time.Time
}

// Wants reports whether a service asks to be rebalanced, or is in the middle of a move.
func Wants(service *fleet.Service) bool {
	return optedIn(service) || service.Labels[fleet.LabelRebalancing] != ""
}

func optedIn(service *fleet.Service) bool {
	return strings.EqualFold(strings.TrimSpace(service.Labels[fleet.LabelRebalance]), "true")
}

// Decide finishes the moves that are under way, or else begins one. The workload must have all tasks, and attempts is by service id.
func Decide(verdicts []policy.Verdict, workload *fleet.Workload, attempts map[string]Attempt, settings policy.Settings, now time.Time) (plan Plan) {
	fit := policy.Capacity(verdicts, workload)
	underWay := false
	for i := range workload.Services {
		if service := &workload.Services[i]; service.Labels[fleet.LabelRebalancing] != "" {
			underWay = true
			plan.finish(service, fit, settings.DrainTimeout, now)
		}
	}
	changed, quiet := lastChange(verdicts)
	if underWay || !quiet {
		return plan
	}
	if due := changed.Add(settings.RebalanceAfter); now.Before(due) {
		plan.LookAgain = due
		return plan
	}
	for i := range workload.Services {
		service := &workload.Services[i]
		if !optedIn(service) || !mayMove(service) {
			continue
		}
		change := begin(service, fit, Attempt{nodesChanged: changed, nodes: len(verdicts), replicas: service.Replicas})
		switch {
		case change == nil:
		case triedInVain(attempts[service.ID], change.Attempt):
			plan.Warnings = append(plan.Warnings, "moving a task of "+service.Name+" did not spread it, so no other is moved until the nodes change")
		default:
			plan.Changes = append(plan.Changes, *change)
			return plan
		}
	}
	return plan
}

// WhyUneven says how a service is spread if rebalancing would move a task of it, and otherwise gives "".
func WhyUneven(service *fleet.Service, fit *capacity.Swarm) string {
	if !mayMove(service) {
		return ""
	}
	return cmp.Or(begin(service, fit, Attempt{}), &Change{}).Reason
}

// lastChange gives when any node last changed. It reports false while one is leaving, or is sick and could be given the new task.
func lastChange(verdicts []policy.Verdict) (changed time.Time, quiet bool) {
	for i := range verdicts {
		v := &verdicts[i]
		unwell := v.Class == policy.Sick && v.Node.Availability == fleet.Active
		if unwell || v.Class == policy.Leaving || v.Node.State == fleet.NodeUnknown {
			return changed, false
		}
		changed = fleet.Later(changed, v.Node.Updated)
	}
	return changed, true
}

// mayMove leaves out a paused update, which a change of the count would resume, and a service whose task would leave data behind.
func mayMove(service *fleet.Service) bool {
	hasData := service.WritesLocally || service.ImageHasVolume || service.UsesVolumes
	isPinned := hasData || service.Preferences
	return service.Replicated() && !service.MidUpdate() && !isPinned
}

func triedInVain(last, next Attempt) bool {
	sameNodes := last.nodesChanged.Equal(next.nodesChanged) && last.nodes == next.nodes
	return sameNodes && last.replicas == next.replicas && next.crowding >= last.crowding
}

// begin gives nil unless all replicas run, and some node has two more than another that has room.
func begin(service *fleet.Service, fit *capacity.Swarm, attempt Attempt) *Change {
	onNode, live := map[string]int{}, 0
	for _, task := range fit.TasksOf(service.ID) {
		if task.Live() {
			live++
			onNode[task.NodeID]++
		}
	}
	if live != service.Replicas || !fit.Whole(service.ID) {
		return nil
	}
	most := 0
	for _, replicas := range onNode {
		most = max(most, replicas)
		attempt.crowding += replicas * replicas
	}
	if most < 2 {
		return nil
	}
	roomy := fit.NodesWithRoom(service.ID)
	at := slices.IndexFunc(roomy, func(node *fleet.Node) bool { return onNode[node.ID] <= most-2 })
	if at < 0 {
		return nil
	}
	return &Change{
		Service:  service,
		Replicas: service.Replicas + 1,
		Label:    strconv.Itoa(service.Replicas),
		Reason:   fmt.Sprintf("one node runs %d of its replicas, and %s runs %d", most, roomy[at].DisplayName(), onNode[roomy[at].ID]),
		Attempt:  attempt,
	}
}

// finish takes the extra replica away once that is safe.
func (p *Plan) finish(service *fleet.Service, fit *capacity.Swarm, patience time.Duration, now time.Time) {
	before, err := strconv.Atoi(service.Labels[fleet.LabelRebalancing])
	end := func(replicas int, reason string) {
		p.Changes = append(p.Changes, Change{Service: service, Replicas: replicas, Reason: reason})
	}
	newest := newestTask(fit.TasksOf(service.ID))
	overdue := newest != nil && now.Sub(newest.Created) >= patience
	switch {
	case service.MidUpdate(): // any write would resume it, or replace the spec that its rollback needs
		p.Warnings = append(p.Warnings, service.Name+" keeps its extra replica until its update is over")
	case err != nil || before < 1 || service.Replicas != before+1:
		end(service.Replicas, "someone else has set its count, which stands")
	case fit.Whole(service.ID):
		end(before, "its extra replica runs, so one on the fullest node stops")
	case overdue && newest.AwaitsNode(): // Swarm takes away a task with no node first
		end(before, "its extra replica found no node")
	case overdue || failedAtStart(fit.TasksOf(service.ID), newest):
		// Swarm would stop a replica of the fullest node, which is a healthy one.
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s keeps its extra replica until all of them run; see `docker service ps %s`", service.Name, service.ID))
	default:
		p.LookAgain = now.Add(time.Second)
	}
}

func newestTask(tasks []*fleet.Task) (newest *fleet.Task) {
	for _, task := range tasks {
		if task.Live() && (newest == nil || task.Created.After(newest.Created)) {
			newest = task
		}
	}
	return newest
}

// failedAtStart reports whether a task that does not run yet is a second try.
func failedAtStart(tasks []*fleet.Task, task *fleet.Task) bool {
	if task == nil || task.Serving() {
		return false
	}
	return slices.ContainsFunc(tasks, func(other *fleet.Task) bool {
		return other.Slot == task.Slot && other.Err != "" && other.State.Finished()
	})
}
