package recovery

import (
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

// DemoteRestored demotes the restored node, which is this engine's, once the swarm can do without it.
// Its agent then joins again as a node of its own, and the service promotes that. It reports whether it did.
//
// It takes no lock, which a manager that has demoted itself could not free, and which would then hold up that promotion.
// The service demotes only a manager that is Down or has an operation, and this waits while there is one.
func (h *DockerHost) DemoteRestored(ctx context.Context, nodeID string) (bool, error) {
	pause, err := store.ReadPause(ctx, h.Docker, time.Now())
	if pause != nil || err != nil {
		return false, err
	}
	nodes, err := h.Docker.Nodes(ctx)
	if err != nil {
		return false, err
	}
	node, spare := canSpareRestored(nodes, nodeID)
	if !spare {
		return false, nil
	}
	node.Role = fleet.Worker
	err = h.write(ctx, func(ctx context.Context) error { return h.Docker.UpdateNode(ctx, node.ID, node.Version, node.Spec) })
	return err == nil, err
}

// canSpareRestored needs two other managers, and a raft in which nothing is changing or in doubt.
func canSpareRestored(nodes []fleet.Node, nodeID string) (restored fleet.Node, spare bool) {
	others := 0
	for _, node := range fleet.WithTrueReachability(nodes) {
		isSound := node.Role == fleet.Manager && node.Raft == fleet.RaftReachable && node.State == fleet.NodeReady
		isJoiningRaft := node.Role == fleet.Manager && node.State == fleet.NodeReady
		switch {
		case !node.InRaft() && !isJoiningRaft:
		case !isSound, node.Labels[fleet.LabelOp] != "":
			return restored, false
		case node.ID == nodeID:
			restored = *node
		default:
			others++
		}
	}
	return restored, others >= 2 && restored.Labels[fleet.LabelRestored] != "" && !restored.Ignored()
}
