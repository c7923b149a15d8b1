package sim

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"github.com/nodekeeper/nodekeeper/providers/azure"
)

func networkPrefix() string { return ResourceGroupID() + "/providers/Microsoft.Network/" }

func interfacePrefix() string { return networkPrefix() + "networkInterfaces/" }

func azureSubnetID(number byte) string {
	return fmt.Sprint(networkPrefix(), "virtualNetworks/swarm/subnets/net-", number)
}

// azureIDs gives the resource ids of a VM and of its interface.
func azureIDs(m *Machine) (vm, nic string) {
	if m.Group.Kind == Uniform {
		vm = m.Group.SetID() + "/virtualMachines/" + strconv.Itoa(m.Number)
		return vm, vm + "/networkInterfaces/nic"
	}
	return ResourceGroupID() + "/providers/Microsoft.Compute/virtualMachines/" + m.Name, interfacePrefix() + m.Name
}

func describeInterface(m *Machine) azure.Interface {
	vm, _ := azureIDs(m)
	return azure.Interface{VM: vm, Addresses: []netip.Addr{m.Addr}, Subnets: []string{azureSubnetID(m.Group.Subnet)}}
}

// onNetwork does not lag: it shows the interface of a VM that is not listed yet.
func (a azureAPI) onNetwork(ctx context.Context, name, id string, work func(w *World) error) error {
	return a.call(ctx, name, id, false, func(w *World) error {
		if w.NetworkDenied {
			return Refusal(http.StatusForbidden, "AuthorizationFailed")
		}
		return work(w)
	})
}

func (a azureAPI) Interfaces(ctx context.Context, ownerID string) (interfaces []azure.Interface, err error) {
	err = a.onNetwork(ctx, "Interfaces", ownerID, func(w *World) error {
		wanted := func(m *Machine) bool { return m.Group.Kind == Flexible }
		if azure.IsSetID(ownerID) {
			g, err := w.scaleSet(ownerID, "ParentResourceNotFound")
			if err != nil {
				return err
			}
			wanted = func(m *Machine) bool { return m.member(g) }
		}
		for _, m := range w.Machines {
			if wanted(m) {
				interfaces = append(interfaces, describeInterface(m))
			}
		}
		return nil
	})
	return interfaces, err
}

func (a azureAPI) Interface(ctx context.Context, id string) (nic azure.Interface, err error) {
	err = a.onNetwork(ctx, "Interface", id, func(w *World) error {
		at := slices.IndexFunc(w.Machines, func(m *Machine) bool { return interfacePrefix()+m.Name == id })
		if at < 0 {
			return Refusal(http.StatusNotFound, "NotFound")
		}
		nic = describeInterface(w.Machines[at])
		return nil
	})
	return nic, err
}

// addressesInUse gives the id of the IP configuration that has each address of a group's subnet.
func (w *World) addressesInUse(g *Group) map[netip.Addr]string {
	inUse := map[netip.Addr]string{}
	for _, m := range w.Machines {
		if m.Group.Kind != AutoScaling && m.Group.Subnet == g.Subnet {
			_, nic := azureIDs(m)
			inUse[m.Addr] = nic + "/ipConfigurations/first"
		}
	}
	for _, m := range w.Foreign {
		if !m.Gone && g.Range().Contains(m.Addr) {
			inUse[m.Addr] = azure.ResourceGroupID(Subscription, "Other") + "/providers/Microsoft.Network/networkInterfaces/" + m.Name + "/ipConfigurations/first"
		}
	}
	for _, address := range w.Frontends {
		if g.Range().Contains(address) {
			inUse[address] = networkPrefix() + "loadBalancers/internal/frontendIPConfigurations/first"
		}
	}
	return inUse
}

func (a azureAPI) Subnets(ctx context.Context, networkID string, withAddresses bool) (subnets []azure.Subnet, err error) {
	err = a.onNetwork(ctx, "Network", networkID, func(w *World) error {
		for _, g := range w.Groups {
			subnet := azure.Subnet{ID: azureSubnetID(g.Subnet), Ranges: []netip.Prefix{g.Range()}}
			if g.Kind == AutoScaling || slices.ContainsFunc(subnets, func(other azure.Subnet) bool { return other.ID == subnet.ID }) {
				continue
			}
			if withAddresses && !w.Crowded {
				subnet.InUse = w.addressesInUse(g)
			}
			subnets = append(subnets, subnet)
		}
		return nil
	})
	return subnets, err
}

func (a azureAPI) AddressIsFree(ctx context.Context, networkID string, address netip.Addr) (free bool, err error) {
	err = a.onNetwork(ctx, "AddressIsFree", networkID, func(w *World) error {
		at := slices.IndexFunc(w.Groups, func(g *Group) bool { return g.Kind != AutoScaling && g.Range().Contains(address) })
		if at < 0 {
			return Refusal(http.StatusBadRequest, "PrivateIPAddressNotInAnySubnet")
		}
		free = w.addressesInUse(w.Groups[at])[address] == ""
		return nil
	})
	return free, err
}
