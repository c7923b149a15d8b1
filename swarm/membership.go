package swarm

import (
	"context"
	"net/netip"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	types "github.com/docker/docker/api/types/swarm"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	listenAddress = "0.0.0.0:2377"
	labelFounder  = "nodekeeper.founder"
	labelTask     = "com.docker.swarm.task.id"
	overlayBits   = 24 // the size of one overlay network, as by default
)

// LocalState is an engine's own view of its place in a swarm.
type LocalState string

// The states of an engine.
const (
	Inactive LocalState = "inactive" // in no swarm
	Pending  LocalState = "pending"
	Active   LocalState = "active"
	Errored  LocalState = "error"
	Locked   LocalState = "locked" // a manager that waits for its unlock key
)

// Membership is what any engine, a worker too, knows of its swarm.
type Membership struct {
	EngineID string // kept in Docker's data folder
	Hostname string
	State    LocalState
	NodeID   string
	Manager  bool
	Managers []string // their addresses, with the port
	// Peers are those of the managers whose ids it knows. They have only that and an address.
	Peers []fleet.Voter
	// Address is the one that the engine advertises. RaftAddress is where other nodes are told to find it, if it is a manager.
	Address, RaftAddress netip.Addr

	// Only a manager whose swarm has a leader knows these.
	ClusterID string
	Founder   string // the machine that was given to Init
	Nodes     int
}

// Membership asks the engine about itself. It needs no manager.
func (c *Client) Membership(ctx context.Context) (membership Membership, err error) {
	err = c.call(ctx, "ask the engine about itself", func(ctx context.Context) error {
		info, err := c.docker.Info(ctx)
		if err == nil {
			c.dataRoot.Store(new(info.DockerRootDir))
		}
		own := &info.Swarm
		membership = Membership{
			EngineID: info.ID,
			Hostname: info.Name,
			State:    LocalState(own.LocalNodeState),
			NodeID:   own.NodeID,
			Manager:  own.ControlAvailable,
			Address:  parseAddr(own.NodeAddr),
		}
		for _, peer := range own.RemoteManagers {
			membership.Managers = append(membership.Managers, peer.Addr)
			if peer.NodeID == "" { // the address that a join was given. This engine has no id yet either, and is no manager for that
				continue
			}
			membership.Peers = append(membership.Peers, fleet.Voter{Node: peer.NodeID, Address: peer.Addr})
			if peer.NodeID != own.NodeID {
				continue
			}
			membership.Manager = true
			if address := parseAddr(peer.Addr); !address.IsUnspecified() {
				membership.RaftAddress = address
			}
		}
		if own.Cluster != nil && own.Error == "" {
			membership.ClusterID, membership.Founder, membership.Nodes = own.Cluster.ID, own.Cluster.Spec.Labels[labelFounder], own.Nodes
		}
		return err
	})
	return membership, err
}

// EngineLabels gives this engine's own labels, each as KEY=VALUE.
func (c *Client) EngineLabels(ctx context.Context) (labels []string, err error) {
	err = c.call(ctx, "ask the engine for its labels", func(ctx context.Context) error {
		info, err := c.docker.Info(ctx)
		labels = info.Labels
		return err
	})
	return labels, err
}

// LocalTasks counts the containers of swarm tasks that run on this engine.
func (c *Client) LocalTasks(ctx context.Context) (count int, err error) {
	err = c.call(ctx, "list the engine's tasks", func(ctx context.Context) error {
		listed, err := c.docker.ContainerList(ctx, container.ListOptions{Filters: filters.NewArgs(filters.Arg("label", labelTask))})
		count = len(listed)
		return err
	})
	return count, err
}

// Init creates a swarm whose overlay networks come from the pool, and labels it with the id of this machine.
func (c *Client) Init(ctx context.Context, advertise netip.Addr, pool netip.Prefix, founder string) error {
	return c.call(ctx, "create a swarm", func(ctx context.Context) error {
		spec := types.Spec{Annotations: types.Annotations{Labels: map[string]string{labelFounder: founder}}}
		_, err := c.docker.SwarmInit(ctx, types.InitRequest{
			ListenAddr:      listenAddress,
			AdvertiseAddr:   advertise.String(),
			DefaultAddrPool: []string{pool.String()},
			SubnetSize:      overlayBits,
			Spec:            spec,
		})
		return err
	})
}

// Join joins a swarm through one manager. A join that times out goes on in the background, until Leave.
func (c *Client) Join(ctx context.Context, advertise netip.Addr, manager, token string) error {
	return c.call(ctx, "join through "+manager, func(ctx context.Context) error {
		return c.docker.SwarmJoin(ctx, types.JoinRequest{ListenAddr: listenAddress, AdvertiseAddr: advertise.String(), RemoteAddrs: []string{manager}, JoinToken: token})
	})
}

// Leave leaves the swarm, which stops every task on this engine. Without force, a manager refuses.
func (c *Client) Leave(ctx context.Context, force bool) error {
	return c.call(ctx, "leave the swarm", func(ctx context.Context) error { return c.docker.SwarmLeave(ctx, force) })
}

// JoinInfo is what a machine needs to join as a worker.
type JoinInfo struct {
	ClusterID   string
	WorkerToken string
	Managers    []string // the raft members' addresses, with the port, in order
}

// JoinInfo reads it from a manager. The manager token is never given out.
func (c *Client) JoinInfo(ctx context.Context) (info JoinInfo, err error) {
	err = c.call(ctx, "read the worker token and the managers", func(ctx context.Context) error {
		cluster, err := c.docker.SwarmInspect(ctx)
		if err != nil {
			return err
		}
		managers, err := c.docker.NodeList(ctx, types.NodeListOptions{Filters: filters.NewArgs(filters.Arg("role", string(types.NodeRoleManager)))})
		info = JoinInfo{ClusterID: cluster.ID, WorkerToken: cluster.JoinTokens.Worker}
		for i := range managers {
			if seat := managers[i].ManagerStatus; seat != nil && !parseAddr(seat.Addr).IsUnspecified() {
				info.Managers = append(info.Managers, seat.Addr)
			}
		}
		info.Managers = slices.Compact(slices.Sorted(slices.Values(info.Managers)))
		return err
	})
	return info, err
}
