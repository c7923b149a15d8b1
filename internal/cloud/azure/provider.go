package azure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

const providerName = cloud.Azure

// Scope says which sets are nodekeeper's.
type Scope struct {
	SetIDs          []string // or none: every set of the resource group
	ResourceGroupID string
	Claims          identity.Claims `json:"-"` // a replay brings its own
}

// Provider answers for the scale sets of one Scope. One survey runs at a time, though its reads may outlast it.
type Provider struct {
	api   API
	scope Scope

	rounds    cloud.Rounds
	discovery cloud.Source[[]Set]
	sources   map[string]*setSource // by id in lower case
	// models holds each set as it was last read, by the same key. With its prefix known,
	// a set whose listing is slow or failing casts no doubt on the nodes of other sets.
	models sync.Map
}

// New makes a provider.
func New(api API, scope Scope) *Provider {
	return &Provider{api: api, scope: scope, discovery: cloud.Source[[]Set]{Budget: cloud.NewBudget(30, 30, 10)}}
}

// Name is the provider's name in reports.
func (*Provider) Name() string { return providerName }

// Survey reads every set, and gives a finding for each node. The clock is the engine's.
func (p *Provider) Survey(ctx context.Context, nodes []fleet.Node, clock func() time.Time) fleet.Survey {
	return p.SurveyGroups(ctx, fleet.SurveyRequest{Nodes: nodes, Clock: clock, All: true})
}

// Departing lists the instances of one surveyed group that are on their way out.
func (p *Provider) Departing(ctx context.Context, group string) ([]fleet.Instance, error) {
	l := p.newListing(group)
	if !l.known {
		return nil, fmt.Errorf("scale set %q has not been surveyed", nameOf(group))
	}
	if err := l.listVMs(ctx, p.api); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(l.group().Instances, func(i fleet.Instance) bool { return !i.State.Departed() }), nil
}

// Delete deletes one VM, which lowers its set's capacity.
func (p *Provider) Delete(ctx context.Context, instance fleet.Instance) error {
	return p.write(ctx, "delete", instance, func() error { return p.api.Delete(ctx, instance.Ref) })
}

// Repair reimages one VM through its set. A plain VM's own call works only for ephemeral disks.
func (p *Provider) Repair(ctx context.Context, instance fleet.Instance) error {
	id := instance.Ref
	if strings.EqualFold(id, standaloneID(id, nameOf(id))) {
		id = memberID(instance.Group, nameOf(id))
	}
	return p.write(ctx, "reimage", instance, func() error { return p.api.Reimage(ctx, id) })
}

// write checks the VM's identity first, because Azure addresses it by a name that can be reused.
func (p *Provider) write(ctx context.Context, verb string, instance fleet.Instance, call func() error) error {
	vm, err := p.api.VM(ctx, instance.Ref)
	if err == nil && !strings.EqualFold(vm.VMID, instance.ID) {
		err = errors.New("another VM has taken its name")
	}
	if err != nil {
		return fmt.Errorf("check VM %q before its %s: %w: %w", instance.Name, verb, fleet.ErrRefused, err)
	}
	if err := call(); err != nil {
		return fmt.Errorf("%s VM %q: %w", verb, instance.Name, err)
	}
	return nil
}

// Probe tries each kind of read that a survey may need.
func (p *Provider) Probe(ctx context.Context) []fleet.Probe {
	var probes []fleet.Probe
	for _, l := range p.read(ctx, p.rounds.Begin(fleet.SurveyRequest{Clock: time.Now, All: true})).listings {
		probes = append(probes, fleet.Probe{Read: fmt.Sprintf("read scale set %s and list its VMs", l.name()), Err: l.group().Err})
		if len(l.vms) > 0 {
			_, err := p.api.VM(ctx, l.resourceID(&l.vms[0]))
			probes = append(probes, fleet.Probe{Read: "read one VM of " + l.name(), Err: err})
		}
		if l.Flexible || l.known && len(p.scope.Claims) > 0 {
			_, err := p.api.ResourceGroupVMs(ctx, resourceGroupOf(l.ID))
			probes = append(probes, fleet.Probe{Read: "list the VMs beside " + l.name(), Err: err})
		}
	}
	return probes
}
