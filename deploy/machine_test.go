//go:build deploy

package deploy_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// machine is Debian with a real systemd, in a container that shares the tests' loopback interface.
type machine struct {
	root string
	init int
}

func bootMachine(t *testing.T, nspawnArgs ...string) machine {
	t.Helper()
	m := machine{root: t.TempDir()}
	output(t, command(t, "tar", "-xf", cached(t, "machine.tar"), "-C", m.root))

	// Two containers in one cgroup would each take the other's processes for their own.
	const enterCgroups = `for group in $CGROUPS; do echo $$ >"$group/cgroup.procs" || exit; done; exec "$@"`
	args := []string{
		"-c", enterCgroups, "sh", command(t, "systemd-nspawn").Path, "--quiet", "--directory", m.root, "--boot",
		"--register=no", "--keep-unit", "--console=pipe", "--resolv-conf=off", "--timezone=off", "--link-journal=no",
	}
	// Killing nspawn would leave the container running, so the test's context must not.
	nspawn := exec.CommandContext(context.WithoutCancel(t.Context()), "sh", append(args, nspawnArgs...)...)
	nspawn.Env = []string{"PATH=" + os.Getenv("PATH"), "CGROUPS=" + strings.Join(newCgroups(t), " ")}
	var log strings.Builder
	nspawn.Stderr = &log
	must(t, nspawn.Start())
	t.Cleanup(func() {
		// A power-off can hang in a container. The end of its first process ends all the others.
		if m.init == 0 || syscall.Kill(m.init, syscall.SIGKILL) != nil {
			_ = nspawn.Process.Kill()
		}
		_ = nspawn.Wait()
		if t.Failed() {
			t.Log("systemd-nspawn said:", log.String())
		}
	})

	eventually(t, "the container has a systemd", func() bool {
		m.init = childNamed(nspawn.Process.Pid, "systemd")
		return m.init != 0
	})
	eventually(t, "the container has booted", func() bool {
		state, _ := m.command(t, "systemctl", "is-system-running").Output()
		return slices.Contains([]string{"running\n", "degraded\n"}, string(state))
	})
	return m
}

func childNamed(parent int, name string) int {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", parent))
	for child := range strings.FieldsSeq(string(children)) {
		if comm, _ := os.ReadFile("/proc/" + child + "/comm"); string(comm) == name+"\n" {
			pid, _ := strconv.Atoi(child)
			return pid
		}
	}
	return 0
}

// newCgroups makes a child of this process's cgroup in each hierarchy where systemd tracks processes.
func newCgroups(t *testing.T) []string {
	t.Helper()
	mounts := map[string]string{"name=systemd": "/sys/fs/cgroup/systemd", "": "/sys/fs/cgroup/unified"}
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		mounts = map[string]string{"": "/sys/fs/cgroup"}
	}
	// One name for all, because nspawn copies the path from one hierarchy to the other.
	name := "nodekeeper-test-" + rand.Text()
	var groups []string
	for line := range strings.Lines(readFile(t, "/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		mount, tracked := mounts[fields[1]]
		if _, err := os.Stat(mount); !tracked || err != nil {
			continue
		}
		group := filepath.Join(mount, fields[2], name)
		must(t, os.Mkdir(group, 0o755))
		t.Cleanup(func() { removeCgroup(t, group) })
		groups = append(groups, group)
	}
	return groups
}

func removeCgroup(t *testing.T, group string) {
	t.Helper()
	var dirs []string
	must(t, filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	}))
	for _, dir := range slices.Backward(dirs) {
		eventually(t, dir+" is empty", func() bool { return os.Remove(dir) == nil })
	}
}

func (m machine) command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	enter := []string{"--target", strconv.Itoa(m.init), "--all", "env", "-i", "HOME=/root", "PATH=/usr/sbin:/usr/bin"}
	return command(t, "nsenter", append(enter, args...)...)
}

func (m machine) run(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(output(t, m.command(t, args...)))
}

// unit gives a property of nodekeeper.service.
func (m machine) unit(t *testing.T, property string) string {
	t.Helper()
	return m.run(t, "systemctl", "show", "--value", "--property", property, "nodekeeper")
}

func (m machine) path(inside string) string { return filepath.Join(m.root, inside) }
