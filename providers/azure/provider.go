package azure

import (
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	rules "github.com/nodekeeper/nodekeeper/internal/cloud/azure"
)

// Provider is a reconcile.GroupProvider. One survey runs at a time.
type Provider struct {
	// Provider holds the cloud's rules.
	//
	// Deprecated: call the methods directly.
	Provider *rules.Provider
}

// Name is "azure", as reports and metrics give it.
func (p *Provider) Name() string { return p.Provider.Name() }

// Survey reads every scale set, and says what it finds of each node's machine. Its times are on the clock, which is the engine's.
// What cannot be read is an error of that set alone.
func (p *Provider) Survey(ctx context.Context, nodes []fleet.Node, clock func() time.Time) fleet.Survey {
	return p.Provider.Survey(ctx, nodes, clock)
}

// SurveyGroups is Survey for a caller that asks again and again: it reads only what is due, and stays inside the cloud's limits.
func (p *Provider) SurveyGroups(ctx context.Context, request fleet.SurveyRequest) fleet.Survey {
	return p.Provider.SurveyGroups(ctx, request)
}

// Departing lists the VMs of one surveyed group that are on their way out.
func (p *Provider) Departing(ctx context.Context, group string) ([]fleet.Instance, error) {
	return p.Provider.Departing(ctx, group)
}

// Delete deletes one VM, which lowers its set's capacity. It refuses if another VM has taken the name.
func (p *Provider) Delete(ctx context.Context, instance fleet.Instance) error {
	return p.Provider.Delete(ctx, instance)
}

// Repair reimages one VM. It refuses if another VM has taken the name.
func (p *Provider) Repair(ctx context.Context, instance fleet.Instance) error {
	return p.Provider.Repair(ctx, instance)
}

// Probe tries each kind of read that a survey may need, so that a missing permission shows.
func (p *Provider) Probe(ctx context.Context) []fleet.Probe { return p.Provider.Probe(ctx) }
