package swarm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	types "github.com/docker/docker/api/types/swarm"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Docker's defaults for a swarm's snapshots.
const (
	usualSnapshotInterval = 10_000
	usualEntriesKept      = 500
)

// ForceNewCluster makes this engine the only manager of the swarm whose files it holds. With no address, the engine picks its own.
func (c *Client) ForceNewCluster(ctx context.Context, advertise netip.AddrPort) error {
	request := types.InitRequest{ListenAddr: listenAddress, ForceNewCluster: true}
	if advertise.IsValid() {
		request.ListenAddr = fmt.Sprintf("0.0.0.0:%d", advertise.Port())
		request.AdvertiseAddr = advertise.String()
	}
	// This has no deadline of its own: the engine first lets every request end that waits for a leader.
	if _, err := c.docker.SwarmInit(ctx, request); err != nil {
		return fmt.Errorf("force a new cluster: %w", c.explain(err))
	}
	return nil
}

// ForceSnapshot has raft write a snapshot and drop the log before it.
// Without that, a new manager replays the log, learns an address that has since been corrected, and costs the swarm its leader.
func (c *Client) ForceSnapshot(ctx context.Context) error {
	var usual types.RaftConfig
	err := c.updateSwarm(ctx, types.UpdateFlags{}, func(spec *types.Spec) { usual = spec.Raft })
	if err != nil {
		return err
	}
	if usual.SnapshotInterval == 1 { // an earlier call was interrupted
		usual.SnapshotInterval = usualSnapshotInterval
		usual.LogEntriesForSlowFollowers = usualEntriesKept
	}
	err = c.withFolder(ctx, true, func(ctx context.Context, f folder) error {
		// The first change to the folder may be the end of a snapshot that began before this call.
		for range 2 {
			if err := f.awaitSnapshot(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(err, c.updateSwarm(context.WithoutCancel(ctx), types.UpdateFlags{}, func(spec *types.Spec) { spec.Raft = usual }))
}

// awaitSnapshot keeps writing, since raft looks at its interval only when it has a new entry.
func (f folder) awaitSnapshot(ctx context.Context) error {
	const pause = 300 * time.Millisecond
	before, err := f.changed(ctx, snapshots)
	for latest := before; err == nil && latest.Equal(before); {
		err = f.updateSwarm(ctx, types.UpdateFlags{}, func(spec *types.Spec) {
			spec.Raft.SnapshotInterval = 1
			spec.Raft.LogEntriesForSlowFollowers = 1
		})
		if err != nil {
			return err
		}
		time.Sleep(pause)
		latest, err = f.changed(ctx, snapshots)
	}
	return err
}

// RotateTokens replaces both join tokens.
func (c *Client) RotateTokens(ctx context.Context) error {
	return c.updateSwarm(ctx, types.UpdateFlags{RotateWorkerToken: true, RotateManagerToken: true}, func(*types.Spec) {})
}

// updateSwarm reads again after a conflict, since a new leader writes to the swarm's object too.
func (c *Client) updateSwarm(ctx context.Context, flags types.UpdateFlags, change func(*types.Spec)) (err error) {
	const attempts = 5
	for range attempts {
		err = c.call(ctx, "update the swarm", func(ctx context.Context) error {
			cluster, err := c.docker.SwarmInspect(ctx)
			if err != nil {
				return err
			}
			change(&cluster.Spec)
			return c.docker.SwarmUpdate(ctx, cluster.Version, cluster.Spec, flags)
		})
		if !errors.Is(err, fleet.ErrConflict) {
			break
		}
	}
	return err
}
