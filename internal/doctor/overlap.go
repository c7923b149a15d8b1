package doctor

import (
	"fmt"

	"github.com/nodekeeper/nodekeeper/policy"
)

// overlappingNetworks finds overlay subnets that hold a node's own address, and so lie in the machines' network.
func overlappingNetworks(s *Snapshot) []Finding {
	var findings []Finding
	for i := range s.Networks {
		network := &s.Networks[i]
		for _, subnet := range network.Subnets {
			inside := s.nodesWhere(func(v *policy.Verdict) bool { return subnet.Contains(v.Node.Address()) })
			if len(inside) == 0 {
				continue
			}
			findings = append(findings, Finding{
				Severity: Warning,
				Subject:  network.Name,
				Detail: fmt.Sprintf("Its subnet %s overlaps the machines' own network, so its containers cannot reach any host in that range, such as %s."+
					" Replace it with a network whose --subnet is outside the machines' network.", subnet, names(inside)),
				Fix: s.showNetwork(network),
			})
		}
	}
	return findings
}
