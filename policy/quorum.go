package policy

import (
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// Managers counts the members of raft. A dead one whose address a newer manager has taken is not Reachable.
type Managers struct {
	Members, Reachable int
}

// CountManagers needs no cloud.
func CountManagers(nodes []fleet.Node) (managers Managers) {
	members := slices.DeleteFunc(slices.Clone(nodes), func(node fleet.Node) bool { return !node.InRaft() })
	for _, binding := range identity.Resolve(members, nil, identity.Clock{}).Bindings {
		if managers.Members++; binding.Node.Raft == fleet.RaftReachable {
			managers.Reachable++
		}
	}
	return managers
}

// LossesTolerated is how many more managers can be lost before the quorum is.
func (m Managers) LossesTolerated() int { return max(m.Reachable-(m.Members/2+1), 0) }

// AtRisk reports whether a swarm of several managers can lose none, or has fewer than the settings ask for.
func (m Managers) AtRisk(settings Settings) bool {
	canLoseNone := m.Members > 1 && m.LossesTolerated() == 0
	return canLoseNone || len(settings.ManagerGroups) > 0 && m.Reachable < settings.ManagerCount
}
