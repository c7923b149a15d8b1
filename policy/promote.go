package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

const (
	// PromotionTime is how long a promoted node has to become Reachable.
	PromotionTime = 2 * time.Minute
	// roleWriteTime is how long after its record a promotion's role may still be written: the life of the lock.
	roleWriteTime = time.Minute
	// raftEntryTime is how long a promotion usually takes at most.
	raftEntryTime = 10 * time.Second
)

// promotionState is how far the promotion on record has come.
type promotionState int

const (
	noPromotion promotionState = iota
	promotionUnderWay
	promotionOver
	promotionFailed
)

// seatView counts the seats: the members of raft that are staying.
type seatView struct {
	count     int
	byZone    map[string]int
	outside   int       // the seats that are in none of groups
	changed   time.Time // the last change of any of their nodes
	groups    []*fleet.Group
	promotion promotionState

	candidates []*Verdict // filled on demand
	next       *Verdict   // the one that is promoted, or that shows why none is
	nextChosen bool
}

func (d *decider) promotes() bool { return len(d.settings.ManagerGroups) > 0 }

func (d *decider) viewSeats() seatView {
	view := seatView{byZone: map[string]int{}, groups: d.managerGroups(), promotion: d.promotionState()}
	for _, v := range d.oldest {
		if !holdsSeat(v) {
			continue
		}
		view.count, view.changed = view.count+1, fleet.Later(view.changed, v.Node.Updated)
		view.byZone[v.Finding.Machine.Zone]++
		if !slices.Contains(view.groups, v.Group) {
			view.outside++
		}
	}
	return view
}

func (s *seatView) giveUp(v *Verdict) {
	if holdsSeat(v) {
		s.count--
	}
}

// holdsSeat counts a manager that is stopped or has failed, since it may come back. It also counts one whose machine
// is gone until the swarm sees it Down: it is a dead voter next, and those go before anybody is promoted.
func holdsSeat(v *Verdict) bool {
	machine := &v.Finding.Machine
	isMember := v.Node.InRaft() && v.Node.Role == fleet.Manager
	notice := machine.HasNotice() && machine.State != fleet.Gone && v.Class != Unmanaged
	leaving := notice || v.hasOperation() && !v.maintained()
	return isMember && !leaving && !isDeadVoter(v)
}

// isDeadVoter reports whether a member of raft is Down for good.
func isDeadVoter(v *Verdict) bool {
	return v.Node.InRaft() && (v.Class.machineGone() || v.Class == Superseded)
}

func (d *decider) promotionState() promotionState {
	if d.Promotion == nil {
		return noPromotion
	}
	age := d.now.Sub(d.sinceClockStep(d.Promotion.Started))
	v := d.find(func(v *Verdict) bool { return v.Node.ID == d.Promotion.Node })
	// The role's write names the node's version, so it cannot arrive after an operation's label.
	tooLate := age >= roleWriteTime || v != nil && v.hasOperation()
	neverPromoted := v != nil && v.Node.Role == fleet.Worker && tooLate
	machineWentFirst := v != nil && v.Class.machineGone() && age < PromotionTime
	switch {
	// The leader adds a member only once it has reached it, so one that is Unreachable by now was promoted too.
	case v != nil && v.Node.InRaft(), neverPromoted, machineWentFirst:
		return promotionOver
	case age < PromotionTime:
		return promotionUnderWay
	default:
		return promotionFailed
	}
}

func (d *decider) vacant() bool { return d.promotes() && d.seats.count < d.settings.ManagerCount }

// nextManager chooses the candidate to promote. Failing one that is ready, it gives the first to settle, or else the best, to show its hold.
func (d *decider) nextManager() *Verdict {
	if !d.seats.nextChosen && d.vacant() {
		settling := slices.DeleteFunc(slices.Clone(d.candidates()), d.settled)
		slices.SortStableFunc(settling, func(a, b *Verdict) int { return a.Node.Updated.Compare(b.Node.Updated) })
		d.seats.next = cmp.Or(slices.Concat(d.readyCandidates(1), settling, d.candidates())...)
	}
	d.seats.nextChosen = true
	return d.seats.next
}

