package deploy_test

import (
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

var (
	selectorPattern = regexp.MustCompile(`(nodekeeper_\w+)(?:\{([^}]*)\})?`)
	matcherPattern  = regexp.MustCompile(`(\w+)="[^"]*"`)
	groupingPattern = regexp.MustCompile(`by \(([^)]*)\)`)
)

// scrape gives the series of a lease holder whose brake holds a failed node.
func scrape(t *testing.T) []string {
	t.Helper()
	service := daemon.NewMetrics("test")
	service.CountRequest("aws", "ok")
	service.ObserveBackups(time.Now(), true)
	daemon.NewWebhook("", false, slog.New(slog.DiscardHandler), service) // it registers its series, and sends nothing
	service.Observe(&reconcile.Turn{Leader: true, Quorum: reconcile.Quorum{Managers: fleet.Managers{Members: 3, Reachable: 2}}, Report: &reconcile.Report{
		Alerts: []policy.Alert{{Kind: policy.AlertPromotionFailed}},
		Nodes:  []reconcile.NodeReport{{Group: "workers", Class: policy.Failed, Action: policy.Hold, Rule: policy.GuardBrake}},
		Groups: []reconcile.GroupReport{{Name: "workers", ReadAt: new(time.Now())}},
	}})
	service.ObserveTrouble([]page.Trouble{{Finding: doctor.Finding{Check: "held-node"}}})
	reply := httptest.NewRecorder()
	service.Handler().ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	return slices.DeleteFunc(strings.Split(reply.Body.String(), "\n"), func(line string) bool { return !strings.HasPrefix(line, "nodekeeper_") })
}

func alertQueries(t *testing.T) []string {
	t.Helper()
	var file struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	must(t, yaml.Unmarshal([]byte(readFile(t, "monitoring/alerts.yml")), &file))
	var queries []string
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Expr)
		}
	}
	return queries
}

func dashboardQueries(t *testing.T) []string {
	t.Helper()
	dashboard := decodeJSON[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, readFile(t, "monitoring/dashboard.json"))
	grafana := strings.NewReplacer("$__range", "1h", "$__rate_interval", "1m")
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, grafana.Replace(target.Expr))
		}
	}
	return queries
}

func TestQueriesAskOnlyForSeriesThatExist(t *testing.T) {
	series := scrape(t)
	alerts := alertQueries(t)
	if len(alerts) == 0 {
		t.Fatal("found no alerts")
	}
	for _, query := range slices.Concat(alerts, dashboardQueries(t)) {
		selectors := selectorPattern.FindAllStringSubmatch(query, -1)
		if len(selectors) == 0 {
			t.Errorf("%s asks for no metric of nodekeeper's", query)
		}
		var selected []string
		for _, selector := range selectors {
			found := selectSeries(series, selector[1], selector[2])
			if len(found) == 0 {
				t.Errorf("no series fits %s", selector[0])
			}
			selected = append(selected, found...)
		}
		for _, grouping := range groupingPattern.FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(grouping[1], ", ") {
				hasLabel := regexp.MustCompile(`[{,]` + label + `="`).MatchString
				if label != "job" && !slices.ContainsFunc(selected, hasLabel) {
					t.Errorf("%s groups by %s, a label that its series lack", query, label)
				}
			}
		}
	}
}

// selectSeries ignores the label "job", which Prometheus adds.
func selectSeries(series []string, name, matchers string) []string {
	return slices.DeleteFunc(slices.Clone(series), func(line string) bool {
		return selectorPattern.FindStringSubmatch(line)[1] != name ||
			slices.ContainsFunc(matcherPattern.FindAllStringSubmatch(matchers, -1), func(matcher []string) bool {
				return matcher[1] != "job" && !strings.Contains(line, matcher[0])
			})
	})
}

func TestDashboardShowsEveryMetric(t *testing.T) {
	histogramPart := regexp.MustCompile(`_(bucket|sum|count)$`)
	missing := map[string]bool{}
	queries := strings.Join(dashboardQueries(t), "\n")
	for _, line := range scrape(t) {
		if name := histogramPart.ReplaceAllString(selectorPattern.FindStringSubmatch(line)[1], ""); !strings.Contains(queries, name) {
			missing[name] = true
		}
	}
	if len(missing) > 0 {
		t.Errorf("the dashboard lacks %v", slices.Sorted(maps.Keys(missing)))
	}
}
