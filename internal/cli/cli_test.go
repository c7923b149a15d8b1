package cli

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jedib0t/go-pretty/v6/text"
	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// shell runs commands against stand-ins for an engine and for AWS, and keeps a transcript.
type shell struct {
	*sim.World
	t             *testing.T
	nodes         []*sim.Node
	engine, cloud *standin.Server
	transcript    strings.Builder
}

func newShell(t *testing.T, size int) *shell {
	t.Helper()
	s := &shell{World: sim.New(), t: t}
	s.nodes = s.Populate(s.AddGroup(sim.AutoScaling, "workers"), size)
	s.Advance(24 * time.Hour)
	s.engine, s.cloud = standin.Engine(t, s.World), standin.AWS(t, s.World)
	s.engine.Setenv(t)
	s.cloud.Setenv(t)
	t.Setenv("NODEKEEPER_CONFIG", os.DevNull)
	t.Setenv("NODEKEEPER_AWS_GROUPS", "workers")
	return s
}

func (s *shell) run(want int, line string) string {
	s.t.Helper()
	var stdout, stderr strings.Builder
	if code := run(s.t.Context(), strings.Fields(line), strings.NewReader("y\n"), &stdout, &stderr); code != want {
		s.t.Fatalf("%s exits %d, not %d:\n%s%s", line, code, want, &stdout, &stderr)
	}
	messages := progress.ReplaceAllString(stderr.String(), "")
	fmt.Fprintf(&s.transcript, "$ nodekeeper %s\n%s%s[exit %d]\n\n", line, &stdout, messages, want)
	return stdout.String()
}

// progress shows only on a slow machine.
var progress = regexp.MustCompile(`(?m)^\.\.\. .*\n(    .*\n)*`)

// varying is what differs from one run to the next: the date, and short spans of time.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\dZ|\b(\d+m)?\d+s\b|\b[1-9]m\b`)

var socket = regexp.MustCompile(`unix://\S+( NODEKEEPER_AZURE_METADATA_ENDPOINT=\S+)?`)

func (s *shell) matchGolden() {
	s.t.Helper()
	// Where a command is folded depends on the length of the socket's path.
	unfolded := strings.ReplaceAll(s.transcript.String(), " \\\n      ", " ")
	got, path := socket.ReplaceAllString(varying.ReplaceAllString(unfolded, "<time>"), "<socket>"), filepath.Join("testdata", s.t.Name()+".txt")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			s.t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); string(want) != got {
		s.t.Errorf("this is not %s (%v); if it is right, run with -update:\n%s", path, err, got)
	}
}

func TestAfterAScaleEvent(t *testing.T) {
	s := newShell(t, 25)
	s.AddService("web", nil, s.nodes[0])
	s.Attach(s.nodes[0], "backend")
	s.Kill(s.nodes[0])
	s.nodes[1].Machine.Power, s.nodes[3].Hostname = sim.Stopped, "EC2AMAZ-7QK2"
	s.SetState(s.nodes[1], fleet.NodeDown)
	s.SetState(s.nodes[2], fleet.NodeDown)
	s.Kill(s.nodes[3])
	s.Advance(20 * time.Minute)
	s.run(0, "plan")
	s.run(0, "explain ip-10-1-0-6")
	s.run(0, "doctor")
	s.run(3, "cleanup --max-removals 0")
	if s.engine.Count("^(POST|DELETE)") > 0 {
		t.Error("one of those wrote")
	}
	s.run(3, "cleanup --strict")
	s.matchGolden()
}

func TestDemo(t *testing.T) {
	s := &shell{t: t}
	s.run(0, "demo")
	s.matchGolden()
}

func TestRetire(t *testing.T) {
	s := newShell(t, 3)
	s.Join(s.nodes[2].Machine)
	s.Do(func() { s.nodes[0].Machine.Created = s.nodes[0].Joined.Add(-time.Minute) }) // it takes a while to boot
	s.run(0, "retire ip-10-1-0-4 --cascade --dry-run")
	s.run(2, "retire ip-10-1-0-4")
	s.run(2, "retire nobody --yes")
	s.run(1, "retire control-0 --yes")
	s.run(0, "retire ip-10-1-0-4 --yes")
	s.matchGolden()
	if s.run(2, "retire ip-10-1-0-6 --yes"); len(s.Nodes()) != 4 || !strings.Contains(s.transcript.String(), s.nodes[2].ID) {
		t.Error("an ambiguous name must list the candidates, and change nothing")
	}
}

