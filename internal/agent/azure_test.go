package agent

import (
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

func TestAzureMetadataNamesTheMachineAndItsEvents(t *testing.T) {
	world := sim.New()
	machine := world.Launch(world.AddGroup(sim.Uniform, "agents"), 3)
	machine.Deleting = true
	service := standin.Metadata(t, world, machine)
	vm, err := ReadAzureMetadata(t.Context(), service.URL)
	if err != nil || vm.ID != machine.ID || vm.Address != machine.Addr || vm.ScaleSet != "agents" {
		t.Fatalf("%+v, %v", vm, err)
	}
	events, err := vm.Events(t.Context())
	if err != nil || len(events) != 1 || events[0].Type != terminate || !events[0].NotBefore.After(time.Now()) {
		t.Fatalf("%+v, %v", events, err)
	}
	if err := vm.Approve(t.Context(), events[0].ID); err != nil || service.Count("^POST") != 1 {
		t.Errorf("the approval was not sent once: %v", err)
	}
}
