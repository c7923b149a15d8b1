package policy

import "github.com/nodekeeper/nodekeeper/fleet"

// raftView counts the members of raft.
type raftView struct {
	members   int
	reachable int         // Reachable, and not demoted
	staying   int         // of those, the ones with no sign of leaving
	patched   int         // and the ones that are only in maintenance
	pending   int         // promoted, and not yet in
	demoted   *fleet.Node // demoted, and not yet out
}

func (d *decider) viewRaft() (view raftView) {
	for _, v := range d.oldest {
		view = view.plus(v, 1)
		if v.Node.InRaft() && v.Node.Role == fleet.Worker {
			view.demoted = v.Node
		}
	}
	return view
}

// plus adds a node to the counts, or with -1 takes it out.
func (r raftView) plus(v *Verdict, count int) raftView {
	if v.Node.InRaft() {
		r.members += count
	}
	if v.Node.AwaitsRaft() {
		r.pending += count
	}
	if v.Node.Raft == fleet.RaftReachable && v.Node.Role == fleet.Manager {
		r.reachable += count
		switch {
		case v.binding.AtWorst().HasNotice():
		case v.maintained():
			r.patched += count
		case !v.hasOperation():
			r.staying += count
		}
	}
	return r
}

func (r raftView) without(v *Verdict) raftView { return r.plus(v, -1) }

// liveManager holds a node that shows Down, but that raft or this very connection proves alive.
func (d *decider) liveManager(v *Verdict) *hold {
	switch {
	case v.Node.ID == d.LocalID:
		return held(GuardLiveManager, "it is the manager that nodekeeper is talking to")
	case v.Node.Leader:
		return held(GuardLiveManager, "it is the raft leader")
	case v.Node.InRaft() && v.Node.Raft != fleet.RaftUnreachable:
		return held(GuardLiveManager, "raft does not show it as Unreachable")
	default:
		return nil
	}
}

// managerMayReturn holds a manager whose machine exists while the swarm is short of managers.
func (d *decider) managerMayReturn(v *Verdict) *hold {
	if tooFew := d.belowMinimum(v); tooFew != nil && v.Class.mayComeBack() && !d.candidatesMakeUpMinimum(v) {
		return tooFew
	}
	return nil
}

func (d *decider) belowMinimum(v *Verdict) *hold {
	left := d.raft.without(v).staying
	if v.Node.Role != fleet.Manager || left >= d.settings.MinManagers {
		return nil
	}
	return held(GuardMinManagers, "only %d Reachable managers would remain, and policy.min_managers is %d", left, d.settings.MinManagers)
}

// demotionUnderWay lets raft change by one member at a time.
// It also holds the demoted node itself, which the engine would remove from inside raft.
func (d *decider) demotionUnderWay(v *Verdict) *hold {
	if d.raft.demoted == nil || !v.Node.InRaft() {
		return nil
	}
	return heldBriefly(GuardDemotion, "%s was demoted and has not left raft yet", d.raft.demoted.DisplayName())
}

// unhookedGoFirst holds a demotion that would leave the quorum resting on managers that may die sooner than this one: those whose machines
// are terminating with no hook to hold them, or are gone while raft has yet to notice. Those go first, but for the local one where no other copy would take over.
// An Unreachable manager waits only for those that nodekeeper will not demote: the others may be unable to go until it has.
func (d *decider) unhookedGoFirst(v *Verdict) *hold {
	after, first := d.raft.without(v), v
	for _, other := range d.oldest {
		diesSooner := other != v && other.Node.Raft == fleet.RaftReachable && d.diesSooner(other, v)
		goesNext := v.Node.Raft == fleet.RaftUnreachable && d.willBeDemoted(other)
		goesLast := other.Node.ID == d.LocalID && d.MayDemoteLocal
		if diesSooner && !goesNext && !goesLast {
			after.reachable, first = after.reachable-1, other
		}
	}
	if first == v || 2*after.reachable > after.members {
		return nil
	}
	return heldBriefly(GuardQuorum, "%s may lose its machine at any moment, and must leave raft first", first.Node.DisplayName())
}

// diesSooner also counts a manager that has a notice and keeps its seat, such as an ignored one, against one that can wait.
func (d *decider) diesSooner(other, v *Verdict) bool {
	underWay := other.hasOperation() && !other.Node.Ignored() // another owner's too, or the two would wait for each other
	keepsSeat := other.binding.AtWorst().HasNotice() && !underWay && !d.willBeDemoted(other)
	return demotionPriority(other) > demotionPriority(v) || keepsSeat && demotionPriority(v) == 0
}

// willBeDemoted reports whether this nodekeeper takes a manager out of raft before its machine goes.
// A departure that has begun is finished even where a new one would not start.
func (d *decider) willBeDemoted(v *Verdict) bool {
	op, err := v.stored, v.storedErr
	switch {
	case err != nil, v.Class != Leaving, v.Finding.Machine.State == fleet.Gone:
		return false
	case op == nil, void(v, op), op.Kind == fleet.OpMaintain:
		return d.drainsOnNotice(v)
	default:
		return op.Kind != fleet.OpRepair && d.mayContinue(v, op)
	}
}

// demotionPriority is higher for a manager that may die sooner.
func demotionPriority(v *Verdict) int {
	switch machine := v.binding.AtWorst(); {
	case !machine.Dying():
		return 0
	case machine.State != fleet.Gone:
		return 1
	default:
		return 2
	}
}

// neededForQuorum reports whether the managers that stay would be no majority if this one went with its seat.
// Where none stays, there is no swarm to save.
func (d *decider) neededForQuorum(v *Verdict) bool {
	votes := v.Node.InRaft() && v.Node.Raft != fleet.RaftUnreachable
	others := d.raft.without(v)
	return votes && others.staying+others.patched > 0 && 2*others.staying <= d.raft.members
}

// mayYetJoinRaft keeps the machine of a promoted node that is not in raft yet, and so cannot be demoted.
// It could join just before its machine goes, and the quorum might not bear a dead voter.
func (d *decider) mayYetJoinRaft(v *Verdict) *hold {
	if !v.Node.AwaitsRaft() || 2*d.raft.staying > d.raft.members+d.raft.pending {
		return nil
	}
	return held(GuardQuorum, "it was promoted, and would cost the quorum if it joined raft just as its machine went; check that the managers can reach its TCP port 2377")
}

// keepsQuorum holds a demotion after which the Reachable managers would be no majority, or none at all.
func (d *decider) keepsQuorum(v *Verdict) *hold {
	after := d.raft.without(v)
	if after.members == 0 {
		return held(GuardQuorum, "it is the last manager")
	}
	if 2*after.reachable <= after.members {
		return held(GuardQuorum, "only %d of the other %d managers are Reachable, which is no quorum", after.reachable, after.members)
	}
	return nil
}
