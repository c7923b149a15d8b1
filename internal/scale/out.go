package scale

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// scaleOut finds the pending tasks a place: on the present nodes, then on the machines that boot, and last on new ones.
func (d *decider) scaleOut() {
	remedies := map[string][]string{} // by service id
	left := d.fit.WithoutRoom(d.dueTasks(remedies))
	settle := func(placed capacity.Demand, remedy string) {
		for id, tasks := range placed {
			remedies[id] = append(remedies[id], remedy)
			if left[id] -= tasks; left[id] == 0 {
				delete(left, id)
			}
		}
	}
	for _, g := range d.Plan.Groups {
		if onTheirWay := g.Booting - g.joined; onTheirWay > 0 {
			placed, _ := d.fit.Pack(left, g.NewNode, onTheirWay)
			settle(placed, "new machines of "+g.Name+" are on their way")
		}
	}
	// A growth that is only planned does not count: a dry run or a pause never makes it.
	for i := range d.Plan.Pending {
		pending := &d.Plan.Pending[i]
		pending.MachinesCome = len(remedies[pending.ServiceID]) > 0 && left[pending.ServiceID] == 0
	}
	for _, g := range d.Plan.Groups {
		if placed := d.grow(g, left); len(placed) > 0 {
			settle(placed, fmt.Sprintf("%s grows to %d", g.Name, g.Resize))
		}
	}
	for id := range left {
		remedies[id] = append(remedies[id], d.whyNoRemedy(id))
	}
	for i := range d.Plan.Pending {
		pending := &d.Plan.Pending[i]
		pending.Remedy = cmp.Or(strings.Join(remedies[pending.ServiceID], "; "), "a node seems to have room, so none is added")
	}
}

// dueTasks counts all of a service's pending tasks once the oldest is due. Swarm creates them some milliseconds apart,
// and the group is to grow once for them all.
func (d *decider) dueTasks(remedies map[string][]string) capacity.Demand {
	due := capacity.Demand{}
	for _, pending := range d.Plan.Pending {
		if at := pending.Since.Add(d.settings.Scale.OutAfter); d.now.Before(at) {
			d.lookAgainAt(at)
			remedies[pending.ServiceID] = []string{"scale.out_after is not over yet"}
		} else {
			due[pending.ServiceID] = pending.Tasks
		}
	}
	return due
}

// grow sets the group's Resize, and gives the tasks that the new machines are for.
func (d *decider) grow(g *Group, left capacity.Demand) capacity.Demand {
	if g.WhyNotGrow() != "" {
		return nil
	}
	most := g.Greatest - g.Target
	if g.Growth.Shape == nil { // its first node will show how many more it takes
		most = max(1-g.Booting, 0)
	}
	helped := maps.Clone(left)
	maps.DeleteFunc(helped, func(id string, _ int) bool { return !d.wouldHelp(g, id) })
	placed, machines := d.fit.Pack(helped, g.NewNode, most)
	if least := min(g.Least, g.Greatest); g.Target+machines < least {
		g.Resize = least
		g.Reason = fmt.Sprintf("from %d to %d machines, which is its least size", g.Target, g.Resize)
	} else if machines > 0 {
		g.Resize = g.Target + machines
		g.Reason = fmt.Sprintf("from %d to %d machines, for the pending tasks of %s", g.Target, g.Resize, d.namesOf(placed))
	}
	return placed
}

// wouldHelp asks the last new node too. If that turned out not to suit a service, the imagined one is wrong,
// and the group would grow again and again for the same tasks.
func (d *decider) wouldHelp(g *Group, serviceID string) bool {
	if g.NewNode == nil || !d.fit.Suits(serviceID, g.NewNode) {
		return false
	}
	return g.newest == nil || d.fit.Suits(serviceID, g.newest.Node)
}

func (d *decider) whyNoRemedy(serviceID string) string {
	var reasons []string
	for _, g := range d.Plan.Groups {
		if g.Err != nil || d.wouldHelp(g, serviceID) {
			reasons = append(reasons, cmp.Or(g.WhyNotGrow(), g.Name+" can grow no further just now"))
		}
	}
	return cmp.Or(strings.Join(reasons, "; "), "no new node of scale.groups would help")
}

func (d *decider) namesOf(demand capacity.Demand) string {
	var names []string
	for id := range demand {
		names = append(names, d.fit.Service(id).Name)
	}
	slices.Sort(names)
	return text.FewOf(names)
}
