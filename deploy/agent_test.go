//go:build deploy

package deploy_test

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// The deb's agent unit runs on an empty engine beside a real manager, with stand-ins for Azure.
func TestAgentUnit(t *testing.T) {
	hosts, world := lab.New(t), sim.New()
	set := world.AddGroup(sim.Uniform, "workers")
	managerVM, vm := world.Launch(set, 0), world.Launch(set, 1)
	manager, worker := hosts.AddHost(managerVM.Hostname, managerVM.Addr), hosts.AddHost(vm.Hostname, vm.Addr)
	manager.InitSwarm()
	record := join.Record{
		Swarm: manager.Docker("info", "--format", "{{.Swarm.Cluster.ID}}"), Owner: "default",
		Token: manager.Docker("swarm", "join-token", "-q", "worker"), Managers: []string{manager.Addr.String() + ":2377"},
	}
	azure, vault, metadata := standin.Azure(t, world), standin.KeyVault(t), standin.Metadata(t, world, vm)
	vault.Set(record.Encode())
	azure.Env = slices.Concat(azure.Env, metadata.Env)
	m := bootManager(t, worker, azure)
	deb := serve(t, distFile(t, runtime.GOARCH+".deb"))
	settings := encodeJSON(t, map[string]any{"azure.subscription": sim.Subscription, "azure.resource_group": sim.ResourceGroup, "join.secret": vault.ID})
	agent := func(property string) string {
		return m.run(t, "systemctl", "show", "--value", "--property", property, "nodekeeper-agent")
	}
	states := func() string {
		return strings.Join([]string{m.unit(t, "ActiveState"), m.unit(t, "UnitFileState"), agent("ActiveState"), agent("UnitFileState")}, " ")
	}
	journal := func() string { return m.run(t, "journalctl", "--unit", "nodekeeper-agent") }
	membership := func() string { return worker.Docker("info", "--format", "{{.Swarm.LocalNodeState}}") }
	defer func() { t.Log(journal()) }()

	output(t, m.install(t, deb, settings))
	wantEqual(t, "an install that does not ask for the agent", "active enabled inactive disabled", states())
	refusal(t, m.install(t, deb, settings, "AGENT=yes"), "AGENT must be")
	refusal(t, m.install(t, deb, strings.Replace(settings, "{", `{"service.listen": "`+strings.TrimPrefix(metadata.URL, "http://")+`",`, 1), "AGENT=on"), "the earlier install is back")
	wantEqual(t, "a failed attempt to add it", "active enabled inactive disabled", states())
	output(t, m.install(t, deb, settings, "AGENT=only"))
	wantEqual(t, "a worker's install", "inactive disabled active enabled", states())
	first := agent("MainPID")
	output(t, m.install(t, deb, settings))
	wantEqual(t, "a repeat that leaves AGENT empty", "inactive disabled active enabled "+first, states()+" "+agent("MainPID"))

	eventually(t, "it has joined", func() bool { return membership() == "active" })
	fed := agent("WatchdogTimestampMonotonic")
	eventually(t, "it feeds the watchdog, and polls", func() bool { return agent("WatchdogTimestampMonotonic") != fed && metadata.Count("events") > 30 })
	resident, err := strconv.Atoi(strings.Fields(m.run(t, "grep", "VmRSS", "/proc/"+first+"/status"))[1])
	if t.Logf("it idles in %d kB", resident); err != nil || resident >= 35*1000*1000/1024 {
		t.Errorf("%v, or it idles in 35 MB or more", err)
	}
	report := m.run(t, "systemd-analyze", "security", "--threshold=25", "nodekeeper-agent")
	t.Log(report[strings.LastIndex(report, "\n")+1:])

	published := record.Encode()
	record.Removed = []join.Removed{{Node: worker.Docker("info", "--format", "{{.Swarm.NodeID}}"), Instance: vm.ID}}
	vault.Set(record.Encode())
	m.run(t, "systemctl", "kill", "--signal", "SIGKILL", "nodekeeper-agent")
	eventually(t, "it is restarted, and leaves as retired", func() bool { return membership() == "inactive" })
	vault.Set(published)
	m.run(t, "systemctl", "restart", "nodekeeper-agent")
	eventually(t, "it remembers its retirement", func() bool {
		return strings.Contains(m.run(t, "journalctl", "_SYSTEMD_INVOCATION_ID="+agent("InvocationID")), "was retired")
	})
	wantEqual(t, "the engine", "inactive", membership())

	output(t, m.install(t, deb, settings, "AGENT=on"))
	wantEqual(t, "a manager's install", "active enabled active enabled", states())
	output(t, m.install(t, deb, settings, "AGENT=off"))
	wantEqual(t, "the switch off again", "active enabled inactive disabled success", states()+" "+agent("Result"))
	output(t, m.install(t, deb, settings, "AGENT=on"))
	m.run(t, "/usr/share/nodekeeper/install.sh", "uninstall")
	wantEqual(t, "what an uninstall leaves", "inactive", m.footprint(t)+agent("ActiveState"))
}
