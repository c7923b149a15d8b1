package daemon

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func TestScalingShowsInTheMetricsOfTheLeaderAlone(t *testing.T) {
	metrics := NewMetrics("test")
	scrape := func(report *reconcile.Report) string {
		metrics.Observe(&reconcile.Turn{Report: report})
		answer := httptest.NewRecorder()
		metrics.Handler().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
		return answer.Body.String()
	}
	leading := scrape(&reconcile.Report{
		Pending: []capacity.Pending{{Service: "web", Tasks: 4}},
		Groups:  []reconcile.GroupReport{{Name: "workers", Scaling: &reconcile.GroupScaling{Booting: 2, Stalled: "no quota"}}},
		Deeds:   []reconcile.Deed{{Step: steps.GrowGroup, Group: "workers"}},
		Alerts:  []policy.Alert{{Kind: policy.AlertSick}},
	})
	for _, want := range []string{
		`pending_tasks{service="web"} 4`, `booting_machines{group="workers"} 2`, `scaling_blocked{group="workers"} 1`, `scalings_total{event="group-grown",group="workers"} 1`,
	} {
		if !strings.Contains(leading, want) {
			t.Errorf("there is no %s", want)
		}
	}
	if strings.Contains(leading, "nodekeeper_alerts{") || strings.Contains(scrape(nil), "pending_tasks{") {
		t.Error("a sick node counts as an alert about managers, or a standby keeps its gauges")
	}
}
