package daemon

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func (w *ward) restart() {
	w.stop()
	w.start()
}

func (w *ward) expectEvents(prefix string, want ...string) {
	w.t.Helper()
	synctest.Wait()
	timeline, _ := store.Events(w.t.Context(), w.Connect(w.Control))
	var got []string
	for _, event := range timeline {
		if strings.HasPrefix(event.Type, prefix) {
			got = append(got, event.Type)
		}
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("the events are %q, not %q", got, want)
	}
}

func TestAnElectionWithAHandOverEndsNoTrouble(t *testing.T) {
	onWard(t, func(w *ward) {
		w.SetState(w.nodes[0], fleet.NodeDown)
		time.Sleep(13 * time.Minute)
		w.stop()
		w.Edit(w.nodes[0], func(spec fleet.Spec) fleet.Spec { return spec }) // as an election does
		w.start()
		time.Sleep(13 * time.Minute)
		w.expectEvents("trouble", "trouble-started")
		w.SetState(w.nodes[0], fleet.NodeReady)
		time.Sleep(time.Minute)
		w.expectEvents("trouble", "trouble-started", "trouble-ended")
	})
}

func TestAnErrorBesideTheLoopOutlastsAHandOver(t *testing.T) {
	for name, end := range map[string]func(w *ward){
		"it is mended":     func(w *ward) { _ = w.secret.do(func() { w.secret.fault = nil }) },
		"it is turned off": func(w *ward) { w.secret = nil; w.restart() },
	} {
		t.Run(name, func(t *testing.T) {
			onWard(t, func(w *ward) {
				w.secret = &publishing{Link: w.Connect(w.Control), token: "first", fault: errors.New("denied")}
				for range 2 {
					w.restart()
					time.Sleep(3 * time.Minute)
					w.expectEvents("join-record-error", "join-record-error-started")
				}
				end(w)
				time.Sleep(3 * time.Minute)
				w.expectEvents("join-record-error", "join-record-error-started", "join-record-error-ended")
				w.expect("")
			})
		})
	}
}

func TestNewNodesBesideTheOldAreNoTroubleAtFirst(t *testing.T) {
	onWard(t, func(w *ward) {
		w.AddReplicated("web", nil, nil, slices.Concat(w.nodes, w.nodes)...)
		time.Sleep(time.Minute)
		for i := range w.nodes {
			w.Join(w.Launch(w.group, 10+i))
		}
		time.Sleep(5 * time.Minute)
		w.expectEvents("trouble")
		time.Sleep(10 * time.Minute)
		w.expect("crowded")
	})
}

func TestPendingTasksAreTroubleOnlyIfNoMachineComes(t *testing.T) {
	onWard(t, func(w *ward) {
		w.scaled = true
		w.restart()
		web := fleet.Service{Name: "web", Replicas: 11, Constraints: []string{"node.role==worker"}}
		web.Needs.Reserved = fleet.Resources{"memory": 5 << 30}
		id := w.Deploy(web)
		time.Sleep(30 * time.Second)
		machines := w.Fill(w.group)
		time.Sleep(4 * time.Minute)
		w.Join(machines[0])
		time.Sleep(3 * time.Minute)
		w.expectEvents("trouble")

		w.Scale(id, 21)
		time.Sleep(4 * time.Minute)
		w.expect("unschedulable")
	})
}

func TestTheServiceOffersNoCleanup(t *testing.T) {
	if fix := new(Checkup).snapshot(time.Now()).OwnCommand("cleanup", "--wait", "2m"); fix != "nodekeeper doctor" {
		t.Error(fix)
	}
}

func TestADeadAddressStaysDeadWhileItsGroupIsUnread(t *testing.T) {
	before := []netip.Addr{netip.MustParseAddr("10.1.9.9")}
	for err, want := range map[error][]netip.Addr{nil: nil, errors.New("throttled"): before} {
		manager := &policy.Verdict{Node: &fleet.Node{RaftAddr: before[0]}, Group: &fleet.Group{Err: err}}
		report := &reconcile.Report{Nodes: []reconcile.NodeReport{{Verdict: manager}}}
		if got := deadAddresses(report, before); !slices.Equal(got, want) {
			t.Errorf("with the error %v: %v", err, got)
		}
	}
}
