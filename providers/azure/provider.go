package azure

import (
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	rules "github.com/nodekeeper/nodekeeper/internal/cloud/azure"
)

// Provider is a reconcile.Provider. One survey runs at a time.
type Provider struct {
	// Provider is the provider itself.
	//
	// Deprecated: call the methods directly.
	Provider *Provider

	rules *rules.Provider
}

func newProvider(api rules.API, scope rules.Scope) *Provider {
	p := &Provider{rules: rules.New(api, scope)}
	p.Provider = p
	return p
}

// Name is "azure", as reports and metrics give it.
func (p *Provider) Name() string { return p.rules.Name() }

// Survey reads every scale set, and says what it finds of each node's machine. Its times are on the clock, which is the engine's.
// What cannot be read is an error of that set alone.
func (p *Provider) Survey(ctx context.Context, nodes []fleet.Node, clock func() time.Time) fleet.Survey {
	return p.rules.Survey(ctx, nodes, clock)
}

// Departing lists the VMs of one surveyed group that are on their way out.
func (p *Provider) Departing(ctx context.Context, group string) ([]fleet.Instance, error) {
	return p.rules.Departing(ctx, group)
}

// Delete deletes one VM, which lowers its set's capacity. It refuses if another VM has taken the name.
func (p *Provider) Delete(ctx context.Context, instance fleet.Instance) error {
	return p.rules.Delete(ctx, instance)
}

// Repair reimages one VM. It refuses if another VM has taken the name.
func (p *Provider) Repair(ctx context.Context, instance fleet.Instance) error {
	return p.rules.Repair(ctx, instance)
}

// Probe tries each kind of read that a survey may need, so that a missing permission shows.
func (p *Provider) Probe(ctx context.Context) []fleet.Probe { return p.rules.Probe(ctx) }
