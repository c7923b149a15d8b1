package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Swarm stops a drained node's tasks before it starts their replacements, and puts those on any active node, a leaving
// one too. So nodes that leave together are all paused first, and then drained in waves that leave each service a running replica.

// shortestDeleteWait is the least notice that a cloud gives of a delete, if it gives any.
const shortestDeleteWait = 5 * time.Minute

// leaverView is what the nodes that leave need to know of each other.
type leaverView struct {
	count  int            // the Ready nodes whose tasks have yet to move
	active *fleet.Node    // one of them that still takes new tasks
	counts map[string]int // by service id, filled on demand: the replicas that run on once this wave is drained
}

func (d *decider) viewLeavers() *leaverView {
	if d.leavers != nil {
		return d.leavers
	}
	d.leavers = &leaverView{}
	for _, v := range d.oldest {
		op := operationOf(v.Node)
		declined := v.Node.Labels[fleet.LabelDeclined] == v.Finding.Machine.ID
		drainIsOn := d.settings.Drain && !declined && v.Finding.Machine.State != fleet.Gone
		aboutToStart := v.Class == Leaving && v.Node.Labels[fleet.LabelOp] == "" && drainIsOn
		if aboutToStart || op != nil && !committed(op) {
			d.leavers.add(v)
		}
		if aboutToStart && available(v) {
			d.leavers.active = v.Node
		}
	}
	return d.leavers
}

func (l *leaverView) add(leavers ...*Verdict) {
	for _, v := range leavers {
		if v.Node.State == fleet.NodeReady {
			l.count++
		}
	}
}

// hasTimeToWait reports whether a node's machine will last for a turn. A manager that no hook holds must leave raft at once.
func hasTimeToWait(v *Verdict) bool {
	mustLeaveRaft := v.Node.InRaft() && cannotBeHeld(v)
	return runsTasks(v) && !mustLeaveRaft
}

// runsTasks reports whether a node's tasks can be counted on. The swarm shows them as running for a while after a drain, or after the machine has gone.
func runsTasks(v *Verdict) bool {
	machine := &v.Finding.Machine
	goesAtOnce := machine.Dying() && !machine.DeleteWaits
	return v.Node.State == fleet.NodeReady && v.Node.Availability != fleet.Drained && !goesAtOnce
}

// whyPauseFirst says why a node that starts to leave is not drained at once, or gives "".
func (d *decider) whyPauseFirst(v *Verdict) string {
	switch {
	case !hasTimeToWait(v):
		return ""
	case d.viewLeavers().count > 1:
		return fmt.Sprintf("%d nodes leave together", d.leavers.count)
	case d.work != nil && d.work.anyMovesByUpdate:
		return "a service has the label " + fleet.LabelMove + "=update"
	default:
		return ""
	}
}

// drainInTurn drains a paused node once each of its services has a running replica elsewhere, or its time is nearly up.
func (d *decider) drainInTurn(v *Verdict, op *fleet.Operation) {
	awaited := ""
	if hasTimeToWait(v) && (d.hookAwaitsReplacement(v, op) || d.now.Before(d.lastTurn(v, op))) {
		awaited = d.awaitedBeforeDrain(v, op)
	}
	if awaited == "" {
		d.drain(v, *op)
		return
	}
	v.say(Drain, "it is paused, and waits for "+awaited)
	d.lookAgainSoon(v)
	if len(v.Services) > 0 {
		v.Step = StepMoveServices
	}
	keepHookAlive(v)
}

// lastTurn is when a paused node is drained whatever its services' state, so that its tasks still have time to stop.
func (d *decider) lastTurn(v *Verdict, op *fleet.Operation) time.Time {
	deadline := d.deadline(op)
	switch machine := &v.Finding.Machine; {
	case machine.Notice == fleet.NoticeSpot && op.Notice != fleet.NoticeSpot: // it came after the deadline was set
		return time.Time{}
	case machine.DeleteWaits && deadline.After(op.Started.Add(shortestDeleteWait)):
		deadline = op.Started.Add(shortestDeleteWait)
	case v.Node.InRaft() && d.promotes(): // its replacement needs time to start the tasks that are bound to managers
		deadline = later(deadline, d.seatDeadline(op).Add(reserve(op)/2))
	}
	return deadline.Add(-reserve(op))
}

