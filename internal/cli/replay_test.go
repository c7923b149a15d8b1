package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cli/saved"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// Each fixture is as the first release with its format wrote it. Never edit one.
const savedFixture, savedFixture2 = "testdata/saved-format1.json", "testdata/saved-format2.json"

// troubledShell has both clouds, a node of most classes, and a secret wherever one is often found.
func troubledShell(t *testing.T) (s *shell, azure *standin.Server) {
	t.Helper()
	s = newShell(t, 5)
	set := s.AddGroup(sim.Flexible, "agents")
	agents := s.Populate(set, 3)
	azure = standin.Azure(t, s.World)
	azure.Setenv(t)
	s.Advance(time.Hour)
	s.Kill(s.nodes[4])
	s.Kill(agents[2]) // before it is adopted, so only a claim removes it
	s.Advance(time.Minute)
	s.run(0, "cleanup")
	s.AddService("web", []string{"node.role==worker"}, s.nodes[0], s.nodes[1])
	s.Do(func() {
		s.Services[0].Labels, s.Tasks[0].Err = map[string]string{"proxy.password": "swordfish"}, "exec swordfish: not found"
		set.Tags = map[string]string{"token": "swordfish", "nodekeeper.label.tier": "front"}
		s.Groups[0].Tags = set.Tags
	})
	s.Destroy(s.nodes[0].Machine, sim.CauseHealth)
	s.SetState(s.nodes[0], fleet.NodeDown)
	s.SetState(s.nodes[2], fleet.NodeDown)
	s.Kill(agents[0])
	s.Advance(20 * time.Minute)
	t.Setenv("NODEKEEPER_NOTIFY_URL", "http://127.0.0.1:9/swordfish")
	return s, azure
}

func (s *shell) verdicts(code int, line string) string {
	s.t.Helper()
	var report reconcile.Report
	if err := json.Unmarshal([]byte(s.run(code, line+" -o json")), &report); err != nil {
		s.t.Fatal(err)
	}
	var verdicts strings.Builder
	for _, n := range report.Nodes {
		fmt.Fprintln(&verdicts, n.Hostname, n.Class, n.Action, n.Step, n.Reason, n.Warning)
	}
	return verdicts.String()
}

func TestSavedPlanGivesTheLiveVerdictsUnderAnyFlags(t *testing.T) {
	s, azure := troubledShell(t)
	file := filepath.Join(t.TempDir(), "plan.json")
	t.Setenv("NODEKEEPER_POLICY_FAILED_ACTION", "keep")
	flags, live := []string{"", "--grace 1h", "--claim agents*"}, map[string]string{}
	for _, flag := range flags {
		live[flag] = s.verdicts(0, "plan "+flag)
	}
	if shown := s.verdicts(0, "plan --save "+file); shown != live[""] || live[""] == live[flags[1]] || live[""] == live[flags[2]] {
		t.Errorf("--save shows\n%s\nand the live plans, which must all differ, are %v", shown, live)
	}
	if data, _ := os.ReadFile(file); strings.Contains(string(data), "swordfish") || !strings.Contains(string(data), `"tier": "front"`) {
		t.Errorf("the file holds a secret, or lacks a tag that decides:\n%s", data)
	}

	t.Setenv("NODEKEEPER_POLICY_FAILED_ACTION", "")
	s.Advance(48 * time.Hour)
	requests := func() int { return s.engine.Count("") + s.cloud.Count("") + azure.Count("") }
	before := requests()
	for _, flag := range flags {
		if replayed := s.verdicts(0, "plan --from "+file+" "+flag); replayed != live[flag] {
			t.Errorf("with %q the replay gives\n%s\nand the live plan gave\n%s", flag, replayed, live[flag])
		}
	}
	if requests() != before {
		t.Error("a replay made a request")
	}
}

func TestSavedPlanKeepsACloudsError(t *testing.T) {
	s, _ := troubledShell(t)
	s.cloud.Answer("DescribeInstances", standin.AWSError(http.StatusForbidden, "UnauthorizedOperation", "no"))
	file, live := filepath.Join(t.TempDir(), "plan.json"), s.verdicts(1, "plan")
	s.run(1, "plan --save "+file)
	if replayed := s.verdicts(1, "plan --from "+file); replayed != live || !strings.Contains(live, "access denied") {
		t.Errorf("the replay gives\n%s\nand the live plan gave\n%s", replayed, live)
	}
}

