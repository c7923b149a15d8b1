package policy

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// foreignAfter is far longer than a deleted machine's node stays Ready.
const foreignAfter = 10 * time.Minute

// findDoubts notes each live node that looks like a group's and has no machine in it.
// Either that listing is short, or another group gives out the same names.
func (j *judge) findDoubts() {
	j.doubts, j.strays = map[string][]*Verdict{}, map[string][]*Verdict{}
	for i := range j.verdicts {
		v := &j.verdicts[i]
		if !mayBeAlive(v) {
			continue
		}
		for _, group := range v.Finding.Groups {
			if v.Finding.Match == fleet.Presumed || j.isTwin(v) {
				j.doubts[group] = append(j.doubts[group], v)
			}
			if state := v.Finding.Machine.State; state == fleet.Gone || state == fleet.CannotTell {
				j.strays[group] = append(j.strays[group], v)
			}
		}
	}
}

// isTwin reports whether an unadopted node bears the name of a machine that has another live node, at another address.
func (j *judge) isTwin(v *Verdict) bool {
	id := v.Finding.Machine.ID
	return v.Finding.Match == fleet.ByName &&
		j.cotenant(v, id, func(other *Verdict) bool { return other.matches(id) && mayBeAlive(other) && j.apart(v, other) }) != nil
}

// doubter finds a live node that speaks against the listing on which a presumed node would be called gone.
func (j *judge) doubter(v *Verdict) *Verdict {
	if v.Finding.Match != fleet.Presumed {
		return nil
	}
	for _, group := range v.Finding.Groups {
		for _, witness := range j.doubts[group] {
			if label := witness.Node.Labels[fleet.LabelForeign]; label == "" || mayBeItsSibling(v.Node, label) {
				return witness
			}
		}
	}
	return nil
}

// mayBeItsSibling reports whether a node was there already when the service labelled another one foreign.
// If so it may live in the same foreign place, and have missed its own label by being Down.
// A label that is no time is an operator's word that there are no such nodes.
func mayBeItsSibling(node *fleet.Node, foreignLabel string) bool {
	labelled, err := time.Parse(time.RFC3339, foreignLabel)
	return err == nil && node.Joined.Before(labelled)
}

func doubtReason(v, witness *Verdict) string {
	return fmt.Sprintf("%s is %s with no machine of its own in %s, so that listing is in doubt. If it lives elsewhere and this node did not: docker node update --label-add %s=true %s",
		witness.Node.DisplayName(), witness.Node.State, v.Group.Name, fleet.LabelForeign, witness.Node.ID)
}

// markForeign disowns a node that has outlived its supposed machine by ten minutes.
// It is alive somewhere else, and would be removed at its next reboot.
func (j *judge) markForeign(v *Verdict) bool {
	since, seen := j.ContradictedSince[v.Node.ID]
	if !v.Contradicted || !seen {
		return false
	}
	if j.now.Sub(since) < foreignAfter {
		v.LookAgain = since.Add(foreignAfter)
		return false
	}
	changes := fleet.Adoption{}.Labels()
	changes[fleet.LabelForeign] = j.now.UTC().Format(time.RFC3339)
	v.write(StepMarkForeign, v.Node.WithLabels(changes))
	v.say(None, "that has lasted ten minutes, so it lives elsewhere and is labelled "+fleet.LabelForeign)
	return true
}
