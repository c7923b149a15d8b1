//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// bootScript is the first process of a host. Its arguments are the hostname and the engine's flags.
const bootScript = `set -e; mount -t tmpfs tmpfs /run; hostname "$1"; shift; exec dockerd "$@"`

// Host is one machine of the lab.
type Host struct {
	Name string
	Addr netip.Addr
	// NodeID is the id that it last joined the swarm with.
	NodeID string

	lab         *Lab
	port, netns string
	folder      string
	flags       []string
	power       *exec.Cmd
}

// Socket is the path of its engine's socket.
func (h *Host) Socket() string { return h.folder + ".sock" }

// DockerHost is its engine's address, as -H takes it.
func (h *Host) DockerHost() string { return "unix://" + h.Socket() }

// ConfigFile is what its engine reads in place of the system's daemon.json. It has a folder to itself, and outlasts a reimage.
func (h *Host) ConfigFile() string { return filepath.Join(h.folder+".etc", "daemon.json") }

// Configure writes ConfigFile. The engine reads it at its next boot or reload.
func (h *Host) Configure(config string) {
	h.lab.tb.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(h.ConfigFile()), 0o700), os.WriteFile(h.ConfigFile(), []byte(config), 0o600)); err != nil {
		h.lab.tb.Fatal(err)
	}
}

// SwarmFolder is where its engine keeps the swarm's files.
func (h *Host) SwarmFolder() string { return filepath.Join(h.folder, "swarm") }

// Command prepares a program that runs on the host's network.
func (h *Host) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "nsenter", append([]string{"--net=/run/netns/" + h.netns, program}, args...)...) //nolint:gosec // the tests choose the commands
}

// Within runs work on the host's network. A socket that it opens stays there.
func (h *Host) Within(work func() error) {
	h.lab.tb.Helper()
	failure := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		home, homeErr := os.Open("/proc/thread-self/ns/net")
		away, awayErr := os.Open("/run/netns/" + h.netns)
		defer home.Close()
		defer away.Close()
		err := errors.Join(homeErr, awayErr)
		if err == nil {
			err = unix.Setns(int(away.Fd()), unix.CLONE_NEWNET)
		}
		if err == nil {
			err = errors.Join(work(), unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
		}
		failure <- err
	}()
	if err := <-failure; err != nil {
		h.lab.tb.Fatal(err)
	}
}

// Boot starts the host with whatever its disk holds, and waits for its engine.
func (h *Host) Boot() {
	tb := h.lab.tb
	tb.Helper()
	log, err := os.OpenFile(h.folder+".log", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		tb.Fatal(err)
	}
	defer log.Close()
	h.power = h.Command(context.Background(), "unshare", slices.Concat([]string{
		"--uts", "--pid", "--mount", "--fork", "--kill-child", "--mount-proc", "sh", "-c", bootScript, "boot", h.Name,
		"--config-file", h.ConfigFile(), "--data-root", h.folder, "--exec-root", "/run/docker", "--pidfile", "/run/docker.pid",
		"-H", h.DockerHost(), "--iptables=false", "--ip-forward=false", "--bridge=none", "--cgroup-parent", "/" + h.netns,
	}, h.flags)...)
	h.power.Env, h.power.Stdout, h.power.Stderr = []string{"PATH=" + os.Getenv("PATH")}, log, log
	h.power.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := h.power.Start(); err != nil {
		tb.Fatal(err)
	}
	h.lab.Eventually("the engine of "+h.Name+" answers", h.answers)
}

func (h *Host) answers() bool {
	_, err := h.Try("version")
	return err == nil
}

// Reload has the engine read ConfigFile again.
func (h *Host) Reload() error { return h.signalEngine(syscall.SIGHUP) }

// signalEngine signals the host's first process.
func (h *Host) signalEngine(signal syscall.Signal) error {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", h.power.Process.Pid)) // none is no number
	first, err := strconv.Atoi(strings.TrimSpace(string(children)))
	if err != nil {
		return err
	}
	return syscall.Kill(first, signal)
}

// PowerOff cuts the power: every process of the host dies at once.
func (h *Host) PowerOff() {
	if h.power == nil {
		return
	}
	// The host's first process is gone only once all of its others are, and unshare waits for it.
	if h.signalEngine(syscall.SIGKILL) != nil {
		_ = h.power.Process.Kill()
	}
	_ = h.power.Wait() // it reports the kill
	h.power = nil
}

// Reimage boots the host again with an empty disk.
func (h *Host) Reimage() {
	h.lab.tb.Helper()
	h.PowerOff()
	if err := os.RemoveAll(h.folder); err != nil {
		h.lab.tb.Fatal(err)
	}
	h.Boot()
}

// Unplug cuts the host off from the others.
func (h *Host) Unplug() { h.lab.ip("-n", h.lab.name, "link", "set", h.port, "down") }

// Plug undoes Unplug.
func (h *Host) Plug() { h.lab.ip("-n", h.lab.name, "link", "set", h.port, "up") }

// BlockPort drops what the host answers from a TCP port, as a firewall would drop what is sent there. It needs no netfilter.
func (h *Host) BlockPort(port int) {
	h.lab.tb.Helper()
	if output, err := h.Command(h.lab.tb.Context(), "ip", "rule", "add", "ipproto", "tcp", "sport", strconv.Itoa(port), "blackhole").CombinedOutput(); err != nil {
		h.lab.tb.Fatalf("block port %d of %s: %v: %s", port, h.Name, err, output)
	}
}

// Try runs the docker command against the host's engine.
func (h *Host) Try(args ...string) (string, error) {
	return run(nil, "docker", append([]string{"-H", h.DockerHost()}, args...)...)
}

// Docker is Try for a command that must succeed.
func (h *Host) Docker(args ...string) string {
	h.lab.tb.Helper()
	output, err := h.Try(args...)
	if err != nil {
		h.lab.tb.Fatalf("on %s, docker %s: %v: %s", h.Name, strings.Join(args, " "), err, output)
	}
	return output
}

func (h *Host) logTail() string {
	const shown = 1500
	log, _ := os.ReadFile(h.folder + ".log") // none is an empty tail
	return string(log[max(len(log)-shown, 0):])
}

func (h *Host) removeCgroups() {
	for _, pattern := range []string{"/*", ""} { // children first
		for _, root := range []string{"/sys/fs/cgroup/", "/sys/fs/cgroup/*/"} {
			groups, _ := filepath.Glob(root + h.netns + pattern) // the pattern is well formed
			for _, group := range groups {
				_ = syscall.Rmdir(group) // most matches are a cgroup's own files
			}
		}
	}
}
