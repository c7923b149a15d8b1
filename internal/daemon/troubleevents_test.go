package daemon

import (
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

func (w *ward) cutOff(nodes []*sim.Node) {
	for _, node := range nodes {
		w.SetState(node, fleet.NodeDown)
	}
}

func (w *ward) cloudRefusesFor(length time.Duration) {
	w.Do(func() { w.group.Fault = sim.Refusal(403, "AuthorizationFailed") })
	time.Sleep(length)
	w.Do(func() { w.group.Fault = nil })
	time.Sleep(10 * time.Minute)
}

func TestACopyThatCanDoNothingSaysSo(t *testing.T) {
	for _, call := range []string{"RelabelRecord", "Engine"} {
		onWard(t, func(w *ward) {
			w.broken.Store(call)
			time.Sleep(time.Hour)
			w.broken.Store("")
			time.Sleep(3 * time.Minute)
			w.expectEvents("trouble", "trouble-started", "trouble-ended")
		})
	}
}

func TestAnUnreadGroupEndsNoTrouble(t *testing.T) {
	for _, kind := range []sim.Kind{sim.Uniform, sim.AutoScaling} {
		onWardOf(t, kind, func(w *ward) {
			stuck := w.Launch(w.group, 10)
			time.Sleep(20 * time.Minute)
			w.cloudRefusesFor(8 * time.Minute)
			w.expectEvents("trouble", "trouble-started")
			w.Join(stuck)
			time.Sleep(3 * time.Minute)
			w.expectEvents("trouble", "trouble-started", "trouble-ended")
		})
	}
}

// The nodes' own trouble falls due in the very turn in which the copy offers its lease to the others.
func TestAnUnreadGroupEndsNoHoldAndRepeatsNoEvent(t *testing.T) {
	onWard(t, func(w *ward) {
		w.cutOff(w.nodes[:5])
		time.Sleep(14 * time.Minute)
		w.cloudRefusesFor(3 * time.Minute)
		w.expectEvents("hold", "hold-started")
		w.expectEvents("trouble", "trouble-started")
	})
}

func TestTheBrakeEndsNoTroubleOfADownNode(t *testing.T) {
	onWard(t, func(w *ward) {
		w.cutOff(w.nodes[:1])
		time.Sleep(14 * time.Minute)
		w.cutOff(w.nodes[1:5])
		time.Sleep(3 * time.Minute)
		w.expect("held-node")
		w.expectEvents("trouble", "trouble-started")
	})
}

func TestAHandOverEndsNoTroubleOfADownManager(t *testing.T) {
	onWard(t, func(w *ward) {
		w.Promote(w.nodes[0])
		w.Promote(w.nodes[1])
		time.Sleep(time.Minute)
		w.cutOff(w.nodes[:1])
		w.Do(func() { w.nodes[0].Raft = fleet.RaftReachable })
		time.Sleep(14 * time.Minute)
		w.stop()
		w.Edit(w.nodes[0], func(spec fleet.Spec) fleet.Spec { return spec }) // as an election does
		w.start()
		time.Sleep(14 * time.Minute)
		w.expectEvents("trouble", "trouble-started")
	})
}

func TestATroubleEndsWhenItsCheckIsTurnedOff(t *testing.T) {
	onWard(t, func(w *ward) {
		w.stop()
		note := store.Notified{Records: w.Connect(w.Control), Owner: w.daemon.Checkup.Settings.Owner}
		if err := note.Write(t.Context(), `{"trouble backups backup.store": {"type": "trouble-ended", "check": "backups", "subject": "backup.store"}}`); err != nil {
			t.Fatal(err)
		}
		w.start()
		time.Sleep(3 * time.Minute)
		w.expectEvents("trouble", "trouble-ended")
	})
}
