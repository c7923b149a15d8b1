package demo

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// settlingTime lets a service take the lease and adopt the nodes, before something goes wrong.
const settlingTime = 2 * time.Second

// state is one thing that the page can show. Each has a swarm and a service of its own, so no visitor changes what another sees.
type state struct {
	name, path string
	standby    bool                              // another copy has the lease
	prepare    func(context.Context, *liveSwarm) // before the service starts; may be nil
	befall     func(context.Context, *liveSwarm) // once it runs; may be nil
}

var states = []state{
	{name: "no trouble", path: "/healthy"},
	{name: "held", path: "/held", befall: cutOffWorkers},
	{name: "Unreachable", path: "/unreachable", befall: blockManager},
	{name: "no quorum", path: "/no-quorum", befall: loseQuorum},
	{name: "standby", path: "/standby", standby: true},
	{name: "paused", path: "/paused", befall: pause},
	{name: "cloud error", path: "/cloud-error", befall: denyCloud},
	{name: "maintenance", path: "/maintenance", befall: maintainManager},
	{name: "scaling", path: "/scaling", prepare: outgrowGroup},
	{name: "restored", path: "/restored", prepare: restore},
}

func links() []page.Link {
	links := []page.Link{{Name: "a busy night", Path: "/"}}
	for _, state := range states {
		links = append(links, page.Link{Name: state.name, Path: state.path + "/"})
	}
	return links
}

func newCalmSwarm() *liveSwarm {
	s := newLiveSwarm()
	s.world.Populate(s.agents, 12)
	s.world.Advance(night)
	return s
}

// play runs the service that shows a state, until the context ends.
func (s *liveSwarm) play(ctx context.Context, shown *daemon.Daemon, state state) {
	var running sync.WaitGroup
	defer running.Wait()
	if state.standby {
		running.Go(func() { s.newService("manager2").Run(ctx, s.newReconciler("manager2"), nil) })
		cloud.Sleep(ctx, settlingTime)
	}
	running.Go(func() { shown.Run(ctx, s.newReconciler(shown.Identity), nil) })
	if state.befall != nil && cloud.Sleep(ctx, settlingTime) {
		state.befall(ctx, s)
	}
}

func cutOffWorkers(_ context.Context, s *liveSwarm) {
	for _, node := range s.scaling[:20] {
		s.world.SetState(node, fleet.NodeDown)
	}
}

// blockManager closes a manager's raft port, which leaves it Ready.
func blockManager(_ context.Context, s *liveSwarm) {
	s.world.Do(func() { s.managers[0].Raft = fleet.RaftUnreachable })
	s.world.Edit(s.managers[0], func(spec fleet.Spec) fleet.Spec { return spec })
}

func loseQuorum(_ context.Context, s *liveSwarm) {
	for _, node := range s.managers[:3] {
		s.world.SetState(node, fleet.NodeDown)
	}
}

func pause(ctx context.Context, s *liveSwarm) {
	if store.WritePause(ctx, s.link, fleet.Pause{By: "ada@manager1 (pause)", Since: s.world.Now(), Reason: "moving disks"}) == nil {
		s.world.Kill(s.scaling[0])
	}
}

// denyCloud also takes a node down, which gives the service a reason to read its group.
func denyCloud(_ context.Context, s *liveSwarm) {
	s.world.Do(func() { s.workers.Fault = sim.Refusal(http.StatusForbidden, "AccessDenied") })
	s.world.SetState(s.scaling[0], fleet.NodeDown)
}

// maintainManager takes a manager out of use as `nodekeeper maintain` does, and then switches it off.
func maintainManager(ctx context.Context, s *liveSwarm) {
	manager := s.managers[0]
	order := reconcile.Maintenance{NodeID: manager.ID, For: 12 * time.Hour}
	if _, err := s.newReconciler("ada@manager1 (maintain)").Maintain(ctx, order); err == nil {
		s.world.SetState(manager, fleet.NodeDown)
	}
}

// outgrowGroup deploys more than the workers have room for. The machines that are then added never come.
func outgrowGroup(_ context.Context, s *liveSwarm) {
	s.settings.Scale.Groups = []policy.GroupLimits{{Name: s.workers.Name, Least: 20, Greatest: 50}}
	s.settings.Scale.OutAfter = 0 // a visitor should not have to wait
	s.world.Deploy(fleet.Service{
		Name: "reports", Replicas: 80, Constraints: []string{"node.role==worker"}, Needs: fleet.Needs{Reserved: fleet.Resources{"memory": 3 << 30}},
	})
	s.world.Advance(time.Second)
}

// restore leaves the swarm as `nodekeeper recover` does, with some workers that have yet to join again.
func restore(ctx context.Context, s *liveSwarm) {
	now := s.world.Now()
	if store.WriteRecovery(ctx, s.link, fleet.Recovery{Generation: 1, Restored: now.Add(-3 * time.Minute), HeldUntil: now.Add(57 * time.Minute)}) != nil {
		return
	}
	for _, node := range s.scaling[:3] {
		s.world.SetState(node, fleet.NodeDown)
	}
}
