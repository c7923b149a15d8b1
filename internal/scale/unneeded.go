package scale

import (
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

// keptTime is how long a node stays after its scale-in was undone. Whatever went wrong would otherwise drain it every few minutes.
const keptTime = 6 * time.Hour

// whyNeeded says why a node must stay, or gives "" if it is unneeded. The cheap tests come first.
func (d *decider) whyNeeded(v *policy.Verdict) string {
	tests := []func(*policy.Verdict) string{d.whyNotOurs, d.whyBusy, d.whyTasksStay, d.whyMayHoldData, d.whyHarmful}
	for _, test := range tests {
		if why := test(v); why != "" {
			return why
		}
	}
	return ""
}

func (d *decider) whyNotOurs(v *policy.Verdict) string {
	node, machine := v.Node, &v.Finding.Machine
	keptAt, _ := time.Parse(time.RFC3339, node.Labels[fleet.LabelKept]) // with no label, that is long ago
	switch {
	case v.Class != policy.Healthy:
		return "it is " + string(v.Class)
	case node.Role != fleet.Worker || node.InRaft():
		return "it is a manager"
	case v.Finding.Match != fleet.ByAdoption:
		return "it is not adopted yet"
	case node.Availability != fleet.Active || node.Labels[fleet.LabelOp] != "":
		return "it is paused or drained"
	case fleet.DeclinesScaling(node.Labels):
		return "it is labelled " + fleet.LabelScale + "=" + node.Labels[fleet.LabelScale]
	case d.now.Sub(keptAt) < keptTime:
		return "its last scale-in was undone less than six hours ago"
	case machine.Protected:
		return "the cloud protects its machine from scale-in"
	case !machine.InService():
		return "its machine is not in service"
	default:
		return v.Group.NoDelete
	}
}

func (d *decider) whyBusy(v *policy.Verdict) string {
	reserved := fleet.Resources{}
	for _, task := range d.fit.TasksOn(v.Node) {
		for kind, amount := range task.Reserved.ByKind() {
			if !task.State.Finished() {
				reserved[kind] += amount
			}
		}
	}
	has := v.Node.Resources.ByKind()
	for _, kind := range slices.Sorted(maps.Keys(reserved)) {
		if reserved[kind] > 0 && 2*reserved[kind] >= has[kind] {
			return "its tasks reserve half or more of its " + kind
		}
	}
	return ""
}

func (d *decider) whyTasksStay(v *policy.Verdict) string {
	here := d.fit.Replicas(v.Node)
	for _, task := range d.fit.TasksOn(v.Node) {
		service := d.fit.Service(task.ServiceID)
		switch {
		case service == nil || !task.Live():
		case fleet.DeclinesScaling(service.Labels):
			return "it runs " + service.Name + ", which is labelled " + fleet.LabelScale + "=" + service.Labels[fleet.LabelScale]
		case d.fit.RunsOnAnyMachineLike(service.ID, v.Node):
		case service.Global:
			return "it runs the global service " + service.Name + ", which is pinned to it"
		case service.Job:
			return "it runs the job " + service.Name
		case !service.Needs.Reserved.Any():
			return "it runs " + service.Name + ", which reserves nothing, so nobody knows what that needs"
		case service.UsesVolumes:
			return "it runs " + service.Name + ", whose cluster volume may not reach another node"
		case service.MidUpdate(): // a replacement would get the new spec, which may be why the update is paused
			return "it runs " + service.Name + ", whose update is not over"
		case !d.fit.Whole(service.ID):
			return "it runs " + service.Name + ", which is short of replicas"
		case here[service.ID] >= service.Replicas && !service.MovesByUpdate():
			return "it runs every replica of " + service.Name + ", which lacks the label " + fleet.LabelMove + "=update"
		}
	}
	return ""
}

func (d *decider) whyMayHoldData(v *policy.Verdict) string {
	why := d.fit.WhyMayHoldData(v.Node)
	if why == "" && slices.Contains(d.Growth[v.Group.ID].HadData, v.Finding.Machine.ID) {
		return "it once ran something that may have left data on it; if that can go, use `nodekeeper retire --cascade`"
	}
	return why
}

// mostUnlisted bounds the record, which lives in raft.
const mostUnlisted = 100

// machinesWithData adds to the group's record. A disk outlasts its node, and a listing can be short,
// so a machine is taken out only if it is proved gone, or once many are no longer listed.
func (d *decider) machinesWithData(g *Group) []string {
	ids, listed, gone := slices.Clone(g.Growth.HadData), map[string]bool{}, map[string]bool{}
	for i := range g.Instances {
		listed[g.Instances[i].ID] = true
	}
	for _, v := range g.nodes {
		machine := &v.Finding.Machine
		gone[machine.ID] = machine.State == fleet.Gone
		listed[machine.ID] = true
		if machine.ID != "" && d.fit.WhyMayHoldData(v.Node) != "" {
			ids = append(ids, machine.ID)
		}
	}
	slices.Sort(ids)
	ids = slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return gone[id] })
	present := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !listed[id] })
	if g.Err == nil && len(ids)-len(present) > mostUnlisted {
		return present
	}
	return ids
}

// whyHarmful gives the first reason for which `retire` would refuse the node.
func (d *decider) whyHarmful(v *policy.Verdict) string {
	for _, fate := range d.fit.Fates([]*fleet.Node{v.Node}, d.now)[v.Node.ID] {
		if fate.LosesTask() {
			return fate.Detail
		}
	}
	return ""
}
