package recovery

import (
	"context"
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	// renewGraceAfter is well within the 30 s that a new leader gives each node to find it, whatever the swarm's heartbeat is.
	renewGraceAfter = 20 * time.Second
	// longestWaitForWorkers runs from the start of the recovery.
	longestWaitForWorkers = 150 * time.Second
	// gossipPort is one on which every node of a swarm listens.
	gossipPort = 7946
)

// awaitWorkers keeps the workers' containers running after a survivor has forced a new cluster.
//
// A worker tries the managers that it knows at random, and each dead one costs it several seconds. So it can miss the new leader's grace,
// go Down, and have its tasks replaced. A leader that starts again gives the grace again, and forcing once more is the API's way to do that.
func (h *DockerHost) awaitWorkers(ctx context.Context, job *Job) error {
	for time.Since(job.Began) < longestWaitForWorkers {
		nodes, err := h.Docker.Nodes(ctx)
		if err != nil {
			return err
		}
		addresses, since := workersToAwait(nodes)
		if len(h.Answering(ctx, addresses)) == 0 { // the tasks of a dead worker should be replaced
			return nil
		}
		if time.Since(since) > renewGraceAfter {
			if err := h.ForceNewCluster(ctx, job.Advertise); err != nil {
				return err
			}
		}
		if !cloud.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
	return nil
}

// workersToAwait gives the workers that have not found the leader yet, and when their grace began.
// It gives none once raft has a second member, which another forced new cluster would drop.
func workersToAwait(nodes []fleet.Node) (addresses []string, since time.Time) {
	if fleet.CountManagers(nodes, time.Now()).Members > 1 {
		return nil, since
	}
	for i := range nodes {
		if node := &nodes[i]; node.Role == fleet.Worker && node.State == fleet.NodeUnknown && node.Address().IsValid() {
			addresses = append(addresses, netip.AddrPortFrom(node.Address(), gossipPort).String())
			since = fleet.Later(since, node.Updated)
		}
	}
	return addresses, since
}
