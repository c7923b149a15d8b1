package providers

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// holderCase is about a Down node that was never adopted, and whose machine is no longer listed.
type holderCase struct {
	want     fleet.MachineState
	evidence string
	arrange  func(c *served, node *sim.Node)
}

func checkHolders(t *testing.T, kind sim.Kind, cases map[string]holderCase) {
	t.Helper()
	for name, tried := range cases {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t, kind)
			node := c.nodes[0]
			c.Kill(node)
			tried.arrange(c, node)
			swarm := resolve(t, c.World, c.reader, "agents*")
			if b := bindingOf(swarm, node); b.Machine.State != tried.want || !strings.Contains(b.Evidence, tried.evidence) {
				t.Errorf("it is %s (%s), want %s (%s)", b.Machine.State, b.Evidence, tried.want, tried.evidence)
			}
			if live := bindingOf(swarm, c.nodes[1]); !live.OnMachine() || swarm.Groups[0].Err != nil {
				t.Errorf("the rest of the group is affected: %s, %v", live.Evidence, swarm.Groups[0].Err)
			}
		})
	}
}

func addForeignHost(c *served, node *sim.Node) {
	c.Foreign = append(c.Foreign, &sim.Machine{ID: "i-0123456789abcdef0", Name: "theirs", Addr: node.Addr, Created: node.Machine.Created})
}

func addLoadBalancer(c *served, node *sim.Node) { c.Frontends = append(c.Frontends, node.Addr) }

func TestAzuresHolders(t *testing.T) {
	crowded := func(arrange func(*served, *sim.Node)) func(*served, *sim.Node) {
		return func(c *served, node *sim.Node) { c.Crowded = true; arrange(c, node) }
	}
	denied := func(requests string) func(*served, *sim.Node) {
		return func(c *served, _ *sim.Node) {
			c.server.Answer(requests, standin.AzureError(http.StatusForbidden, "AuthorizationFailed", 0))
		}
	}
	nothing := func(*served, *sim.Node) {}
	for name, kind := range map[string]sim.Kind{"uniform": sim.Uniform, "flexible": sim.Flexible} {
		t.Run(name, func(t *testing.T) {
			checkHolders(t, kind, map[string]holderCase{
				"nothing":                        {fleet.Gone, "nothing has its address", nothing},
				"a load balancer":                {fleet.CannotTell, "a load balancer", addLoadBalancer},
				"a VM of another resource group": {fleet.CannotTell, "the interface theirs", addForeignHost},
				"an interface of no VM": {fleet.CannotTell, "attached to no VM", func(c *served, node *sim.Node) {
					addForeignHost(c, node)
					c.server.Answer("networkInterfaces/theirs", func(w http.ResponseWriter, _ *http.Request) {
						fmt.Fprintf(w, `{"properties": {"ipConfigurations": [{"properties": {"privateIPAddress": %q}}]}}`, node.Addr)
					})
				}},
				"nothing, in a crowded subnet":  {fleet.Gone, "nothing has its address", crowded(nothing)},
				"a host, in a crowded subnet":   {fleet.CannotTell, "a VM or a service", crowded(addForeignHost)},
				"its own VM, which lags there":  {fleet.Running, "is running", crowded(reviveUnlisted)},
				"the network may not be read":   {fleet.CannotTell, "grant Microsoft.Network/virtualNetworks/read", denied("virtualNetworks")},
				"an address may not be checked": {fleet.CannotTell, "checkIpAddressAvailability", crowded(denied("CheckIPAddressAvailability"))},
				"interfaces may not be read":    {fleet.CannotTell, "networkInterfaces/read", denied("networkInterfaces")},
			})
		})
	}
}

// reviveUnlisted brings the node's machine back, and leaves it out of the listings.
func reviveUnlisted(c *served, node *sim.Node) {
	node.Machine.Gone, node.Machine.Unlisted = false, true
	c.Machines = append(c.Machines, node.Machine)
}

func TestAWSsHolders(t *testing.T) {
	checkHolders(t, sim.AutoScaling, map[string]holderCase{
		"nothing":                    {fleet.Gone, "nothing has its address", func(*served, *sim.Node) {}},
		"a load balancer":            {fleet.CannotTell, "ELB net/swarm", addLoadBalancer},
		"another account's instance": {fleet.Present, "i-0123456789abcdef0", addForeignHost},
		"a subnet that another account owns": {fleet.CannotTell, "only account 999", func(c *served, node *sim.Node) {
			addForeignHost(c, node)
			c.Groups[0].SubnetOwner = "999"
		}},
		"interfaces may not be read": {fleet.CannotTell, "grant ec2:DescribeNetworkInterfaces", func(c *served, _ *sim.Node) { c.NetworkDenied = true }},
	})
}
