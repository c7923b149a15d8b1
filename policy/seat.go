package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// taken reports whether the cloud takes the machine whatever nodekeeper does.
func taken(v *Verdict, op *fleet.Operation) bool {
	return op != nil && op.Kind == fleet.OpLeave || v.Finding.Machine.State == fleet.Terminating
}

// reserve is the time, on either side of its deadline, that an operation sets aside for a demotion.
func reserve(op *fleet.Operation) time.Duration {
	return min(demotionReserve, op.Deadline.Sub(op.Started)/2)
}

// vacateSeat demotes a departing manager. It reports true only if the departure is to go on without that.
func (j *judge) vacateSeat(v *Verdict, op *fleet.Operation) bool {
	objection := j.firstObjection(v, j.demotionUnderWay, j.keepsQuorum, j.waitsForTheDying, j.retirementFloor, j.localGoesLast, j.lockTrouble)
	if objection == nil {
		next := *op
		if !committed(op) {
			next.Phase = fleet.PhaseDemoting
		}
		v.record(StepDemote, next)
		spec := v.Node.WithLabels(map[string]string{fleet.LabelOp: next.Label()})
		spec.Role = fleet.Worker
		v.write(StepDemote, spec)
		v.say(Drain, "it gives up its raft seat")
		j.watch(v)
		return false
	}
	// The cloud takes a waiting machine anyway, so in the end its hook is answered, unless the quorum would go with it.
	end, needed := op.Deadline, j.quorumRestsOn(v)
	if objection.brief {
		end = end.Add(reserve(op))
	}
	if v.Finding.Machine.AwaitsHook && op.Kind != fleet.OpRetire && !j.now.Before(end) && objection.guard != GuardLiveManager && !needed {
		v.Warning = fmt.Sprintf("%s leaves while it is still a manager: %s", v.Node.DisplayName(), objection.why)
		return true
	}
	j.hold(v, objection)
	j.watch(v)
	if needed || j.now.Before(end.Add(reserve(op))) {
		j.keepHookAlive(v)
	}
	if needed && objection.guard == GuardQuorum && !objection.brief && taken(v, op) {
		v.Warning = fmt.Sprintf("the swarm loses its quorum when %s goes; bring an Unreachable manager back, or `docker node demote` it", v.Node.DisplayName())
	}
	return false
}

// seatCannotWait keeps slow tasks from using up the time that a leaving manager needs to get out of raft.
// With no hook to hold its machine, it has none to spare.
func (j *judge) seatCannotWait(v *Verdict, op *fleet.Operation) bool {
	return taken(v, op) && v.Node.ID != j.LocalID && (v.Finding.Machine.Dying() || !j.now.Before(op.Deadline.Add(-reserve(op))))
}

// retirementFloor keeps an operator from retiring a live manager below the minimum. A machine that is going anyway has no floor.
func (j *judge) retirementFloor(v *Verdict) *hold {
	if !v.Node.InRaft() || v.Node.Role != fleet.Manager || !mayBeAlive(v) || taken(v, v.Operation) {
		return nil
	}
	return j.belowMinimum(v)
}

// keepsItsSeat gives the lasting reason, if any, why a manager's retirement cannot go on.
func (j *judge) keepsItsSeat(v *Verdict, op *fleet.Operation) *hold {
	if !taken(v, op) && v.Node.ID == j.LocalID && j.MayDemoteLocal && j.now.After(op.Deadline.Add(demotionReserve)) {
		return &hold{guard: GuardLiveManager, why: "no copy on another manager has taken it over"}
	}
	return j.retirementFloor(v)
}

// localGoesLast keeps this copy's own manager, without which it can do nothing, until nobody else needs it.
func (j *judge) localGoesLast(v *Verdict) *hold {
	if v.Node.ID != j.LocalID {
		return nil
	}
	if !j.MayDemoteLocal || !taken(v, v.Operation) {
		return &hold{guard: GuardLiveManager, why: "it is the manager that nodekeeper is talking to, so a copy on another must go on"}
	}
	othersUnderWay := slices.ContainsFunc(j.Nodes, func(other fleet.Node) bool {
		op, _ := other.Operation()
		return other.ID != v.Node.ID && other.State != fleet.NodeDown && op != nil && op.Kind == fleet.OpLeave && op.Owner == j.settings.Owner && !committed(op)
	})
	if othersUnderWay && j.now.Before(v.Operation.Deadline.Add(demotionReserve)) {
		return &hold{guard: GuardLiveManager, why: "it is the manager that nodekeeper is talking to, and goes after the others"}
	}
	return nil
}
