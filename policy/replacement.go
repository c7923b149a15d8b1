package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// promotionLead is how long a manager whose machine cannot be held waits for a candidate that is ready now.
	promotionLead = 20 * time.Second
	// However many heartbeats it gets, a hook holds its instance for 100 times its time-out, and for 48 hours, at most.
	hookLimitFactor, hookLimit = 100, 48 * time.Hour
	shortestHookTimeout        = 30 * time.Second
)

// heldByHook reports whether a machine that is leaving waits for as long as it gets heartbeats.
func heldByHook(machine *fleet.Instance) bool {
	return (machine.AwaitsHook || machine.HookToCome) && machine.Notice != fleet.NoticeSpot
}

// awaitsReplacement keeps a live manager in raft until another has been promoted, where that can be waited for.
func (d *decider) awaitsReplacement(v *Verdict, op *fleet.Operation) bool {
	if d.hookAwaitsReplacement(v, op) {
		d.hold(v, held(GuardReplacement, "it stays a manager until another is promoted"))
		v.LookAgain = d.deadline(op)
		if d.overdue(op) {
			v.LookAgain = d.endOfHook(v, op)
		}
		keepHookAlive(v)
		return true
	}
	until := d.deadline(op)
	if terminationIsForced(v) {
		until = op.Started.Add(promotionLead)
	}
	if !d.leavesShort(v) || !d.now.Before(until) {
		return false
	}
	v.needsWorkload = v.needsWorkload || d.work == nil
	canPromoteNow := d.find(isDeadVoter) == nil && len(d.readyCandidates(1)) > 0
	if !canPromoteNow && d.seats.promotion != promotionUnderWay {
		return false
	}
	d.hold(v, heldBriefly(GuardDemotion, "another manager is promoted first"))
	keepHookAlive(v)
	return true
}

// leavesShort reports whether the swarm would have fewer live managers than managers.count without this one, and has a seat to fill.
func (d *decider) leavesShort(v *Verdict) bool {
	live := v.Node.Raft == fleet.RaftReachable && v.Node.Role == fleet.Manager
	return live && d.vacant() && d.raft.without(v).reachable < d.settings.ManagerCount
}

// hookAwaitsReplacement reports whether a manager's hook is kept for a replacement that the groups are yet to launch.
// With slow boots, an instance refresh would otherwise take a swarm from three managers to none. It raises the alert once that is overdue.
func (d *decider) hookAwaitsReplacement(v *Verdict, op *fleet.Operation) bool {
	machine := &v.Finding.Machine
	lastSeenHooked := machine.State == fleet.CannotTell && !op.Hooked.IsZero()
	hooked := heldByHook(machine) || lastSeenHooked
	canBeHeld := hooked && op.Kind == fleet.OpLeave && d.now.Before(d.endOfHook(v, op))
	// No machine is launched for a root volume's replacement. Its own comes back, so one manager goes, and the next waits for that.
	goesFirst := op.Notice == fleet.NoticeRootVolume && d.raft.reachable >= d.settings.ManagerCount
	worthHolding := !goesFirst && d.leavesShort(v)
	if !canBeHeld || !worthHolding || !d.groupsCanSupplyCount() {
		return false
	}
	if name := v.Node.DisplayName(); d.overdue(op) {
		d.alerts = append(d.alerts, Alert{Kind: AlertReplacementOverdue, NodeID: v.Node.ID, Subject: name, Message: fmt.Sprintf(
			"%s is leaving, and no manager has replaced it within drain.timeout. Its hook is kept until %s; "+
				"check that new machines of managers.groups start and join", name, d.endOfHook(v, op).UTC().Format(time.RFC3339))})
	}
	return true
}

// endOfHook leaves a tenth of the time that the cloud allows, so that the manager still leaves raft before its machine goes.
func (d *decider) endOfHook(v *Verdict, op *fleet.Operation) time.Time {
	return d.sinceClockStep(cmp.Or(op.Hooked, op.Started)).Add(min(hookLimitFactor*hookTimeout(v, op), hookLimit) / 10 * 9)
}

func hookTimeout(v *Verdict, op *fleet.Operation) time.Duration {
	return cmp.Or(time.Duration(cmp.Or(hookSeconds(v), op.HookSeconds))*time.Second, shortestHookTimeout)
}

// recordsHookTimeout completes a manager's operation that began while its hook's time-out was not known.
func (d *decider) recordsHookTimeout(v *Verdict, op *fleet.Operation) bool {
	lacksIt := v.Node.InRaft() && !op.Hooked.IsZero() && op.HookSeconds == 0
	stillHeld := v.Finding.Machine.AwaitsHook && d.now.Before(d.endOfHook(v, op))
	if !lacksIt || !stillHeld || hookSeconds(v) == 0 {
		return false
	}
	completed := *op
	completed.HookSeconds = hookSeconds(v)
	v.record(StepRelabel, completed)
	v.say(Drain, "the time-out of its hook is noted")
	keepHookAlive(v)
	return true
}

func hookSeconds(v *Verdict) int { return int(cmp.Or(v.Group, &fleet.Group{}).HookTimeout.Seconds()) }

// groupsCanSupplyCount reports whether the groups mean to have enough machines for managers.count, and those could be promoted.
func (d *decider) groupsCanSupplyCount() bool {
	supply := d.seats.outside
	for _, group := range d.seats.groups {
		heaviest := 1
		for i := range group.Instances {
			heaviest = max(heaviest, group.Instances[i].Units())
		}
		if group.Unread() {
			supply += d.settings.ManagerCount
		} else {
			supply += max(group.Desired+heaviest-1, 0) / heaviest
		}
	}
	return !d.Autolock && supply >= d.settings.ManagerCount
}

// seatDeadline is when a departing manager should have left raft. One that had to wait for its replacement gets its time from then.
func (d *decider) seatDeadline(op *fleet.Operation) time.Time {
	if d.promotes() {
		return fleet.Later(d.deadline(op), d.seats.changed.Add(reserve(op)))
	}
	return d.deadline(op)
}
