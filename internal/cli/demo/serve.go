package demo

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// beat is how often something happens in the served swarm.
const beat = 15 * time.Second

// liveSwarm is a swarm that keeps scaling.
type liveSwarm struct {
	world           *sim.World
	agents, workers *sim.Group
	managers        []*sim.Node // beside the one that the service talks to
	scaling         []*sim.Node // of workers, oldest first
	launched        int
	link            *sim.Link
	settings        policy.Settings
	backups         *page.Backups // nil if they are off
}

// Serve runs the real service on a simulated swarm, until the context ends.
func Serve(ctx context.Context, out *report.Printer, listener net.Listener) error {
	s := newLiveSwarm()
	if err := s.liveThroughNight(ctx); err != nil {
		return err
	}
	out.Say("This is a simulation: no Docker engine and no cloud is contacted. One group scales in or out every %s. Ctrl-C ends it.", beat)
	out.Say("The page has a link to each kind of trouble. It is at http://%s/", listener.Addr())
	go func() {
		for cloud.Sleep(ctx, beat) {
			s.scale()
		}
	}()
	var others sync.WaitGroup
	defer others.Wait()
	service := s.newService("demo")
	service.Mounts = map[string]*daemon.Daemon{}
	for _, state := range states {
		staged := newCalmSwarm()
		if state.prepare != nil {
			state.prepare(ctx, staged)
		}
		shown := staged.newService("demo")
		service.Mounts[state.path] = shown
		others.Go(func() { staged.play(ctx, shown, state) })
	}
	service.Run(ctx, s.newReconciler("demo"), listener)
	return nil
}

func (s *liveSwarm) newService(identity string) *daemon.Daemon {
	service := &daemon.Daemon{
		Name:     "demo",
		Identity: identity,
		Metrics:  daemon.NewMetrics("demo"),
		Timeline: daemon.NewTimeline(s.link),
		Log:      slog.New(slog.DiscardHandler),
		Links:    links(),

		SimulatedBackups: s.backups,
	}
	service.Checkup.Swarm, service.Checkup.Settings, service.Checkup.HasCloud = s.link, s.settings, true
	return service
}

func newLiveSwarm() *liveSwarm {
	s := &liveSwarm{world: sim.New(), launched: 24, settings: policy.Defaults()}
	s.backups = &page.Backups{Known: true, Last: time.Now().Add(-4 * time.Minute)}
	s.world.Advance(-night)
	s.link = s.world.Connect(s.world.Control)
	s.managers = s.world.Populate(s.world.AddGroup(sim.Uniform, "managers"), 4)
	for _, node := range s.managers {
		s.world.Promote(node)
	}
	s.agents, s.workers = s.world.AddGroup(sim.Uniform, "agents"), s.world.AddGroup(sim.AutoScaling, "workers")
	s.scaling = s.world.Populate(s.workers, s.launched)
	return s
}

func (s *liveSwarm) newReconciler(identity string) *reconcile.Reconciler {
	return reconcile.New(reconcile.Config{
		Swarm: s.link, Settings: s.settings, Identity: identity, Recoverable: s.backups != nil,
		Providers: []cloud.Provider{
			azure.New(s.link.Azure(), azure.Scope{ResourceGroupID: sim.ResourceGroupID()}),
			aws.New(s.link.AWS(), aws.Scope{Region: sim.Region, Names: []string{s.workers.Name}}),
		},
	})
}

// night is the sum of the waits in liveThroughNight, so that the simulated clock ends at the real time.
const night = 9 * time.Hour

// liveThroughNight gives the page a night to show, and leaves some trouble that is still going on.
func (s *liveSwarm) liveThroughNight(ctx context.Context) error {
	agents := s.world.Populate(s.agents, 44)
	for _, scene := range []struct {
		happen func()
		wait   time.Duration
	}{
		{func() {}, 2 * time.Hour},
		{func() { s.world.Kill(agents[43]); s.world.Kill(agents[42]) }, 2 * time.Hour},
		{func() { s.world.SetState(agents[41], fleet.NodeDown) }, 3 * time.Hour},
		{s.scale, 100 * time.Minute},
		{func() {
			s.world.Stop(agents[30].Machine)
			s.world.SetState(agents[30], fleet.NodeDown)
			s.world.SetState(agents[7], fleet.NodeDown)
		}, 20 * time.Minute},
	} {
		scene.happen()
		s.world.Advance(scene.wait)
		result, err := s.newReconciler("demo").Pass(ctx, reconcile.Options{})
		if err == nil {
			err = store.AddEvents(ctx, s.link, daemon.EventsOf(result, "demo")...)
		}
		if err != nil {
			return err
		}
	}
	s.scale()
	s.scale()
	return nil
}

// scale takes the oldest worker away, or adds one if the group is short.
func (s *liveSwarm) scale() {
	const size = 24
	if len(s.scaling) < size {
		s.scaling = append(s.scaling, s.world.Join(s.world.Launch(s.workers, s.launched)))
		s.launched++
		return
	}
	s.world.Kill(s.scaling[0])
	s.scaling = s.scaling[1:]
}
