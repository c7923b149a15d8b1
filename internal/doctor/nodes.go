package doctor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// unknownTime is far longer than the few heartbeats for which an election leaves a node Unknown.
	unknownTime = NotReadyTime
	// mostHalfJoined bounds the command that lists half-joined nodes. They have no names, so the finding counts them.
	mostHalfJoined = 100
)

// longUnknown finds the nodes that never go Down, and that nodekeeper therefore never judges.
func longUnknown(s *Snapshot) []Finding {
	unknown := s.nodesWhere(func(v *policy.Verdict) bool {
		return v.Node.State == fleet.NodeUnknown && !inMaintenance(v) && s.Now.Sub(s.changedAt(v)) >= unknownTime
	})
	// Such a node was given a certificate and never reported in, so it has run no task.
	halfJoined := func(v *policy.Verdict) bool {
		neverReported := v.Node.Hostname == "" && !v.Node.InRaft()
		return neverReported && !v.Finding.Machine.State.Exists() && !s.belongsToOthers(v.Node)
	}
	var findings []Finding
	for _, alike := range groupBy(unknown, halfJoined) {
		finding := Finding{
			Severity: Warning, Subject: names(alike), Subjects: allNames(alike), Fix: s.lookInto(alike[0].Node),
			Detail: fmt.Sprintf("Nodes that have been Unknown for at least %s: %d. nodekeeper removes only Down nodes.", s.sinceLastChange(alike), len(alike)),
		}
		if halfJoined(alike[0]) {
			finding.Detail += " These began to join and never reported in. Check that no machine is still trying, and then remove them with `docker node rm`."
			list := []string{"node", "inspect", "-f", "{{.ID}} {{.CreatedAt}} {{.Status.Addr}}"}
			finding.Fix = s.docker(append(list, ids(alike[:min(len(alike), mostHalfJoined)])...)...)
		}
		findings = append(findings, finding)
	}
	return findings
}

func (s *Snapshot) sinceLastChange(nodes []*policy.Verdict) string {
	latest := slices.MaxFunc(nodes, func(a, b *policy.Verdict) int { return s.changedAt(a).Compare(s.changedAt(b)) })
	return text.RoughDuration(s.Now.Sub(s.changedAt(latest)))
}

func unmanagedDown(s *Snapshot) []Finding {
	down := s.nodesWhere(func(v *policy.Verdict) bool { return isDown(v) && v.Class == policy.Unmanaged })
	mayBeRebooting := func(v *policy.Verdict) bool { return s.Now.Sub(s.changedAt(v)) < NotReadyTime }
	var findings []Finding
	for _, alike := range groupBy(down, func(v *policy.Verdict) string { return fmt.Sprint(v.Reason, showsLife(v), mayBeRebooting(v)) }) {
		v := alike[0]
		finding := Finding{Severity: Warning, Subject: names(alike), Subjects: allNames(alike), Fix: s.lookInto(v.Node)}
		finding.Detail = fmt.Sprintf("Down for at least %s, and nodekeeper will never remove it: %s.", s.sinceLastChange(alike), v.Reason)
		if mayBeRebooting(v) {
			finding.Severity = Info
		}
		switch {
		case s.belongsToOthers(v.Node): // someone chose this, and undoing it could remove the node
			finding.Severity = Info
		case !s.HasCloud:
			finding.Detail = "No cloud is set here, so with these settings nodekeeper removes no Down node. Name their scale sets or Auto Scaling groups."
			finding.Fix = "nodekeeper plan --help"
		case showsLife(v), s.Pause != nil:
		case !v.Node.Adopted() && v.Claim != "":
			finding.Fix = s.OwnCommand("plan", "--claim", v.Claim)
		default:
			finding.Detail += checkBeforeRetiring
		}
		findings = append(findings, finding)
	}
	return findings
}

func paused(s *Snapshot) []Finding {
	if s.Pause == nil {
		return nil
	}
	finding := Finding{Severity: Warning, Subject: "nodekeeper", Fix: s.OwnCommand("resume"), HasEvent: true}
	finding.Detail = fmt.Sprintf("It was paused %s ago by %s", text.RoughDuration(s.Now.Sub(s.Pause.Since)), s.Pause.By)
	if s.Pause.Reason != "" {
		finding.Detail += " (" + s.Pause.Reason + ")"
	}
	if !s.Pause.Until.IsZero() {
		finding.Detail += ", for " + text.RoughDuration(s.Pause.Until.Sub(s.Now)) + " more"
	}
	finding.Detail += ", so no node is removed or drained."
	switch atRisk := s.dueWithMachines(); {
	case !s.HasCloud:
		finding.Detail += " No cloud is set here, so what `nodekeeper resume` would do is not known."
		finding.Fix = "nodekeeper plan --help"
	case len(atRisk) > 0:
		finding.Detail += " `nodekeeper resume` would act on nodes whose machines still exist: " + names(atRisk) + "."
		finding.Fix = s.OwnCommand("plan")
	}
	return []Finding{finding}
}

func cloudAccess(s *Snapshot) []Finding {
	var findings []Finding
	for _, group := range s.Groups {
		finding := Finding{Severity: Warning, Subject: group.Name, Fix: s.OwnCommand("config", "check", "--live")}
		switch {
		case s.Plan.Deleted[group.ID]:
			fix, caution := s.removal(s.nodesWhere(func(v *policy.Verdict) bool { return v.Group != nil && v.Group.ID == group.ID }))
			finding.Detail, finding.Fix = "It has been deleted, and nodes that were adopted from it remain."+caution, fix
		case errors.Is(group.Err, cloud.ErrStillReading): // it ends in an answer, or in an error of its own
			continue
		case group.Err != nil:
			finding.HasEvent = true
			finding.Severity, finding.Detail = Error, "None of its nodes is touched while this lasts: "+group.Err.Error()+"."
		case group.NetworkErr != nil:
			finding.Detail = "A dead node that was never adopted stays, and no worker is promoted: " + group.NetworkErr.Error() + "."
		case group.Warning != "":
			finding.Detail = "Draining may not work: " + group.Warning + "."
		case group.Provider == "azure" && group.GivesNotice:
			finding = azureNotice(&group)
		default:
			continue
		}
		findings = append(findings, finding)
	}
	return findings
}
