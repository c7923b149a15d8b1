package daemon

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// ward is a swarm of ten workers, and the copy of the service that looks after it now.
type ward struct {
	*sim.World
	t      *testing.T
	group  *sim.Group
	nodes  []*sim.Node
	broken atomic.Value // the name of a call that fails
	daemon *Daemon
	scaled bool        // the group may grow
	secret *publishing // the join record's, if any
	stop   func()
}

func onWard(t *testing.T, test func(w *ward)) {
	t.Helper()
	onWardOf(t, sim.Uniform, test)
}

// onWardOf gives an Auto Scaling group a lifecycle hook, and has its nodes drained.
func onWardOf(t *testing.T, kind sim.Kind, test func(w *ward)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &ward{World: sim.New(), t: t}
		w.group = w.AddGroup(kind, "agents")
		if kind == sim.AutoScaling {
			w.group.Hooks = []string{"nodekeeper"}
		}
		w.nodes = w.Populate(w.group, 10)
		time.Sleep(time.Hour)
		w.start()
		defer func() { w.stop() }()
		time.Sleep(time.Minute)
		test(w)
	})
}

func (w *ward) start() {
	link := w.Connect(w.Control)
	link.Intercept = func(call sim.Call, proceed func() error) error {
		if w.broken.Load() == call.Name {
			return errors.New("it is broken")
		}
		return proceed()
	}
	settings := policy.Defaults()
	var provider cloud.Provider = azure.New(link.Azure(), azure.Scope{ResourceGroupID: sim.ResourceGroupID()})
	if w.group.Kind == sim.AutoScaling {
		provider = aws.New(link.AWS(), aws.Scope{Region: sim.Region, Names: []string{w.group.Name}, Hook: w.group.Hooks[0]})
		settings.Drain = true
	}
	if w.scaled {
		settings.Scale.Groups = []policy.GroupLimits{{Name: w.group.Name, Least: 10, Greatest: 20}}
	}
	d := &Daemon{Metrics: NewMetrics("test"), Log: slog.New(slog.DiscardHandler), Timeline: NewTimeline(link), Notified: store.Notified{Records: link, Owner: settings.Owner}}
	d.Checkup.Swarm, d.Checkup.Settings, d.Checkup.HasCloud = link, settings, true
	d.Checkup.Faults = store.Faults{Records: link, Owner: settings.Owner}
	if w.secret != nil {
		d.Publisher = NewPublisher("swarm-join", w.secret, w.secret)
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		d.Run(ctx, reconcile.New(reconcile.Config{Swarm: link, Providers: []cloud.Provider{provider}, Settings: settings, Identity: "me"}), nil)
	}()
	w.daemon = d
	w.stop = func() {
		cancel()
		<-stopped
	}
}

// expect compares the checks in the list, which the metric must agree with, and all the events so far.
func (w *ward) expect(checks string, events ...string) {
	w.t.Helper()
	synctest.Wait()
	var listed, counted, stored []string
	for _, trouble := range w.daemon.view(w.t.Context()).Trouble {
		listed = append(listed, trouble.Check)
	}
	families, _ := w.daemon.Metrics.Gather()
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "nodekeeper_troubles" {
				counted = append(counted, series.GetLabel()[0].GetValue())
			}
		}
	}
	if slices.Sort(listed); strings.Join(listed, " ") != checks || !slices.Equal(listed, counted) {
		w.t.Errorf("the list has %q and the metric %q, not %q", listed, counted, checks)
	}
	timeline, _ := store.Events(w.t.Context(), w.Connect(w.Control))
	for _, event := range timeline {
		stored = append(stored, strings.TrimSpace(event.Type+" "+event.Subject))
	}
	if events != nil && !slices.Equal(stored, events) {
		w.t.Errorf("the events are %q, not %q", stored, events)
	}
}

func TestATroubleIsAnnouncedOnceThroughElectionsAndHandOvers(t *testing.T) {
	onWard(t, func(w *ward) {
		const both, third = "trouble-started agents000000, agents000001", "trouble-started agents000002"
		w.SetState(w.nodes[0], fleet.NodeDown)
		w.SetState(w.nodes[1], fleet.NodeDown)
		time.Sleep(10*time.Minute + 40*time.Second)
		w.expect("not-ready", []string{}...)
		time.Sleep(2 * time.Minute)
		w.expect("not-ready", both)

		w.stop()
		w.start()
		time.Sleep(3 * time.Minute)
		w.expect("not-ready", both)

		w.Edit(w.nodes[0], func(spec fleet.Spec) fleet.Spec { return spec }) // as an election does
		w.SetState(w.nodes[2], fleet.NodeDown)
		time.Sleep(13 * time.Minute)
		w.expect("not-ready", both, third)

		w.SetState(w.nodes[0], fleet.NodeReady)
		time.Sleep(time.Minute)
		w.expect("not-ready", both, third, "trouble-ended agents000000")
	})
}

