package providers

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

func TestAFailingNetworkHidesNoNoticeAndProvesNothing(t *testing.T) {
	for _, kind := range []sim.Kind{sim.Uniform, sim.Flexible} {
		c := newCloud(t, kind)
		leaving, dead := adoptedFromSet(c.nodes[0]), adoptedFromSet(c.nodes[1])
		c.Kill(dead)
		leaving.Machine.Deleting = true
		c.server.Answer("networkInterfaces", standin.AzureError(http.StatusTooManyRequests, "Throttled", 20*time.Minute))
		_, machineOf := c.survey()
		if machineOf(leaving).State != fleet.Terminating || machineOf(dead).State != fleet.CannotTell {
			t.Errorf("the machines are %s and %s", machineOf(leaving).State, machineOf(dead).State)
		}

		asked := c.server.Count("networkInterfaces")
		leaving.Machine.Deleting = false
		group, machineOf := c.survey()
		if machineOf(leaving).State != fleet.Running || group.Err == nil || c.server.Count("networkInterfaces") != asked {
			t.Errorf("while the network asks for a wait, the machine is %s, and the error %v", machineOf(leaving).State, group.Err)
		}

		c.server.Heal()
		c.Advance(21 * time.Minute)
		if group, machineOf := c.survey(); group.Err != nil || machineOf(dead).State != fleet.Gone {
			t.Errorf("after the wait, the dead node's machine is %s, and the error %v", machineOf(dead).State, group.Err)
		}
	}
}

func TestAPlainVMWithTheOldOnesNameKeepsItsNode(t *testing.T) {
	c := newCloud(t, sim.Flexible)
	node := adoptedFromSet(c.nodes[0])
	c.Kill(node)
	restored := c.Launch(c.Groups[0], 50)
	restored.Name, restored.Hostname, restored.Detached = node.Machine.Name, node.Hostname, true
	for range 2 { // the second reading must not rest on what the first found
		if _, machineOf := c.survey(); machineOf(node).State != fleet.Running {
			t.Errorf("its machine is %s", machineOf(node).State)
		}
	}
}

func adoptedFromSet(node *sim.Node) *sim.Node {
	m := node.Machine
	node.Spec = node.WithLabels(fleet.Adoption{Owner: "default", Group: m.Group.SetID(), Instance: m.ID, VM: m.Name}.Labels())
	return node
}

func TestAFlexibleVMWhoseProtectionCannotBeReadIsNotDeleted(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden} {
		c := newCloud(t, sim.Flexible)
		_, machineOf := c.survey()
		c.server.Answer("^GET .*virtualMachineScaleSets/.*/virtualMachines/", standin.AzureError(status, "Refused", 0))
		if err := c.provider.Delete(t.Context(), machineOf(c.nodes[0])); !errors.Is(err, fleet.ErrRefused) || c.nodes[0].Machine.Doomed() {
			t.Errorf("after HTTP %d, the delete gives %v", status, err)
		}
	}
}
