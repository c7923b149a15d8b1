package cli

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// newcomerShell is on a machine of the group "workers", with no group set.
func newcomerShell(t *testing.T) (*shell, *standin.Server) {
	t.Helper()
	s := newShell(t, 3)
	t.Setenv("NODEKEEPER_AWS_GROUPS", "")
	metadata := standin.Metadata(t, s.World, s.nodes[1].Machine)
	metadata.Setenv(t)
	return s, metadata
}

// mustHaveSaid ignores how the transcript is wrapped.
func (s *shell) mustHaveSaid(phrases ...string) {
	s.t.Helper()
	said := strings.Join(strings.Fields(strings.ReplaceAll(s.transcript.String(), "\\\n", "")), " ")
	for _, phrase := range phrases {
		if !strings.Contains(said, phrase) {
			s.t.Errorf("%q is not in:\n%s", phrase, &s.transcript)
		}
	}
	s.transcript.Reset()
}

func TestDiscoverEndsWithTheCleanupCommand(t *testing.T) {
	s, _ := newcomerShell(t)
	s.Launch(s.AddGroup(sim.AutoScaling, "unrelated"), 0)
	s.Kill(s.nodes[0])
	s.Advance(time.Hour)
	for _, line := range []string{"plan --discover", "explain ip-10-1-0-4 --discover", "doctor --discover", "plan --discover -o json"} {
		if out := s.run(0, line); strings.HasSuffix(line, "json") && !json.Valid([]byte(out)) {
			t.Errorf("%s printed more than JSON:\n%s", line, out)
		}
		if !strings.HasPrefix(line, "plan") && !strings.Contains(s.transcript.String(), "First see what would be removed") {
			t.Errorf("%s offers cleanup with no plan before it", line)
		}
		s.mustHaveSaid("Found 1 group", "nodekeeper cleanup --aws-group workers --aws-region "+sim.Region+" [exit 0]")
	}
	if s.engine.Count("^(POST|DELETE)") > 0 {
		t.Error("one of those wrote")
	}
}

func TestConfigInitKeepsOddNamesAsText(t *testing.T) {
	s, _ := newcomerShell(t)
	odd := s.Populate(s.AddGroup(sim.AutoScaling, `a, "b": #[c]`), 1)
	s.Launch(s.AddGroup(sim.AutoScaling, "x\nclaim: ['*']"), 0)
	path := filepath.Join(t.TempDir(), "found.yaml")
	if err := os.WriteFile(path, []byte(s.run(0, "config init")), 0o600); err != nil {
		t.Fatal(err)
	}
	s.run(0, "config check -o json --config "+path)
	s.run(0, "explain "+odd[0].ID+" --config "+path)
	s.mustHaveSaid(`"key": "claim", "value": "[]"`, "healthy")
	s.run(1, "plan --discover")
	s.mustHaveSaid("has a comma in its name")
}

func TestDiscoverIsRefusedOrSaysWhyItFailed(t *testing.T) {
	s, metadata := newcomerShell(t)
	for line, want := range map[string]string{
		"cleanup --discover": "only for plan", "run --discover": "only for plan", "retire x --discover": "only for plan", "release --discover": "only for plan",
		"plan --discover --aws-group a": "--aws-group cannot go with --discover", "plan --discover --from x": "cannot go with --from",
		"plan": "nodekeeper plan --discover", "plan --aws-region eu-west-1": "--aws-group or --aws-tag is missing",
		"cleanup --azure-subscription s": "--azure-resource-group is missing",
	} {
		s.run(2, line)
		s.mustHaveSaid(want)
	}
	if metadata.Count("")+s.engine.Count("")+s.cloud.Count("") > 0 {
		t.Error("one of those made a request")
	}
	s.cloud.Answer("DescribeAutoScalingGroups", standin.AWSError(http.StatusForbidden, "AccessDenied", "no"))
	s.run(1, "config init")
	s.mustHaveSaid("grant autoscaling:DescribeAutoScalingGroups")
	metadata.Answer("", http.NotFound)
	s.run(1, "plan --discover")
	s.mustHaveSaid("no metadata service answers")
}

func TestHintsNameTheGroupsThatExist(t *testing.T) {
	s := newShell(t, 1)
	s.Populate(s.AddGroup(sim.AutoScaling, "batch"), 1)
	for line, code := range map[string]int{"plan": 1, "cleanup --dry-run": 1, "config check --live": 1, "doctor": 3} {
		s.run(code, line+" --aws-group wrokers")
		s.mustHaveSaid("the Auto Scaling groups in " + sim.Region + " are: batch, workers")
	}
	s.run(0, "plan")
	s.mustHaveSaid(`is in the group "batch", which is not configured`)
}

