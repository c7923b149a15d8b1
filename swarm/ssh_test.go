package swarm

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// envRelayTo makes the test binary stand in for ssh: it joins its input and output to the socket that is named.
const envRelayTo = "TEST_RELAY_TO"

func relay(socket string) {
	engine, err := net.Dial("unix", socket) //nolint:noctx // the test ends the process
	if err != nil {
		panic(err)
	}
	go func() { _, _ = io.Copy(os.Stdout, engine) }()
	_, _ = io.Copy(engine, os.Stdin)
}

// onlySSH makes a script the one program on the PATH.
func onlySSH(t *testing.T, script string) {
	t.Helper()
	folder := t.TempDir()
	t.Setenv("PATH", folder)
	if err := os.WriteFile(filepath.Join(folder, "ssh"), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
}

func nodesAt(t *testing.T, host string) (int, error) {
	t.Helper()
	client, err := New(host)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	nodes, err := client.Nodes(t.Context())
	return len(nodes), err
}

func TestSSHRunsDockerOnTheHost(t *testing.T) {
	_, _, engine := connect(t)
	self, _ := os.Executable()
	log := filepath.Join(t.TempDir(), "arguments")
	onlySSH(t, fmt.Sprintf(`echo "$@" >>'%s'; %s='%s' exec '%s'`, log, envRelayTo, strings.TrimPrefix(engine.URL, "unix://"), self))
	if count, err := nodesAt(t, "ssh://ops@manager.invalid:2222"); count != 1 || err != nil {
		t.Fatalf("%d nodes, %v", count, err)
	}
	arguments, _ := os.ReadFile(log)
	for _, want := range []string{"-l ops", "-p 2222", "-- manager.invalid docker system dial-stdio"} {
		if !strings.Contains(string(arguments), want) {
			t.Errorf("ssh got %q, without %q", arguments, want)
		}
	}
}

func TestSSHFailuresNameTheirCause(t *testing.T) {
	// It reads the request first, so that the failure does not race with the client's write.
	onlySSH(t, "read -r request; echo 'Permission denied (publickey).' >&2; exit 255")
	for host, want := range map[string]string{
		"ssh://manager.invalid":             "can run docker: Permission denied (publickey).",
		"ssh://ops:hunter2@manager.invalid": "password is not supported",
		"ssh://":                            "go on with an address",
	} {
		if _, err := nodesAt(t, host); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s: got %v, want %s", host, err, want)
		}
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := nodesAt(t, "ssh://manager.invalid"); !strings.Contains(fmt.Sprint(err), `"ssh": executable file not found`) {
		t.Errorf("with no ssh: %v", err)
	}
}
