package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// listing is one reading of one set. It does not change once the read has ended.
type listing struct {
	Set
	key      string // the id in lower case
	known    bool   // the set itself has been read, so its prefix and mode are known
	missing  bool
	expected bool // the settings name it, or it is missing and has a live node
	err      error
	status   cloud.Status

	began, listedAt time.Time     // on the engine's clock
	clockStepped    time.Time     // when that clock last jumped forward
	skew            time.Duration // from Azure's clock to the engine's
	downVMsReread   bool          // after a slow listing, the VMs of the Down nodes were read once more

	vms     []VM
	listed  map[string]int         // by the VM's resource id in lower case: its place in vms
	answers map[string]string      // likewise, for each direct read: its "not found" code, or ""
	absent  map[question]time.Time // when a direct read, for this reading or an earlier one, found no such VM
	settled bool                   // the listing is provably complete

	neighbours []VM // the resource group's VMs, read only for a claimed node

	addresses  map[string]knownAddresses // by instance id; nil unless they were asked for
	addressErr error
}

func (p *Provider) newListing(id string) *listing {
	l := &listing{
		Set: Set{ID: id, Capacity: fleet.SizeUnstated}, key: strings.ToLower(id),
		listed: map[string]int{}, answers: map[string]string{}, absent: map[question]time.Time{},
	}
	if model, known := p.models.Load(l.key); known {
		l.Set, l.known = model.(Set)
	}
	return l
}

func (l *listing) name() string { return nameOf(l.ID) }

func (l *listing) listVMs(ctx context.Context, api API) error {
	vms, err := api.SetVMs(ctx, l.Set)
	if err != nil {
		return fmt.Errorf("list VMs of scale set %q: %w", l.name(), err)
	}
	for _, vm := range vms {
		l.put(l.resourceID(&vm), vm)
	}
	l.settled = l.countsUp()
	return nil
}

func isNotFound(code string) bool { return code == "NotFound" || code == "ResourceNotFound" }

func (l *listing) put(id string, vm VM) {
	id = strings.ToLower(id)
	if at, seen := l.listed[id]; seen {
		l.vms[at] = vm
		return
	}
	l.listed[id] = len(l.vms)
	l.vms = append(l.vms, vm)
}

func (l *listing) vm(id string) *VM {
	if at, seen := l.listed[strings.ToLower(id)]; seen {
		return &l.vms[at]
	}
	return nil
}

// countsUp reports whether the listing is complete. A listing can be short with no error,
// so only one that adds up to the capacity of a set at rest shows that a VM is not there.
func (l *listing) countsUp() bool {
	nameless := slices.ContainsFunc(l.vms, func(vm VM) bool { return vm.VMID == "" || vm.Name == "" && vm.InstanceID == "" })
	return l.Succeeded && !nameless && l.staying() == l.Capacity
}

// staying counts the VMs that make up the capacity. Those of a standby pool are listed too, and do not.
func (l *listing) staying() int {
	count := 0
	for i := range l.vms {
		if !deleting(&l.vms[i]) && !l.vms[i].Standby {
			count++
		}
	}
	return count
}

func deleting(vm *VM) bool { return strings.EqualFold(vm.Provisioning, "Deleting") }

func (l *listing) instanceID(vm *VM) string {
	if vm.InstanceID != "" || l.Flexible || !l.known {
		return vm.InstanceID
	}
	if number, ok := instanceOfVMName(l.name(), vm.Name); ok {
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

// instance puts a VM in the shared words, on the engine's clock.
func (l *listing) instance(vm *VM) fleet.Instance {
	ref, skew := l.resourceID(vm), l.skew
	provisioning := strings.ToLower(vm.Provisioning)
	instance := fleet.Instance{
		ID:          strings.ToLower(cmp.Or(vm.VMID, ref)),
		Name:        cmp.Or(vm.Name, l.name()+"_"+vm.InstanceID),
		Ref:         ref,
		State:       stateOf(vm),
		Created:     cloud.Shift(vm.Created, skew),
		Started:     cloud.Shift(cmp.Or(vm.LastOperation, vm.Created), skew),
		Reserve:     vm.Standby,
		Pooled:      vm.Standby,
		Failed:      provisioning == "failed",
		Provisioned: vm.VMID != "" && (provisioning == "succeeded" || provisioning == "failed"),
	}
	instance.Size, instance.Spot = vm.Size, vm.Spot
	if !l.Flexible {
		instance.Size, instance.Spot = cmp.Or(vm.Size, l.Size), l.Spot
	}
	if vm.Zone != "" && l.Location != "" {
		instance.Zone = l.Location + "-" + vm.Zone
	}
	instance.DeleteWaits = l.TerminateNotice && deleting(vm)
	if provisioning == "creating" || provisioning == "updating" || instance.State == fleet.Starting {
		instance.Started = l.listedAt
	}
	if instance.State == fleet.Stopped && provisioning == "succeeded" {
		instance.Stopped = cloud.Shift(vm.LastOperation, skew)
	}
	uniformMember := !l.Flexible && l.instanceID(vm) != ""
	if l.known && (uniformMember || strings.EqualFold(vm.SetID, l.ID)) {
		instance.Group = l.key
	}
	return instance
}

func stateOf(vm *VM) fleet.MachineState {
	if deleting(vm) {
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

// hostnames lists every name that the VM's node could bear.
func (l *listing) hostnames(vm *VM) []string {
	names := []string{vm.Name, vm.ComputerName, vm.GuestName}
	if number, err := strconv.ParseUint(l.instanceID(vm), 10, 64); err == nil && !l.Flexible {
		names = append(names, l.name()+"_"+l.instanceID(vm))
		if l.Prefix != "" {
			names = append(names, ComputerName(l.Prefix, number))
		}
	}
	return names
}

// perVMPoll keeps a poll to half of the 5,000 VMs in three minutes that Azure has been seen to allow a subscription.
const perVMPoll = 3 * time.Minute / 2500

func (l *listing) minPoll() time.Duration { return time.Duration(len(l.vms)) * perVMPoll }

func (l *listing) group() fleet.Group {
	group := fleet.Group{
		ID: l.key, Name: l.name(), Provider: providerName, Desired: l.Capacity,
		Overprovisions: l.Overprovision && !l.Flexible, GivesNotice: l.TerminateNotice, MinPoll: l.minPoll(),
		Err: l.err, NameIgnoresCase: true, Labels: cloud.LabelsOf(l.Tags), Upgrades: l.Upgrades,
	}
	if l.addressErr != nil {
		group.Warning = l.addressErr.Error()
	}
	if l.status.Describe(&group); l.downVMsReread {
		group.DownRereadAt = l.listedAt
	}
	if l.err != nil {
		return group
	}
	if l.missing {
		group.Missing = true
		group.Err = errors.New("scale set " + strconv.Quote(l.name()) + " was not found in " + resourceGroupOf(l.ID) +
			"; check its name, resource group and subscription")
		return group
	}
	group.Instances = make([]fleet.Instance, 0, len(l.vms))
	for i := range l.vms {
		if instance := l.instance(&l.vms[i]); instance.Group == l.key {
			group.Instances = append(group.Instances, instance)
		}
	}
	return group
}
