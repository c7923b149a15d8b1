package scale

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	firstBackOff, longestBackOff = 5 * time.Minute, time.Hour
	// listingLag is for how long after a resize a cloud may still show the old size.
	listingLag = 30 * time.Second
)

// Group is one of scale.groups, and what is to be done about it.
type Group struct {
	*fleet.Group
	Least, Greatest int // the narrower of the settings' limits and its own
	// Target is how many machines it has, or has been asked for.
	Target int
	// Booting counts those that have yet to become an adopted node, and may still be expected to.
	Booting int
	// NewNode is what its next node would be like.
	NewNode *fleet.Node

	Bar   string // why it is not scaled at all
	Stall string // what has gone wrong, and keeps it from growing

	Resize int    // the size that it is to get now, or zero
	Reason string // for that
	// Failure is set in the one decision that finds that its last growth has failed.
	Failure string
	// Growth is what is to be remembered of it, apart from Resize.
	Growth fleet.Growth

	joined int // those of Booting whose nodes are there already, and so are no further room
	nodes  []*policy.Verdict
	newest *policy.Verdict // its last node, if that came after it was last grown
}

func (d *decider) examine(group *fleet.Group) *Group {
	limits, _ := d.settings.Scale.LimitsOf(group)
	g := &Group{Group: group, Least: max(limits.Least, group.Minimum), Greatest: limits.Greatest, Growth: d.Growth[group.ID]}
	if sizing, read := d.Sizings[group.ID]; read && sizing.Maximum != fleet.SizeUnstated {
		g.Greatest = min(g.Greatest, sizing.Maximum)
	}
	for i := range d.Verdicts {
		if v := &d.Verdicts[i]; v.Group != nil && v.Group.ID == group.ID {
			g.nodes = append(g.nodes, v)
		}
	}
	// A task may come and go while the cloud cannot be read, and leave its volume behind.
	g.Growth.HadData = d.machinesWithData(g)
	if g.Bar = cmp.Or(d.whyBarred(group), whySizeIsUnknown(g)); group.Err != nil {
		return g
	}
	if shape := shapeOf(g.nodes); shape != nil {
		g.Growth.Shape = shape
	}
	g.NewNode = imagine(group, g.Growth.Shape, d.settings.CloudLabels)
	g.Target = target(g)
	g.newest = newestOf(g)
	d.followBoots(g)
	return g
}

func (d *decider) whyBarred(group *fleet.Group) string {
	sizing, read := d.Sizings[group.ID]
	switch {
	case slices.ContainsFunc(d.settings.ManagerGroups, group.IsNamed):
		return "it is in managers.groups"
	case group.Err != nil:
		return "it cannot be read"
	case slices.ContainsFunc(group.Instances, func(machine fleet.Instance) bool { return machine.Units() > 1 }):
		return "its machines have weights, so its size does not count them"
	case !read:
		return "it is not known whether the cloud scales it too"
	default:
		return sizing.Bar
	}
}

// whySizeIsUnknown doubts a listing that states no size, and lacks a machine that may still exist.
// A size that was worked out from it could be below the true one, and the cloud would then delete machines.
func whySizeIsUnknown(g *Group) string {
	if g.Desired != fleet.SizeUnstated {
		return ""
	}
	for _, v := range g.nodes {
		machine := &v.Finding.Machine
		unlisted := v.Finding.Match == fleet.ByAdoption && machine.Group == "" && !machine.State.Exists()
		mayExist := v.Node.MayBeAlive() || machine.State == fleet.CannotTell
		meantToGo := v.Operation != nil && v.Operation.Committed()
		if unlisted && mayExist && !meantToGo {
			return fmt.Sprintf("its listing lacks the machine of %s, which may still exist, so its size is not known", v.Node.DisplayName())
		}
	}
	return ""
}

// target goes by the size that was last asked for where the listing cannot show it: it is too early, or the cloud states no size.
func target(g *Group) int {
	if g.Desired == fleet.SizeUnstated {
		return max(g.Size(), g.Growth.Asked)
	}
	if g.ReadBegan.Before(g.Growth.GrownAt.Add(listingLag)) {
		return max(g.Desired, g.Growth.Asked)
	}
	return g.Desired
}

func newestOf(g *Group) (newest *policy.Verdict) {
	for _, v := range g.nodes {
		sinceGrowth := !g.Growth.GrownAt.IsZero() && v.Node.Joined.After(g.Growth.GrownAt)
		if !sinceGrowth || !v.Node.Adopted() || !v.Finding.Machine.State.Exists() {
			continue
		}
		if newest == nil || v.Node.Joined.After(newest.Node.Joined) {
			newest = v
		}
	}
	return newest
}

// growsUnseen reports whether a group that cannot be read has machines on their way. Another group would grow for the same tasks.
func (d *decider) growsUnseen(g *Group) bool {
	return g.Err != nil && g.Growth.Asked > 0 && d.now.Before(g.Growth.GrownAt.Add(d.settings.Scale.Boot))
}

// followBoots counts the machines that are on their way, and finds out how the last growth has ended.
func (d *decider) followBoots(g *Group) {
	unlisted, unlistedTrouble := d.awaitedMachines(g)
	unjoined, unjoinedTrouble := d.awaitedNodes(g)
	g.Booting = unlisted + unjoined
	g.Stall = cmp.Or(unlistedTrouble, unjoinedTrouble, whySetBack(g))
	switch {
	case g.Growth.Asked == 0:
	case g.Stall != "":
		g.Failure = g.Stall
		g.Growth = Failed(g.Growth, g.Failure, d.now)
	case g.Booting == 0:
		g.Growth = fleet.Growth{GrownAt: g.Growth.GrownAt, Shape: g.Growth.Shape, HadData: g.Growth.HadData}
	}
	if g.Stall == "" {
		g.Stall = d.whyStillStalled(g)
	}
}

