package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

// upgradePause is long enough for a reimaged manager to join again and be promoted.
const upgradePause = 10 * time.Minute

// promotion reports what keeps the swarm from getting its managers back.
func promotion(s *Snapshot) (findings []Finding) {
	for _, alert := range s.Plan.Alerts {
		if alert.Kind != policy.AlertSick { // that has a check of its own
			findings = append(findings, Finding{Severity: Error, Subject: alert.Subject, Detail: alert.Message + ".", HasEvent: true})
		}
	}
	for _, warning := range s.Plan.Warnings {
		findings = append(findings, Finding{Severity: Warning, Subject: "managers", Detail: "Promotion is on, but " + warning + "."})
	}
	for i := range s.Groups {
		group := &s.Groups[i]
		hasManagers := slices.ContainsFunc(s.Plan.Verdicts, func(v policy.Verdict) bool {
			return v.Node.InRaft() && v.Group != nil && v.Group.ID == group.ID
		})
		if hasManagers && group.Upgrades != nil && group.Upgrades.Surges {
			findings = append(findings, Finding{Severity: Warning, Subject: group.Name, Detail: "It has managers, and upgrades with MaxSurge. " +
				"That deletes old VMs once the new ones pass the set's health probe, whether or not they are managers yet, so it can cost the quorum. " +
				"Set its upgrade policy to Manual."})
		} else if hasManagers && upgradesTooFast(group) {
			findings = append(findings, Finding{Severity: Warning, Subject: group.Name, Detail: fmt.Sprintf(
				"It has managers, and upgrades up to %d%% of its VMs at a time, %s apart. By default a reimage gives no notice, so that can cost the quorum. "+
					"Upgrade it by hand, or by a rolling policy of one VM at a time with a pause of ten minutes or more.",
				group.Upgrades.BatchPercent, text.Duration(group.Upgrades.Pause))})
		}
	}
	return findings
}

func upgradesTooFast(group *fleet.Group) bool {
	if group.Upgrades == nil {
		return false
	}
	severalAtOnce := group.Upgrades.BatchPercent*group.Size() >= 200
	return severalAtOnce || group.Upgrades.Pause < upgradePause
}
