package azure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// perVMPoll keeps a poll to half of the 5,000 VMs in three minutes that Azure has been seen to allow a subscription.
const perVMPoll = 3 * time.Minute / 2500

// listing is one reading of one set. The zero value has no set.
type listing struct {
	Set
	network
	api      API
	missing  error // the set was not found
	vms      []VM
	listedAt time.Time       // on Azure's clock
	since    time.Time       // as in cloud.ListOptions
	deleted  map[string]bool // the ids that a direct read, for this listing or an earlier one, did not find
}

// list reads a set and its VMs. A set that is not found is missing if it was expected, and otherwise has only just been deleted.
func (p *Provider) list(ctx context.Context, id string, expected bool, options cloud.ListOptions) (*listing, error) {
	set, err := p.readSet(ctx, id, options)
	switch {
	case isNotFound(err) && expected:
		missing := fmt.Errorf("scale set %q was not found in %s; check its name, resource group and subscription", nameOf(id), resourceGroupOf(id))
		return &listing{Set: Set{ID: id}, api: p.api, missing: missing}, nil
	case isNotFound(err):
		return &listing{}, nil
	case err != nil:
		return nil, fmt.Errorf("read scale set %q: %w", nameOf(id), err)
	}
	l := &listing{Set: set, api: p.api, since: options.Since}
	if l.vms, err = p.api.SetVMs(ctx, set); err != nil {
		return nil, fmt.Errorf("list VMs of scale set %q: %w", l.name(), err)
	}
	l.listedAt = p.api.Now()

	p.mu.Lock()
	last := cmp.Or(p.last[strings.ToLower(id)], &listing{})
	p.mu.Unlock()
	if !last.since.Equal(l.since) {
		last = &listing{}
	}
	l.deleted = last.deleted
	l.readNetwork(ctx, last.network, options.Idle)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last[strings.ToLower(id)] = l
	return l, nil
}

func isNotFound(err error) bool {
	code := cloud.Code(err)
	return code == "NotFound" || code == "ResourceNotFound"
}

func (l *listing) name() string { return nameOf(l.ID) }

// Survey gives the set.
func (l *listing) Survey() fleet.Survey {
	if l.ID == "" {
		return fleet.Survey{}
	}
	group := unreadGroup(l.ID)
	if l.missing != nil {
		group.Missing = true
		group.Err = l.missing
		return fleet.Survey{Groups: []fleet.Group{group}}
	}
	group.Desired = l.Capacity
	group.Overprovisions = l.Overprovision && !l.Flexible
	group.Labels = cloud.LabelsOf(l.Tags)
	group.Upgrades = l.Upgrades
	group.Spot = l.Spot
	group.Hostnames = hostnamesOf(&l.Set)
	group.UsualClaim = usualClaimOf(&l.Set)
	if l.TerminateNotice {
		group.GivesNotice = true
		group.MinPoll = max(time.Duration(len(l.vms))*perVMPoll, time.Second)
	}
	for _, subnet := range l.subnets {
		group.Subnets = append(group.Subnets, subnet.Ranges...)
	}
	if err := cmp.Or(l.addressErr, l.subnetErr); err != nil {
		group.NetworkErr = fmt.Errorf("the network of %s cannot be read: %w", l.name(), err)
		group.Warning = group.NetworkErr.Error()
	}
	if l.fault != nil { // its adopted, live nodes are still drained, and nothing is removed
		group.Err, group.RetryIn = l.fault, l.retryAt.Sub(l.listedAt)
	}
	group.Instances = make([]fleet.Instance, len(l.vms))
	for i := range l.vms {
		group.Instances[i] = l.instance(&l.vms[i], l.resourceID(&l.vms[i]))
	}
	return fleet.Survey{Groups: []fleet.Group{group}}
}

// instanceID gives a Uniform VM's number, which Azure may leave to its name.
func (l *listing) instanceID(vm *VM) string {
	if vm.InstanceID != "" {
		return vm.InstanceID
	}
	if number, numbered := instanceOfVMName(l.name(), vm.Name); numbered {
		return number
	}
	return ""
}

func (l *listing) resourceID(vm *VM) string {
	if number := l.instanceID(vm); number != "" && !l.Flexible {
		return memberID(l.ID, number)
	}
	return standaloneID(l.ID, cmp.Or(vm.Name, vm.VMID))
}

// instance puts a VM, which need not be the set's, in the shared words.
func (l *listing) instance(vm *VM, resourceID string) fleet.Instance {
	provisioning := strings.ToLower(vm.Provisioning)
	instance := fleet.Instance{
		ID:          strings.ToLower(cmp.Or(vm.VMID, resourceID)),
		Name:        cmp.Or(vm.Name, l.name()+"_"+nameOf(resourceID)),
		Ref:         resourceID,
		State:       stateOf(vm),
		Created:     vm.Created,
		Started:     cmp.Or(vm.LastOperation, vm.Created),
		Size:        vm.Size,
		Spot:        vm.Spot,
		Reserve:     vm.Standby,
		Pooled:      vm.Standby,
		Protected:   vm.Protected,
		Failed:      provisioning == "failed",
		Provisioned: vm.VMID != "" && (provisioning == "succeeded" || provisioning == "failed"),
		DeleteWaits: l.TerminateNotice && provisioning == "deleting",
	}
	instance.Addresses = l.addresses[instance.ID].list
	if provisioning == "creating" || provisioning == "updating" || instance.State == fleet.Starting {
		instance.MayBootUntil = l.api.Now()
	}
	if vm.Zone != "" && l.Location != "" {
		instance.Zone = l.Location + "-" + vm.Zone
	}
	names := []string{instance.Name, vm.ComputerName, vm.GuestName}
	parent, _ := above(resourceID, "/virtualMachines/")
	if strings.EqualFold(parent, l.ID) {
		instance.Size = cmp.Or(vm.Size, l.Size)
		instance.Spot = l.Spot
		if number, err := strconv.ParseUint(nameOf(resourceID), 10, 64); err == nil && l.Prefix != "" {
			names = append(names, ComputerName(l.Prefix, number))
		}
	}
	if l.missing == nil && (strings.EqualFold(parent, l.ID) || strings.EqualFold(vm.SetID, l.ID)) {
		instance.Group = unique.Make(strings.ToLower(l.ID)).Value() // all members share one copy
	}
	instance.Hostnames = fleet.ShortNames(names...)
	return instance
}

func stateOf(vm *VM) fleet.MachineState {
	if strings.EqualFold(vm.Provisioning, "Deleting") {
		return fleet.Terminating
	}
	switch strings.ToLower(vm.Power) {
	case "running":
		return fleet.Running
	case "starting":
		return fleet.Starting
	case "stopping", "stopped", "deallocating", "deallocated", "hibernated":
		return fleet.Stopped
	default:
		return fleet.Present
	}
}

// isComplete reports whether the listing has every VM. One can be short with no error,
// so it must add up to the capacity of a set at rest. VMs of a standby pool are listed too, and do not count.
func (l *listing) isComplete() bool {
	staying := 0
	for i := range l.vms {
		if stateOf(&l.vms[i]) != fleet.Terminating && !l.vms[i].Standby {
			staying++
		}
	}
	nameless := slices.ContainsFunc(l.vms, func(vm VM) bool { return vm.VMID == "" })
	return l.Succeeded && !nameless && staying == l.Capacity
}