func TestSavedFixture(t *testing.T) {
	s := &shell{t: t}
	for _, line := range []string{"plan", "plan --claim agents* --grace 1h", "explain ip-10-1-0-4", "explain ip-10-1-0-8"} {
		s.run(0, line+" --from "+savedFixture)
	}
	s.matchGolden()
}

func TestSavedFixtureOfFormat2(t *testing.T) {
	s := &shell{t: t}
	for _, line := range []string{"plan", "plan --claim agents* --grace 1h", "explain ip-10-1-0-4", "explain ip-10-1-0-8"} {
		s.run(0, line+" --from "+savedFixture2)
	}
	s.matchGolden()
}

func TestAnAnswerThatFormat1LacksIsNoAbsence(t *testing.T) {
	good, _ := os.ReadFile(savedFixture)
	for question, hostname := range map[string]string{`"InstancesByID [`: "ip-10-1-0-4", `"VM /`: "agentsX0000C", `"SetVMs /`: "agentsX0000C", `"Subnets [`: "ip-10-1-0-4"} {
		s, file := &shell{t: t}, filepath.Join(t.TempDir(), "plan.json")
		if err := os.WriteFile(file, []byte(strings.Replace(string(good), question, `"Unasked `, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		verdicts := s.verdicts(1, "plan --from "+file)
		if !regexp.MustCompile(`(?m)^` + hostname + ` unknown none .*from an older nodekeeper, and lacks`).MatchString(verdicts) {
			t.Errorf("without %s:\n%s", question, verdicts)
		}
	}
}

func TestBadSavedPlanIsRefusedWithItsCause(t *testing.T) {
	good, _ := os.ReadFile(savedFixture)
	changed := func(from, to string) string { return strings.Replace(string(good), from, to, 1) }
	s, file := &shell{t: t}, filepath.Join(t.TempDir(), "plan.json")
	refused := func(line, cause string) {
		t.Helper()
		s.transcript.Reset()
		if s.run(2, line); !strings.Contains(s.transcript.String(), cause) {
			t.Errorf("want %q: %s", cause, &s.transcript)
		}
	}
	refused("plan --from "+file, "no such file")
	for cause, content := range map[string]string{
		"is damaged":                  string(good[:len(good)/2]),
		"no format version":           `{"nodes": []}`,
		"upgrade this one":            changed(`"format": 1`, `"format": 3`),
		"byte-order mark":             "\xef\xbb\xbf" + string(good),
		"UTF-16":                      "\xff\xfe{\x00}\x00",
		`unknown value "alive"`:       `{"format": 2, "swarm": {"nodes": [{"id": "a", "raft": "alive"}]}}`,
		"names no Auto Scaling group": `{"format": 1, "swarm": {"time": "2030-01-01T00:00:00Z"}, "clouds": {"aws": {"scope": {}}}}`,
		"lacks the swarm":             `{"format": 1}`,
		`unknown field "Autolocks"`:   changed(`"Autolock"`, `"Autolocks"`),
		"unknown setting":             changed(`"drain.poll"`, `"notify.url"`),
		`the cloud "gcp"`:             changed(`"aws": {`, `"gcp": {`),
	} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		refused("plan --from "+file, cause)
	}
	if err := os.Truncate(file, 1<<30); err != nil {
		t.Fatal(err)
	}
	refused("plan --from "+file, "larger than 256 MiB")
	refused("plan --from "+savedFixture+" --aws-group other", "--aws-group cannot go with --from")
	refused("plan --from "+savedFixture+" --save "+file, "--save cannot go with --from")
}

// A saved plan comes from a stranger, with a bug report.
func FuzzSavedPlan(f *testing.F) {
	for _, fixture := range []string{savedFixture, savedFixture2} {
		good, _ := os.ReadFile(fixture)
		f.Add(good)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		plan, err := saved.Parse(t.Context(), data)
		if err != nil {
			return
		}
		s := &session{}
		if s.settings, err = config.LoadSaved(planCommand().Flags(), plan.Settings); err != nil {
			return
		}
		if result := reconcile.Replay(t.Context(), plan.Swarm, s.settings.Policy); len(result.Nodes) != len(plan.Swarm.Snapshot.Nodes) {
			t.Errorf("%d verdicts for %d nodes", len(result.Nodes), len(plan.Swarm.Snapshot.Nodes))
		}
	})
}
