package doctor

import (
	"cmp"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
)

// scaling says why a group of scale.groups is left at its size, and what is being done for the pending tasks.
func scaling(s *Snapshot) (findings []Finding) {
	if s.Scaling == nil {
		return nil
	}
	for _, mistake := range s.Scaling.Mistakes {
		findings = append(findings, Finding{Severity: Error, Subject: "scale.groups", Detail: mistake + ".", Fix: s.OwnCommand("config", "check", "--live")})
	}
	for _, group := range s.Scaling.Groups {
		if cmp.Or(group.Bar, group.Stall) != "" {
			findings = append(findings, Finding{Severity: Warning, Subject: group.Name, Detail: group.WhyNotGrow() + ".", Fix: s.OwnCommand("plan")})
		}
	}
	for _, pending := range s.Scaling.Pending {
		if pending.Lacks != "" { // a note, since unschedulable names the tasks that nothing will help
			findings = append(findings, Finding{Severity: Info, Subject: pending.Service, Detail: "Pending: " + pending.String() + ".", Fix: s.OwnCommand("plan")})
		}
	}
	return findings
}

func (s *Snapshot) machinesComeFor(service *fleet.Service) bool {
	return s.Scaling != nil && slices.ContainsFunc(s.Scaling.Pending, func(p capacity.Pending) bool { return p.ServiceID == service.ID && p.MachinesCome })
}
