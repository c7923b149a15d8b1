package swarm

import (
	"encoding/json"
	"testing"

	types "github.com/docker/docker/api/types/swarm"
	"github.com/google/go-cmp/cmp"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestServiceCarriesWhatItNeeds(t *testing.T) {
	var from types.Service
	if err := json.Unmarshal([]byte(`{"Spec": {"Mode": {"Replicated": {"Replicas": 3}},
		"EndpointSpec": {"Ports": [{"PublishMode": "host", "PublishedPort": 80}, {"PublishMode": "host", "TargetPort": 81}, {"PublishedPort": 82}]},
		"TaskTemplate": {"LogDriver": {"Name": "loki"}, "RestartPolicy": {"Condition": "none", "MaxAttempts": 2},
			"Placement": {"MaxReplicas": 1, "Platforms": [{"OS": "linux"}]},
			"Resources": {"Reservations": {"MemoryBytes": 5, "GenericResources": [{"DiscreteResourceSpec": {"Kind": "gpu", "Value": 2}}]}},
			"ContainerSpec": {"Mounts": [{"Type": "tmpfs"}, {"Type": "volume", "ReadOnly": true, "VolumeOptions": {"DriverConfig": {"Name": "nfs"}}}]}}}}`), &from); err != nil {
		t.Fatal(err)
	}
	service := toService(&from)
	want := fleet.Needs{
		Reserved: fleet.Resources{"cpu": 0, "memory": 5, "generic gpu": 2}, Platforms: []string{"linux/"}, MaxPerNode: 1,
		HostPorts: []string{"80/tcp"}, Plugins: []string{"Volume/nfs", "Log/loki"},
	}
	if diff := cmp.Diff(want, service.Needs); diff != "" {
		t.Error(diff)
	}
	if service.Replicas != 3 || service.WritesLocally || service.Restart != (fleet.Restart{Never: true, MaxAttempts: 2}) {
		t.Errorf("%+v", service)
	}
}

func TestScalingKeepsFieldsThatTheClientDoesNotKnow(t *testing.T) {
	got, err := scaledSpec([]byte(`{"Spec": {"Future": 9007199254740993, "Labels": {"a": "1", "b": "2"}, "Mode": {"Replicated": {"Replicas": 6}}}}`), 7, map[string]string{"b": "", "c": "3"})
	if want := `{"Future":9007199254740993,"Labels":{"a":"1","c":"3"},"Mode":{"Replicated":{"Replicas":7}}}`; err != nil || string(got) != want {
		t.Errorf("%s, %v", got, err)
	}
}
