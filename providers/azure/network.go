package azure

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// networkLife is how long a set's subnets and its VMs' addresses are remembered, unless a VM is new or has had an operation since.
// An idle swarm keeps them for longer, since nothing is proved by them until a node changes.
const networkLife = 10 * time.Minute

// networkRetry is the least time for which the network is left alone after a failure.
const networkRetry = 10 * time.Second

// network is where a set's VMs are. A role may lack the rights to read it, which costs only the proofs that need it.
type network struct {
	addresses map[string]vmAddresses // by vmId in lower case
	subnetIDs []string               // in lower case, and sorted
	subnets   []Subnet
	readAt    time.Time

	addressErr, subnetErr error // the cloud's refusals

	fault   error // any other failure, which may pass
	retryAt time.Time
}

type vmAddresses struct {
	list          []netip.Addr
	subnets       []string
	lastOperation time.Time
}

// readNetwork does not fail the listing, since a notice cannot wait for the network. It keeps the last addresses instead.
func (l *listing) readNetwork(ctx context.Context, last network, idle bool) {
	if l.listedAt.Before(last.retryAt) {
		l.network = last
		return
	}
	last.fault = nil
	if err := l.refreshNetwork(ctx, &last, idle); err != nil {
		l.network = last
		l.noteFault(fmt.Errorf("read the network of scale set %q: %w", l.name(), err))
	}
}

// noteFault keeps Microsoft.Network's Retry-After to itself, so that the VMs are still listed meanwhile.
func (l *listing) noteFault(err error) {
	wait := networkRetry
	if answer, answered := errors.AsType[*cloud.Error](err); answered {
		wait = max(wait, answer.RetryAfter)
	}
	l.fault, l.retryAt = errors.New(err.Error()), l.api.Now().Add(wait)
}

// refreshNetwork reads what the last reading lacks.
func (l *listing) refreshNetwork(ctx context.Context, last *network, idle bool) (err error) {
	recentEnough := idle || l.listedAt.Sub(last.readAt) < networkLife
	if recentEnough && last.addressErr == nil && last.subnetErr == nil {
		l.network = *last
	} else {
		l.readAt = l.listedAt
	}
	if slices.ContainsFunc(l.vms, l.lacksAddresses) {
		if l.addresses, err = l.readAddresses(ctx); cloud.IsDenied(err) {
			l.addressErr = err
		} else if err != nil {
			return err
		}
	}
	if ids := l.subnetsInUse(); !slices.Equal(ids, l.subnetIDs) {
		l.subnetIDs = ids
		if l.subnets, err = l.readSubnets(ctx, false); cloud.IsDenied(err) {
			l.subnetErr = err
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (l *listing) lacksAddresses(vm VM) bool {
	known := l.addresses[strings.ToLower(vm.VMID)]
	return len(known.list) == 0 || !known.lastOperation.Equal(vm.LastOperation)
}

// readInterfaces lists the interfaces of the set's VMs, and for a Flexible set all the others of their resource groups.
func (l *listing) readInterfaces(ctx context.Context) (interfaces []Interface, err error) {
	if !l.Flexible {
		return l.api.Interfaces(ctx, l.ID)
	}
	var resourceGroups []string
	for i := range l.vms {
		for _, id := range l.vms[i].Interfaces {
			if resourceGroup := resourceGroupOf(id); !containsFold(resourceGroups, resourceGroup) {
				resourceGroups = append(resourceGroups, resourceGroup)
			}
		}
	}
	for _, resourceGroup := range resourceGroups {
		some, err := l.api.Interfaces(ctx, resourceGroup)
		if err != nil {
			return nil, err
		}
		interfaces = append(interfaces, some...)
	}
	return interfaces, nil
}

func (l *listing) readAddresses(ctx context.Context) (map[string]vmAddresses, error) {
	interfaces, err := l.readInterfaces(ctx)
	byVM := make(map[string][]Interface, len(l.vms))
	for _, nic := range interfaces {
		byVM[strings.ToLower(nic.VM)] = append(byVM[strings.ToLower(nic.VM)], nic)
	}
	addresses := make(map[string]vmAddresses, len(l.vms))
	for i := range l.vms {
		vm := &l.vms[i]
		known := vmAddresses{lastOperation: vm.LastOperation}
		for _, nic := range byVM[strings.ToLower(l.resourceID(vm))] {
			known.list = append(known.list, nic.Addresses...)
			known.subnets = append(known.subnets, nic.Subnets...)
		}
		addresses[strings.ToLower(vm.VMID)] = known
	}
	return addresses, err
}

// subnetsInUse adds the VMs' subnets to the model's, since a VM can be attached to a set that has no model.
func (l *listing) subnetsInUse() []string {
	ids := slices.Clone(l.Subnets)
	for _, known := range l.addresses {
		for _, id := range known.subnets {
			if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	for i := range ids {
		ids[i] = strings.ToLower(ids[i])
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

// readSubnets reads the set's subnets, with one call for each virtual network.
func (l *listing) readSubnets(ctx context.Context, withAddresses bool) (subnets []Subnet, err error) {
	last := ""
	for _, id := range l.subnetIDs {
		networkID, _ := above(id, "/subnets/")
		if networkID == last {
			continue
		}
		last = networkID
		all, err := l.api.Subnets(ctx, networkID, withAddresses)
		if err != nil {
			return nil, err
		}
		subnets = append(subnets, slices.DeleteFunc(all, func(subnet Subnet) bool { return !containsFold(l.subnetIDs, subnet.ID) })...)
	}
	return subnets, nil
}
