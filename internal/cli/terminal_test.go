//go:build linux

package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// onTerminal gives all that a command shows on a terminal of that width, stdout and stderr together.
func (s *shell) onTerminal(columns uint16, line string) string {
	s.t.Helper()
	s.t.Setenv("NO_COLOR", "1")
	check := func(err error) {
		if err != nil {
			s.t.Fatal(err)
		}
	}
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	defer screen.Close()
	check(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	check(unix.IoctlSetWinsize(int(screen.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	go func() {
		defer terminal.Close()
		run(s.t.Context(), strings.Fields(line), terminal, terminal, terminal)
	}()
	shown, _ := io.ReadAll(screen) // it ends in an error, when the other side closes
	return progress.ReplaceAllString(strings.ReplaceAll(string(shown), "\r\n", "\n"), "")
}

func TestOutputFitsTheTerminalAndBreaksNoWord(t *testing.T) {
	s := newShell(t, 3)
	const hostname = "a-hostname-that-is-longer-than-its-column"
	s.nodes[0].Hostname = hostname
	s.SetState(s.nodes[0], fleet.NodeDown)
	s.Advance(2 * time.Hour)
	for _, columns := range []uint16{50, 80, 200} {
		shown := s.onTerminal(columns, "plan") + s.onTerminal(columns, "explain "+hostname) + s.onTerminal(columns, "doctor") + s.onTerminal(columns, "config check")
		widest := 0
		for line := range strings.Lines(shown) {
			if words := strings.Fields(strings.TrimSuffix(line, "\\\n")); len(words) > 1 && !strings.Contains(line, "`") {
				widest = max(widest, len(line)-1)
			}
		}
		if widest > int(columns) || widest < int(columns)*2/3 {
			t.Errorf("%d of %d columns are used:\n%s", widest, columns, shown)
		}
		for _, whole := range []string{"\n" + hostname, "`docker swarm leave --force`", s.engine.URL} {
			if !strings.Contains(shown, whole) {
				t.Errorf("at %d columns, %q is broken:\n%s", columns, whole, shown)
			}
		}
	}
}

func TestErrorComesFirstAndOnce(t *testing.T) {
	s := newShell(t, 3)
	s.cloud.Answer("DescribeInstances", standin.AWSError(http.StatusForbidden, "UnauthorizedOperation", "no"))
	for _, line := range []string{"plan", "cleanup", "explain ip-10-1-0-4"} {
		if shown := s.onTerminal(500, line); !strings.HasPrefix(shown, "nodekeeper: read EC2") || strings.Count(shown, "access denied") != 1 {
			t.Errorf("%s:\n%s", line, shown)
		}
	}
	s.engine.Answer("GET /(nodes|configs)", standin.EngineError(http.StatusInternalServerError, "The swarm does not have a leader."))
	if shown := s.onTerminal(500, "status"); !strings.HasPrefix(shown, "nodekeeper: ") || strings.Count(shown, "has no leader") != 1 {
		t.Errorf("status:\n%s", shown)
	}
}

func TestExplainWordsAnOperation(t *testing.T) {
	s := newShell(t, 2)
	op := fleet.Operation{Kind: fleet.OpRetire, Phase: fleet.PhaseDraining, Owner: "default", Node: s.nodes[0].ID, Started: s.Now(), Deadline: s.Now().Add(time.Hour), Before: fleet.Active}
	s.Edit(s.nodes[0], func(spec fleet.Spec) fleet.Spec { return spec.WithLabels(map[string]string{fleet.LabelOp: op.Label()}) })
	if out := s.run(0, "explain "+s.nodes[0].ID); strings.Contains(out, "{") || !strings.Contains(out, "being retired, and its machine kept; its tasks are moving") {
		t.Error(out)
	}
}
