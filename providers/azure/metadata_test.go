package azure_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

func TestAzureMetadataNamesTheMachineAndItsEvents(t *testing.T) {
	world := sim.New()
	machine := world.Launch(world.AddGroup(sim.Uniform, "agents"), 3)
	machine.Deleting = true
	service := standin.Metadata(t, world, machine)
	vm, err := azure.ReadMetadata(t.Context(), service.URL)
	if err != nil || vm.ID != machine.ID || vm.Address != machine.Addr || vm.ScaleSet != "agents" {
		t.Fatalf("%+v, %v", vm, err)
	}
	events, err := vm.Events(t.Context())
	if err != nil || len(events) != 1 || events[0].Type != "Terminate" || !events[0].NotBefore.After(time.Now()) {
		t.Fatalf("%+v, %v", events, err)
	}
	if err := vm.Approve(t.Context(), events[0].ID); err != nil || service.Count("^POST") != 1 {
		t.Errorf("the approval was not sent once: %v", err)
	}
}

func newMetadata(t *testing.T) *standin.Server {
	t.Helper()
	world := sim.New()
	return standin.Metadata(t, world, world.Launch(world.AddGroup(sim.Uniform, "agents"), 0))
}

func TestThePrimaryAddressIsTheOneThatReachesTheMetadataService(t *testing.T) {
	service := newMetadata(t)
	service.Answer("instance", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"compute": {"vmId": "id", "name": "vm", "azEnvironment": "AzureChinaCloud"}, "network": {"interface": [
			{"ipv4": {"ipAddress": [{"privateIpAddress": "10.9.0.4"}], "subnet": [{"address": "10.9.0.0", "prefix": "24"}]}},
			{"ipv4": {"ipAddress": [{"privateIpAddress": "127.0.0.9"}, {"privateIpAddress": "127.0.0.1"}], "subnet": [{"address": "127.0.0.0", "prefix": "8"}]}}]}}`)
	})
	vm, err := azure.ReadMetadata(t.Context(), service.URL)
	if err != nil {
		t.Fatal(err)
	}
	networks, err := vm.Networks(t.Context())
	if got := fmt.Sprintln(vm.Address, vm.NationalCloud, networks, err); got != "127.0.0.1 china [10.9.0.0/24 127.0.0.0/8] <nil>\n" {
		t.Error(got)
	}
}

func TestAPollAfterAFailedOneIsStillShort(t *testing.T) {
	service := newMetadata(t)
	vm, err := azure.ReadMetadata(t.Context(), service.URL)
	if err == nil {
		_, err = vm.Events(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	service.Answer("events", http.NotFound)
	if _, err := vm.Events(t.Context()); err == nil {
		t.Fatal("a 404 was taken for an answer")
	}
	service.Heal()
	service.Answer("events", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	began := time.Now()
	if _, err := vm.Events(t.Context()); err == nil || time.Since(began) > 20*time.Second {
		t.Errorf("after %s: %v", time.Since(began), err)
	}
}
