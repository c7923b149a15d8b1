package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/internal/workload"
)

// Swarm stops a drained node's tasks before it starts their replacements, and puts those on any active node, a leaving
// one too. So nodes that leave together are all paused first, and then drained in waves that leave each service a running replica.

// These are the least and the most notice that a cloud gives of a delete, if it gives any.
const shortestDeleteWait, longestDeleteWait = 5 * time.Minute, 15 * time.Minute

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
		op := v.stored
		aboutToStart := v.Class == Leaving && !v.hasOperation() && d.drainsOnNotice(v)
		underWay := op != nil && !op.Committed() && op.Phase != fleet.PhaseDrained
		if aboutToStart || underWay {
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
	case d.purpose == fleet.Replace:
		return "a new machine comes first"
	case !hasTimeToWait(v):
		return ""
	case d.viewLeavers().count > 1:
		return fmt.Sprintf("%d nodes leave together", d.leavers.count)
	case d.work != nil && d.work.AnyMovesByUpdate:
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
	case op.Kind == fleet.OpMaintain: // its deadline is the end of the maintenance, and not of the drain
		return op.Started.Add(min(d.settings.DrainTimeout, deadline.Sub(op.Started)/2))
	case machine.Notice == fleet.NoticeSpot && op.Notice != fleet.NoticeSpot: // it came after the deadline was set
		return time.Time{}
	case machine.DeleteWaits && deadline.After(op.Started.Add(shortestDeleteWait)):
		deadline = op.Started.Add(shortestDeleteWait)
	case v.Node.InRaft() && d.promotes(): // its replacement needs time to start the tasks that are bound to managers
		deadline = fleet.Later(deadline, d.seatDeadline(op).Add(reserve(op)/2))
	}
	return deadline.Add(-reserve(op))
}

// awaitedBeforeDrain says what keeps a paused node out of this wave, and chooses the services to move by an update.
func (d *decider) awaitedBeforeDrain(v *Verdict, op *fleet.Operation) string {
	if !d.knowsTasksOf(v) {
		return "its tasks to be read"
	}
	if other := d.viewLeavers().active; other != nil {
		return other.DisplayName() + " to be paused too"
	}
	var awaited []string
	for _, service := range d.work.ReplicasOn(v.Node) {
		if what := d.awaitedOfService(v, op, service); what != "" {
			awaited = append(awaited, what)
		}
	}
	return text.FewOf(awaited)
}

func (d *decider) awaitedOfService(v *Verdict, op *fleet.Operation, service workload.Replicas) string {
	updating := service.Update == fleet.Updating || service.Update == fleet.RollingBack
	stopped := service.Update == fleet.UpdatePaused || service.Update == fleet.RollbackPaused
	// An update that ended and left these tasks in place has failed or was rolled back, and another would do the same.
	rolledBack := service.Update == fleet.RolledBack && service.UpdateStarted.After(op.Started)
	triedInVain := rolledBack || service.Updated && service.Update == fleet.UpdateCompleted
	movable := service.MovesByUpdate() && !stopped && !triedInVain
	switch {
	case movable && service.Updated:
		return "the update of " + service.Name + " to move its tasks"
	case d.runningReplicas()[service.ID] > service.Running:
		return ""
	case service.Wanted > service.Running:
		return "a replica of " + service.Name + " to run on another node"
	case !movable:
		return ""
	case updating:
		return "the update of " + service.Name + " to end"
	case !service.FitsOther(d.nodesThat(d.stays), v.Node):
		return "another node that fits " + service.Name
	default:
		v.Services = append(v.Services, service.Service.Service)
		return "a forced update to move " + service.Name
	}
}

func (d *decider) runningReplicas() map[string]int {
	leavers := d.viewLeavers()
	if leavers.counts == nil {
		leavers.counts = map[string]int{}
		for _, node := range d.nodesThat(runsTasks) {
			d.work.CountRunning(node, leavers.counts)
		}
	}
	return leavers.counts
}

// takeTasksOff counts a node's replicas as stopped, and warns of the services that then have none.
func (d *decider) takeTasksOff(v *Verdict) {
	if !d.work.HasTasksOf(v.Node) || !runsTasks(v) {
		return
	}
	var interrupted []string
	for _, service := range d.work.ReplicasOn(v.Node) {
		if d.runningReplicas()[service.ID] -= service.Running; d.runningReplicas()[service.ID] <= 0 {
			interrupted = append(interrupted, service.Name)
		}
	}
	if len(interrupted) > 0 {
		v.Warn(fmt.Sprintf("%s runs the last replicas of service %s, which will be down until they have moved. Given time and another node, "+
			"the service label %s=update with the update order start-first avoids that", v.Node.DisplayName(), text.FewOf(interrupted), fleet.LabelMove))
	}
}
