package reconcile_test

import (
	"context"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud/azure"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// simulated stands in for swarm.New and azure.New: a swarm of two workers, of which one's VM was deleted a minute ago.
func simulated() (reconcile.Swarm, reconcile.Provider) {
	world := sim.New()
	world.Kill(world.Populate(world.AddGroup(sim.Uniform, "agents"), 2)[1])
	world.Advance(time.Minute)
	link := world.Connect(world.Control)
	return link, azure.New(link.Azure(), azure.Scope{ResourceGroupID: sim.ResourceGroupID()})
}

func ExampleReconciler_Pass() {
	manager, provider := simulated()
	reconciler := reconcile.New(reconcile.Config{Swarm: manager, Providers: []reconcile.Provider{provider}, Settings: policy.Defaults(), Identity: "example"})

	report, err := reconciler.Pass(context.Background(), reconcile.Options{DryRun: true})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, node := range report.Nodes {
		fmt.Println(node.Hostname, node.Class, node.Action)
	}
	// Output:
	// agents000000 healthy adopt
	// agents000001 scaled-in remove
	// control-0 unmanaged none
}
