package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// stillSeemsReady is how long the swarm may take to see that a node has died.
const stillSeemsReady = time.Minute

// secondHome finds a younger machine that a node matched by name or address could just as well be on, if its disk was restored.
func (j *judge) secondHome(v *Verdict) *fleet.Instance {
	if v.Finding.Match != fleet.ByName && v.Finding.Match != fleet.ByAddress || !v.Finding.Machine.State.Exists() && v.Node.State == fleet.NodeDown {
		return nil
	}
	return j.vacantLookalike(v)
}

// newHome finds the live machine that a Ready node has moved to, as with a restored disk.
// A node that was never adopted may be a stranger of the same name, so the machine first gets time to bring its own.
func (j *judge) newHome(v *Verdict) *fleet.Instance {
	if len(v.Finding.Lookalikes) != 1 {
		return nil
	}
	live := &v.Finding.Lookalikes[0]
	taken := j.cotenant(v, live.ID, func(other *Verdict) bool { return mayBeAlive(other) || other.matches(live.ID) }) != nil
	age := j.now.Sub(live.Created)
	mayHaveDied := age < stillSeemsReady && v.Node.Updated.Before(live.Created)
	tooSoon := mayHaveDied || !v.Node.Adopted() && age < joinTime
	if taken || tooSoon || j.groups[live.Group] == nil || live.State != fleet.Running {
		return nil
	}
	return live
}

func (j *judge) treatAs(v *Verdict, live *fleet.Instance) {
	if group := j.groups[live.Group]; group != nil {
		v.Group = group
	}
	v.note("its name or address fits " + live.Name + ", which no newer node matches, so it is treated as that machine's")
	v.Finding.Machine, v.lookalike = *live, true
	v.Finding.Evidence = fmt.Sprintf("its own machine seems gone, but %s bears its name or address and is %s", live.Name, live.State)
}

// vacantLookalike finds a live machine that a Down node may yet boot on: clocks drift, and disks are restored.
// Failing that, it takes one whose newer node may be from another group.
func (j *judge) vacantLookalike(v *Verdict) *fleet.Instance {
	if vacant := j.lookalikeWithout(v, func(*Verdict) bool { return true }); vacant != nil {
		return vacant
	}
	return j.lookalikeWithout(v, fromOneGroup)
}

func fromOneGroup(v *Verdict) bool { return len(v.Finding.Groups) <= 1 }

// lookalikeWithout finds a lookalike with no newer node that passes the test.
// Of several it takes one that is not running, whose node is kept the longest.
func (j *judge) lookalikeWithout(v *Verdict, test func(newer *Verdict) bool) *fleet.Instance {
	var vacant *fleet.Instance
	for i := range v.Finding.Lookalikes {
		live := &v.Finding.Lookalikes[i]
		newer := j.cotenant(v, live.ID, func(other *Verdict) bool {
			return other.matches(live.ID) && other.Node.Joined.After(v.Node.Joined) && test(other)
		})
		if newer == nil && (vacant == nil || live.State != fleet.Running) {
			vacant = live
		}
	}
	return vacant
}