// whySetBack keeps nodekeeper from fighting, twice a minute, with whatever undoes a growth.
func whySetBack(g *Group) string {
	if g.Target >= g.Growth.Asked || g.newest != nil {
		return ""
	}
	return fmt.Sprintf("its size was set to %d, and has gone back to %d; see what else sets it", g.Growth.Asked, g.Target)
}

// awaitedMachines counts the machines that the cloud has yet to create, unless they can no longer be expected.
func (d *decider) awaitedMachines(g *Group) (count int, trouble string) {
	if count = g.Target - g.Size(); count <= 0 {
		g.Growth.ShortSince = time.Time{}
		return 0, ""
	}
	if g.Growth.ShortSince.IsZero() {
		g.Growth.ShortSince = d.now
	}
	trouble = fmt.Sprintf("it has only %d of the %d machines that it was asked for", g.Size(), g.Target)
	if words := d.Sizings[g.ID].LaunchFailure; words != "" {
		return 0, trouble + ": " + words
	}
	if due := g.Growth.ShortSince.Add(d.settings.Scale.Boot); d.now.Before(due) {
		d.lookAgainAt(due)
		return count, ""
	}
	return 0, trouble
}

// awaitedNodes counts the machines that have no adopted node yet. One that is overdue stops the group from growing:
// with a broken image or join token, every further machine would be lost too, and paid for.
func (d *decider) awaitedNodes(g *Group) (count int, trouble string) {
	nodeOn := map[string]*policy.Verdict{}
	for i := range d.Verdicts {
		v := &d.Verdicts[i]
		adoption, _ := v.Node.Adoption()
		nodeOn[v.Finding.Machine.ID] = v
		nodeOn[adoption.Instance] = v
	}
	var overdue []string
	for i := range g.Instances {
		machine := &g.Instances[i]
		v, due := nodeOn[machine.ID], fleet.Later(machine.Created, machine.Started).Add(d.settings.Scale.Boot)
		switch {
		case machine.State.Departed(), machine.Reserve, v != nil && v.Node.Adopted() && !mayBeBooting(v):
		case d.now.Before(due) && !machine.Failed:
			d.lookAgainAt(due)
			count++
			if v != nil && d.awaitsLabels(v) {
				g.joined++
			}
		case v == nil:
			overdue = append(overdue, machine.Name)
		}
	}
	if len(overdue) == 0 {
		return count, ""
	}
	return count, fmt.Sprintf("%s failed, or has no node after scale.boot; look at its boot log, and then delete it", text.FewOf(overdue))
}

// mayBeBooting reports whether a Down node's machine is up or starting. One from a warm pool brings its old node back.
func mayBeBooting(v *policy.Verdict) bool {
	starting := v.Class == policy.Stopped && v.Finding.Machine.State == fleet.Starting
	return starting || v.Class == policy.Failed
}

func (d *decider) whyStillStalled(g *Group) string {
	if d.now.Before(g.Growth.RetryAt) {
		d.lookAgainAt(g.Growth.RetryAt)
		return fmt.Sprintf("it is tried again at %s, after this: %s", g.Growth.RetryAt.UTC().Format(time.RFC3339), g.Growth.Failure)
	}
	if g.newest != nil && d.tookNothing(g.newest) {
		return fmt.Sprintf("its last new node, %s, takes no tasks, and so the next might not; make it active, or retire it", g.newest.Node.DisplayName())
	}
	return ""
}

// tookNothing reports whether a node has been of no use, as when the image has it join drained.
func (d *decider) tookNothing(v *policy.Verdict) bool {
	if v.Class == policy.Sick {
		return true
	}
	available := v.Node.State == fleet.NodeReady && v.Node.Availability == fleet.Active
	hadReplica := slices.ContainsFunc(d.fit.TasksOn(v.Node), func(task *fleet.Task) bool { return task.Slot != 0 })
	return !available && !hadReplica && v.Node.Labels[fleet.LabelOp] == ""
}

// WhyNotGrow gives "" if the group may have another machine.
func (g *Group) WhyNotGrow() string {
	switch {
	case g.Bar != "":
		return g.Name + " is not scaled: " + g.Bar
	case g.Stall != "":
		return g.Name + " does not grow: " + g.Stall
	case g.Target >= g.Greatest:
		return fmt.Sprintf("%s is at its greatest size, %d", g.Name, g.Greatest)
	default:
		return ""
	}
}

// Grown is the record that is written before a group is resized.
func Grown(growth fleet.Growth, size int, now time.Time) fleet.Growth {
	growth.GrownAt, growth.Asked, growth.ShortSince = now, size, now
	return growth
}

// Failed is the record after a failure. Each in a row doubles the wait.
func Failed(growth fleet.Growth, why string, now time.Time) fleet.Growth {
	const doublingsToLongest = 4
	growth.RetryAt = now.Add(min(firstBackOff<<min(max(growth.Failures, 0), doublingsToLongest), longestBackOff))
	growth.Failures++
	growth.Failure = why
	growth.Asked = 0
	return growth
}
