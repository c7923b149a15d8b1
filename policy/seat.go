package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// demotionReserve is the end of a leave in which a manager is demoted even while its tasks still run.
const demotionReserve = 90 * time.Second

// terminationIsForced reports whether the cloud takes the machine whatever nodekeeper does.
func terminationIsForced(v *Verdict) bool {
	leave := v.Operation != nil && v.Operation.Kind == fleet.OpLeave
	return leave || v.Finding.Machine.State == fleet.Terminating || v.Finding.Machine.Notice != ""
}

// reserve is the time, on either side of its deadline, that an operation sets aside for a demotion.
func reserve(op *fleet.Operation) time.Duration {
	return min(demotionReserve, op.Deadline.Sub(op.Started)/2)
}

// demote takes a departing manager out of raft. It reports true only if the departure is to go on without that.
func (d *decider) demote(v *Verdict, op *fleet.Operation) bool {
	if d.awaitsReplacement(v, op) {
		return false
	}
	objection := cmp.Or(d.demotionUnderWay(v), d.keepsQuorum(v), d.unhookedGoFirst(v), d.spareVote(v), d.otherManagerInMaintenance(v), d.retirementFloor(v), d.localGoesLast(v), d.lockTrouble())
	if objection == nil {
		next := *op
		if !op.Committed() {
			next.Phase = fleet.PhaseDemoting
		}
		v.record(StepDemote, next)
		v.setRole(StepDemote, fleet.Worker)
		v.say(Drain, "it is demoted, so that it leaves raft before its machine goes")
		d.lookAgainSoon(v)
		return false
	}
	// The cloud takes a waiting machine anyway, so in the end its hook is answered, unless the quorum would go with it.
	end, needed := d.seatDeadline(op), d.neededForQuorum(v)
	if objection.brief {
		end = end.Add(reserve(op))
	}
	hookIsDue := v.Finding.Machine.AwaitsHook && op.Kind != fleet.OpRetire && !d.now.Before(end)
	if hookIsDue && objection.guard != GuardLiveManager && !needed {
		v.Warning = fmt.Sprintf("%s leaves while it is still a manager: %s", v.Node.DisplayName(), objection.why)
		return true
	}
	d.hold(v, objection)
	d.lookAgainSoon(v)
	if needed || d.now.Before(end.Add(reserve(op))) {
		keepHookAlive(v)
	}
	lacksQuorum := objection.guard == GuardQuorum && !objection.brief
	if needed && lacksQuorum && terminationIsForced(v) {
		v.Warning = fmt.Sprintf("the swarm loses its quorum when %s goes; bring an Unreachable manager back, or `docker node demote` it", v.Node.DisplayName())
	}
	return false
}

// cannotBeHeld reports whether the cloud takes the machine at a time of its own choosing.
func cannotBeHeld(v *Verdict) bool {
	return v.Finding.Machine.Dying() || v.Finding.Machine.Notice == fleet.NoticeSpot
}

// demotionCannotWait keeps slow tasks from using up the time that a leaving manager needs to get out of raft.
// With no hook to hold its machine, it has none to spare.
func (d *decider) demotionCannotWait(v *Verdict, op *fleet.Operation) bool {
	outOfTime := cannotBeHeld(v) || !d.now.Before(d.deadline(op).Add(-reserve(op)))
	return outOfTime && terminationIsForced(v) && v.Node.ID != d.LocalID
}

// leavesByChoice reports whether a live manager goes only because an operator retired it.
func leavesByChoice(v *Verdict) bool {
	return v.Node.InRaft() && v.Node.MayBeAlive() && !terminationIsForced(v)
}

// retirementFloor keeps an operator from retiring a live manager below the minimum.
func (d *decider) retirementFloor(v *Verdict) *hold {
	if !leavesByChoice(v) {
		return nil
	}
	return d.belowMinimum(v)
}

// spareVote keeps an operator from retiring a live manager while another is away. Raft takes some seconds
// to notice that a manager has died, so the quorum that would be left may be one vote smaller than it shows.
func (d *decider) spareVote(v *Verdict) *hold {
	away := d.find(func(other *Verdict) bool {
		isAway := other.Node.Raft != fleet.RaftReachable || other.Node.State == fleet.NodeDown
		isOtherManager := other != v && other.Node.InRaft()
		return isOtherManager && isAway && !d.maintenanceLasts(other)
	})
	if away == nil || !leavesByChoice(v) {
		return nil
	}
	return held(GuardQuorum, "the manager %s is Down or Unreachable, so the swarm has no vote to spare; bring that one back, or retire it first", away.Node.DisplayName())
}

// otherManagerInMaintenance keeps a retired manager in raft while another may be rebooted at any moment.
// A maintenance has an end, so unlike spareVote this calls no retirement off.
func (d *decider) otherManagerInMaintenance(v *Verdict) *hold {
	maintained := d.find(func(other *Verdict) bool { return other != v && other.Node.InRaft() && d.maintenanceLasts(other) })
	if maintained == nil || !leavesByChoice(v) {
		return nil
	}
	return held(GuardQuorum, "the manager %s is in maintenance, so the swarm has no vote to spare until that is over", maintained.Node.DisplayName())
}

func (d *decider) maintenanceLasts(v *Verdict) bool { return v.maintained() && !d.overdue(v.stored) }

// whyManagerStays gives the lasting reason, if any, why a manager's retirement cannot go on.
func (d *decider) whyManagerStays(v *Verdict, op *fleet.Operation) *hold {
	nobodyTookOver := v.Node.ID == d.LocalID && d.MayDemoteLocal && d.now.After(d.deadline(op).Add(demotionReserve))
	if nobodyTookOver && !terminationIsForced(v) {
		return held(GuardLiveManager, "no nodekeeper on another manager has taken over its retirement")
	}
	if op.Kind == fleet.OpCascade && v.Node.AwaitsRaft() && !terminationIsForced(v) {
		return d.mayYetJoinRaft(v)
	}
	return cmp.Or(d.spareVote(v), d.retirementFloor(v))
}

// localGoesLast keeps this copy's own manager, without which it can do nothing, until nobody else needs it.
func (d *decider) localGoesLast(v *Verdict) *hold {
	if v.Node.ID != d.LocalID {
		return nil
	}
	if !d.MayDemoteLocal || !terminationIsForced(v) {
		return held(GuardLiveManager, "it is the manager that nodekeeper is talking to, so the nodekeeper on another manager must demote it")
	}
	other := d.find(func(other *Verdict) bool {
		op := other.stored
		ourLeave := op != nil && op.Kind == fleet.OpLeave && op.Owner == d.settings.Owner
		unfinished := ourLeave && !op.Committed() && other.Node.State != fleet.NodeDown
		return unfinished && other != v
	})
	if other != nil && d.now.Before(d.seatDeadline(v.Operation).Add(demotionReserve)) {
		return held(GuardLiveManager, "it is the manager that nodekeeper is talking to, so it is demoted after the other leaving nodes are done")
	}
	return nil
}