// awaitedBeforeDrain says what keeps a paused node out of this wave, and chooses the services to move by an update.
func (d *decider) awaitedBeforeDrain(v *Verdict, op *fleet.Operation) string {
	if !d.work.hasTasksOf(v.Node) {
		v.needsWorkload = true
		return "its tasks to be read"
	}
	if other := d.viewLeavers().active; other != nil {
		return other.DisplayName() + " to be paused too"
	}
	var awaited []string
	for _, service := range d.work.replicatedOn(v.Node) {
		if what := d.awaitedOfService(v, op, service); what != "" {
			awaited = append(awaited, what)
		}
	}
	return fewOf(awaited)
}

func (d *decider) awaitedOfService(v *Verdict, op *fleet.Operation, service replicasOnNode) string {
	updating := service.Update == fleet.Updating || service.Update == fleet.RollingBack
	stopped := service.Update == fleet.UpdatePaused || service.Update == fleet.RollbackPaused
	// An update that ended and left these tasks in place has failed or was rolled back, and another would do the same.
	forced := service.forced != service.Forced
	rolledBack := service.Update == fleet.RolledBack && service.UpdateStarted.After(op.Started)
	triedInVain := rolledBack || forced && service.Update == fleet.UpdateCompleted
	movable := service.movesByUpdate() && !stopped && !triedInVain
	switch {
	case movable && forced:
		return "the update of " + service.Name + " to move its tasks"
	case d.runningReplicas()[service.ID] > service.running:
		return ""
	case service.wanted > service.running:
		return "a replica of " + service.Name + " to run on another node"
	case !movable:
		return ""
	case updating:
		return "the update of " + service.Name + " to end"
	case d.otherNodeFor(service.placedService, v) == nil:
		return "another node that fits " + service.Name
	default:
		v.Services = append(v.Services, service.Service)
		return "a forced update to move " + service.Name
	}
}

func (d *decider) runningReplicas() map[string]int {
	leavers := d.viewLeavers()
	if leavers.counts == nil {
		leavers.counts = map[string]int{}
		for _, v := range d.oldest {

			for _, task := range d.work.tasks[v.Node.ID] {
				if runsTasks(v) && runs(task) {
					leavers.counts[task.ServiceID]++
				}
			}
		}
	}
	return leavers.counts
}

// takeTasksOff counts a node's replicas as stopped, and warns of the services that then have none.
func (d *decider) takeTasksOff(v *Verdict) {
	if !d.work.hasTasksOf(v.Node) || !runsTasks(v) {
		return
	}
	var interrupted []string
	for _, service := range d.work.replicatedOn(v.Node) {
		if d.runningReplicas()[service.ID] -= service.running; d.runningReplicas()[service.ID] <= 0 {
			interrupted = append(interrupted, service.Name)
		}
	}
	if len(interrupted) > 0 {
		v.warn(fmt.Sprintf("%s runs the last replicas of service %s, which will be down until they have moved. Given time and another node, "+
			"the service label %s=update with the update order start-first avoids that", v.Node.DisplayName(), fewOf(interrupted), fleet.LabelMove))
	}
}

// replicasOnNode is a replicated service, with the part of it that runs on one node.
type replicasOnNode struct {
	*placedService
	running int
	wanted  int    // on any node, or on none yet; not those that are only starting on this one
	forced  uint64 // the oldest of its tasks' counts
}

func runs(task *fleet.Task) bool {
	return task.State == fleet.TaskRunning && !task.Desired.Finished()
}

func (w *workView) replicatedOn(node *fleet.Node) []replicasOnNode {
	byID, starting := map[string]replicasOnNode{}, map[string]int{}
	for _, task := range w.tasks[node.ID] {
		switch service := w.services[task.ServiceID]; {
		case service == nil || service.Global || service.Job:
		case runs(task):
			here, seen := byID[service.ID]
			if !seen {
				here = replicasOnNode{placedService: service, forced: task.Forced}
			}
			here.running, here.forced = here.running+1, min(here.forced, task.Forced)
			byID[service.ID] = here
		case isWanted(task):
			starting[service.ID]++
		}
	}
	services := slices.SortedFunc(maps.Values(byID), func(a, b replicasOnNode) int { return strings.Compare(a.Name, b.Name) })
	for i := range services {
		services[i].wanted = w.wanted[services[i].ID] - starting[services[i].ID]
	}
	return services
}

// fewOf lists the first few, and counts the rest.
func fewOf(items []string) string {
	const most = 3
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
