package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func TestRoutesFollowTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &Daemon{Metrics: NewMetrics("test"), Log: slog.New(slog.DiscardHandler)}
		expect := func(method, path string, wants ...string) {
			t.Helper()
			answer := httptest.NewRecorder()
			d.routes().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), method, path, nil))
			for _, want := range wants {
				if got := fmt.Sprint(answer.Code, " ", answer.Body); !strings.Contains(got, want) {
					t.Errorf("%s lacks %s: %.600s", path, want, got)
				}
			}
		}
		d.pulse()
		d.observe(t.Context(), &reconcile.Turn{SwarmErr: errors.New("no leader")})
		expect(http.MethodGet, "/healthz", "200 ok")
		expect(http.MethodGet, "/readyz", "503 ")
		expect(http.MethodGet, "/status", `"nodes":[]`, `"error":"no leader"`)
		expect(http.MethodPost, "/status", "405 ")
		expect(http.MethodGet, "/", "200 <!doctype html>")
		expect(http.MethodGet, "/page/view.json", `"text":"The swarm cannot be read"`, "cannot read the swarm: no leader")
		expect(http.MethodPost, "/", "405 ")
		expect(http.MethodGet, "/nonsense", "404 ")

		d.observe(t.Context(), &reconcile.Turn{})
		expect(http.MethodGet, "/readyz", "200 ready")

		d.observe(t.Context(), &reconcile.Turn{Leader: true, Report: &reconcile.Report{
			Groups: []reconcile.GroupReport{{Name: "agents", ReadAt: new(time.Now().UTC())}},
			Nodes:  []reconcile.NodeReport{{Group: "agents", Class: policy.Healthy}},
			Deeds:  []reconcile.Deed{{Step: policy.StepRemove, Removal: true, Group: "agents", Class: policy.ScaledIn}, {Step: reconcile.StepRollBack}},
		}})
		expect(http.MethodGet, "/metrics", "nodekeeper_leader 1", `nodekeeper_nodes{class="healthy",group="agents"} 1`,
			`nodekeeper_removals_total{class="scaled-in",group="agents"} 1`, "nodekeeper_rollbacks_total 1")

		d.observe(t.Context(), &reconcile.Turn{Leader: true, Report: &reconcile.Report{Groups: []reconcile.GroupReport{{Name: "agents", Error: "denied"}}}})
		expect(http.MethodGet, "/status", `"error":"denied"`, `"read_at":"2000-01-01T00:00:00Z"`, `"leader":true`)
		expect(http.MethodGet, "/metrics", `nodekeeper_group_readable{group="agents"} 0`, `nodekeeper_last_success_timestamp_seconds{group="agents"} 9.466848e+08`)

		time.Sleep(longestSilence)
		expect(http.MethodGet, "/healthz", "503 stalled")
	})
}
