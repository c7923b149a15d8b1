package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// holdAfterRestore is how long the machines of a restored swarm have to join again, before their Down nodes count as failed.
const holdAfterRestore = time.Hour

// Settle implements Host.
func (h *DockerHost) Settle(ctx context.Context, job *Job) error {
	if err := h.correctAddress(ctx, job); err != nil {
		return err
	}
	if err := h.write(ctx, h.Docker.ForceSnapshot); err != nil {
		return fmt.Errorf("force a snapshot: %w", err)
	}
	if !job.restores() {
		if err := h.awaitWorkers(ctx, job); err != nil {
			return err
		}
	}
	records := h.Gate.Records(h.Docker, gate.Write{Kind: gate.Unaided})
	if err := store.DropOrders(ctx, records); err != nil {
		return err
	}
	recovery, err := store.ReadRecovery(ctx, records)
	if err != nil {
		return err
	}
	now := time.Now()
	recovery.Generation = max(recovery.Generation, job.Generation)
	if job.restores() {
		if err := h.forgetThePast(ctx, job); err != nil {
			return err
		}
		// With no claim the generation is zero, so a rehearsal can never overwrite the real swarm's join record.
		recovery = fleet.Recovery{Generation: job.Generation, Restored: now, HeldUntil: now.Add(holdAfterRestore)}
	}
	if err := store.WriteRecovery(ctx, records, recovery); err != nil {
		return err
	}
	// Until now there was no swarm to keep the timeline.
	return store.AddEvents(ctx, records,
		store.Event{Time: job.Began, Type: "recovery-started", Message: "began to recover the swarm, which had lost its quorum for good", By: h.Identity},
		store.Event{Time: now, Type: "recovery-finished", Message: job.outcome(), ID: job.Node, By: h.Identity})
}

func (h *DockerHost) correctAddress(ctx context.Context, job *Job) error {
	engine, err := h.Docker.Membership(ctx)
	if err != nil {
		return err
	}
	node, err := h.Docker.Node(ctx, job.Node)
	if err != nil {
		return err
	}
	address := netip.AddrPortFrom(engine.Address, cmp.Or(job.Advertise.Port(), fleet.RaftPort))
	if netip.AddrPortFrom(node.RaftAddr, node.RaftPort) == address {
		return nil
	}
	return h.write(ctx, func(ctx context.Context) error { return h.Docker.SetRaftAddress(ctx, address) })
}

// forgetThePast drops the orders that a backup holds: a drain or a delete may have been called off since. So may a token have leaked.
func (h *DockerHost) forgetThePast(ctx context.Context, job *Job) error {
	nodes, err := h.Docker.Nodes(ctx)
	if err != nil {
		return err
	}
	for i := range nodes {
		if err := h.rewrite(ctx, nodes[i], func(node *fleet.Node) fleet.Spec { return restoredSpec(node, job, h.Owner, time.Now()) }); err != nil {
			return err
		}
	}
	return h.write(ctx, h.Docker.RotateTokens)
}

// restoredSpec keeps the restored node from being taken for the dead machine whose labels it has, and removed.
func restoredSpec(node *fleet.Node, job *Job, owner string, now time.Time) fleet.Spec {
	spec := policy.WithoutOperation(node)
	if node.ID != job.Node {
		return spec.WithLabels(map[string]string{fleet.LabelRestored: ""})
	}
	spec.Role = fleet.Manager // the backup may have caught it being demoted
	spec = spec.WithLabels(map[string]string{fleet.LabelRestored: "true"})
	if job.Machine.Group == "" {
		// No cloud names this machine. Its address would, as a newer machine's, prove the node's own machine gone.
		return spec.WithLabels(fleet.Adoption{}.Labels()).WithLabels(map[string]string{fleet.LabelIgnore: "true"})
	}
	adoption := adoptionOf(job.Machine, owner)
	adoption.Time = now
	return spec.WithLabels(adoption.Labels())
}

// rewrite reads the node again after a conflict, since a new leader writes to every node.
func (h *DockerHost) rewrite(ctx context.Context, node fleet.Node, change func(*fleet.Node) fleet.Spec) (err error) {
	const attempts = 5
	for range attempts {
		spec := change(&node)
		if maps.Equal(spec.Labels, node.Labels) && spec.Role == node.Role {
			return nil
		}
		err = h.write(ctx, func(ctx context.Context) error { return h.Docker.UpdateNode(ctx, node.ID, node.Version, spec) })
		if !errors.Is(err, fleet.ErrConflict) {
			return err
		}
		var readErr error
		if node, readErr = h.Docker.Node(ctx, node.ID); readErr != nil {
			return readErr
		}
	}
	return err
}
