package swarm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"time"

	types "github.com/docker/docker/api/types/swarm"
	"github.com/moby/swarmkit/v2/api"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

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

// SetRaftAddress tells this manager, which must lead, the address at which other nodes find it.
// A forced new cluster keeps the address of the machine that the files came from, and Docker's API cannot change it (moby/moby#34306).
// Raft's own Join call does, when a member makes it with its own certificate.
func (c *Client) SetRaftAddress(ctx context.Context, address netip.AddrPort) error {
	var settings *tls.Config
	err := c.withFolder(ctx, true, func(ctx context.Context, f folder) (err error) {
		settings, err = f.nodeTLS(ctx)
		return err
	})
	if err != nil {
		return err
	}
	connection, err := grpc.NewClient("passthrough:///"+address.String(), grpc.WithTransportCredentials(credentials.NewTLS(settings)), grpc.WithNoProxy())
	if err != nil {
		return fmt.Errorf("correct the raft address: %w", err)
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := api.NewRaftMembershipClient(connection).Join(ctx, &api.JoinRequest{Addr: address.String()}); err != nil {
		return fmt.Errorf("correct the raft address, which needs a connection to %s: %w", address, err)
	}
	return nil
}

func (f folder) nodeTLS(ctx context.Context) (*tls.Config, error) {
	root, rootErr := f.readFile(ctx, rootCert)
	cert, certErr := f.readFile(ctx, nodeCert)
	key, keyErr := f.readFile(ctx, nodeKey)
	if err := errors.Join(rootErr, certErr, keyErr); err != nil {
		return nil, err
	}
	block, _ := pem.Decode(key)
	roots := x509.NewCertPool()
	if block == nil || !roots.AppendCertsFromPEM(root) {
		return nil, errors.New("the swarm's folder lacks the node's key or the root certificate")
	}
	block.Headers = nil // they hold the raft key, and are no part of the TLS key
	pair, err := tls.X509KeyPair(cert, pem.EncodeToMemory(block))
	if err != nil {
		return nil, fmt.Errorf("read the node's certificate: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: "swarm-manager", MinVersion: tls.VersionTLS12}, nil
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
