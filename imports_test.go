// Package nodekeeper holds the tests of the tree as a whole.
package nodekeeper

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/nodekeeper/nodekeeper/"

// pure are the packages that decide.
const pure = `policy|internal/(capacity|claim|constraint|identity|labels|rebalance|rollout|scale|sick|text|workload)`

// rules say which packages, tests apart, may import what. Each applies to the edges that fit its first two patterns.
var rules = []struct{ why, importer, imported, onlyImporter, onlyImported string }{
	{why: "fleet is the shared words", importer: `^fleet$`, onlyImported: `^std:`},
	{
		why: "what decides does no I/O, and knows no cloud", importer: `^(` + pure + `)$`,
		onlyImported: `^(fleet|` + pure + `|std:(cmp|errors|fmt|iter|maps|math|net/netip|path|regexp|slices|strconv|strings|time|unicode|unicode/utf16|unicode/utf8))$`,
	},
	{why: "reconcile declares the interfaces that it needs", importer: `^reconcile$`, imported: `^[^:]*$`, onlyImported: `^(fleet|policy|internal/(capacity|cloud|gate|rebalance|rollout|scale|sick|steps|store|text|workload))$`},
	{why: "data goes one way", importer: `^(swarm|providers/.*|internal/(capacity|claim|cloud|gate|identity|labels|rollout|sick|workload))$`, imported: `^(policy|reconcile)$`, onlyImported: `^$`},
	{why: "a provider only lists machines", importer: `^providers/`, imported: `^internal/identity$`, onlyImported: `^$`},
	{why: "one package talks to the engine", imported: `docker/docker/client`, onlyImporter: `^swarm$`},
	{why: "Docker's types stay in it", imported: `docker/docker/`, onlyImporter: `^(swarm|internal/testing/standin)$`},
	{why: "one package talks to Azure", imported: `/Azure/`, onlyImporter: `^providers/azure$`},
	{why: "one package talks to AWS", imported: `/aws/`, onlyImporter: `^providers/aws$`},
	{why: "the binary holds no test rig", imported: `^(internal/testing/.*|std:testing)$`, onlyImporter: `^internal/testing/.*$`},
}

func fits(pattern, name string) bool { return regexp.MustCompile(pattern).MatchString(name) }

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func TestWhoMayImportWhat(t *testing.T) {
	listed := run(t, "go", "list", "-f", `{{range .Imports}}{{$.ImportPath}} {{.}}{{"\n"}}{{end}}`, "./...")
	if !strings.Contains(listed, module+"swarm github.com/docker/docker/client") {
		t.Fatalf("go list gave %s", listed)
	}
	for edge := range strings.Lines(listed) {
		importer, imported, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(edge), module), " ")
		if own, isOwn := strings.CutPrefix(imported, module); isOwn {
			imported = own
		} else if strings.Contains(imported, ".") {
			imported = "module:" + imported
		} else {
			imported = "std:" + imported
		}
		for _, rule := range rules {
			if fits(rule.importer, importer) && fits(rule.imported, imported) && (!fits(rule.onlyImporter, importer) || !fits(rule.onlyImported, imported)) {
				t.Errorf("%s imports %s, but %s", importer, imported, rule.why)
			}
		}
	}
}

func TestWhatDecidesReadsNoClock(t *testing.T) {
	var files []string
	for line := range strings.Lines(run(t, "go", "list", "-f", `{{range .GoFiles}}{{$.ImportPath}}/{{.}}{{"\n"}}{{end}}`, "./...")) {
		if file := strings.TrimPrefix(strings.TrimSpace(line), module); fits(`^(`+pure+`)/`, file) {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		t.Fatal("no file was found")
	}
	if read := regexp.MustCompile(`time\.(Now|Since|Until|Sleep|After|New|Tick).*`).FindString(run(t, "cat", files...)); read != "" {
		t.Errorf("one of them has %s", read)
	}
}
