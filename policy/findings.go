package policy

import (
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func (j *judge) indexGroups() {
	j.groups = map[string]*fleet.Group{}
	for _, survey := range j.Surveys {
		for i := range survey.Groups {
			j.groups[survey.Groups[i].ID] = &survey.Groups[i]
		}
	}
}

// settle makes one finding of those of several providers.
func settle(node *fleet.Node, surveys []fleet.Survey) fleet.Finding {
	var settled fleet.Finding
	for _, survey := range surveys {
		settled = combine(node, settled, survey.Findings[node.ID])
	}
	return settled
}

func combine(node *fleet.Node, strong, weak fleet.Finding) fleet.Finding {
	if weak.Match > strong.Match {
		strong, weak = weak, strong
	}
	if weak.Match == fleet.NoMatch {
		if strong.Claim == "" {
			strong.Claim = weak.Claim
		}
		return strong
	}
	if strong.Match >= fleet.ByEngineLabel {
		return strong
	}
	strong.Lookalikes = slices.Concat(strong.Lookalikes, weak.Lookalikes)
	if weak.Match > fleet.Presumed {
		return inTwoClouds(strong, weak)
	}
	if strong.Match == fleet.Presumed {
		strong.Groups = slices.Concat(strong.Groups, weak.Groups)
	}
	// A node that could be from several groups is gone only if it is gone from them all,
	// and a Down one is not judged by one cloud's machine while the other cannot rule itself out.
	if (strong.Machine.State.Departed() || node.State == fleet.NodeDown) && !weak.Machine.State.Departed() {
		strong.Machine.State, strong.Evidence = fleet.CannotTell, weak.Evidence
	}
	return strong
}

// inTwoClouds is the finding for a node whose name or address fits a machine in each of two clouds: nobody can tell.
func inTwoClouds(a, b fleet.Finding) fleet.Finding {
	return fleet.Finding{
		Match: a.Match, Groups: slices.Concat(a.Groups, b.Groups), Lookalikes: append(a.Lookalikes, a.Machine, b.Machine),
		Evidence: "it fits a machine in each of two clouds (" + a.Evidence + ", and " + b.Evidence + ")",
	}
}

// settleMissingGroups voids what was found about the nodes of a missing group, unless that group was deleted.
func (j *judge) settleMissingGroups() {
	adopted := map[string][]*Verdict{}
	for i := range j.verdicts {
		v := &j.verdicts[i]
		if len(v.Finding.Groups) == 0 {
			continue
		}
		v.Group = j.groups[v.Finding.Groups[0]]
		if v.Group != nil && v.Group.Missing && v.Finding.Match == fleet.ByAdoption {
			adopted[v.Group.ID] = append(adopted[v.Group.ID], v)
		}
	}
	j.deleted = map[string]bool{}
	for id, nodes := range adopted {
		if groupWasDeleted(nodes) {
			j.deleted[id] = true
			continue
		}
		for _, v := range nodes {
			v.Unsettled = v.Node.State != fleet.NodeDown && v.Finding.Machine.State.Departed()
			v.Finding.Machine.State, v.Finding.Evidence = fleet.CannotTell, v.Group.Err.Error()
		}
	}
	for _, survey := range j.Surveys {
		for i := range survey.Groups {
			if group := &survey.Groups[i]; j.unread == nil && group.Err != nil && !j.deleted[group.ID] {
				j.unread = group
			}
		}
	}
}

// groupWasDeleted tells a deleted group from a typo or a wrong account, which the cloud answers in the same way:
// every node adopted from it must be Down, and its machine gone.
func groupWasDeleted(adopted []*Verdict) bool {
	return !slices.ContainsFunc(adopted, func(v *Verdict) bool {
		return v.Node.State != fleet.NodeDown || !v.Finding.Machine.State.Departed()
	})
}

func (j *judge) indexTenants() {
	j.tenants = make(map[string][]*Verdict, len(j.verdicts))
	for i := range j.verdicts {
		v := &j.verdicts[i]
		if id := v.Finding.Machine.ID; id != "" {
			j.tenants[id] = append(j.tenants[id], v)
		}
		if v.Finding.Machine.State.Exists() {
			continue
		}
		for _, lookalike := range v.Finding.Lookalikes {
			j.tenants[lookalike.ID] = append(j.tenants[lookalike.ID], v)
		}
	}
}

// cotenant finds another node that matches the instance, or may, and passes the test.
func (j *judge) cotenant(v *Verdict, instanceID string, test func(other *Verdict) bool) *Verdict {
	for _, other := range j.tenants[instanceID] {
		if other != v && test(other) {
			return other
		}
	}
	return nil
}

func mayBeAlive(v *Verdict) bool { return v.Node.MayBeAlive() }

// matches reports whether the provider tied the node to this very instance.
func (v *Verdict) matches(instanceID string) bool {
	return v.Finding.Machine.ID == instanceID && !v.lookalike
}

// possibleGroups lists the groups that the node may be in. It is one, unless the node's machine is in doubt.
func (v *Verdict) possibleGroups() []string {
	var ids []string
	if v.lookalike || v.Finding.Machine.State == fleet.CannotTell {
		ids = slices.Clone(v.Finding.Groups)
	}
	if v.Group != nil {
		ids = append(ids, v.Group.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
