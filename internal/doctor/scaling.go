package doctor

import "cmp"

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
		if pending.Lacks != "" {
			findings = append(findings, Finding{Severity: Warning, Subject: pending.Service, Detail: "Pending: " + pending.String() + ".", Fix: s.OwnCommand("plan")})
		}
	}
	return findings
}
