package azure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

const (
	providerName  = cloud.Azure
	parallelReads = 8
)

// Scope says which sets are nodekeeper's.
type Scope struct {
	SetIDs          []string // or none: every set of the resource group
	ResourceGroupID string
	Claims          identity.Claims
}

// Provider answers for the scale sets of one Scope. One survey runs at a time.
type Provider struct {
	api     API
	scope   Scope
	backoff cloud.Backoff

	sets   map[string]Set         // as last read, by id in lower case
	absent map[question]time.Time // "not found" stays true, so each VM is asked for once
}

// New makes a provider.
func New(api API, scope Scope) *Provider {
	return &Provider{api: api, scope: scope}
}

// Name is the provider's name in reports.
func (*Provider) Name() string { return providerName }

// Survey reads the sets, and gives a finding for each node. The clock is the engine's.
func (p *Provider) Survey(ctx context.Context, nodes []fleet.Node, clock func() time.Time) fleet.Survey {
	s := &survey{provider: p, nodes: nodes, now: clock(), stillAbsent: map[question]time.Time{}}
	s.listings, s.undiscovered = p.choose(ctx, nodes)
	p.each(s.listings, func(l *listing) error {
		err := l.read(ctx, p.api)
		l.readAt = clock()
		return err
	})
	s.skew = clock().Sub(p.api.Now())
	s.readDirectly(ctx)

	result := fleet.Survey{Findings: s.match()}
	p.sets, p.absent = map[string]Set{}, s.stillAbsent
	for _, l := range s.listings {
		group := l.group(s.skew)
		group.RetryIn = p.backoff.Remaining(l.key, directKey(l))
		result.Groups = append(result.Groups, group)
		p.sets[l.key] = l.Set
	}
	return result
}

// each works on the readable sets in parallel. A failure is that set's alone.
func (p *Provider) each(listings []*listing, work func(*listing) error) {
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for _, l := range listings {
		if l.err == nil {
			reads.Go(func() error {
				l.err = p.backoff.Do(l.key, func() error { return work(l) })
				return nil
			})
		}
	}
	_ = reads.Wait() // each error is kept in its listing
}

// choose names the sets to read. If discovery fails, undiscovered stands for all of them.
func (p *Provider) choose(ctx context.Context, nodes []fleet.Node) (listings []*listing, undiscovered *listing) {
	add := func(id string) *listing {
		if at := slices.IndexFunc(listings, func(l *listing) bool { return strings.EqualFold(l.ID, id) }); at >= 0 {
			return listings[at]
		}
		listings = append(listings, newListing(id))
		return listings[len(listings)-1]
	}
	for _, id := range p.scope.SetIDs {
		add(id).named = true
	}
	if len(listings) > 0 {
		return listings, nil
	}

	all := newListing(SetID(p.scope.ResourceGroupID, "*"))
	all.err = p.backoff.Do(all.key, func() error {
		sets, err := p.api.Sets(ctx, p.scope.ResourceGroupID)
		if err != nil {
			return fmt.Errorf("list scale sets of resource group %q: %w", nameOf(p.scope.ResourceGroupID), err)
		}
		for _, set := range sets {
			l := add(set.ID)
			l.Set, l.known = set, true
		}
		return nil
	})
	if all.err != nil {
		return []*listing{all}, all
	}
	// The list of sets can be short too, so a set that nodes were adopted from is asked for by name.
	for i := range nodes {
		if group := nodes[i].Labels[fleet.LabelGroup]; nodes[i].Adopted() && p.discovers(group) {
			add(group)
		}
	}
	if len(listings) == 0 {
		all.err = fmt.Errorf("resource group %q shows no scale set; check its name, and that the role may read scale sets", nameOf(p.scope.ResourceGroupID))
		return []*listing{all}, all
	}
	return listings, nil
}

func (p *Provider) discovers(setID string) bool {
	return len(p.scope.SetIDs) == 0 && strings.EqualFold(resourceGroupOf(setID), p.scope.ResourceGroupID) && IsSetID(setID)
}

// Departing lists the instances of one surveyed group that are on their way out. It is cheaper than a survey.
func (p *Provider) Departing(ctx context.Context, group string) ([]fleet.Instance, error) {
	l := newListing(group)
	l.Set, l.known = p.sets[group]
	if !l.known {
		return nil, fmt.Errorf("scale set %q has not been surveyed", nameOf(group))
	}
	if err := p.backoff.Do(l.key, func() error { return l.read(ctx, p.api) }); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(l.group(0).Instances, func(i fleet.Instance) bool { return !i.State.Departed() }), nil
}

// Delete deletes one VM, which lowers its set's capacity.
func (p *Provider) Delete(ctx context.Context, instance fleet.Instance) error {
	return p.write(ctx, "delete", instance, p.api.Delete)
}

// Repair reimages one VM.
func (p *Provider) Repair(ctx context.Context, instance fleet.Instance) error {
	return p.write(ctx, "reimage", instance, p.api.Reimage)
}

// write checks the VM's identity first, because Azure addresses it by a name that can be reused.
func (p *Provider) write(ctx context.Context, verb string, instance fleet.Instance, call func(context.Context, string) error) error {
	vm, err := p.api.VM(ctx, instance.Ref)
	if err == nil && !strings.EqualFold(vm.VMID, instance.ID) {
		err = errors.New("another VM has taken its name")
	}
	if err != nil {
		return fmt.Errorf("check VM %q before its %s: %w: %w", instance.Name, verb, fleet.ErrRefused, err)
	}
	if err := call(ctx, instance.Ref); err != nil {
		return fmt.Errorf("%s VM %q: %w", verb, instance.Name, err)
	}
	return nil
}

// Probe tries each kind of read that a survey may need.
func (p *Provider) Probe(ctx context.Context) []fleet.Probe {
	listings, _ := p.choose(ctx, nil)
	p.each(listings, func(l *listing) error { return l.read(ctx, p.api) })
	var probes []fleet.Probe
	for _, l := range listings {
		probes = append(probes, fleet.Probe{Read: fmt.Sprintf("read scale set %s and list its VMs", l.name()), Err: l.group(0).Err})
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
