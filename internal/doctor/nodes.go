package doctor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// joinTime is how long an instance may run before it should have a node.
	joinTime = 10 * time.Minute
	// cleanupWait is how long a proposed cleanup waits for what is due shortly.
	cleanupWait = 2 * time.Minute
)

func (s *Snapshot) notChecked(check string, err error) Finding {
	if check == "quorum" && errors.Is(err, fleet.ErrNoQuorum) {
		return Finding{
			Severity: Error, Subject: "managers", Fix: s.docker("info"),
			Detail: "The swarm has no leader. If that lasts, start the missing managers; if they are gone for good, see `docker swarm init --force-new-cluster`.",
		}
	}
	return Finding{Severity: Warning, Subject: "not checked", Detail: "Its input could not be read: " + err.Error() + "."}
}

const irreversible = " A removed node can never come back, so first make sure that it will not."

// removal gives the gentlest command for these nodes, and what to know before running it.
// It never proposes removing a node that is alive, is another's, or that a safety rule protects.
func (s *Snapshot) removal(nodes []*policy.Verdict) (fix, caution string) {
	var ids []string
	seated := false
	for _, v := range nodes[:min(len(nodes), mostNamed)] {
		if s.HasCloud && v.Finding.Machine.State.Departed() && (v.Action == policy.Remove || v.Action == policy.Wait) {
			return s.OwnCommand("cleanup", "--wait", text.RoughDuration(cleanupWait)), s.cleanupCaution()
		}
		if v.Class == policy.Unmanaged && !showsLife(v) && !s.spokenFor(v.Node) {
			ids, seated = append(ids, v.Node.ID), seated || v.Node.InRaft()
		}
	}
	switch {
	case len(nodes) == 0:
		return "", ""
	case len(ids) == 0:
		return s.lookInto(nodes[0].Node), " Bring it back, or see why nodekeeper leaves it."
	case seated:
		return s.OwnCommand(append([]string{"retire"}, ids...)...), irreversible
	default:
		return s.docker(append([]string{"node", "rm"}, ids...)...), irreversible
	}
}

// cleanupCaution names the nodes that a cleanup would act on though their machines exist.
func (s *Snapshot) cleanupCaution() string {
	due := s.nodesWhere(func(v *policy.Verdict) bool {
		return (v.Class == policy.Failed || v.Class == policy.Stopped) && !v.Due.IsZero() && v.Due.Before(s.Now.Add(cleanupWait))
	})
	if len(due) == 0 {
		return ""
	}
	return " A cleanup may also act on nodes whose machines still exist: " + names(due) + ". `nodekeeper plan` shows how."
}

func showsLife(v *policy.Verdict) bool {
	return v.Node.MayBeAlive() || v.Finding.Machine.State.Exists()
}

// lookInto is the command that says more of a node.
func (s *Snapshot) lookInto(node *fleet.Node) string {
	if s.HasCloud {
		return s.OwnCommand("explain", node.ID)
	}
	return s.docker("node", "inspect", "--pretty", node.ID)
}

// spokenFor reports whether an operator or another keeper has claimed the say over a node.
func (s *Snapshot) spokenFor(node *fleet.Node) bool {
	return node.Ignored() || node.Adopted() && node.Labels[fleet.LabelOwner] != s.Owner
}

func quorum(s *Snapshot) []Finding {
	members := s.nodesWhere(func(v *policy.Verdict) bool { return v.Node.InRaft() })
	dead := slices.DeleteFunc(slices.Clone(members), func(v *policy.Verdict) bool { return v.Node.Raft == fleet.RaftReachable })
	spare := len(members) - len(dead) - (len(members)/2 + 1)
	finding := Finding{
		Severity: Info, Subject: "managers",
		Detail: fmt.Sprintf("Reachable: %d of %d. The swarm can lose %d more and keep its quorum.", len(members)-len(dead), len(members), max(spare, 0)),
	}
	switch {
	case len(dead) > 0:
		finding.Severity = Warning
		if spare <= 0 {
			finding.Severity = Error
		}
		var caution string
		finding.Fix, caution = s.removal(dead)
		finding.Detail += " Unreachable, and still counted: " + names(dead) + "." + caution
	case len(members)%2 == 0:
		finding.Severity = Warning
		finding.Detail += " An even number of managers survives no more losses than one fewer would; join another with the command that the fix prints."
		finding.Fix = s.docker("swarm", "join-token", "manager")
	}
	return []Finding{finding}
}

func unmanagedDown(s *Snapshot) []Finding {
	down := s.nodesWhere(func(v *policy.Verdict) bool { return v.Node.State == fleet.NodeDown && v.Class == policy.Unmanaged })
	if !s.HasCloud && len(down) > 0 {
		return []Finding{{
			Severity: Warning, Subject: names(down), Fix: "nodekeeper plan --help",
			Detail: "No cloud is set here, so with these settings nodekeeper removes no Down node. Name their scale sets or Auto Scaling groups.",
		}}
	}
	var findings []Finding
	for _, v := range down {
		finding := Finding{Severity: Warning, Subject: v.Node.DisplayName(), Fix: s.OwnCommand("retire", v.Node.ID)}
		finding.Detail = fmt.Sprintf("It has been Down for at least %s, and nodekeeper will never remove it: %s.", text.RoughDuration(s.Now.Sub(v.Node.Updated)), v.Reason)
		switch {
		case v.Node.Ignored():
			finding.Severity, finding.Fix = Info, s.docker("node", "update", "--label-rm", fleet.LabelIgnore, v.Node.ID)
		case s.spokenFor(v.Node):
			finding.Severity, finding.Fix = Info, s.OwnCommand("explain", v.Node.ID)
		case showsLife(v):
			finding.Fix = s.lookInto(v.Node)
		case !v.Node.Adopted() && v.Finding.Claim != "":
			finding.Fix = s.OwnCommand("plan", "--claim", v.Finding.Claim)
		default:
			finding.Detail += irreversible
		}
		findings = append(findings, finding)
	}
	return findings
}

func neverJoined(s *Snapshot) []Finding {
	spoken := map[string]bool{}
	for i := range s.Plan.Verdicts {
		finding := &s.Plan.Verdicts[i].Finding
		spoken[finding.Machine.ID] = true
		for _, lookalike := range finding.Lookalikes {
			spoken[lookalike.ID] = spoken[lookalike.ID] || finding.Machine.State == fleet.CannotTell
		}
	}
	var findings []Finding
	for _, group := range s.Groups {
		for _, instance := range group.Instances {
			if up := s.Now.Sub(instance.Started); instance.State == fleet.Running && !instance.Reserve && !spoken[instance.ID] && up >= joinTime {
				findings = append(findings, Finding{
					Severity: Warning, Subject: instance.Name, Fix: s.docker("swarm", "join-token", "worker"),
					Detail: fmt.Sprintf("It has run in %s for %s with no node. Read its boot log, and join it with the command that the fix prints.", group.Name, text.RoughDuration(up)),
				})
			}
		}
	}
	return findings
}

func cloudAccess(s *Snapshot) []Finding {
	var findings []Finding
	for _, group := range s.Groups {
		finding := Finding{Severity: Warning, Subject: group.Name, Fix: s.OwnCommand("config", "check", "--live")}
		switch {
		case s.Plan.Deleted[group.ID]:
			finding.Detail, finding.Fix = "It has been deleted, and nodes that were adopted from it remain.", s.OwnCommand("cleanup")
		case group.Err != nil:
			finding.Severity, finding.Detail = Error, "None of its nodes is touched while this lasts: "+group.Err.Error()+"."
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
