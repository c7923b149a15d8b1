package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodekeeper/nodekeeper/policy"
)

func load(t *testing.T, name, content string, args ...string) (*Settings, error) {
	t.Helper()
	path, flags := filepath.Join(t.TempDir(), name), pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	AddCloudFlags(flags)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := flags.Parse(append([]string{"--config", path}, args...)); err != nil {
		t.Fatal(err)
	}
	return Load(flags)
}

func mustLoad(t *testing.T, name, content string, args ...string) *Settings {
	t.Helper()
	settings, err := load(t, name, content, args...)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	settings.File, settings.Origins = "", nil
	return settings
}

const clean = "aws:\n  groups: [workers]\npolicy:\n  scaled_in: {action: keep}\n  failed:\n    grace: 24h\n  brake: {percent: 50}\ndrain:\n  enabled: false\n"

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := mustLoad(t, "clean.yaml", clean)
	if rules := want.Policy.Rules; rules[policy.ScaledIn].Action != policy.None || rules[policy.Failed] != (policy.Rule{Action: policy.Remove, Grace: 24 * time.Hour}) || want.Policy.Drain {
		t.Fatalf("the clean file gives %+v", want)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, content := range map[string]string{
		"crlf.yaml": strings.ReplaceAll(clean, "\n", "\r\n"), "bom.yml": "\ufeff" + clean, "utf16.yaml": utf16,
		"pasted.yaml": strings.ReplaceAll(clean, " ", "\u00a0"), "marked.yaml": "---\n" + clean + "---\n", "no-ending": strings.TrimSpace(clean),
		"loose.yaml":  strings.NewReplacer("[workers]", "workers", "scaled_in", "Scaled-In", "24h", "1 day", "50", "50%", "false", "No", "keep", "Keep").Replace(clean),
		"dotted.yaml": "aws.groups: workers\npolicy.scaled_in.action: keep\npolicy.failed.grace: 1d\npolicy.brake.percent: 50\ndrain.enabled: off\nlog:\n",
		"a.JSON":      `{"aws": {"groups": ["work\u0065rs"]},	"policy": {"scaled_in": {"action": "keep"}, "failed": {"grace": "1d"}, "brake": {"percent": 50}}, "drain": {"enabled": false}}`,
		"a.toml":      "aws.groups = ['workers']\n[policy]\nscaled_in.action = 'keep'\nfailed.grace = '1d'\nbrake.percent = 50\n[drain]\nenabled = false\n",
	} {
		if got := mustLoad(t, name, content); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v", name, got)
		}
	}
}

