// Package demo tells nodekeeper's story on a simulated swarm, through the real providers' rules and the real reconciler.
package demo

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

type story struct {
	out             *report.Printer
	world           *sim.World
	agents, workers *sim.Group
	agentNodes      []*sim.Node
	workerNodes     []*sim.Node
	managerNodes    []*sim.Node
	settings        policy.Settings
}

// Run prints the story.
func Run(ctx context.Context, out *report.Printer) error {
	s := newStory(out)
	out.Say("This is a simulation: no Docker engine and no cloud is contacted, and the clock skips ahead. " +
		"The decisions are made by the same code as `nodekeeper cleanup`.")
	out.Say("The swarm has five managers, an Azure scale set named agents, and an AWS group named workers.")
	for _, scene := range []func(context.Context) error{s.surplus, s.scaleIn, s.newNode, s.deadManager, s.reboot, s.failure, s.outage, s.scaling} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	out.Heading("On a real swarm, start with this. It writes nothing.")
	out.Command("nodekeeper plan --help")
	return nil
}

func newStory(out *report.Printer) *story {
	s := &story{out: out, world: sim.New(), settings: policy.Defaults()}
	s.world.RaftExit, s.world.RaftEntry = 0, 0
	s.settings.ManagerGroups, s.settings.ManagerCount = []string{"managers"}, 5
	s.managerNodes = s.world.Populate(s.world.AddGroup(sim.Uniform, "managers"), 5)
	for _, node := range s.managerNodes[:4] {
		s.world.Promote(node)
	}
	s.agents, s.workers = s.world.AddGroup(sim.Uniform, "agents"), s.world.AddGroup(sim.AutoScaling, "workers")
	s.agents.Overprovision = true
	s.agentNodes, s.workerNodes = s.world.Populate(s.agents, 5), s.world.Populate(s.workers, 3)
	return s
}

// cleanup winds the clock on, runs one real pass, and shows the nodes that the scene is about.
func (s *story) cleanup(ctx context.Context, after time.Duration, about ...*sim.Node) error {
	s.world.Advance(after)
	link := s.world.Connect(s.world.Control)
	result, err := reconcile.New(reconcile.Config{
		Swarm: link, Settings: s.settings, Identity: "demo",
		Providers: []cloud.Provider{
			azure.New(link.Azure(), azure.Scope{ResourceGroupID: sim.ResourceGroupID()}),
			aws.New(link.AWS(), aws.Scope{Region: sim.Region, Names: []string{s.workers.Name}}),
		},
	}).Pass(ctx, reconcile.Options{})
	if err != nil {
		return err
	}
	result.Nodes = slices.DeleteFunc(result.Nodes, func(row reconcile.NodeReport) bool {
		return !slices.ContainsFunc(about, func(node *sim.Node) bool { return node.ID == row.ID })
	})
	s.out.Nodes(result.Nodes, result.Time)
	s.out.Warnings(result)
	s.out.Summary(result)
	return nil
}

func (s *story) surplus(ctx context.Context) error {
	s.out.Heading("1. Azure starts five VMs for a set of four. All join; then it deletes the slowest.")
	s.world.Advance(2 * time.Minute)
	s.world.Kill(s.agentNodes[4])
	return s.cleanup(ctx, time.Minute, s.agentNodes[4])
}

func (s *story) scaleIn(ctx context.Context) error {
	s.out.Heading("2. AWS scales in. The dead node's container still holds the network backend.")
	s.world.Advance(24 * time.Hour)
	node := s.workerNodes[2]
	s.world.AddService("web", nil, s.workerNodes...)
	s.world.Attach(node, "backend")
	s.world.Kill(node)
	s.removeNetwork()
	defer s.removeNetwork()
	return s.cleanup(ctx, time.Minute, node)
}

func (s *story) removeNetwork() {
	if err := s.world.RemoveNetwork("backend"); err != nil {
		s.out.Say("docker network rm backend: %v", err)
	} else {
		s.out.Say("docker network rm backend: done")
	}
}

func (s *story) newNode(ctx context.Context) error {
	s.out.Heading("3. AWS scales out. The group has the tag nodekeeper.label.tier=web, and services are placed by that label.")
	s.workers.Tags = map[string]string{"nodekeeper.label.tier": "web"}
	node := s.world.Join(s.world.Launch(s.workers, len(s.workerNodes)))
	if err := s.cleanup(ctx, time.Second, node); err != nil {
		return err
	}
	labels := s.world.Look(node).Labels
	s.out.Say("The new node has the labels tier=%s, %s=%s and %s=%s.", labels["tier"], fleet.LabelZone, labels[fleet.LabelZone], fleet.LabelSize, labels[fleet.LabelSize])
	return nil
}

func (s *story) deadManager(ctx context.Context) error {
	s.out.Heading("4. A manager's VM is deleted. It is demoted and removed, and a worker of its scale set is promoted.")
	s.world.Kill(s.managerNodes[3])
	return s.cleanup(ctx, time.Minute, s.managerNodes[3], s.managerNodes[4])
}

func (s *story) reboot(ctx context.Context) error {
	s.out.Heading("5. A VM reboots. Its node is Down, just as the others were, but its machine exists.")
	node := s.agentNodes[0]
	s.world.SetState(node, fleet.NodeDown)
	if err := s.cleanup(ctx, 2*time.Minute, node); err != nil {
		return err
	}
	s.out.Say("A minute later it is back.")
	s.world.SetState(node, fleet.NodeReady)
	return s.cleanup(ctx, time.Minute, node)
}

func (s *story) failure(ctx context.Context) error {
	s.out.Heading("6. Another VM runs, but its engine has been dead for over an hour.")
	s.world.SetState(s.agentNodes[1], fleet.NodeDown)
	return s.cleanup(ctx, 61*time.Minute, s.agentNodes[1])
}

func (s *story) outage(ctx context.Context) error {
	s.out.Heading("7. Azure's API is down. One Down node's VM is gone and one's is not; nodekeeper cannot tell which.")
	s.world.Kill(s.agentNodes[2])
	s.world.SetState(s.agentNodes[3], fleet.NodeDown)
	s.agents.Fault = sim.Refusal(http.StatusServiceUnavailable, "ServiceUnavailable")
	return s.cleanup(ctx, 3*time.Hour, s.agentNodes[2], s.agentNodes[3])
}
