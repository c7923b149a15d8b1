package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

func (s *Snapshot) raftMembers() []*policy.Verdict {
	return s.nodesWhere(func(v *policy.Verdict) bool { return v.Node.InRaft() })
}

func isReachable(v *policy.Verdict) bool { return v.Node.Raft == fleet.RaftReachable }

// hasNotice trusts only a machine that is certainly the node's. A live node whose machine seems gone contradicts the cloud, and may run elsewhere.
func hasNotice(v *policy.Verdict) bool {
	certain := v.Finding.OnMachine() && v.Class != policy.Unknown
	return certain && v.Finding.Machine.HasNotice() && v.Finding.Machine.State != fleet.Gone
}

func isLeaving(v *policy.Verdict) bool {
	return hasNotice(v) || v.Node.Labels[fleet.LabelOp] != "" && !v.Node.Maintained()
}

func quorum(s *Snapshot) []Finding {
	members := s.raftMembers()
	dead := slices.DeleteFunc(slices.Clone(members), isReachable)
	spare := len(members) - len(dead) - (len(members)/2 + 1)
	finding := Finding{
		Severity: Info, Subject: "managers",
		Detail: fmt.Sprintf("Reachable: %d of %d. The swarm can lose %d more and keep its quorum.", len(members)-len(dead), len(members), max(spare, 0)),
	}
	count := fleet.Managers{Members: len(members), Reachable: len(members) - len(dead)}
	count.Maintained = len(where(dead, func(v *policy.Verdict) bool { return v.Node.MaintainedAt(s.Now) }))
	finding.HasEvent = count.AtRisk(s.Settings.WantedManagers())
	maintained := where(dead, inMaintenance)
	if len(maintained) > 0 {
		finding.Detail += " In maintenance, and not voting: " + names(maintained) + "."
	}
	dead = slices.DeleteFunc(dead, inMaintenance)
	switch {
	case len(dead) > 0:
		finding.Severity = Warning
		if spare <= 0 {
			finding.Severity = Error
		}
		var caution string
		finding.Fix, caution = s.removal(dead)
		finding.Detail += " Unreachable, and still counted: " + names(dead) + "." + caution
	case len(maintained) > 0 && spare <= 0:
		finding.Severity = Error
		finding.Detail += " Leave the other managers alone until that is over."
		finding.Fix = s.lookInto(maintained[0].Node)
	case len(members)%2 == 0 && !slices.ContainsFunc(members, isLeaving):
		finding.Severity = Warning
		finding.Detail += " An even number of managers survives no more losses than the odd number below it; join another with the command that the fix prints."
		finding.Fix = s.docker("swarm", "join-token", "manager")
	case count.Reachable+len(maintained) < s.Settings.WantedManagers():
		finding.Severity = Warning
		finding.Detail += fmt.Sprintf(" managers.count asks for %d.", s.Settings.WantedManagers())
		finding.Fix = s.OwnCommand("plan")
	}
	return []Finding{finding}
}

// leavingManagers finds the managers that are Reachable now, and whose machines are about to go.
func leavingManagers(s *Snapshot) []Finding {
	members := s.raftMembers()
	reachable := where(members, isReachable)
	leaving := where(reachable, hasNotice)
	if len(leaving) == 0 {
		return nil
	}
	staying := len(reachable) - len(leaving)
	finding := Finding{Severity: Error, Subject: names(leaving), Subjects: allNames(leaving)}
	if staying == 0 {
		finding.Detail, finding.Fix = s.replaceLastManager(leaving[0])
		return []Finding{finding}
	}
	finding.Detail = fmt.Sprintf("Managers whose machines are going: %d of %d.", len(leaving), len(members))
	if 2*staying > len(members) {
		finding.Severity = Warning
		finding.Detail += " Each counts toward the quorum until it is demoted."
	} else {
		finding.Detail += " The swarm loses its quorum unless they are demoted before they go."
	}
	seemGone := where(reachable, func(v *policy.Verdict) bool { return v.Finding.Machine.State == fleet.Gone })
	others, votes := len(members)-1, len(reachable)-1
	finding.Fix = s.docker("node", "ls")
	switch {
	case 2*votes <= others:
		finding.Detail += " Swarm refuses that until an Unreachable manager is back, or demoted."
	case 2*(votes-len(seemGone)) <= others:
		finding.Detail += " The machine of " + names(seemGone) + " seems gone, so wait until raft shows whether it is Unreachable, and then demote that one first."
	default:
		finding.Fix = s.docker("node", "demote", s.firstToDemote(leaving).Node.ID)
	}
	return []Finding{finding}
}

