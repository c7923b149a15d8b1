package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// NotReadyTime outlasts a reboot.
	NotReadyTime = 10 * time.Minute
	// rotationTime is far longer than live nodes take to renew their certificates.
	rotationTime = 10 * time.Minute
)

// changedAt is when a node was last written to, or stopped being Ready if that is known to be earlier.
func (s *Snapshot) changedAt(v *policy.Verdict) time.Time {
	if since, known := s.NotReadySince[v.Node.ID]; known && since.Before(v.Node.Updated) {
		return since
	}
	return v.Node.Updated
}

// notReady names each node that has long been Down, unless a more particular check does.
func notReady(s *Snapshot) []Finding {
	down := s.nodesWhere(func(v *policy.Verdict) bool {
		namedElsewhere := v.Class == policy.Unmanaged || isReachable(v) || s.isHeld(v)
		longDown := isDown(v) && s.Now.Sub(s.changedAt(v)) >= NotReadyTime
		return longDown && !inMaintenance(v) && !namedElsewhere
	})
	var findings []Finding
	for _, alike := range groupBy(down, func(v *policy.Verdict) string { return fmt.Sprint(v.Class, v.Action, v.Finding.Machine.Reserve) }) {
		finding := s.adviseOnDown(alike)
		finding.Subject, finding.Subjects = names(alike), allNames(alike)
		finding.Detail = "Down for at least " + s.sinceLastChange(alike) + ", " + finding.Detail
		findings = append(findings, finding)
	}
	return findings
}

func (s *Snapshot) adviseOnDown(alike []*policy.Verdict) Finding {
	v := alike[0]
	finding := Finding{Severity: Warning, Fix: s.lookInto(v.Node)}
	switch {
	case isDead(v):
		fix, caution := s.removal(alike)
		finding.Detail, finding.Fix = "and proved dead."+caution, fix
		if v.Action == policy.Wait || v.Action == policy.None { // the settings ask for that
			finding.Severity = Info
		}
	case v.Class == policy.Failed:
		finding.Detail = fmt.Sprintf("on a machine that runs. Check that Docker runs there, and that it can reach TCP port %d of the managers.", raftPort)
		if v.Action == policy.Wait {
			finding.Detail += " The grace period of " + v.Node.DisplayName() + " ends in " + text.RoughDuration(v.Due.Sub(s.Now)) + "."
		}
	case v.Class == policy.Stopped && v.Finding.Machine.Reserve:
		finding.Severity = Info
		finding.Detail = "on a machine that its group keeps in reserve."
	case v.Class == policy.Stopped:
		finding.Detail = "on a machine that is not running. Start the machine, or delete it if it is no longer needed."
	default:
		finding.Detail = "and nodekeeper cannot tell what became of its machine." + s.whyKept(v)
	}
	return finding
}

// isHeld leaves out the holds that lift within seconds, and the pause, which has a check of its own.
func (s *Snapshot) isHeld(v *policy.Verdict) bool {
	brief := []policy.Guard{policy.GuardLock, policy.GuardDemotion, policy.GuardStale, policy.GuardPause}
	if v.Action != policy.Hold || slices.Contains(brief, v.Guard) {
		return false
	}
	onlyLacksTasks := v.Guard == policy.GuardConstraints && slices.Contains(s.Plan.NeedsTasks, v.Node.ID)
	return !onlyLacksTasks
}

// WhyHeld gives the rule's own words from a held node's verdict, which are the same for all the nodes that it holds alike.
func WhyHeld(v *policy.Verdict) string {
	for _, rule := range slices.Backward(v.Rules) {
		if why, found := strings.CutPrefix(rule, "held: "); found {
			return why
		}
	}
	return v.Reason
}

func heldNodes(s *Snapshot) []Finding {
	var findings []Finding
	for _, alike := range groupBy(s.nodesWhere(s.isHeld), WhyHeld) {
		v := alike[0]
		finding := Finding{
			Severity: Warning,
			Subject:  names(alike),
			Subjects: allNames(alike),
			Detail:   fmt.Sprintf("Held by the rule %s: %s.", v.Guard, WhyHeld(v)),
			Fix:      s.lookInto(v.Node),
			HasEvent: true,
		}
		if v.Guard == policy.GuardBrake {
			finding.Severity = Error
			finding.Detail += fmt.Sprintf(" Their machines run, and must reach TCP port %d of the managers.", raftPort)
		}
		findings = append(findings, finding)
	}
	return findings
}

// stuckRotation names the nodes that a rotation of the root CA waits for. Swarm gives it no time-out.
func stuckRotation(s *Snapshot) []Finding {
	if s.Rotation == nil || s.Now.Sub(s.Rotation.Since) < rotationTime {
		return nil
	}
	awaited := s.nodesWhere(func(v *policy.Verdict) bool { return slices.Contains(s.Rotation.Awaited, v.Node.ID) })
	var findings []Finding
	if maintained := where(awaited, inMaintenance); len(maintained) > 0 {
		findings = append(findings, Finding{
			Severity: Info,
			Subject:  names(maintained),
			Subjects: allNames(maintained),
			Detail:   "The rotation of the root CA waits until it is back from its maintenance.",
		})
	}
	awaited = slices.DeleteFunc(awaited, inMaintenance)
	for _, alike := range groupBy(awaited, func(v *policy.Verdict) bool { return v.Node.State == fleet.NodeReady }) {
		finding := Finding{Severity: Warning, Subject: names(alike), Subjects: allNames(alike)}
		finding.Detail = "The rotation of the root CA has waited at least " + text.RoughDuration(s.Now.Sub(s.Rotation.Since)) + " for it, and the old CA stays trusted until then."
		if alike[0].Node.State == fleet.NodeReady {
			finding.Detail += " It is Ready, so read its engine's log for why it gets no new certificate."
			finding.Fix = s.lookInto(alike[0].Node)
		} else {
			fix, caution := s.removal(alike)
			finding.Detail += " The rotation ends once the node is back or removed." + caution
			finding.Fix = fix
		}
		findings = append(findings, finding)
	}
	return findings
}