// The file sets every key that released versions have, each to a value that is not its default. It must never be changed.
func TestFormatOneOpensWhole(t *testing.T) {
	content, err := os.ReadFile("testdata/format1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	settings, err := load(t, "format1.yaml", string(content))
	if err != nil {
		t.Fatal(err)
	}
	fromFile := 0
	for _, origin := range settings.Origins {
		if strings.HasPrefix(origin.Source, settings.File) {
			fromFile++
		}
	}
	if want := (Service{Listen: ":1", Resync: time.Minute, Audit: time.Hour, Lease: 2 * time.Minute, Poll: 3 * time.Minute, DryRun: true}); fromFile != 41 || settings.Service != want {
		t.Errorf("%d keys were read: %+v", fromFile, settings)
	}
}

func TestDefaults(t *testing.T) {
	if got := mustLoad(t, "empty.yaml", "# nothing\n").Policy; !reflect.DeepEqual(got, policy.Defaults()) {
		t.Errorf("%+v", got)
	}
}

func TestFlagsThenVariablesThenTheFile(t *testing.T) {
	t.Setenv("NODEKEEPER_AWS_GROUPS", "a, b")
	t.Setenv("NODEKEEPER_AWS_REGION", "us-east-1")
	t.Setenv("DOCKER_HOST", "tcp://variable:2376")
	s := mustLoad(t, "a.yaml", "aws: {groups: [c], region: eu-west-1, lifecycle_hook: h}\ndocker: {host: 'unix:///file'}",
		"--aws-region", "eu-north-1", "--claim", `a"b,c`, "--claim", "d", "--grace", "0s")
	if !reflect.DeepEqual(s.AWS, AWS{"eu-north-1", []string{"a", "b"}, map[string]string{}, "h"}) || s.DockerHost != "unix:///file" || strings.Join(s.Policy.Claims, " ") != `a"b c d` {
		t.Errorf("%+v", s)
	}
	for class, rule := range s.Policy.Rules {
		if mayComeBack := class == policy.Failed || class == policy.Stopped; mayComeBack != (rule.Grace > 0) {
			t.Errorf("--grace 0s leaves %s with %s", class, rule.Grace)
		}
	}
}

func TestRefusalsNameTheKeyAndTheFix(t *testing.T) {
	for content, want := range map[string]string{
		"policy:\n  faild: {action: keep}":                             `line 2: unknown key "policy.faild"; did you mean "policy.failed"?`,
		"policy:\nfailed: {action: keep}":                              `it belongs under "policy"`,
		"policy: {failed: {grace: 30}}":                                `"30" has no unit; write 30s`,
		"policy: {failed: {grace: }}":                                  "it is empty",
		"policy: {failed: keep}":                                       "policy.failed takes keys, not a value: action, grace",
		"policy: {stopped: {action: repair}}":                          "not one of keep, remove",
		"policy: {scaled_in: {grace: 1s}}\npolicy.scaled-in.grace: 1h": "given twice",
		"policy: {brake: {percent: 0.3}}":                              "not a whole number",
		"policy:\n\tfailed: {}":                                        "indented with a tab",
		"aws: {groups: [“a”]}":                                         "typographic quotes",
		"aws: {tags: [Swarm]}":                                         "not KEY=VALUE",
		"azure: {scale_sets: [a, '']}":                                 "is empty",
		"azure: {scale_sets: [a]}":                                     "azure.resource_group is missing",
		"claim: ['[a']":                                                "not a glob",
		"name: \xff":                                                   "not UTF-8",
		"a: &a {<<: *a}":                                               "unknown key",
		"policy: &a {<<: *a}":                                          "too many keys",
		"#" + strings.Repeat(" ", largestFile):                         "larger than 1 MiB",
	} {
		if _, err := load(t, "a.yaml", content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gives %v, want %q", content, err, want)
		}
	}
}

func TestEmptyFlagIsRefused(t *testing.T) {
	for _, flag := range []string{"--azure-scale-set", "--host", "--grace", "--aws-tag", "--config"} {
		if _, err := load(t, "a.yaml", "", flag, ""); err == nil || !strings.Contains(err.Error(), "empty") {
			t.Errorf("%s: %v", flag, err)
		}
	}
}

func TestMistypedVariableIsRefused(t *testing.T) {
	t.Setenv("NODEKEEPER_POLICY_FAILD_ACTION", "keep")
	if _, err := load(t, "a.yaml", ""); err == nil || !strings.Contains(err.Error(), "NODEKEEPER_POLICY_FAILED_ACTION?") {
		t.Error(err)
	}
}

func TestWebhookURLIsNeverShown(t *testing.T) {
	_, err := load(t, "a.yaml", "notify: {url: 'hooks.example/SECRET'}")
	settings, _ := load(t, "a.yaml", "notify: {url: 'https://hooks.example/SECRET'}")
	if err == nil || strings.Contains(err.Error(), "SECRET") {
		t.Error(err)
	}
	for _, origin := range settings.Origins {
		if strings.Contains(origin.Value, "SECRET") {
			t.Error(origin)
		}
	}
}

func TestManualListsEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference.md")
	for _, k := range keys(&Settings{}) {
		if name := strings.TrimSuffix(strings.TrimSuffix(k.name, ".action"), ".grace"); !strings.Contains(string(manual), "`"+name) {
			t.Errorf("%s is not in the manual (%v)", k.name, err)
		}
	}
}

// A new field of policy.Settings fails this until its key is one that a saved plan keeps.
func TestEveryKeyOfThePolicyIsSavedWithAPlan(t *testing.T) {
	s := &Settings{}
	all := keys(s)
	before := fmt.Sprintf("%+v", s.Policy)
	for _, k := range slices.DeleteFunc(all, func(k key) bool { return decides(k.name) }) {
		for _, value := range []string{"true", "1", "1s", "word", k.fallback} {
			_ = k.apply([]string{value}) // each key refuses most of them
			if after := fmt.Sprintf("%+v", s.Policy); after != before {
				t.Fatalf("%s changes the policy, and is not saved", k.name)
			}
		}
	}
}
