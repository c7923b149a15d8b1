package aws

import (
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	rules "github.com/nodekeeper/nodekeeper/internal/cloud/aws"
)

// Provider is a reconcile.GroupProvider and a reconcile.HookProvider. One survey runs at a time.
type Provider struct {
	// Provider holds the cloud's rules.
	//
	// Deprecated: call the methods directly.
	Provider *rules.Provider
}

// Name is "aws", as reports and metrics give it.
func (p *Provider) Name() string { return p.Provider.Name() }

// Survey reads every group, and says what it finds of each node's machine. Its times are on the clock, which is the engine's.
// What cannot be read is an error of that group alone.
func (p *Provider) Survey(ctx context.Context, nodes []fleet.Node, clock func() time.Time) fleet.Survey {
	return p.Provider.Survey(ctx, nodes, clock)
}

// SurveyGroups is Survey for a caller that asks again and again: it reads only what is due, and stays inside the cloud's limits.
func (p *Provider) SurveyGroups(ctx context.Context, request fleet.SurveyRequest) fleet.Survey {
	return p.Provider.SurveyGroups(ctx, request)
}

// Departing lists the instances of one surveyed group that are on their way out.
func (p *Provider) Departing(ctx context.Context, group string) ([]fleet.Instance, error) {
	return p.Provider.Departing(ctx, group)
}

// Delete terminates one instance, and lowers its group's size so that nothing replaces it.
func (p *Provider) Delete(ctx context.Context, instance fleet.Instance) error {
	return p.Provider.Delete(ctx, instance)
}

// Repair marks one instance unhealthy, so that its group replaces it.
func (p *Provider) Repair(ctx context.Context, instance fleet.Instance) error {
	return p.Provider.Repair(ctx, instance)
}

// Probe tries each kind of read that a survey may need, so that a missing permission shows.
func (p *Provider) Probe(ctx context.Context) []fleet.Probe { return p.Provider.Probe(ctx) }

// ExtendHook sends a heartbeat, which keeps a waiting instance waiting.
func (p *Provider) ExtendHook(ctx context.Context, instance fleet.Instance) error {
	return p.Provider.ExtendHook(ctx, instance)
}

// ReleaseHook completes the lifecycle hook with CONTINUE, which lets a waiting instance go.
func (p *Provider) ReleaseHook(ctx context.Context, instance fleet.Instance) error {
	return p.Provider.ReleaseHook(ctx, instance)
}
