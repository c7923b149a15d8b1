package swarm

import (
	"context"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Local is an engine's membership, with the managers that it knows.
type Local struct {
	Membership
	EngineID, Hostname string
	Peers              []fleet.Voter
}

// Local asks the engine about itself.
func (c *Client) Local(ctx context.Context) (local Local, err error) {
	if local.Membership, err = c.Membership(ctx); err != nil {
		return local, err
	}
	err = c.call(ctx, "ask the engine about itself", func(ctx context.Context) error {
		info, err := c.docker.Info(ctx)
		local.EngineID, local.Hostname = info.ID, info.Name
		local.Address = parseAddr(info.Swarm.NodeAddr)
		for _, peer := range info.Swarm.RemoteManagers {
			if peer.NodeID != "" {
				local.Peers = append(local.Peers, fleet.Voter{Node: peer.NodeID, Address: peer.Addr})
			}
		}
		return err
	})
	return local, err
}
