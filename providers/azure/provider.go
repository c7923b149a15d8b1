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
)

// Name is the provider's name in reports.
const Name = "azure"

// Scope says which sets are nodekeeper's.
type Scope struct {
	SetIDs          []string // or none: every set of the resource group
	ResourceGroupID string
}

// Provider lists the scale sets of one Scope, each on its own.
type Provider struct {
	api   API
	scope Scope

	mu         sync.Mutex
	discovered discovery
	last       map[string]*listing // by set id in lower case; it only saves calls
}

// New makes a provider on an API.
func New(api API, scope Scope) *Provider {
	return &Provider{api: api, scope: scope, last: map[string]*listing{}}
}

// Name is the provider's name in reports.
func (*Provider) Name() string { return Name }

// Now is the time on Azure's clock.
func (p *Provider) Now() time.Time { return p.api.Now() }

// listingBudget follows Azure's limit of 30 listings of a set at once, and 10 a minute after that. A fifth is left for other clients.
func listingBudget() *cloud.Budget { return cloud.NewBudget(24, 8, 8) }

// Parts gives each set. With none named, the list of the resource group's sets is a part too.
func (p *Provider) Parts(adoptedFrom []string) (parts []cloud.Part) {
	expected, ids := p.scope.SetIDs, p.scope.SetIDs
	if len(ids) == 0 {
		// The list of sets can be short too, so a set that nodes were adopted from is asked for by name.
		expected = slices.DeleteFunc(slices.Clone(adoptedFrom), func(id string) bool {
			return !IsSetID(id) || !strings.EqualFold(resourceGroupOf(id), p.scope.ResourceGroupID)
		})
		p.mu.Lock()
		ids = slices.Concat(p.discovered.ids(), expected)
		p.mu.Unlock()
		parts = append(parts, partOf(SetID(p.scope.ResourceGroupID, "*"), func(ctx context.Context, options cloud.ListOptions) (cloud.Listing, error) {
			return p.discover(ctx, len(expected) > 0, options.Round)
		}))
		parts[0].FindsOthers = true
		parts[0].Budget = func() *cloud.Budget { return cloud.NewBudget(30, 30, 10) }
	}
	for _, id := range ids {
		if !slices.ContainsFunc(parts, func(part cloud.Part) bool { return strings.EqualFold(part.ID, id) }) {
			parts = append(parts, partOf(id, func(ctx context.Context, options cloud.ListOptions) (cloud.Listing, error) {
				return p.list(ctx, id, containsFold(expected, id), options)
			}))
		}
	}
	return parts
}

func partOf(setID string, list func(context.Context, cloud.ListOptions) (cloud.Listing, error)) cloud.Part {
	return cloud.Part{ID: strings.ToLower(setID), Groups: []fleet.Group{unreadGroup(setID)}, Budget: listingBudget, List: list}
}

func unreadGroup(setID string) fleet.Group {
	return fleet.Group{ID: strings.ToLower(setID), Name: nameOf(setID), Provider: Name, NameIgnoresCase: true, Desired: fleet.SizeUnstated}
}

func containsFold(ids []string, id string) bool {
	return slices.ContainsFunc(ids, func(other string) bool { return strings.EqualFold(other, id) })
}

// Delete deletes one VM, which lowers its set's capacity.
func (p *Provider) Delete(ctx context.Context, instance fleet.Instance) error {
	if err := p.checkUnprotected(ctx, instance); err != nil {
		return fmt.Errorf("check VM %q before its delete: %w: %w", instance.Name, fleet.ErrRefused, err)
	}
	return p.write(ctx, "delete", instance, func() error { return p.api.Delete(ctx, instance.Ref) })
}

// checkUnprotected reads a Flexible set's VM as a member, since only that shows its protection. A Uniform set's listing has it.
func (p *Provider) checkUnprotected(ctx context.Context, instance fleet.Instance) error {
	id := asMember(instance)
	if id == instance.Ref {
		return nil
	}
	member, err := p.api.VM(ctx, id)
	if isNotFound(err) || cloud.Code(err) == "InvalidParameter" {
		return nil // this set does not show its VMs as members, so no protection can be read
	}
	if err == nil && member.Protected {
		return errors.New("it is protected from scale-in; take that protection off first")
	}
	return err
}

func asMember(instance fleet.Instance) string {
	if id := instance.Ref; strings.EqualFold(id, standaloneID(id, nameOf(id))) {
		return memberID(instance.Group, nameOf(id))
	}
	return instance.Ref
}

// Repair reimages one VM through its set. A plain VM's own call works only for ephemeral disks.
func (p *Provider) Repair(ctx context.Context, instance fleet.Instance) error {
	return p.write(ctx, "reimage", instance, func() error { return p.api.Reimage(ctx, asMember(instance)) })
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

// Probe tries, for each set that has been listed, the reads that only a Down node calls for.
func (p *Provider) Probe(ctx context.Context) (probes []fleet.Probe) {
	for _, part := range p.Parts(nil) {
		p.mu.Lock()
		l := p.last[part.ID]
		p.mu.Unlock()
		if l == nil {
			continue
		}
		if len(l.vms) > 0 {
			_, err := p.api.VM(ctx, l.resourceID(&l.vms[0]))
			probes = append(probes, fleet.Probe{Read: "read one VM of " + l.name(), Err: err})
		}
		if len(l.subnets) > 0 && len(l.subnets[0].Ranges) > 0 {
			network, _ := above(l.subnets[0].ID, "/subnets/")
			_, err := p.api.AddressIsFree(ctx, network, l.subnets[0].Ranges[0].Addr())
			probes = append(probes, fleet.Probe{Read: "check an address in the network of " + l.name(), Err: err})
		}
	}
	return probes
}

// Inventory lists every set of the resource groups that the named sets are in. With none named, it has nothing to add.
func (p *Provider) Inventory(ctx context.Context) (*cloud.Inventory, error) {
	inventory := &cloud.Inventory{}
	var resourceGroups []string
	for _, id := range p.scope.SetIDs {
		resourceGroup := resourceGroupOf(id)
		if containsFold(resourceGroups, resourceGroup) {
			continue
		}
		resourceGroups = append(resourceGroups, resourceGroup)
		sets, err := p.api.Sets(ctx, resourceGroup)
		if err != nil {
			return nil, fmt.Errorf("list scale sets of resource group %q: %w", nameOf(resourceGroup), err)
		}
		for i := range sets {
			group := fleet.Group{ID: strings.ToLower(sets[i].ID), Name: sets[i].ID, Hostnames: hostnamesOf(&sets[i]), UsualClaim: usualClaimOf(&sets[i])}
			if strings.EqualFold(resourceGroup, p.scope.ResourceGroupID) { // its bare name is enough to configure it
				group.Name = nameOf(sets[i].ID)
			}
			inventory.Groups = append(inventory.Groups, group)
		}
	}
	inventory.Title = "scale sets in " + strings.Join(resourceGroups, " and ")
	return inventory, nil
}
