package scale

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

// mostAtOnce bounds the empty nodes that go together, and so the harm of a mistake.
const mostAtOnce = 10

// scaleIn chooses from one group at most, since each node was judged as if all others stayed.
func (d *decider) scaleIn() {
	inFlux := d.whyInFlux()
	for _, g := range slices.Backward(d.Plan.Groups) { // the group that is grown last is shrunk first
		if g.Bar != "" {
			continue
		}
		due := d.dueNodes(g)
		if len(due) == 0 {
			continue
		}
		why := cmp.Or(inFlux, d.whyNotShrink(g))
		for _, v := range due {
			d.Plan.Notes[v.Node.ID] = "it is unneeded, but " + cmp.Or(why, "another node, or one of a fuller zone, goes first")
		}
		if why == "" && d.Plan.Shrink == nil {
			d.choose(g, due)
		}
	}
}

// dueNodes lists the nodes that have been unneeded for long enough, those with the fewest replicas first.
func (d *decider) dueNodes(g *Group) (due []*policy.Verdict) {
	replicas := map[*policy.Verdict]int{}
	for _, v := range g.nodes {
		if why := d.whyNeeded(v); why != "" {
			d.Plan.Notes[v.Node.ID] = "it is not scaled in: " + why
			continue
		}
		since := cmp.Or(d.UnneededSince[v.Node.ID], d.now)
		d.Plan.Unneeded[v.Node.ID] = since
		if at := since.Add(d.settings.Scale.InAfter); d.now.Before(at) {
			d.lookAgainAt(at)
			d.Plan.Notes[v.Node.ID] = "it is unneeded, and the service scales it in once that has lasted scale.in_after, if its group may shrink"
			continue
		}
		due = append(due, v)
		replicas[v] = d.fit.Replicas(v.Node).Total()
	}
	slices.SortFunc(due, func(a, b *policy.Verdict) int {
		return cmp.Or(cmp.Compare(replicas[a], replicas[b]), a.Node.Joined.Compare(b.Node.Joined), cmp.Compare(a.Node.ID, b.Node.ID))
	})
	return due
}

// whyInFlux says why no group is shrunk just now, or gives "".
func (d *decider) whyInFlux() string {
	for _, g := range d.Plan.Groups {
		until := g.Growth.GrownAt.Add(d.settings.Scale.InAfter)
		if g.Resize > 0 || d.now.Before(until) {
			d.lookAgainAt(until)
			return g.Name + " has grown within scale.in_after"
		}
	}
	for i := range d.Workload.Services {
		if service := &d.Workload.Services[i]; service.Updating() || service.Labels[fleet.LabelRebalancing] != "" {
			return service.Name + " is being updated"
		}
	}
	for i := range d.Verdicts {
		if v := &d.Verdicts[i]; v.Class == policy.Sick && v.Node.Availability == fleet.Active {
			return v.Node.DisplayName() + " is sick, and Swarm could give it the tasks"
		}
	}
	return ""
}

func (d *decider) spare(g *Group) int {
	return min(g.Size(), policy.Serving(d.Verdicts, g.Group)) - g.Least
}

func (d *decider) whyNotShrink(g *Group) string {
	switch {
	case d.spare(g) <= 0:
		return fmt.Sprintf("%s is at its least size, %d, in machines that work", g.Name, g.Least)
	case g.Booting > 0 || g.Target != g.Size():
		return g.Name + " is changing its size"
	}
	for _, v := range g.nodes {
		if v.Node.Labels[fleet.LabelOp] != "" && !v.Finding.Machine.State.Departed() {
			return v.Node.DisplayName() + " is being drained, maintained or repaired"
		}
	}
	for _, pending := range d.Plan.Pending {
		if d.fit.Suits(pending.ServiceID, g.NewNode) {
			return "a task of " + pending.Service + " is pending"
		}
	}
	return ""
}

// choose takes one node, or several empty ones. Each is from the fullest zone, or the cloud would replace another machine to even them out.
func (d *decider) choose(g *Group, due []*policy.Verdict) {
	inZone := map[string]int{}
	for i := range g.Instances {
		if machine := &g.Instances[i]; !machine.State.Departed() && !machine.Reserve {
			inZone[machine.Zone]++
		}
	}
	for most := min(d.spare(g), mostAtOnce); len(d.Plan.Retire) < most; {
		fullest := slices.Max(slices.Collect(maps.Values(inZone)))
		at := slices.IndexFunc(due, func(v *policy.Verdict) bool { return inZone[v.Finding.Machine.Zone] == fullest })
		if at < 0 {
			return
		}
		v := due[at]
		empty := len(d.fit.Replicas(v.Node)) == 0
		if !empty && len(d.Plan.Retire) > 0 { // its tasks may have been counted on one of those
			return
		}
		d.Plan.Shrink, d.Plan.Retire = g, append(d.Plan.Retire, v.Node.ID)
		d.Plan.Notes[v.Node.ID] = "it has been unneeded since " + d.Plan.Unneeded[v.Node.ID].UTC().Format(time.RFC3339)
		if !empty {
			return
		}
		inZone[v.Finding.Machine.Zone]--
		due = slices.Delete(due, at, at+1)
	}
}
