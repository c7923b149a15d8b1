package swarm

import (
	"bytes"
	"context"

	types "github.com/docker/docker/api/types/swarm"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Rotation gives the rotation of the root CA that is under way, or nil.
func (c *Client) Rotation(ctx context.Context) (rotation *fleet.Rotation, err error) {
	err = c.call(ctx, "ask about a rotation of the root CA", func(ctx context.Context) error {
		info, err := c.docker.Info(ctx)
		if err != nil || info.Swarm.Cluster == nil || !info.Swarm.Cluster.RootRotationInProgress {
			return err
		}
		nodes, err := c.docker.NodeList(ctx, types.NodeListOptions{})
		rotation = toRotation(info.Swarm.Cluster, nodes)
		return err
	})
	return rotation, err
}

// toRotation compares issuers. During a rotation the swarm shows its old CA as the root of trust, and the new one as the issuer.
func toRotation(cluster *types.ClusterInfo, nodes []types.Node) *fleet.Rotation {
	rotation := &fleet.Rotation{Since: cluster.UpdatedAt}
	for i := range nodes {
		issuer := nodes[i].Description.TLSInfo.CertIssuerPublicKey
		if !bytes.Equal(issuer, cluster.TLSInfo.CertIssuerPublicKey) {
			rotation.Awaited = append(rotation.Awaited, nodes[i].ID)
		}
	}
	return rotation
}
