package saved

import (
	"context"
	"errors"
	"net/netip"
	"strings"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

func azureProviderOn(t tape) (cloud.Provider, error) {
	var scope azure.Scope
	if err := decode(t.scope, object{"SetIDs": values(&scope.SetIDs), "ResourceGroupID": &scope.ResourceGroupID, "Claims": ignored()}); err != nil {
		return nil, err
	}
	if len(scope.SetIDs) == 0 && scope.ResourceGroupID == "" {
		return nil, errors.New("it names no scale set")
	}
	return azure.New(azureTape{t}, scope), nil
}

// azureTape is azure.API on a tape, whose ids are in lower case.
type azureTape struct{ tape }

func (t azureTape) Sets(_ context.Context, resourceGroupID string) ([]azure.Set, error) {
	return askList(t.tape, "Sets "+strings.ToLower(resourceGroupID), setObject)
}

// Set gives the set a subnet, so that the provider asks for it and learns that the answer is missing.
// With none, every address would seem to be outside the set's network.
func (t azureTape) Set(_ context.Context, id string) (azure.Set, error) {
	set := azure.Set{Subnets: []string{"unsaved/subnets/unsaved"}}
	err := t.ask("Set "+strings.ToLower(id), setObject(&set))
	return set, err
}

func (t azureTape) SetVMs(_ context.Context, set azure.Set) ([]azure.VM, error) {
	return askList(t.tape, "SetVMs "+strings.ToLower(set.ID), vmObject)
}

func (t azureTape) VM(_ context.Context, id string) (vm azure.VM, err error) {
	err = t.ask("VM "+strings.ToLower(id), vmObject(&vm))
	return vm, err
}

// Interfaces has an answer only for a set that managers were promoted from. A Flexible set's were read one by one.
func (t azureTape) Interfaces(_ context.Context, id string) ([]azure.Interface, error) {
	interfaces, _ := askList(t.tape, "SetInterfaces "+strings.ToLower(id), interfaceObject)
	for _, question := range t.questions("Interface " + strings.ToLower(id) + "/") {
		var nic azure.Interface
		if err := t.ask(question, interfaceObject(&nic)); err == nil {
			interfaces = append(interfaces, nic)
		}
	}
	if len(interfaces) == 0 {
		return nil, lacksNetwork()
	}
	return interfaces, nil
}

func (azureTape) Interface(context.Context, string) (azure.Interface, error) {
	return azure.Interface{}, lacksNetwork()
}

func (azureTape) Subnets(context.Context, string, bool) ([]azure.Subnet, error) {
	return nil, lacksNetwork()
}

func (azureTape) AddressIsFree(context.Context, string, netip.Addr) (bool, error) {
	return false, lacksNetwork()
}

func (azureTape) Reimage(context.Context, string) error { return errOnlyReads }
func (azureTape) Delete(context.Context, string) error  { return errOnlyReads }

func setObject(s *azure.Set) object {
	return object{
		"ID":              &s.ID,
		"Prefix":          &s.Prefix,
		"Capacity":        &s.Capacity,
		"Flexible":        &s.Flexible,
		"Overprovision":   &s.Overprovision,
		"Succeeded":       &s.Succeeded,
		"TerminateNotice": &s.TerminateNotice,
		"Location":        &s.Location,
		"Size":            &s.Size,
		"Spot":            &s.Spot,
		"Tags":            &s.Tags,
		"Upgrades":        optional(&s.Upgrades, upgradesObject),
	}
}

func vmObject(vm *azure.VM) object {
	return object{
		"Name":          &vm.Name,
		"InstanceID":    &vm.InstanceID,
		"VMID":          &vm.VMID,
		"SetID":         &vm.SetID,
		"ComputerName":  &vm.ComputerName,
		"GuestName":     &vm.GuestName,
		"Provisioning":  &vm.Provisioning,
		"Power":         &vm.Power,
		"Standby":       &vm.Standby,
		"Created":       &vm.Created,
		"LastOperation": &vm.LastOperation,
		"Zone":          &vm.Zone,
		"Size":          &vm.Size,
		"Spot":          &vm.Spot,
		"Interfaces":    values(&vm.Interfaces),
	}
}

func interfaceObject(nic *azure.Interface) object {
	return object{"VM": &nic.VM, "Addresses": values(&nic.Addresses)}
}

func (azureTape) AutoscaleSettings(context.Context, string) ([]azure.AutoscaleSetting, error) {
	return nil, errOnlyReads
}

func (azureTape) SetCapacity(context.Context, azure.Set, int) error { return errOnlyReads }