func TestOnCall(t *testing.T) {
	s := newShell(t, 2)
	s.Kill(s.nodes[0])
	s.Advance(time.Minute)
	for _, step := range []struct{ line, want string }{
		{"pause --for 2h", "Paused until 2"}, {"status", "Pause: paused by "}, {"cleanup", "Nothing was changed. Held: 2."}, {"history", "No removal is on record."},
		{"resume", "Resumed."}, {"resume", "It was not paused."}, {"cleanup", "Removed 1 node, adopted 1 node."},
		{"history ip-10-1-0-4", "scaled-in"}, {"explain ip-10-1-0-4", "was removed as scaled-in"}, {"release", "Released 1 node."},
		{"config check --live", "ok      read EC2 instances"}, {"completion bash", "__start_nodekeeper"}, {"version", "nodekeeper "},
	} {
		if out := s.run(0, step.line); !strings.Contains(out, step.want) {
			t.Errorf("%s lacks %q:\n%s", step.line, step.want, out)
		}
	}
}

func TestJSONIsOneDocumentEvenWhenTheCloudFails(t *testing.T) {
	s := newShell(t, 1)
	s.cloud.Answer("DescribeInstances", standin.AWSError(http.StatusForbidden, "UnauthorizedOperation", "no"))
	var document struct{ Nodes, Groups []map[string]any }
	if err := json.Unmarshal([]byte(s.run(1, "cleanup -o json")), &document); err != nil {
		t.Fatal(err)
	}
	for field := range strings.FieldsSeq("id hostname role state group instance class action reason due done error") {
		if _, present := document.Nodes[0][field]; !present {
			t.Errorf("a node has no %s", field)
		}
	}
	if group := document.Groups[0]; group["provider"] != "aws" || !strings.Contains(fmt.Sprint(group["error"]), "grant ec2:DescribeInstances") {
		t.Error(group)
	}
}

func TestBadUsageExitsTwoAndAsksNobody(t *testing.T) {
	s := newShell(t, 1)
	for _, line := range []string{"clean", "config nonsense", "plan extra", "plan -o xml", "cleanup --wait 30", "cleanup --grace 5", "cleanup --max-removals -1", "pause --for 0", "explain"} {
		if out := s.run(2, line); out != "" || s.engine.Count("")+s.cloud.Count("") > 0 {
			t.Errorf("%s printed %q, or made a request", line, out)
		}
	}
}

func TestHostileNamesFitTheTerminalAndStayText(t *testing.T) {
	s := newShell(t, 3)
	for i, hostname := range []string{"\x1b[2J\nremoved", strings.Repeat("long", 60), strings.Repeat("世界", 40)} {
		s.nodes[i].Hostname = hostname
		s.SetState(s.nodes[i], fleet.NodeDown)
	}
	t.Setenv("NODEKEEPER_POLICY_BRAKE_NODES", "9")
	s.Advance(2 * time.Hour)
	for _, line := range []string{"plan", "explain " + s.nodes[0].ID, "cleanup", "history"} {
		for printed := range strings.SplitSeq(s.run(0, line), "\n") {
			tooWide := text.StringWidth(printed) > 100 && len(strings.Fields(printed)) > 1 // a word is never broken
			if tooWide || strings.Contains(printed, "\x1b") || strings.HasPrefix(printed, "removed") {
				t.Errorf("%s printed %q", line, printed)
			}
		}
	}
}

func TestEveryCommandHasExamplesAndIsInTheManual(t *testing.T) {
	manual, _ := os.ReadFile("../../docs/reference.md")
	for commands := newRoot().Commands(); len(commands) > 0; commands = slices.Concat(commands[1:], commands[0].Commands()) {
		if commands[0].Hidden { // only the docker command calls it
			continue
		}
		if command := commands[0]; !hasExample(command) || !strings.Contains(string(manual), "`"+strings.TrimPrefix(command.CommandPath(), "nodekeeper ")) {
			t.Errorf("%s has no example, or is not in the manual", command.CommandPath())
		}
	}
}

func hasExample(command *cobra.Command) bool {
	return strings.Contains(command.Example, command.CommandPath())
}
