package cli

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
)

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestResultThatCannotBeWrittenIsExit1(t *testing.T) {
	s := newShell(t, 3)
	s.Kill(s.nodes[0])
	s.Advance(time.Minute)
	for _, line := range []string{
		"plan", "plan -o json", "explain " + s.nodes[1].ID, "doctor", "status", "history", "pause", "resume", "config check",
		"cleanup --max-removals 0", "cleanup", "release", "demo", "version", "--version", "--help", "help plan", "completion bash",
	} {
		var stderr strings.Builder
		code := run(t.Context(), strings.Fields(line), strings.NewReader(""), fullDisk{}, &stderr)
		if code != exitFailed || !strings.Contains(stderr.String(), "the result could not be written: no space left") {
			t.Errorf("%s exits %d: %s", line, code, &stderr)
		}
	}
}

const envCommandLine = "TEST_COMMAND_LINE"

// TestMain lets a test run Main in a process of its own, since only a real stdout or stderr raises SIGPIPE.
func TestMain(m *testing.M) {
	if line := os.Getenv(envCommandLine); line != "" {
		os.Args = strings.Fields("nodekeeper " + line)
		os.Exit(Main())
	}
	m.Run()
}

// startWithClosedPipe starts a command whose stdout and stderr have no reader.
func startWithClosedPipe(t *testing.T, line string) *exec.Cmd {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	command := exec.CommandContext(t.Context(), os.Args[0])
	command.Env = append(os.Environ(), envCommandLine+"="+line, "NODEKEEPER_SERVICE_LISTEN=127.0.0.1:0")
	command.Stdout, command.Stderr = writer, writer
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	return command
}

func (s *shell) recordedRemovals() int {
	s.t.Helper()
	var history struct{ Removals []json.RawMessage }
	if err := json.Unmarshal([]byte(s.run(0, "history -o json")), &history); err != nil {
		s.t.Fatal(err)
	}
	return len(history.Removals)
}

func TestClosedPipeLosesNoRemovalOfCleanup(t *testing.T) {
	s := newShell(t, 3)
	s.Kill(s.nodes[0])
	s.Advance(time.Minute)
	// The removal outlasts the first line of progress, which is written before the history is.
	s.engine.Answer("^DELETE /nodes", func(http.ResponseWriter, *http.Request) { time.Sleep(2500 * time.Millisecond) })
	command := startWithClosedPipe(t, "cleanup")
	err := command.Wait()
	if recorded := s.recordedRemovals(); command.ProcessState.ExitCode() != exitFailed || recorded != 1 {
		t.Errorf("cleanup ended with %v, and recorded %d removals", err, recorded)
	}
}

func TestHangUpLosesNoRemoval(t *testing.T) {
	if signal.Ignored(syscall.SIGHUP) { // under nohup, which the command would inherit
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	s := newShell(t, 3)
	s.Kill(s.nodes[0])
	s.Advance(time.Minute)
	started := make(chan *os.Process, 1)
	s.engine.Answer("^DELETE /nodes", func(http.ResponseWriter, *http.Request) {
		if err := (<-started).Signal(syscall.SIGHUP); err != nil {
			t.Error(err)
		}
	})
	command := startWithClosedPipe(t, "cleanup")
	started <- command.Process
	err := command.Wait()
	if recorded := s.recordedRemovals(); command.ProcessState.ExitCode() != exitFailed || recorded != 1 {
		t.Errorf("cleanup ended with %v, and recorded %d removals", err, recorded)
	}
}

func TestClosedPipeDoesNotEndTheService(t *testing.T) {
	s := newShell(t, 3)
	s.Kill(s.nodes[0])
	s.Advance(time.Minute)
	command := startWithClosedPipe(t, "run")
	for deadline := time.Now().Add(30 * time.Second); s.recordedRemovals() == 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Error("no removal was recorded")
			break
		}
	}
	if err := command.Process.Signal(syscall.SIGTERM); err != nil {
		t.Error(err)
	}
	if err := command.Wait(); err != nil {
		t.Errorf("run ended with %v", err)
	}
}
