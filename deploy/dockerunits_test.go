//go:build deploy

package deploy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// dockerUnit stands in for Docker's own, since the engine runs in the lab. relayReloads passes a reload on to it.
const dockerUnit = `[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=true
ExecReload=touch /root/reload
`

// relayReloads gives a function that ends it.
func relayReloads(t *testing.T, m machine, host *lab.Host) (stop func()) {
	t.Helper()
	ended := make(chan struct{})
	var relaying sync.WaitGroup
	relaying.Go(func() {
		for {
			select {
			case <-ended:
				return
			case <-time.After(20 * time.Millisecond):
			}
			if os.Remove(m.path("/root/reload")) != nil {
				continue
			}
			if err := host.Reload(); err != nil {
				t.Error(err)
			}
		}
	})
	return func() { close(ended); relaying.Wait() }
}

// The units that Docker's start runs, under systemd, beside a real manager. The firewall's rules are read, and no packet is sent.
func TestUnitsThatComeWithDocker(t *testing.T) {
	const ownConfig = "{ \"labels\": [\"disk=ssd\"] }\n"
	world := sim.New()
	vm := world.Launch(world.AddGroup(sim.Uniform, "managers"), 0)
	host := lab.New(t).AddHost(vm.Hostname, vm.Addr)
	host.Configure(ownConfig)
	host.InitSwarm()
	azure := standin.Azure(t, world)
	azure.Env = slices.Concat(azure.Env, standin.Metadata(t, world, vm).Env)
	m := bootManager(t, host, azure, "--capability=CAP_NET_ADMIN", "--bind", filepath.Dir(host.ConfigFile())+":/etc/docker")
	defer relayReloads(t, m, host)()
	defer func() { t.Log(m.run(t, "journalctl", "--unit", "nodekeeper-label", "--unit", "nodekeeper-firewall")) }()

	deb := serve(t, distFile(t, runtime.GOARCH+".deb"))
	settings := encodeJSON(t, map[string]any{"azure.subscription": sim.Subscription, "azure.resource_group": sim.ResourceGroup})
	labels := func() string {
		return fmt.Sprint(slices.Sorted(strings.FieldsSeq(host.Docker("info", "--format", `{{join .Labels " "}}`))))
	}
	blocked := func() string {
		return m.run(t, "sh", "-c", `iptables -S DOCKER-USER | sed -n 's|.* -d \(.*\)/32 -p tcp .*--dport \([0-9]*\) .*-j DROP|\1:\2|p' | sort | xargs`)
	}
	const wireServer = "168.63.129.16:32526 168.63.129.16:80"

	refusal(t, m.install(t, deb, settings, "BLOCK_METADATA=yes"), "must be on or off")
	output(t, m.install(t, deb, settings, "LABEL_ENGINE=on", "BLOCK_METADATA=on"))
	writeFile(t, m.path("/etc/systemd/system/docker.service"), dockerUnit)
	m.run(t, "systemctl", "daemon-reload")
	m.run(t, "systemctl", "start", "docker")
	eventually(t, "a Docker that is installed later gets the label", func() bool { return labels() == "[disk=ssd nodekeeper.instance="+vm.ID+"]" })
	wantEqual(t, "what a manager blocks", wireServer+" 169.254.169.254:80", blocked())

	world.Do(func() { vm.ID = "the-id-of-another-machine" })
	m.run(t, "systemctl", "restart", "docker")
	eventually(t, "a start on another machine gives the node that one's id", func() bool {
		return host.Inspect(host.NodeID, `{{index .Description.Engine.Labels "nodekeeper.instance"}}`) == vm.ID
	})

	started := m.run(t, "systemctl", "show", "--property", "InvocationID", "docker")
	world.Do(func() { vm.ID = "a-third-id" })
	output(t, m.install(t, deb, settings, "AGENT=only", "LABEL_ENGINE=on", "BLOCK_METADATA=on"))
	wantEqual(t, "the labels after an install beside a running Docker", "[disk=ssd nodekeeper.instance=a-third-id]", labels())
	wantEqual(t, "Docker's run", started, m.run(t, "systemctl", "show", "--property", "InvocationID", "docker"))
	wantEqual(t, "daemon.json", ownConfig, m.run(t, "sh", "-c", "cat /etc/docker/*")+"\n")
	wantEqual(t, "what a worker blocks", wireServer, blocked())

	output(t, m.install(t, deb, settings, "BLOCK_METADATA=off"))
	wantEqual(t, "with the switch off", "", blocked())
	output(t, m.install(t, deb, settings, "BLOCK_METADATA=on"))
	m.run(t, "/usr/share/nodekeeper/install.sh", "uninstall")
	wantEqual(t, "what an uninstall leaves", "", m.footprint(t)+blocked())
}
