package command

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const goodListing = `{"groups": [{"name": "workers", "machines": [{"id": 1, "state": "running", "created": "2026-03-01T09:00:00Z"}]}]}`

func shell(script string, arguments ...string) []string {
	return append([]string{"sh", "-c", script, "sh"}, arguments...)
}

func listWith(t *testing.T, options Options) error {
	t.Helper()
	_, err := New(options).Parts(nil)[0].List(t.Context(), cloud.ListOptions{})
	return err
}

func TestAProgramThatFailsGivesNoListing(t *testing.T) {
	for want, program := range map[string][]string{
		`exit status 3; it said "token expired"`: shell(`echo "$1"; echo token expired >&2; exit 3`, goodListing),
		`the end"`:                               shell(`yes start | head -n 1000 >&2; echo the end >&2; exit 1`),
		"could not be started":                   {filepath.Join(t.TempDir(), "missing")},
		"over 64 MiB":                            shell(`echo "$1"; head -c 67108864 /dev/zero | tr '\0' ' '`, goodListing),
		"left a child running":                   shell(`echo "$1"; sleep 60 &`, goodListing),
	} {
		var results []string
		err := listWith(t, Options{List: program, Timeout: time.Minute, OnRequest: func(result string) { results = append(results, result) }})
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 700 || fmt.Sprint(results) != "[error]" {
			t.Errorf("want %s, got %v with the results %v", want, err, results)
		}
	}
}

func TestAListingMayHaveAllOf64MiB(t *testing.T) {
	program := shell(`printf %s "$1"; head -c "$2" /dev/zero | tr '\0' ' '`, goodListing, fmt.Sprint(64<<20-len(goodListing)))
	if err := listWith(t, Options{List: program, Timeout: time.Minute}); err != nil {
		t.Error(err)
	}
}

func TestATimeOutKillsTheProgramsChildren(t *testing.T) {
	// The child holds a pipe open, so its end shows as the end of the pipe.
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	said := make(chan string, 1)
	go func() {
		file, err := os.Open(pipe)
		if err != nil {
			said <- err.Error()
			return
		}
		defer file.Close()
		text, _ := io.ReadAll(file)
		said <- string(text)
	}()
	err := listWith(t, Options{List: shell(`(echo started; sleep 20; echo survived) > "$1" 2>&1 & wait`, pipe), Timeout: 2 * time.Second})
	if err == nil || !strings.Contains(err.Error(), "command.timeout") {
		t.Errorf("got %v", err)
	}
	if text := <-said; text != "started\n" {
		t.Errorf("the child said %q", text)
	}
}

func TestDeleteGetsTheGroupAndTheIDWithNoShell(t *testing.T) {
	file := filepath.Join(t.TempDir(), "arguments")
	p := New(Options{Delete: shell(`printf '%s|' "$2" "$3" "$4" > "$1"`, file, "--yes"), Timeout: time.Minute})
	err := p.Delete(t.Context(), fleet.Instance{ID: "ab; $home", Ref: "Ab; $HOME", Group: "command:web tier"})
	if got, _ := os.ReadFile(file); err != nil || string(got) != "--yes|web tier|Ab; $HOME|" {
		t.Errorf("%q, %v", got, err)
	}
}

func TestOnlyADeleteThatNeverStartedIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		program []string
		refused bool
	}{
		"none is set":   {nil, true},
		"it is missing": {[]string{filepath.Join(t.TempDir(), "missing")}, true},
		"it fails":      {shell("exit 1"), false},
	} {
		err := New(Options{Delete: c.program, Timeout: time.Minute}).Delete(t.Context(), fleet.Instance{Ref: "1"})
		if err == nil || errors.Is(err, fleet.ErrRefused) != c.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}
