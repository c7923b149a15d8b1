package daemon

import (
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func TestTheNextLeaseHolderEndsWhatTheLastOneStarted(t *testing.T) {
	world := sim.New()
	note := store.Notified{Records: world.Connect(world.Control), Owner: "Blue team"}
	held := &reconcile.Report{Nodes: []reconcile.NodeReport{{Action: policy.Hold, Rule: policy.GuardBrake, Verdict: &policy.Verdict{Node: &fleet.Node{}}}}}
	for i, step := range []struct {
		report *reconcile.Report
		want   string
	}{{held, "hold-started"}, {held, ""}, {&reconcile.Report{}, "hold-ended"}, {&reconcile.Report{}, ""}} {
		// Each turn is a new copy's, as after a crash of the last.
		log := slog.New(slog.NewTextHandler(io.Discard, nil))
		d := &Daemon{Metrics: NewMetrics("test"), Notified: note, Log: log}
		d.Webhook = NewWebhook("https://example.invalid", false, log, d.Metrics)
		sent := &receiver{}
		d.Webhook.client.Transport = sent
		d.observe(t.Context(), &reconcile.Turn{Leader: true, Report: step.report})
		d.Webhook.Close()
		d.Webhook.Run(t.Context())
		if got := strings.Join(sent.bodies, ""); strings.Count(got, `"type"`) != min(len(step.want), 1) || !strings.Contains(got, step.want) {
			t.Errorf("holder %d sent %s, and not %q", i, got, step.want)
		}
	}
	if left, err := note.Records.Records(t.Context(), "nodekeeper."); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
