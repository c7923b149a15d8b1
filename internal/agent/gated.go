package agent

import (
	"context"
	"net/netip"

	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/join"
)

// write sends one of the agent's writes through the gate. The agent has no swarm to ask for a lease or a pause.
func (a *Agent) write(ctx context.Context, request func(context.Context) error) error {
	through := &gate.Gate{DryRun: a.DryRun}
	return through.Try(ctx, gate.Write{Kind: gate.Unaided}, request)
}

func (a *Agent) initSwarm(ctx context.Context, machine *Machine, pool netip.Prefix) error {
	return a.write(ctx, func(ctx context.Context) error { return a.Engine.Init(ctx, machine.Address, pool, machine.ID) })
}

func (a *Agent) joinSwarm(ctx context.Context, machine *Machine, manager, token string) error {
	return a.write(ctx, func(ctx context.Context) error { return a.Engine.Join(ctx, machine.Address, manager, token) })
}

func (a *Agent) leaveSwarm(ctx context.Context, force bool) error {
	return a.write(ctx, func(ctx context.Context) error { return a.Engine.Leave(ctx, force) })
}

func (a *Agent) writeRecord(ctx context.Context, machine *Machine, record *join.Record) error {
	return a.write(ctx, func(ctx context.Context) error { return machine.Secret.Write(ctx, record.Encode()) })
}

func (a *Agent) approveEvent(ctx context.Context, machine *Machine, id string) error {
	return a.write(ctx, func(ctx context.Context) error { return machine.Events.Approve(ctx, id) })
}
