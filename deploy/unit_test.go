//go:build deploy

package deploy_test

import (
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// The deb's unit runs against a real swarm of a manager and two workers, and a stand-in for Azure.
func TestUnit(t *testing.T) {
	hosts := lab.New(t)
	manager := hosts.AddHost("manager", netip.MustParseAddr("10.99.0.1"))
	manager.InitSwarm()
	world := sim.New()
	set := world.AddGroup(sim.Uniform, "workers")
	addWorker := func(number int) (*sim.Machine, *lab.Host) {
		vm := world.Launch(set, number)
		host := hosts.AddHost(vm.Hostname, vm.Addr)
		host.Join(manager, fleet.Worker)
		return vm, host
	}
	doomedVM, doomed := addWorker(0)
	_, survivor := addWorker(1)

	m := bootManager(t, manager, standin.Azure(t, world))
	settings := encodeJSON(t, map[string]any{
		"azure.subscription": sim.Subscription, "azure.resource_group": sim.ResourceGroup, "azure.scale_sets": []string{set.Name},
		"policy.scaled_in.grace": "1s",
	})
	output(t, m.install(t, serve(t, distFile(t, runtime.GOARCH+".deb")), settings))
	defer func() {
		if t.Failed() {
			t.Log(m.run(t, "journalctl", "--unit", "nodekeeper", "--lines", "60"))
		}
	}()

	t.Run("removes the node of a deleted VM and no other", func(t *testing.T) {
		eventually(t, "the node is adopted", func() bool {
			return strings.Contains(manager.Inspect(doomed.NodeID, "{{.Spec.Labels}}"), doomedVM.ID)
		})
		doomed.PowerOff()
		world.Destroy(doomedVM, "")
		eventually(t, "the node is removed", func() bool { return manager.Lacks(doomed.NodeID) })
		wantEqual(t, "the other worker", "ready", manager.Inspect(survivor.NodeID, "{{.Status.State}}"))
	})

	// SIGABRT is what the watchdog sends.
	for _, signal := range []string{"SIGKILL", "SIGABRT"} {
		t.Run("comes back after "+signal, func(t *testing.T) {
			killed := m.unit(t, "MainPID")
			m.run(t, "systemctl", "kill", "--signal", signal, "nodekeeper")
			eventually(t, "a new process is ready", func() bool {
				return !slices.Contains([]string{"0", killed}, m.unit(t, "MainPID")) && m.unit(t, "ActiveState") == "active"
			})
		})
	}

	t.Run("feeds the watchdog", func(t *testing.T) {
		wantEqual(t, "the watchdog's limit", "5min", m.unit(t, "WatchdogUSec"))
		fed := m.unit(t, "WatchdogTimestampMonotonic")
		eventually(t, "the watchdog is fed again", func() bool { return m.unit(t, "WatchdogTimestampMonotonic") != fed })
	})

	t.Run("has an exposure of 2.5 or less", func(t *testing.T) {
		report := m.run(t, "systemd-analyze", "security", "--threshold=25", "nodekeeper")
		t.Log(report[strings.LastIndex(report, "\n")+1:])
	})

	t.Run("stops cleanly", func(t *testing.T) {
		m.run(t, "systemctl", "stop", "nodekeeper")
		wantEqual(t, "result and status", "success 0", m.unit(t, "Result")+" "+m.unit(t, "ExecMainStatus"))
	})

	t.Run("does not restart on bad settings", func(t *testing.T) {
		writeFile(t, m.path(settingsPath), badSettings)
		refusal(t, m.command(t, "systemctl", "start", "nodekeeper"), "failed")
		// A unit that is going to restart is in "auto-restart".
		wantEqual(t, "state and status", "failed 2", m.unit(t, "SubState")+" "+m.unit(t, "ExecMainStatus"))
	})
}

// bootManager gives a machine whose Docker socket is the lab host's, and whose Azure is the stand-in.
func bootManager(t *testing.T, host *lab.Host, azure *standin.Server, nspawnArgs ...string) machine {
	t.Helper()
	m := bootMachine(t, append(nspawnArgs, "--bind", host.Socket()+":/run/docker.sock")...)

	// As on a real host, only the group may use the socket.
	const dockerGroup = 990
	m.run(t, "groupadd", "--gid", strconv.Itoa(dockerGroup), "docker")
	must(t, os.Chown(host.Socket(), 0, dockerGroup))
	must(t, os.Chmod(host.Socket(), 0o660))

	variables := slices.Clone(azure.Env)
	for i, variable := range variables {
		if certificate, found := strings.CutPrefix(variable, "SSL_CERT_FILE="); found {
			writeFile(t, m.path("/etc/stand-in.pem"), readFile(t, certificate))
			variables[i] = "SSL_CERT_FILE=/etc/stand-in.pem"
		}
	}
	m.setServiceEnvironment(t, variables)
	return m
}
