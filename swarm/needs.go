package swarm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/docker/docker/api/types/mount"
	types "github.com/docker/docker/api/types/swarm"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	volumePlugin = "Volume"
	logPlugin    = "Log"
)

func toNeeds(spec *types.ServiceSpec) (needs fleet.Needs) {
	template := &spec.TaskTemplate
	if asked := template.Resources; asked != nil && asked.Reservations != nil {
		needs.Reserved = toResources(*asked.Reservations)
	}
	if placement := template.Placement; placement != nil {
		needs.MaxPerNode = toCount(&placement.MaxReplicas)
		for _, platform := range placement.Platforms {
			needs.Platforms = append(needs.Platforms, platform.OS+"/"+platform.Architecture)
		}
	}
	if endpoint := spec.EndpointSpec; endpoint != nil {
		for _, port := range endpoint.Ports {
			// With no number given, each task gets a free one.
			if port.PublishMode == types.PortConfigPublishModeHost && port.PublishedPort != 0 {
				needs.HostPorts = append(needs.HostPorts, fmt.Sprintf("%d/%s", port.PublishedPort, cmp.Or(port.Protocol, types.PortConfigProtocolTCP)))
			}
		}
	}
	for _, m := range mountsOf(template) {
		if driver := volumeDriver(&m); driver != "" {
			needs.Plugins = append(needs.Plugins, fleet.PluginName(volumePlugin, driver))
		}
	}
	if log := template.LogDriver; log != nil && log.Name != "" && log.Name != "none" {
		needs.Plugins = append(needs.Plugins, fleet.PluginName(logPlugin, log.Name))
	}
	return needs
}

func toRestart(policy *types.RestartPolicy) fleet.Restart {
	if policy == nil {
		return fleet.Restart{}
	}
	restart := fleet.Restart{Never: policy.Condition == types.RestartPolicyConditionNone, MaxAttempts: toCount(policy.MaxAttempts)}
	if policy.Window != nil {
		restart.Window = *policy.Window
	}
	return restart
}

func toCount(count *uint64) int {
	const farTooMany = 1 << 30
	if count == nil {
		return 0
	}
	return int(min(*count, farTooMany))
}

func toPlugins(plugins []types.PluginDescription) (names []string) {
	for _, plugin := range plugins {
		if plugin.Type == volumePlugin || plugin.Type == logPlugin {
			names = append(names, fleet.PluginName(plugin.Type, plugin.Name))
		}
	}
	return names
}

func mountsOf(spec *types.TaskSpec) []mount.Mount {
	if spec.ContainerSpec == nil {
		return nil
	}
	return spec.ContainerSpec.Mounts
}

// volumeDriver gives "" for any mount but a plugin's volume.
func volumeDriver(m *mount.Mount) string {
	if m.Type != mount.TypeVolume || m.VolumeOptions == nil || m.VolumeOptions.DriverConfig == nil {
		return ""
	}
	if name := m.VolumeOptions.DriverConfig.Name; name != "local" {
		return name
	}
	return ""
}

// writesLocally counts a plugin's volume too: nothing says where a plugin keeps its data, and some keep it on the machine.
func writesLocally(spec *types.TaskSpec) bool {
	return slices.ContainsFunc(mountsOf(spec), func(m mount.Mount) bool {
		return !m.ReadOnly && (m.Type == mount.TypeVolume || m.Type == mount.TypeBind)
	})
}
