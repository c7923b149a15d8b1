package swarm

import (
	"context"
	"slices"

	"github.com/docker/docker/api/types/mount"
	types "github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/api/types/volume"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// firstWithClusterVolumes is the API version of Docker 23.
const firstWithClusterVolumes = "1.42"

// KnownManagers lists the managers that `docker info` shows. It needs no quorum.
func (c *Client) KnownManagers(ctx context.Context) (managers []fleet.KnownManager, err error) {
	err = c.call(ctx, "ask the engine for its managers", func(ctx context.Context) error {
		info, err := c.docker.Info(ctx)
		managers = convertAll(info.Swarm.RemoteManagers, func(peer *types.Peer) fleet.KnownManager {
			return fleet.KnownManager{NodeID: peer.NodeID, Addr: parseAddr(peer.Addr), Local: peer.NodeID == info.Swarm.NodeID}
		})
		return err
	})
	return managers, err
}

// Volumes lists the cluster volumes. An engine before Docker 23 has none.
func (c *Client) Volumes(ctx context.Context) (volumes []fleet.Volume, err error) {
	err = c.call(ctx, "list volumes", func(ctx context.Context) error {
		if ping, err := c.docker.Ping(ctx); err != nil || versions.LessThan(ping.APIVersion, firstWithClusterVolumes) {
			return err
		}
		listed, err := c.docker.VolumeList(ctx, volume.ListOptions{})
		for _, v := range listed.Volumes {
			if v != nil && v.ClusterVolume != nil {
				nodeIDs := convertAll(v.ClusterVolume.PublishStatus, func(status **volume.PublishStatus) string { return (*status).NodeID })
				volumes = append(volumes, fleet.Volume{Name: v.Name, NodeIDs: nodeIDs})
			}
		}
		return err
	})
	return volumes, err
}

func toDetails(s *types.Service) fleet.ServiceDetails {
	mode := s.Spec.Mode
	details := fleet.ServiceDetails{
		Job: mode.ReplicatedJob != nil || mode.GlobalJob != nil, Global: mode.Global != nil || mode.GlobalJob != nil, UpdateBatch: 1, Ports: ingressPorts(s),
		NetworkIDs: convertAll(s.Spec.TaskTemplate.Networks, func(n *types.NetworkAttachmentConfig) string { return n.Target }),
	}
	if pace := s.Spec.UpdateConfig; pace != nil {
		details.UpdateBatch = pace.Parallelism
	}
	if container := s.Spec.TaskTemplate.ContainerSpec; container != nil {
		details.HasLocalData = slices.ContainsFunc(container.Mounts, func(m mount.Mount) bool { return m.Type == mount.TypeVolume || m.Type == mount.TypeBind })
	}
	return details
}

// ingressPorts prefers the ports in force to those asked for, since Swarm picks a number where the spec has none.
func ingressPorts(s *types.Service) (ports []fleet.IngressPort) {
	if s.Spec.EndpointSpec == nil {
		return nil
	}
	all := s.Spec.EndpointSpec.Ports
	if len(s.Endpoint.Ports) == len(all) && slices.Equal(s.Endpoint.Spec.Ports, all) {
		all = s.Endpoint.Ports
	}
	for _, port := range all {
		if port.PublishMode != types.PortConfigPublishModeHost {
			ports = append(ports, fleet.IngressPort{Published: port.PublishedPort, Target: port.TargetPort, Protocol: string(port.Protocol)})
		}
	}
	return ports
}
