package policy_test

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Two nodes have been Down for a minute. Only the one whose machine is gone is removed.
func ExampleDecide() {
	now := time.Now()
	survey := fleet.Survey{Groups: []fleet.Group{{ID: "workers", Name: "workers", ReadAt: now}}, Findings: map[string]fleet.Finding{}}
	var nodes []fleet.Node
	for _, machine := range []fleet.Instance{{ID: "vm1", State: fleet.Gone}, {ID: "vm2", State: fleet.Running}} {
		nodes = append(nodes, fleet.Node{ID: "node-on-" + machine.ID, State: fleet.NodeDown, Updated: now.Add(-time.Minute)})
		survey.Findings["node-on-"+machine.ID] = fleet.Finding{Match: fleet.ByEngineLabel, Groups: []string{"workers"}, Machine: machine}
	}

	for _, v := range policy.Decide(policy.Snapshot{Nodes: nodes, Surveys: []fleet.Survey{survey}}, policy.Defaults(), now).Verdicts {
		fmt.Println(v.Node.ID, v.Class, v.Action)
	}
	// Output:
	// node-on-vm1 scaled-in remove
	// node-on-vm2 failed wait
}
