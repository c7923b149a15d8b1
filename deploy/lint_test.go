//go:build deploy

package deploy_test

import (
	"io/fs"
	"path/filepath"
	"testing"
)

func TestScriptsPassShellcheck(t *testing.T) {
	scripts := []string{"../.ci/run", "../.ci/install-deploy-tools"}
	must(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".sh" {
			scripts = append(scripts, path)
		}
		return err
	}))
	output(t, command(t, "shellcheck", scripts...))
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	output(t, command(t, "promtool", "test", "rules", "monitoring/alerts_test.yml"))
}

// promtool reads PromQL only in a rules file, so the dashboard's queries go into one.
func TestDashboardQueriesParse(t *testing.T) {
	var rules []map[string]string
	for _, query := range dashboardQueries(t) {
		rules = append(rules, map[string]string{"record": "panel", "expr": query})
	}
	path := filepath.Join(t.TempDir(), "rules.json")
	writeFile(t, path, encodeJSON(t, map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}}))
	output(t, command(t, "promtool", "check", "rules", "--lint=none", path))
}
