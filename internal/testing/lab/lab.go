//go:build linux

// Package lab runs a real swarm on one Linux machine, for tests: each host is a dockerd in namespaces of its own.
// It pulls no image, and never touches the system's engine or network.
package lab

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Patience is how long the lab waits for anything, on a machine that may be busy.
const Patience = 90 * time.Second

// envDockerVersion names the release that every engine must be. Without it, any dockerd on the PATH will do.
const envDockerVersion = "NK_DOCKER_VERSION"

// Lab is one switch and the hosts on it. It is taken down when its test ends.
type Lab struct {
	tb     testing.TB
	folder string
	name   string // of the switch's network namespace, and the prefix of the hosts'
	hosts  []*Host
}

// New makes an empty lab, or fails the test and says what is missing.
func New(tb testing.TB) *Lab {
	tb.Helper()
	if missing := missingParts(); len(missing) > 0 {
		tb.Fatalf("the lab needs %s", strings.Join(missing, ", "))
	}
	folder, err := os.MkdirTemp("", "nklab") //nolint:usetesting // a test's own folder can be too long a path for a socket
	if err != nil {
		tb.Fatal(err)
	}
	l := &Lab{tb: tb, folder: folder, name: filepath.Base(folder)}
	tb.Cleanup(l.takeDown)
	l.ip("netns", "add", l.name)
	l.ip("-n", l.name, "link", "add", "switch", "type", "bridge")
	l.ip("-n", l.name, "link", "set", "switch", "up")
	return l
}

func missingParts() []string {
	var missing []string
	if os.Geteuid() != 0 {
		missing = append(missing, "root")
	}
	for program, pkg := range map[string]string{
		"dockerd": "docker.io", "docker": "docker.io", "ip": "iproute2", "busybox": "busybox-static", "nsenter": "util-linux", "unshare": "util-linux",
	} {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, fmt.Sprintf("%s (Debian's package %s)", program, pkg))
		}
	}
	return missing
}

func (l *Lab) ip(args ...string) {
	l.tb.Helper()
	if output, err := run(nil, "ip", args...); err != nil {
		l.tb.Fatalf("ip %s: %v: %s", strings.Join(args, " "), err, output)
	}
}

// run has a context of its own, since it also serves to clean up after the test's has ended.
func run(input []byte, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...) //nolint:gosec // the tests choose the commands
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "DOCKER_CONFIG=" + os.DevNull + ".absent"}
	command.Stdin = strings.NewReader(string(input))
	output, err := command.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (l *Lab) takeDown() {
	for _, host := range l.hosts {
		if l.tb.Failed() {
			l.tb.Logf("the end of the engine's log on %s:\n%s", host.Name, host.logTail())
		}
		host.PowerOff()
		host.removeCgroups()
		_, _ = run(nil, "ip", "netns", "delete", host.netns) // it may never have been made
	}
	_, _ = run(nil, "ip", "netns", "delete", l.name)
	if err := os.RemoveAll(l.folder); err != nil {
		l.tb.Errorf("clean up the lab: %v", err)
	}
}

// AddHost plugs in a host and boots it. All addresses of a lab must be in 10.0.0.0/8, outside 10.200.0.0/16.
func (l *Lab) AddHost(name string, address netip.Addr, engineFlags ...string) *Host {
	l.tb.Helper()
	port := fmt.Sprintf("h%d", len(l.hosts))
	h := &Host{Name: name, Addr: address, lab: l, port: port, netns: l.name + port, folder: filepath.Join(l.folder, port), flags: engineFlags}
	l.hosts = append(l.hosts, h)
	l.ip("netns", "add", h.netns)
	l.ip("-n", l.name, "link", "add", port, "type", "veth", "peer", "name", "eth0", "netns", h.netns)
	l.ip("-n", l.name, "link", "set", port, "master", "switch", "up")
	l.ip("-n", h.netns, "address", "add", address.String()+"/8", "dev", "eth0")
	l.ip("-n", h.netns, "link", "set", "eth0", "up")
	l.ip("-n", h.netns, "link", "set", "lo", "up")
	h.Configure("{}")
	h.Boot()
	l.checkEngineVersion(h)
	return h
}

// checkEngineVersion asks the running engine, because the PATH falls back on the system's dockerd without a word.
func (l *Lab) checkEngineVersion(h *Host) {
	l.tb.Helper()
	running, wanted := h.Docker("version", "--format", "{{.Server.Version}}"), os.Getenv(envDockerVersion)
	if wanted != "" && !isRelease(running, wanted) {
		l.tb.Fatalf("%s runs Docker %s, but %s asks for %s; run .ci/install-deploy-tools", h.Name, running, envDockerVersion, wanted)
	}
	if h == l.hosts[0] {
		l.tb.Logf("the lab runs Docker %s", running)
	}
}

// isRelease reports whether a version such as 20.10.24+dfsg1 belongs to a release such as 20.10 or 20.10.24.
func isRelease(version, release string) bool {
	number, _, _ := strings.Cut(version, "+")
	return strings.HasPrefix(number+".", release+".")
}

// Eventually waits for a condition, or fails the test.
func (l *Lab) Eventually(what string, holds func() bool) {
	l.tb.Helper()
	Within(l.tb, Patience, what, holds)
}

// Within waits that long for a condition, or fails the test.
func Within(tb testing.TB, limit time.Duration, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited %s in vain until %s", limit, what)
		}
	}
}
