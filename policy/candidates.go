package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// groupsNamed gives the groups that one entry of managers.groups stands for.
func (d *decider) groupsNamed(name string) []*fleet.Group {
	return slices.DeleteFunc(slices.Clone(d.swarm.Groups), func(group *fleet.Group) bool { return !group.IsNamed(name) })
}

// managerGroups lists the groups whose workers may be promoted, best first. A name that two groups have stands for neither.
func (d *decider) managerGroups() (groups []*fleet.Group) {
	for _, name := range d.settings.ManagerGroups {
		if named := d.groupsNamed(name); len(named) == 1 && !slices.Contains(groups, named[0]) {
			groups = append(groups, named[0])
		}
	}
	return groups
}

// candidates lists the workers that may be promoted once they have settled, best first.
func (d *decider) candidates() []*Verdict {
	if d.seats.candidates != nil {
		return d.seats.candidates
	}
	candidates := []*Verdict{}
	for _, v := range d.oldest {
		isWorker := v.Node.Role == fleet.Worker && !v.Node.InRaft() && v.Node.State == fleet.NodeReady
		if !isWorker || !slices.Contains(d.seats.groups, v.Group) {
			continue
		}
		if why := d.whyNoCandidate(v); why != "" {
			v.note("it cannot be promoted: " + why)
		} else {
			candidates = append(candidates, v)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *Verdict) int {
		return cmp.Or(
			cmp.Compare(d.seats.byZone[a.Finding.Machine.Zone], d.seats.byZone[b.Finding.Machine.Zone]),
			cmp.Compare(slices.Index(d.seats.groups, a.Group), slices.Index(d.seats.groups, b.Group)),
			a.Node.Joined.Compare(b.Node.Joined))
	})
	d.seats.candidates = candidates
	return candidates
}

// whyNoCandidate says why a Ready worker of a managers' group may not be promoted, or gives "".
func (d *decider) whyNoCandidate(v *Verdict) string {
	machine := &v.Finding.Machine
	switch {
	case v.Class != Healthy:
		return "it is " + string(v.Class)
	case v.Finding.Match != fleet.ByAdoption:
		return "it is not adopted yet"
	case v.Node.DeclinesPromotion():
		return "it is labelled " + fleet.LabelPromote + "=" + v.Node.Labels[fleet.LabelPromote]
	case v.Node.Labels[fleet.LabelRestored] != "":
		return "it was restored from a backup, and its machine is about to join as a new node"
	case v.hasOperation():
		return "it is being drained, retired or repaired"
	case v.Group.Err != nil:
		return v.Group.Name + " cannot be read in full"
	case !machine.InService() || machine.Failed || machine.Group != v.Group.ID:
		return machine.Name + " is not in service in " + v.Group.Name
	case v.Group.Overprovisions && v.Group.Surplus():
		return v.Group.Name + " has surplus VMs, and may delete this one without notice"
	case machine.Spot:
		return machine.Name + " is a spot machine"
	// A promotion hands over the swarm, and a worker chooses its own hostname and engine labels. It cannot choose where it is seen.
	case !slices.Contains(machine.Addresses, v.Node.Addr):
		return fmt.Sprintf("the swarm sees it at %s, which the cloud does not list for %s", v.Node.Addr, machine.Name)
	}
	// A host that connects through the machine shows its address, and may have taken its name too.
	if rival := d.swarm.Rival(v.binding, anyNode); rival != nil {
		return fmt.Sprintf("node %s may also be on %s", rival.ID, machine.Name)
	}
	return ""
}

func (d *decider) settledAt(v *Verdict) time.Time {
	return d.sinceClockStep(v.Node.Updated).Add(d.settings.ManagerSettle)
}

func (d *decider) settled(v *Verdict) bool { return !d.now.Before(d.settledAt(v)) }

// harmOfPromotion holds a candidate whose promotion would do more harm than a missing manager.
func (d *decider) harmOfPromotion(v *Verdict) *hold {
	if d.Autolock {
		return held(GuardPromotion, "the swarm is autolocked, so a new manager would stay locked after its next restart; promote it yourself if you will unlock it")
	}
	if d.work == nil {
		v.needsWorkload = true
		return held(GuardConstraints, "the services could not be read, and a promotion could leave one with no node")
	}
	if names := d.work.StrandedByPromotion(v.Node, d.nodesThat(d.stays)); len(names) > 0 {
		return held(GuardConstraints, "it is the last node that fits service %s, which needs a worker", text.FewOf(names))
	}
	return nil
}

// readyCandidates gives up to so many of the best candidates that could be promoted now.
func (d *decider) readyCandidates(most int) (ready []*Verdict) {
	if most <= 0 || d.seats.promotion == promotionFailed || d.PromotionUnread {
		return nil
	}
	for _, v := range d.candidates() {
		if !d.settled(v) {
			continue
		}
		if d.harmOfPromotion(v) == nil {
			ready = append(ready, v)
		}
		if len(ready) == most || d.work == nil { // one is enough to ask for the services
			break
		}
	}
	return ready
}

// candidatesMakeUpMinimum reports whether the promotions that would follow a manager's going bring the swarm back to policy.min_managers.
func (d *decider) candidatesMakeUpMinimum(v *Verdict) bool {
	if !d.promotes() || d.seats.promotion == promotionUnderWay {
		return false
	}
	v.needsWorkload = v.needsWorkload || d.work == nil
	vacancies := d.settings.ManagerCount - d.seats.count
	if holdsSeat(v) {
		vacancies++
	}
	lacking := d.settings.MinManagers - d.raft.without(v).staying
	return lacking <= vacancies && len(d.readyCandidates(lacking)) == lacking
}
