package reconcile_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// A host that joins afresh at each boot leaves a node behind each time. The time for a node must not grow with their number.
func BenchmarkDryPassOverOldNodesOfOneMachine(b *testing.B) {
	for _, last := range []fleet.NodeState{fleet.NodeReady, fleet.NodeDown} {
		for _, count := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("newest %s/%d", last, count), func(b *testing.B) {
				world := sim.New()
				machine := world.Launch(world.AddGroup(sim.AutoScaling, "workers"), 0)
				for range count {
					world.SetState(world.Join(machine), fleet.NodeDown)
					world.Advance(time.Second)
				}
				world.SetState(world.Join(machine), last)
				world.Advance(2 * time.Hour)
				link := world.Connect(world.Control)
				for b.Loop() {
					provider := aws.New(link.AWS(), aws.Scope{Region: sim.Region, Names: []string{"workers"}})
					keeper := reconcile.New(reconcile.Config{Swarm: link, Providers: []cloud.Provider{provider}, Settings: policy.Defaults()})
					if report, err := keeper.Pass(b.Context(), reconcile.Options{DryRun: true}); err != nil || len(report.Failures()) > 0 {
						b.Fatal(err, report)
					}
				}
			})
		}
	}
}
