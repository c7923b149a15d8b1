package azure

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// mostIdentified bounds the calls that are spent on finding out which VM has an address.
const mostIdentified = 64

// Holders reads the subnets' own lists of addresses. Where Azure leaves a list out, it checks each address.
func (l *listing) Holders(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]fleet.Holder, error) {
	if err := cmp.Or(l.addressErr, l.fault); err != nil { // a VM of the set itself would pass for an outsider
		return cloud.CannotTell(addresses, err), nil
	}
	holders, err := l.readHolders(ctx, addresses)
	if cloud.IsDenied(err) {
		return cloud.CannotTell(addresses, err), nil
	}
	if err != nil {
		l.noteFault(fmt.Errorf("find out what has some addresses in the network of %q: %w", l.name(), err))
		return nil, l.fault
	}
	return holders, nil
}

func (l *listing) readHolders(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]fleet.Holder, error) {
	subnets, err := l.readSubnets(ctx, true)
	if err != nil {
		return nil, err
	}
	holders := make(map[netip.Addr]fleet.Holder, len(addresses))
	for _, subnet := range subnets {
		inside := slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool { return !subnet.contains(address) })
		found, err := l.holdersIn(ctx, &subnet, inside)
		if err != nil {
			return nil, err
		}
		for i, address := range inside {
			// Two of the set's networks may use one range, and an address is free only if it is in both.
			if earlier, seen := holders[address]; !seen || earlier.Kind == fleet.HeldByNothing {
				holders[address] = found[i]
			}
		}
	}
	return holders, nil
}

func (s *Subnet) contains(address netip.Addr) bool {
	return slices.ContainsFunc(s.Ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}

// listsAllAddresses trusts a subnet's list only if it has each of the set's own VMs there, of which there is at least one.
func (l *listing) listsAllAddresses(subnet *Subnet) bool {
	checked := 0
	for i := range l.vms {
		for _, address := range l.addresses[strings.ToLower(l.vms[i].VMID)].list {
			if !subnet.contains(address) || stateOf(&l.vms[i]) == fleet.Terminating {
				continue
			}
			if subnet.InUse[address] == "" {
				return false
			}
			checked++
		}
	}
	return checked > 0
}

// holdersIn checks each address that the subnet's list lacks, unless that list is whole.
// That such a check counts a Uniform set's VMs is not documented, so their interfaces are listed too.
func (l *listing) holdersIn(ctx context.Context, subnet *Subnet, addresses []netip.Addr) ([]fleet.Holder, error) {
	listIsWhole, vmAt := l.listsAllAddresses(subnet), map[netip.Addr]string{}
	if !listIsWhole && len(addresses) > 0 {
		interfaces, err := l.readInterfaces(ctx)
		if err != nil {
			return nil, err
		}
		for _, nic := range interfaces {
			for _, address := range nic.Addresses {
				vmAt[address] = nic.VM
			}
		}
	}
	mayIdentify := map[netip.Addr]bool{}
	for _, address := range addresses {
		if taken := subnet.InUse[address]+vmAt[address] != ""; taken && len(mayIdentify) < mostIdentified {
			mayIdentify[address] = true
		}
	}
	networkID, _ := above(subnet.ID, "/subnets/")
	holders := make([]fleet.Holder, len(addresses))
	return holders, inParallel(ctx, len(addresses), func(ctx context.Context, i int) (err error) {
		address, free := addresses[i], false
		holders[i] = unidentified("a VM or a service")
		switch {
		case mayIdentify[address] && vmAt[address] != "":
			holders[i] = l.identifyVM(ctx, vmAt[address], address)
		case mayIdentify[address]:
			holders[i] = l.identify(ctx, subnet.InUse[address], address)
		case subnet.InUse[address]+vmAt[address] != "":
		case listIsWhole:
			free = true
		default:
			free, err = l.api.AddressIsFree(ctx, networkID, address)
		}
		if free {
			holders[i] = fleet.Holder{Kind: fleet.HeldByNothing}
		}
		return err
	})
}

// unidentified is a holder that may be a VM of any age.
func unidentified(name string) fleet.Holder {
	return fleet.Holder{Kind: fleet.HeldByMachine, Machine: fleet.Instance{Name: name, State: fleet.Present}}
}

// identify follows an IP configuration to its VM. That is often in a resource group that the role cannot read.
func (l *listing) identify(ctx context.Context, configurationID string, address netip.Addr) fleet.Holder {
	vmID, isInterface := above(configurationID, "/networkInterfaces/")
	if !isInterface {
		return fleet.Holder{Kind: fleet.HeldByOther, Detail: "a load balancer or a gateway"}
	}
	if _, inSet := above(vmID, setsPath); !inSet {
		interfaceID, _ := above(configurationID, "/ipConfigurations/")
		nic, err := l.api.Interface(ctx, interfaceID)
		if err != nil {
			return unidentified("the interface " + nameOf(interfaceID))
		}
		if nic.VM == "" {
			return fleet.Holder{Kind: fleet.HeldByOther, Detail: "the interface " + nameOf(interfaceID) + ", which is attached to no VM,"}
		}
		vmID = nic.VM
	}
	return l.identifyVM(ctx, vmID, address)
}

func (l *listing) identifyVM(ctx context.Context, vmID string, address netip.Addr) fleet.Holder {
	vm, err := l.api.VM(ctx, vmID)
	if err != nil || vm.VMID == "" {
		return unidentified("the VM " + nameOf(vmID))
	}
	machine := l.instance(&vm, vmID)
	machine.Addresses = []netip.Addr{address}
	return fleet.Holder{Kind: fleet.HeldByMachine, Machine: machine}
}
