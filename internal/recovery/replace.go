package recovery

import (
	"context"
	"errors"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

// DemoteRestored demotes the restored node, which is this engine's, once the swarm can do without it.
// Its agent then joins again as a node of its own, and the service promotes that. It reports whether it did.
func (h *DockerHost) DemoteRestored(ctx context.Context, nodeID string) (bool, error) {
	if _, due, err := h.readRestored(ctx, nodeID); !due {
		return false, err
	}
	// The service changes raft only under this lock, so the two never demote at once.
	records := h.Gate.Records(h.Docker, gate.Write{Kind: gate.Unaided})
	unlock, err := store.Lock(ctx, records, h.Identity, time.Now())
	if errors.Is(err, store.ErrBusy) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	node, due, err := h.readRestored(ctx, nodeID)
	if !due {
		return false, errors.Join(err, unlock(ctx, records))
	}
	node.Role = fleet.Worker
	err = h.write(ctx, func(ctx context.Context) error { return h.Docker.UpdateNode(ctx, node.ID, node.Version, node.Spec) })
	_ = unlock(ctx, records) // this engine may be no manager by now, and then the lock runs out in a minute
	return err == nil, err
}

func (h *DockerHost) readRestored(ctx context.Context, nodeID string) (node fleet.Node, due bool, err error) {
	pause, err := store.ReadPause(ctx, h.Docker, time.Now())
	if pause != nil || err != nil {
		return node, false, err
	}
	nodes, err := h.Docker.Nodes(ctx)
	if err != nil {
		return node, false, err
	}
	node, due = canSpareRestored(nodes, nodeID)
	return node, due, nil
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