func TestAFailedReadingEndsNoTrouble(t *testing.T) {
	onWard(t, func(w *ward) {
		w.AddService("db", []string{"node.labels.db==true"})
		time.Sleep(4 * time.Minute)
		w.expect("unschedulable", "trouble-started db")

		w.stop()
		w.broken.Store("Networks")
		w.start()
		time.Sleep(30 * time.Second)
		w.expect("unread unschedulable", "trouble-started db")

		w.broken.Store("Nodes")
		time.Sleep(5 * time.Minute)
		w.expect("service", "trouble-started db", "trouble-started swarm")

		w.broken.Store("")
		w.Do(func() { w.Services = nil })
		time.Sleep(2 * time.Minute)
		w.expect("", "trouble-started db", "trouble-started swarm", "trouble-ended swarm", "trouble-ended db")
	})
}

func TestATroubleWithAnEventOfItsOwnIsNotAnnouncedTwice(t *testing.T) {
	onWard(t, func(w *ward) {
		for _, node := range w.nodes {
			w.SetState(node, fleet.NodeDown)
		}
		time.Sleep(20 * time.Minute)
		w.expect("held-node", "hold-started agents000000")
	})
}

func TestDoctorSeesWhatTheServiceFailsToDoWhileItRuns(t *testing.T) {
	onWard(t, func(w *ward) {
		faults := func() []doctor.Finding {
			s := &doctor.Snapshot{Now: time.Now(), Settings: policy.Defaults(), Unread: map[doctor.Input]error{}}
			s.ReadFaults(t.Context(), w.Connect(w.Control))
			return s.Faults
		}
		w.broken.Store("RemoveNode")
		w.Kill(w.nodes[0])
		time.Sleep(time.Minute)
		w.expect("service", "step-error-started agents000000")
		if got := faults(); len(got) != 1 || !strings.Contains(got[0].Detail, "the step remove fails: it is broken") {
			t.Errorf("doctor reads %+v", got)
		}
		if w.stop(); len(faults()) > 0 {
			t.Error("the faults outlast the service")
		}
	})
}

func TestARollingReplacementIsNoTrouble(t *testing.T) {
	onWard(t, func(w *ward) {
		w.AddReplicated("web", nil, nil, w.nodes...)
		for i, old := range w.nodes {
			machine := w.Launch(w.group, 10+i)
			for _, step := range []func(){func() {}, func() { w.Join(machine) }, func() { w.Kill(old) }} {
				step()
				for range 8 {
					time.Sleep(5 * time.Second)
					w.expect("")
				}
			}
		}
		if !w.Look(w.nodes[9]).Removed {
			t.Error("the last old node is still there")
		}
	})
}

// As in an instance refresh, several workers get notice at once, and each goes when it has been drained.
func TestARollingReplacementUnderHooksIsNoTrouble(t *testing.T) {
	onWardOf(t, sim.AutoScaling, func(w *ward) {
		web := w.AddReplicated("web", nil, []string{"node.role==worker"}, w.nodes...)
		launched := len(w.nodes)
		watch := func(length time.Duration) {
			for range length / time.Second {
				time.Sleep(time.Second)
				w.expect("")
			}
		}
		for batch := range slices.Chunk(w.nodes, 5) {
			var machines []*sim.Machine
			for range batch {
				machines = append(machines, w.Launch(w.group, launched))
				launched++
			}
			watch(time.Minute)
			for i, old := range batch {
				w.Join(machines[i])
				w.Do(func() { old.Machine.Lifecycle = sim.Waiting })
			}
			watch(2 * time.Minute)
			for _, old := range batch {
				var released bool
				w.Do(func() { released = old.Machine.HooksCompleted > 0 })
				if !released {
					t.Fatalf("%s was not drained", old.Hostname)
				}
				w.Kill(old)
			}
			watch(time.Minute)
		}
		if serving := w.Serving(web); serving != 10 || !w.Look(w.nodes[9]).Removed {
			t.Errorf("%d replicas run, or the last old node is still there", serving)
		}
	})
}

func TestEventsAreStoredInTheOrderInWhichTheyHappened(t *testing.T) {
	onWard(t, func(w *ward) {
		for _, manager := range w.nodes[:2] {
			w.Promote(manager)
		}
		time.Sleep(time.Minute)
		w.Destroy(w.nodes[5].Machine, sim.CauseScaleIn)
		w.Do(func() { w.nodes[0].Raft, w.nodes[1].Raft = fleet.RaftUnreachable, fleet.RaftUnreachable })
		w.SetState(w.nodes[5], fleet.NodeDown)
		time.Sleep(45 * time.Second)
		w.Do(func() { w.nodes[0].Raft, w.nodes[1].Raft = fleet.RaftReachable, fleet.RaftReachable })
		time.Sleep(2 * time.Minute)
		w.expect("", "quorum-lost-started", "quorum-lost-ended", "removed agents000005")
	})
}
