package swarm

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/docker/docker/api/types/filters"
	types "github.com/docker/docker/api/types/swarm"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Nodes lists every node.
func (c *Client) Nodes(ctx context.Context) (nodes []fleet.Node, err error) {
	err = c.call(ctx, "list the swarm's nodes", func(ctx context.Context) error {
		nodes, err = listEach(ctx, sharingHardware(), func(ctx context.Context) ([]types.Node, error) {
			return c.docker.NodeList(ctx, types.NodeListOptions{})
		})
		return err
	})
	return nodes, err
}

// Managers lists only the managers, which is cheap in a swarm of any size.
func (c *Client) Managers(ctx context.Context) (managers []fleet.Node, err error) {
	err = c.call(ctx, "list the swarm's managers", func(ctx context.Context) error {
		listed, err := c.docker.NodeList(ctx, types.NodeListOptions{Filters: filters.NewArgs(filters.Arg("role", string(fleet.Manager)))})
		managers = convertAll(listed, toNode)
		return err
	})
	return managers, err
}

// sharingHardware is toNode for a list. Most nodes are alike, so those share one copy of their resources and plugins.
func sharingHardware() func(*types.Node) fleet.Node {
	firstOfKind := map[string]fleet.Node{}
	return func(listed *types.Node) fleet.Node {
		node := toNode(listed)
		kind := fmt.Sprintf("%#v %q", node.Resources, node.Plugins)
		if first, seen := firstOfKind[kind]; seen {
			node.Resources = first.Resources
			node.Plugins = first.Plugins
		} else {
			firstOfKind[kind] = node
		}
		return node
	}
}

// Node reads one node by its whole id.
func (c *Client) Node(ctx context.Context, id string) (node fleet.Node, err error) {
	err = c.call(ctx, "read node "+id, func(ctx context.Context) error {
		read, _, err := c.docker.NodeInspectWithRaw(ctx, id)
		if err == nil && read.ID != id {
			return fleet.ErrNotFound // the engine fell back on a hostname
		}
		node = toNode(&read)
		return err
	})
	return node, err
}

// UpdateNode replaces a node's whole spec, unless the node has changed since that version.
func (c *Client) UpdateNode(ctx context.Context, id string, version uint64, spec fleet.Spec) error {
	return c.call(ctx, "update node "+id, func(ctx context.Context) error {
		return c.docker.NodeUpdate(ctx, id, types.Version{Index: version}, types.NodeSpec{
			Annotations:  types.Annotations{Name: spec.Name, Labels: spec.Labels},
			Role:         types.NodeRole(spec.Role),
			Availability: types.NodeAvailability(spec.Availability),
		})
	})
}

// RemoveNode removes a node for good. Without force, the engine refuses one that is Ready.
func (c *Client) RemoveNode(ctx context.Context, id string, force bool) error {
	return c.call(ctx, "remove node "+id, func(ctx context.Context) error {
		return c.docker.NodeRemove(ctx, id, types.NodeRemoveOptions{Force: force})
	})
}

func convertAll[From, To any](items []From, convert func(*From) To) []To {
	converted := make([]To, len(items))
	for i := range items {
		converted[i] = convert(&items[i])
	}
	return converted
}

func toNode(n *types.Node) fleet.Node {
	node := fleet.Node{
		Spec: fleet.Spec{Name: n.Spec.Name, Labels: n.Spec.Labels, Role: fleet.Role(n.Spec.Role), Availability: fleet.Availability(n.Spec.Availability)},
		ID:   n.ID, Version: n.Version.Index, Hostname: n.Description.Hostname, State: fleet.NodeUnknown,
		Joined: n.CreatedAt, Updated: n.UpdatedAt, Addr: parseAddr(n.Status.Addr),
		EngineLabels: n.Description.Engine.Labels, OS: n.Description.Platform.OS, Arch: n.Description.Platform.Architecture,
		Resources: toResources(n.Description.Resources), Plugins: toPlugins(n.Description.Engine.Plugins),
	}
	if n.Status.State == types.NodeStateReady || n.Status.State == types.NodeStateDown {
		node.State = fleet.NodeState(n.Status.State)
	}
	if seat := n.ManagerStatus; seat != nil {
		withPort, _ := netip.ParseAddrPort(seat.Addr) // with no port, no two seats are taken to share an address
		node.Leader, node.RaftAddr, node.RaftPort = seat.Leader, parseAddr(seat.Addr), withPort.Port()
		switch seat.Reachability {
		case types.ReachabilityReachable:
			node.Raft = fleet.RaftReachable
		case types.ReachabilityUnreachable:
			node.Raft = fleet.RaftUnreachable
		default:
			node.Raft = fleet.RaftUnclear
		}
	}
	return node
}

// parseAddr reads an address, bare or with a port or a prefix length. Anything else gives the zero Addr.
func parseAddr(text string) netip.Addr {
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap()
	}
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap()
	}
	withLength, _ := netip.ParsePrefix(text)
	return withLength.Addr()
}

func toResources(from types.Resources) fleet.Resources {
	resources := fleet.Resources{"cpu": from.NanoCPUs, "memory": from.MemoryBytes}
	for _, generic := range from.GenericResources {
		if named := generic.NamedResourceSpec; named != nil {
			resources["generic "+named.Kind+"="+named.Value]++
		}
		if counted := generic.DiscreteResourceSpec; counted != nil {
			resources["generic "+counted.Kind] += counted.Value
		}
	}
	return resources
}
