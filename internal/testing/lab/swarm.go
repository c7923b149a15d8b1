//go:build linux

package lab

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Image is the one image of the lab, once LoadImage has put it on a host: busybox, at /busybox.
// An engine tries a pull before each task, so the name points at a closed port of the host itself.
const Image = "127.0.0.1:1/busybox:1"

// InitSwarm makes the host the first manager, with a heartbeat by which nodes go Down in seconds.
func (h *Host) InitSwarm() {
	h.lab.tb.Helper()
	h.Docker("swarm", "init", "--advertise-addr", h.Addr.String(), "--dispatcher-heartbeat", "2s", "--default-addr-pool", "10.200.0.0/16")
	h.NodeID = h.Docker("info", "--format", "{{.Swarm.NodeID}}")
}

// Join has the host join the manager's swarm, and waits until it is Ready.
func (h *Host) Join(manager *Host, role fleet.Role) {
	h.lab.tb.Helper()
	h.Docker("swarm", "join", "--advertise-addr", h.Addr.String(), "--token", manager.Docker("swarm", "join-token", "-q", string(role)), manager.Addr.String())
	h.NodeID = h.Docker("info", "--format", "{{.Swarm.NodeID}}")
	manager.AwaitState(h.NodeID, fleet.NodeReady)
	if role == fleet.Manager {
		h.lab.Eventually(h.Name+" is Reachable", func() bool { return manager.Inspect(h.NodeID, "{{.ManagerStatus.Reachability}}") == "reachable" })
	}
}

// Inspect gives a part of a node as this manager sees it, or "" if it cannot be read.
func (h *Host) Inspect(nodeID, format string) string {
	output, err := h.Try("node", "inspect", "--format", format, nodeID)
	if err != nil {
		return ""
	}
	return output
}

// AwaitState waits until this manager sees the node in that state.
func (h *Host) AwaitState(nodeID string, state fleet.NodeState) {
	h.lab.tb.Helper()
	h.lab.Eventually("node "+nodeID+" is "+string(state), func() bool { return h.Inspect(nodeID, "{{.Status.State}}") == string(state) })
}

// Lacks reports whether this manager says that there is no such node. One that cannot answer does not say so.
func (h *Host) Lacks(nodeID string) bool {
	listed, err := h.Try("node", "ls", "-q")
	return err == nil && !strings.Contains(listed, nodeID)
}

// LoadImage puts Image on the host.
func (h *Host) LoadImage() {
	tb := h.lab.tb
	tb.Helper()
	path, lookErr := exec.LookPath("busybox")
	busybox, readErr := os.ReadFile(path) //nolint:gosec // it is the system's busybox
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	headerErr := files.WriteHeader(&tar.Header{Name: "busybox", Mode: 0o755, Size: int64(len(busybox))})
	_, writeErr := files.Write(busybox)
	if err := errors.Join(lookErr, readErr, headerErr, writeErr, files.Close()); err != nil {
		tb.Fatal(err)
	}
	if output, err := run(archive.Bytes(), "docker", "-H", h.DockerHost(), "import", "-", Image); err != nil {
		tb.Fatalf("import the image on %s: %v: %s", h.Name, err, output)
	}
}

// CreateService starts a service of sleeping containers, and does not wait for it.
func (h *Host) CreateService(name string, flags ...string) {
	h.lab.tb.Helper()
	args := append([]string{"service", "create", "--detach", "--no-resolve-image", "--endpoint-mode", "dnsrr", "--stop-grace-period", "1s", "--name", name}, flags...)
	h.Docker(append(args, Image, "/busybox", "sleep", "3600")...)
}

// RunningOn lists the hostnames of the nodes on which a service's tasks run, one for each task.
func (h *Host) RunningOn(service string) []string {
	listed, _ := h.Try("service", "ps", "--format", "{{.Node}} {{.CurrentState}}", service) // an error lists none
	var hostnames []string
	for line := range strings.Lines(listed) {
		if hostname, state, _ := strings.Cut(line, " "); strings.HasPrefix(state, "Running") {
			hostnames = append(hostnames, hostname)
		}
	}
	return hostnames
}
