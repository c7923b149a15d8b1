package swarm

import (
	"context"
	"math"
	"slices"

	"github.com/docker/docker/api/types/mount"
	types "github.com/docker/docker/api/types/swarm"

	"github.com/nodekeeper/nodekeeper/fleet"
)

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

func toDetails(s *types.Service) fleet.ServiceDetails {
	details := fleet.ServiceDetails{
		GlobalJob: s.Spec.Mode.GlobalJob != nil, UpdateBatch: 1, Ports: ingressPorts(s),
		NetworkIDs: convertAll(s.Spec.TaskTemplate.Networks, func(n *types.NetworkAttachmentConfig) string { return n.Target }),
	}
	if mode := s.Spec.Mode.Replicated; mode != nil && mode.Replicas != nil {
		details.Slots = int(min(*mode.Replicas, math.MaxInt32))
	}
	restart := s.Spec.TaskTemplate.RestartPolicy
	details.RestartsAlways = restart == nil || restart.Condition == "" || restart.Condition == types.RestartPolicyConditionAny
	if pace := s.Spec.UpdateConfig; pace != nil {
		details.UpdateBatch = pace.Parallelism
	}
	if container := s.Spec.TaskTemplate.ContainerSpec; container != nil {
		details.Image = container.Image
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
