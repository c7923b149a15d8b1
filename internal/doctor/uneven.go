package doctor

import (
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/rebalance"
	"github.com/nodekeeper/nodekeeper/policy"
)

// crowdedOrUneven adds to crowded the label that would spread a service, and the milder cases that only the label would help.
func crowdedOrUneven(s *Snapshot) []Finding {
	findings := crowded(s)
	fit := policy.Capacity(s.Plan.Verdicts, &s.Workload)
	for _, service := range s.services() {
		why := rebalance.WhyUneven(service, fit)
		if why == "" || rebalance.Wants(service) || len(s.ImageVolumes[service.Details.Image]) > 0 {
			continue
		}
		advice := " If its tasks keep no data, the service label " + fleet.LabelRebalance + "=true has nodekeeper move them one at a time."
		if at := slices.IndexFunc(findings, func(f Finding) bool { return f.Subject == service.Name }); at >= 0 {
			findings[at].Detail += advice
			continue
		}
		findings = append(findings, Finding{Severity: Info, Subject: service.Name, Detail: "It is unevenly spread: " + why + "." + advice, Fix: s.showTasks(service)})
	}
	return findings
}
