package policy

import (
	"fmt"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// raftView is the quorum at a glance.
type raftView struct {
	members   int
	reachable int
	staying   int         // Reachable, and with no sign of leaving
	leaving   *fleet.Node // demoted, and not yet out
}

func viewRaft(verdicts []Verdict) raftView {
	var view raftView
	for i := range verdicts {
		node := verdicts[i].Node
		if !node.InRaft() {
			continue
		}
		view.members++
		if node.Role == fleet.Worker {
			view.leaving = node
		} else if node.Raft == fleet.RaftReachable {
			view.reachable++
		}
		if stays(&verdicts[i]) {
			view.staying++
		}
	}
	return view
}

func (r raftView) reachableWithout(node *fleet.Node) int {
	if node.Raft == fleet.RaftReachable && node.Role == fleet.Manager {
		return r.reachable - 1
	}
	return r.reachable
}

func stays(v *Verdict) bool {
	return v.Node.Raft == fleet.RaftReachable && v.Node.Role == fleet.Manager && !v.Finding.Machine.State.Departed() && v.Node.Labels[fleet.LabelOp] == ""
}

func (r raftView) stayingWithout(v *Verdict) int {
	if stays(v) {
		return r.staying - 1
	}
	return r.staying
}

// liveManager holds a node that shows Down, but that raft or this very connection proves alive.
func (j *judge) liveManager(v *Verdict) *hold {
	switch node := v.Node; {
	case node.ID == j.LocalID:
		return &hold{guard: GuardLiveManager, why: "it is the manager that nodekeeper is talking to"}
	case node.Leader:
		return &hold{guard: GuardLiveManager, why: "it is the raft leader"}
	case node.InRaft() && node.Raft != fleet.RaftUnreachable:
		return &hold{guard: GuardLiveManager, why: "raft does not call it Unreachable"}
	default:
		return nil
	}
}

// managerFloor holds a manager whose machine exists while the swarm is short of managers: it may yet come back.
func (j *judge) managerFloor(v *Verdict) *hold {
	if v.Class != Failed && v.Class != Stopped || v.Node.Role != fleet.Manager {
		return nil
	}
	return j.belowMinimum(v)
}

func (j *judge) belowMinimum(v *Verdict) *hold {
	left := j.raft.stayingWithout(v)
	if left >= j.settings.MinManagers {
		return nil
	}
	return &hold{guard: GuardMinManagers, why: fmt.Sprintf("only %d Reachable managers would remain, and policy.min_managers is %d", left, j.settings.MinManagers)}
}

// demotionUnderWay lets raft change by one member at a time.
// It also holds the demoted node itself, which the engine would remove from inside raft.
func (j *judge) demotionUnderWay(v *Verdict) *hold {
	if !v.Node.InRaft() || j.raft.leaving == nil {
		return nil
	}
	return &hold{guard: GuardDemotion, why: j.raft.leaving.DisplayName() + " was demoted and has not left raft yet", brief: true}
}

// lockTrouble leaves the other managers alone once the lock was busy or a demotion went wrong.
func (j *judge) lockTrouble(v *Verdict) *hold {
	if !v.Node.InRaft() {
		return nil
	}
	return j.lockUnavailable(v)
}

func (j *judge) lockUnavailable(*Verdict) *hold {
	if j.LockTrouble == "" {
		return nil
	}
	return &hold{guard: GuardLock, why: j.LockTrouble, brief: true}
}

// waitsForTheDying holds a demotion that would leave the quorum resting on managers that may die at any moment.
// Those go first. The local one cannot, so it is not waited for.
func (j *judge) waitsForTheDying(v *Verdict) *hold {
	if v.Finding.Machine.Dying() {
		return nil
	}
	var dying *Verdict
	left := j.raft.reachableWithout(v.Node)
	for i := range j.verdicts {
		if other := &j.verdicts[i]; other.Node.Raft == fleet.RaftReachable && other.Finding.Machine.Dying() && other.Node.ID != j.LocalID {
			dying, left = other, left-1
		}
	}
	if dying == nil || 2*left > j.raft.members-1 {
		return nil
	}
	return &hold{guard: GuardQuorum, why: dying.Node.DisplayName() + " may die at any moment, and must leave raft first", brief: true}
}

// quorumRestsOn reports whether the managers that stay would be no majority if this one went with its seat.
// Where none stays, there is no swarm to save.
func (j *judge) quorumRestsOn(v *Verdict) bool {
	staying := j.raft.stayingWithout(v)
	return v.Node.InRaft() && v.Node.Raft != fleet.RaftUnreachable && staying > 0 && 2*staying <= j.raft.members
}

// keepsQuorum holds a demotion after which the Reachable managers would be no majority, or none at all.
func (j *judge) keepsQuorum(v *Verdict) *hold {
	switch left := j.raft.reachableWithout(v.Node); {
	case j.raft.members == 1:
		return &hold{guard: GuardQuorum, why: "it is the last manager"}
	case 2*left <= j.raft.members-1:
		return &hold{guard: GuardQuorum, why: fmt.Sprintf("only %d of the other %d managers are Reachable, which is no quorum", left, j.raft.members-1)}
	default:
		return nil
	}
}
