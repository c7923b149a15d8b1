package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const dialTimeout = 2 * time.Second

// DockerHost is the Host of a real engine.
type DockerHost struct {
	Docker   *swarm.Client
	Gate     *gate.Gate
	Owner    string // the name of this nodekeeper
	Identity string // who is acting, for the timeline
}

func (h *DockerHost) write(ctx context.Context, request func(context.Context) error) error {
	return h.Gate.Do(ctx, gate.Write{Kind: gate.Unaided}, request)
}

// DescribeFolder implements Host.
func (h *DockerHost) DescribeFolder(ctx context.Context) (fleet.SwarmFolder, error) {
	return h.Docker.DescribeFolder(ctx)
}

// Answering implements Host.
func (h *DockerHost) Answering(ctx context.Context, addresses []string) []string {
	answering := make([]string, len(addresses))
	var dials sync.WaitGroup
	for i, address := range addresses {
		dials.Go(func() {
			if connection, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address); err == nil {
				answering[i] = address
				_ = connection.Close()
			}
		})
	}
	dials.Wait()
	return slices.DeleteFunc(answering, func(address string) bool { return address == "" })
}

// Job implements Host.
func (h *DockerHost) Job(ctx context.Context) (job *Job, err error) {
	mark, err := h.Docker.RecoveryMark(ctx)
	if mark == "" {
		return nil, err
	}
	if err := json.Unmarshal([]byte(mark), &job); err != nil || job == nil {
		return nil, errors.New("the container nodekeeper-recovery does not describe a recovery; remove it with `docker rm nodekeeper-recovery`")
	}
	return job, nil
}

// Begin implements Host.
func (h *DockerHost) Begin(ctx context.Context, job *Job) error {
	mark, err := json.Marshal(job)
	if err != nil {
		return err
	}
	err = h.write(ctx, func(ctx context.Context) error { return h.Docker.MarkRecovery(ctx, string(mark)) })
	if errors.Is(err, fleet.ErrExists) {
		return errors.New("another nodekeeper has just begun a recovery on this engine")
	}
	return err
}

// End implements Host.
func (h *DockerHost) End(ctx context.Context) error { return h.write(ctx, h.Docker.UnmarkRecovery) }

// Leave asks the engine afresh, since the agent may have begun a join after the facts were read.
func (h *DockerHost) Leave(ctx context.Context) error {
	engine, err := h.Docker.Membership(ctx)
	if err != nil || engine.State == swarm.Inactive {
		return err
	}
	return h.write(ctx, func(ctx context.Context) error { return h.Docker.Leave(ctx, false) })
}

// ClearFolder implements Host.
func (h *DockerHost) ClearFolder(ctx context.Context) error {
	return h.write(ctx, h.Docker.ClearFolder)
}

// writeFolder looks once more at what it would overwrite.
func (h *DockerHost) writeFolder(ctx context.Context, archive io.Reader) error {
	folder, err := h.Docker.DescribeFolder(ctx)
	if err != nil {
		return err
	}
	if folder.HasRaft {
		return fmt.Errorf("this engine now holds the data of manager %s, which a restore would overwrite", folder.NodeID)
	}
	return h.write(ctx, func(ctx context.Context) error { return h.Docker.WriteFolder(ctx, archive) })
}

// ForceNewCluster implements Host.
func (h *DockerHost) ForceNewCluster(ctx context.Context, advertise netip.AddrPort) error {
	return h.write(ctx, func(ctx context.Context) error { return h.Docker.ForceNewCluster(ctx, advertise) })
}