// firstToDemote prefers a manager whose machine no hook holds, since the quorum must not rest on one of those.
// Once the local manager is demoted, no further command works here, so it is the last of its kind.
func (s *Snapshot) firstToDemote(leaving []*policy.Verdict) *policy.Verdict {
	if dying := where(leaving, func(v *policy.Verdict) bool { return v.Finding.Machine.Dying() }); len(dying) > 0 {
		leaving = dying
	}
	return leaving[max(slices.IndexFunc(leaving, func(v *policy.Verdict) bool { return v.Node.ID != s.LocalID }), 0)]
}

func (s *Snapshot) replaceLastManager(leaving *policy.Verdict) (detail, fix string) {
	detail = "Every Reachable manager's machine is terminating or about to stop, and the swarm goes with the last."
	if worker := s.workerToPromote(leaving); worker != nil {
		detail += " Promote " + worker.Node.DisplayName() + " now, and once it is Reachable, demote those that leave."
		if len(worker.Finding.Machine.Addresses) == 0 {
			detail += fmt.Sprintf(" A manager controls the whole swarm, so check that %s has the address %s.", worker.Finding.Machine.Name, worker.Node.Addr)
		}
		var caution string
		fix, caution = s.promote(worker)
		detail += caution
	} else {
		detail += " No worker is fit to promote, so join another manager now, with the command that the fix prints."
		fix = s.docker("swarm", "join-token", "manager")
	}
	if len(s.Settings.ManagerGroups) > 0 {
		return detail + " `nodekeeper plan` shows how far the promotion from managers.groups has come.", fix
	}
	return detail + " With the setting managers.groups, nodekeeper promotes a replacement by itself.", fix
}

func (s *Snapshot) promote(worker *policy.Verdict) (fix, caution string) {
	fix = s.docker("node", "promote", worker.Node.ID)
	if !s.promotionEvicts(worker) {
		return fix, ""
	}
	caution = " That may evict its tasks that are bound to workers."
	if s.mayRunStatefulTask(worker.Node) {
		return s.docker("node", "ps", worker.Node.ID), caution + " Check that they hold no data, and then run `docker node promote " + worker.Node.ID + "`."
	}
	return fix, caution
}

// workerToPromote picks a worker whose machine the cloud knows and means to keep, since a manager controls the whole swarm.
func (s *Snapshot) workerToPromote(leaving *policy.Verdict) *policy.Verdict {
	candidates := s.nodesWhere(func(v *policy.Verdict) bool {
		machine := &v.Finding.Machine
		isSettledWorker := v.Class == policy.Healthy && v.Node.Role == fleet.Worker && !v.Node.InRaft()
		machineStays := machine.State == fleet.Running && !machine.Reserve && !isLeaving(v)
		// A worker chooses its own hostname, but not the address that it is seen at.
		isImpostor := len(v.Finding.Machine.Addresses) > 0 && !slices.Contains(v.Finding.Machine.Addresses, v.Node.Addr)
		mayBePromoted := !isImpostor && !v.Node.DeclinesPromotion()
		return isSettledWorker && machineStays && mayBePromoted
	})
	if len(candidates) == 0 {
		return nil
	}
	drawbacks := map[*policy.Verdict][]int{}
	for _, v := range candidates {

		inManagerGroup := v.Group != nil && slices.ContainsFunc(s.Settings.ManagerGroups, v.Group.IsNamed)
		for _, has := range []bool{s.promotionEvicts(v), v.Finding.Machine.Spot, !inManagerGroup, v.Group != leaving.Group} {
			drawbacks[v] = append(drawbacks[v], map[bool]int{true: 1}[has])
		}
	}
	return slices.MinFunc(candidates, func(a, b *policy.Verdict) int {
		return cmp.Or(slices.Compare(drawbacks[a], drawbacks[b]), a.Node.Joined.Compare(b.Node.Joined))
	})
}

func (s *Snapshot) promotionEvicts(v *policy.Verdict) bool {
	promoted := *v.Node
	promoted.Role = fleet.Manager
	return s.wouldEvict(&promoted)
}
