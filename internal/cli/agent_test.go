package cli

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

func TestTheAddressPoolIsAnIPv4RangeWithRoomForOverlays(t *testing.T) {
	s := newShell(t, 1)
	for value, code := range map[string]int{"172.29.0.0/16": 0, "10.9.0.0/23": 0, "10.9.0.0/24": 2, "10.9.0.1/16": 2, "10.9.0.0": 2, "fd00::/16": 2} {
		t.Setenv("NODEKEEPER_JOIN_ADDRESS_POOL", value)
		s.run(code, "config check")
	}
}

func TestTheAgentTakesAzuresCloudFromTheMetadata(t *testing.T) {
	world := sim.New()
	metadata := standin.Metadata(t, world, world.Launch(world.AddGroup(sim.Uniform, "agents"), 0))
	metadata.Answer("instance", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"compute": {"vmId": "id", "name": "vm", "azEnvironment": "AzureUSGovernmentCloud"},
			"network": {"interface": [{"ipv4": {"ipAddress": [{"privateIpAddress": "10.9.0.4"}]}}]}}`)
	})
	metadata.Setenv(t)
	s := &session{settings: &config.Settings{Azure: config.Azure{Cloud: "public", MetadataEndpoint: metadata.URL}}}
	if _, err := s.identifyMachine(t.Context()); err != nil || s.settings.Azure.Cloud != "usgov" {
		t.Errorf("the secret and the scale set are opened in the cloud %q: %v", s.settings.Azure.Cloud, err)
	}
}