func TestDiscoveryAndHintsOnAzure(t *testing.T) {
	s := &shell{World: sim.New(), t: t}
	s.nodes = s.Populate(s.AddGroup(sim.Uniform, "agents"), 2)
	emptied := s.Populate(s.AddGroup(sim.Uniform, "batch"), 1)
	s.Launch(s.AddGroup(sim.Uniform, "unrelated"), 0)
	s.Kill(emptied[0])
	s.Advance(24 * time.Hour)
	s.engine, s.cloud = standin.Engine(t, s.World), standin.Azure(t, s.World)
	for _, server := range []*standin.Server{s.engine, s.cloud, standin.Metadata(t, s.World, s.nodes[0].Machine)} {
		server.Setenv(t)
	}
	t.Setenv("NODEKEEPER_CONFIG", os.DevNull)
	s.run(0, "config init")
	s.mustHaveSaid("no node in it now: unrelated azure: endpoint:", "resource_group: "+sim.ResourceGroup+" scale_sets: - agents - batch subscription:", sim.Subscription)
	s.run(0, "plan --discover")
	s.mustHaveSaid("--azure-scale-set agents --azure-scale-set batch --azure-subscription " + sim.Subscription + " [exit 0]")
	s.run(1, "plan --azure-scale-set agnets")
	s.mustHaveSaid("are: agents, batch, unrelated")
	s.run(0, "plan --azure-scale-set agents")
	s.mustHaveSaid(`its hostname fits the group "batch", which is not configured`)

	// A role that may read only its own set loses the hint, and nothing else.
	s.cloud.Answer(`virtualMachineScaleSets\?`, standin.AzureError(http.StatusForbidden, "AuthorizationFailed", 0))
	s.run(0, "plan --azure-scale-set agents")
	s.mustHaveSaid("it matches no machine of a configured group")
}

func TestDiscoveryRefusesAnEngineOnAnotherMachine(t *testing.T) {
	s, metadata := newcomerShell(t)
	t.Setenv("PATH", t.TempDir()) // there is no ssh to run
	useContext(t, "ssh://prod.invalid")
	for _, line := range []string{"plan --discover -H ssh://prod.invalid", "doctor --discover --context prod", "config init --context prod"} {
		s.run(2, line)
		s.mustHaveSaid("only for the engine on this machine's own socket")
	}
	if metadata.Count("")+s.cloud.Count("") > 0 {
		t.Error("one of those made a request")
	}
}

func TestDiscoveryLeavesOutAGroupThatMayBeAGateway(t *testing.T) {
	s, _ := newcomerShell(t)
	gateway := s.Launch(s.AddGroup(sim.AutoScaling, "vpn"), 0)
	s.Advance(time.Hour)
	s.Join(&sim.Machine{Hostname: "office-db", Addr: gateway.Addr})
	s.run(0, "plan --discover")
	s.mustHaveSaid("Its name and address do not both match", "Left out: vpn.", "cleanup --aws-group workers --aws-region")
	s.run(0, "config init")
	s.mustHaveSaid("# Left out: vpn.", "groups: - workers region")
}

func TestDiscoveryTellsSetsWithOnePrefixApartByAddress(t *testing.T) {
	s := &shell{World: sim.New(), t: t}
	theirs, ours := s.AddGroup(sim.Uniform, "theirs"), s.AddGroup(sim.Uniform, "ours")
	theirs.Prefix, ours.Prefix = "agents", "agents"
	for number := range 4 {
		s.Launch(theirs, number)
	}
	s.Advance(time.Hour)
	s.nodes = s.Populate(ours, 4)
	s.Kill(s.nodes[3])
	s.Advance(24 * time.Hour)
	for _, server := range []*standin.Server{standin.Engine(t, s.World), standin.Azure(t, s.World), standin.Metadata(t, s.World, s.nodes[0].Machine)} {
		server.Setenv(t)
	}
	t.Setenv("NODEKEEPER_CONFIG", os.DevNull)
	s.run(0, "config init")
	s.mustHaveSaid("no node in it now: theirs", "scale_sets: - ours subscription")
}

func TestConfigInitKeepsTheEngineAndTheSettingsInForce(t *testing.T) {
	s, _ := newcomerShell(t)
	path := filepath.Join(t.TempDir(), "settings.yaml")
	write := func(settings string) {
		if err := os.WriteFile(path, []byte(settings), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("name: 1.10\npolicy: {scaled_in: {action: keep}}\nlabels: {inherit: [db]}\naws: {groups: [old]}\nnotify: {url: 'https://hook.invalid/token'}")
	t.Setenv("NODEKEEPER_POLICY_FAILED_ACTION", "keep")
	write(s.run(0, "config init --config "+path))
	if strings.Contains(s.transcript.String(), "token") {
		t.Error("it printed the webhook's URL")
	}
	s.mustHaveSaid("host: "+s.engine.URL, `name: "1.10"`, "failed: action: keep", "inherit: - db", "groups: - workers region", "notify.url is a secret")
	s.Kill(s.nodes[0])
	s.Advance(time.Hour)
	if s.run(0, "cleanup --config "+path); s.Look(s.nodes[0]).Removed {
		t.Error("the old settings kept the node, and the new ones removed it")
	}

	write("aws: {groups: [old]}\nclaim: [web-*]")
	s.run(2, "plan --discover --config "+path)
	s.mustHaveSaid("the settings have a claim")
}

func TestConfigInitRefusesToReplaceTheSettingsThatTheShellEmptied(t *testing.T) {
	newcomerShell(t)
	file, err := os.Create(filepath.Join(t.TempDir(), "settings.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var stderr strings.Builder
	code := run(t.Context(), []string{"config", "init", "--config", file.Name()}, nil, file, &stderr)
	if code != exitUsage || !strings.Contains(stderr.String(), "emptied") {
		t.Errorf("it exits %d: %s", code, &stderr)
	}
}

func TestTheDefaultContextPrintsTheHostThatItStandsFor(t *testing.T) {
	s := newShell(t, 1)
	s.run(0, "plan --context default")
	s.mustHaveSaid("DOCKER_HOST=" + s.engine.URL)
}