// promote gives a vacant seat to the best candidate. It reports false for every other node.
func (d *decider) promote(v *Verdict) bool {
	if d.Promotion != nil && d.Promotion.Node == v.Node.ID && d.seats.promotion == promotionUnderWay {
		v.Unsettled, v.LookAgain = true, d.now.Add(time.Second)
		v.note("it was promoted, and has yet to join raft")
	}
	if v != d.nextManager() {
		return false
	}
	v.Reason += fmt.Sprintf("; the swarm has %d of the %d managers that it should have", d.seats.count, d.settings.ManagerCount)
	if !d.settled(v) {
		v.Due, v.LookAgain = d.settledAt(v), d.settledAt(v)
		v.say(Wait, "it is promoted once it has been Ready and unchanged for "+text.Duration(d.settings.ManagerSettle))
		return true
	}
	if !d.hold(v, d.promotionStopped(), d.raftMustSettle(), d.harmOfPromotion(v)) {
		v.setRole(StepPromote, fleet.Manager)
		v.say(Promote, "it is the best candidate")
	}
	return true
}

// promotionStopped holds every promotion after one has failed. That costs the node, so the next would burn through the group.
func (d *decider) promotionStopped() *hold {
	switch {
	case d.PromotionUnread:
		return held(GuardPromotion, "the record of the last promotion could not be read")
	case d.seats.promotion == promotionFailed:
		return held(GuardPromotion, "the promotion of %s failed, so no other is tried", d.Promotion.Hostname)
	case d.seats.promotion == promotionUnderWay:
		return heldBriefly(GuardDemotion, "%s was promoted and has not joined raft yet", d.Promotion.Hostname)
	default:
		return nil
	}
}

// raftMustSettle lets raft change by one member at a time, and has the dead go first: each of them raises the quorum.
func (d *decider) raftMustSettle() *hold {
	if dead := d.find(isDeadVoter); dead != nil {
		return held(GuardDemotion, "%s is gone, and must leave raft first", dead.Node.DisplayName())
	}
	changing := d.find(func(v *Verdict) bool {
		justPromoted := v.Node.Role == fleet.Manager && v.Node.State == fleet.NodeReady && d.now.Sub(v.Node.Updated) < raftEntryTime
		return v.Node == d.raft.demoted || justPromoted && !v.Node.InRaft()
	})
	if changing == nil {
		return nil
	}
	return heldBriefly(GuardDemotion, "%s has a new role, which raft does not show yet", changing.Node.DisplayName())
}

func (d *decider) promotionAlerts() []Alert {
	if d.seats.promotion != promotionFailed {
		return nil
	}
	name := d.Promotion.Hostname
	return []Alert{{Kind: AlertPromotionFailed, NodeID: d.Promotion.Node, Subject: name, Message: fmt.Sprintf(
		"%s was promoted over two minutes ago and is not Reachable, so no other node is promoted. "+
			"Check that the managers can reach its TCP port 2377. If it is lost, run `nodekeeper resume` once that is fixed", name)}}
}

func (d *decider) promotionWarnings() (warnings []string) {
	for _, name := range d.settings.ManagerGroups {
		switch named := d.groupsNamed(name); {
		case len(named) > 1:
			warnings = append(warnings, fmt.Sprintf("managers.groups names %q, which fits %d groups, so it is ignored; give an id, such as %s", name, len(named), named[0].ID))
		case len(named) == 0 && d.unread == nil && len(d.swarm.Groups) > 0:
			warnings = append(warnings, fmt.Sprintf("managers.groups names %q, which is not among the configured groups", name))
		}
	}
	if d.vacant() && d.seats.promotion != promotionUnderWay && len(d.candidates()) == 0 {
		warnings = append(warnings, fmt.Sprintf("the swarm has %d of the %d managers that it should have, and managers.groups has no worker that can be promoted yet; "+
			"`nodekeeper explain` says why not", d.seats.count, d.settings.ManagerCount))
	}
	return warnings
}
