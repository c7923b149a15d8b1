package doctor

import (
	"cmp"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sick"
	"github.com/nodekeeper/nodekeeper/policy"
)

// sickNodes examines the tasks itself, so that it needs no cloud and finds unmanaged nodes too.
func sickNodes(s *Snapshot) (findings []Finding) {
	var nodes []fleet.Node
	for i := range s.Plan.Verdicts {
		nodes = append(nodes, *s.Plan.Verdicts[i].Node)
	}
	health := sick.Examine(nodes, &s.Workload, s.Settings.SickGrace, s.Now)
	for _, v := range s.nodesWhere(func(v *policy.Verdict) bool { return v.Node.Availability != fleet.Drained && !inMaintenance(v) }) {
		if evidence := health[v.Node.ID].Evidence; evidence != "" || v.Class == policy.Sick {
			findings = append(findings, Finding{
				Severity: Warning,
				Subject:  v.Node.DisplayName(),
				Detail: "It is Ready, but " + cmp.Or(evidence, v.Reason) + ". Check its disk, its network and its access to the registry. " +
					"If it holds no data, `nodekeeper retire --replace` replaces it.",
				HasEvent: v.Class == policy.Sick,
				Fix:      s.docker("node", "ps", "--no-trunc", v.Node.ID),
			})
		}
	}
	return findings
}
