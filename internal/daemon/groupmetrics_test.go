package daemon

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/reconcile"
)

func scrapeAfter(t *testing.T, m *Metrics, groups ...reconcile.GroupReport) string {
	t.Helper()
	m.Observe(&reconcile.Turn{Leader: true, Report: &reconcile.Report{Groups: groups}})
	answer := httptest.NewRecorder()
	m.Handler().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	return answer.Body.String()
}

func webGroup(provider, id string, readAt int64) reconcile.GroupReport {
	return reconcile.GroupReport{Name: "web", Provider: provider, ID: id, ReadAt: new(time.Unix(readAt, 0))}
}

func TestGroupsOfOneNameDoNotHideEachOther(t *testing.T) {
	denied := reconcile.GroupReport{Name: "web", Provider: "azure", ID: "a", Error: "denied"}
	for _, well := range []reconcile.GroupReport{webGroup("aws", "b", 200), webGroup("azure", "b", 200)} {
		for _, groups := range [][]reconcile.GroupReport{{denied, well}, {well, denied}} {
			m := NewMetrics("test")
			scrapeAfter(t, m, webGroup("azure", "a", 100))
			got := scrapeAfter(t, m, groups...)
			for _, want := range []string{
				`group_readable{group="web"} 0`, `last_success_timestamp_seconds{group="web"} 100`,
				`cloud_group_readable{group="web",id="a",provider="azure"} 0`,
				`cloud_group_readable{group="web",id="b",provider="` + well.Provider + `"} 1`,
				`cloud_group_last_success_timestamp_seconds{group="web",id="a",provider="azure"} 100`,
				`cloud_group_last_success_timestamp_seconds{group="web",id="b",provider="` + well.Provider + `"} 200`,
			} {
				if !strings.Contains(got, "\nnodekeeper_"+want+"\n") {
					t.Errorf("%+v lacks %s", groups, want)
				}
			}
		}
	}
}

func TestSeriesGoWithTheirGroup(t *testing.T) {
	m := NewMetrics("test")
	scrapeAfter(t, m, webGroup("azure", "a", 100), webGroup("aws", "b", 100))
	undiscovered := reconcile.GroupReport{Name: "resource group", Provider: "azure", Error: "denied"}
	if got := scrapeAfter(t, m, undiscovered, webGroup("aws", "b", 200)); !strings.Contains(got, `seconds{group="web"} 100`) {
		t.Error("a group was dropped while its cloud could not be read")
	}
	got := scrapeAfter(t, m, webGroup("aws", "b", 300))
	if strings.Contains(got, `id="a"`) || !strings.Contains(got, `seconds{group="web"} 300`) {
		t.Error("a deleted group still counts")
	}
	if got := scrapeAfter(t, m); strings.Contains(got, `group="web"`) {
		t.Error("a name that no group has still has series")
	}
}
