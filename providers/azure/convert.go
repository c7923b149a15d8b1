package azure

import (
	"cmp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/sosodev/duration"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// deref gives the zero value for a field that Azure left out.
func deref[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// convertAll keeps a list that was left out apart from one that is empty.
func convertAll[From, To any](items []*From, convert func(*From) To) []To {
	if items == nil {
		return nil
	}
	converted := make([]To, 0, len(items))
	for _, item := range items {
		if item != nil {
			converted = append(converted, convert(item))
		}
	}
	return converted
}

func toSet(id string, from *armcompute.VirtualMachineScaleSet) Set {
	properties := deref(from.Properties)
	profile := deref(properties.VirtualMachineProfile)
	set := Set{
		ID: id, Prefix: deref(deref(profile.OSProfile).ComputerNamePrefix), Capacity: fleet.SizeUnstated,
		Flexible:        deref(properties.OrchestrationMode) == armcompute.OrchestrationModeFlexible,
		Overprovision:   properties.Overprovision == nil || *properties.Overprovision,
		Succeeded:       strings.EqualFold(deref(properties.ProvisioningState), "Succeeded"),
		TerminateNotice: deref(deref(deref(profile.ScheduledEventsProfile).TerminateNotificationProfile).Enable),
		Location:        strings.ToLower(strings.ReplaceAll(deref(from.Location), " ", "")), Size: deref(deref(from.SKU).Name), Spot: isSpot(profile.Priority),
		Tags: map[string]string{}, Upgrades: toUpgrades(deref(properties.UpgradePolicy)),
		Tier: deref(deref(from.SKU).Tier), ETag: deref(from.Etag),
	}
	for _, nic := range deref(profile.NetworkProfile).NetworkInterfaceConfigurations {
		for _, configuration := range deref(deref(nic).Properties).IPConfigurations {
			set.Subnets = append(set.Subnets, deref(deref(deref(deref(configuration).Properties).Subnet).ID))
		}
	}
	for name, value := range from.Tags {
		set.Tags[name] = deref(value)
	}
	if capacity := deref(from.SKU).Capacity; capacity != nil {
		set.Capacity = int(*capacity)
	}
	return set
}

func isSpot(priority *armcompute.VirtualMachinePriorityTypes) bool {
	return priority != nil && !strings.EqualFold(string(*priority), string(armcompute.VirtualMachinePriorityTypesRegular))
}

// toUpgrades gives nil for a set that upgrades a VM only when it is told to.
func toUpgrades(from armcompute.UpgradePolicy) *fleet.Upgrades {
	const defaultBatchPercent = 20
	rolling := deref(from.RollingUpgradePolicy)
	switch mode := deref(from.Mode); {
	case mode == armcompute.UpgradeModeAutomatic:
		return &fleet.Upgrades{BatchPercent: 100}
	case mode == armcompute.UpgradeModeRolling, deref(deref(from.AutomaticOSUpgradePolicy).EnableAutomaticOSUpgrade):
		pause, _ := duration.Parse(deref(rolling.PauseTimeBetweenBatches)) // Azure's default is none
		return &fleet.Upgrades{
			BatchPercent: cmp.Or(int(deref(rolling.MaxBatchInstancePercent)), defaultBatchPercent),
			Pause:        cmp.Or(pause, &duration.Duration{}).ToTimeDuration(),
			Surges:       deref(rolling.MaxSurge),
		}
	default:
		return nil
	}
}

func firstOf(zones []*string) string { return deref(cmp.Or(zones...)) }

func fromMember(from *armcompute.VirtualMachineScaleSetVM) VM {
	properties := deref(from.Properties)
	view, protection := deref(properties.InstanceView), deref(properties.ProtectionPolicy)
	return withStatuses(view.Statuses, VM{
		Name: deref(from.Name), InstanceID: deref(from.InstanceID), VMID: deref(properties.VMID),
		Protected: deref(protection.ProtectFromScaleIn) || deref(protection.ProtectFromScaleSetActions),
		Zone:      firstOf(from.Zones), Size: cmp.Or(deref(deref(from.SKU).Name), string(deref(deref(properties.HardwareProfile).VMSize))),
		ComputerName: deref(deref(properties.OSProfile).ComputerName), GuestName: deref(view.ComputerName),
		Provisioning: deref(properties.ProvisioningState), Created: deref(properties.TimeCreated),
	})
}

func fromVM(from *armcompute.VirtualMachine) VM {
	properties := deref(from.Properties)
	view := deref(properties.InstanceView)
	return withStatuses(view.Statuses, VM{
		Name: deref(from.Name), VMID: deref(properties.VMID), SetID: deref(deref(properties.VirtualMachineScaleSet).ID), Standby: deref(view.IsVMInStandbyPool),
		Zone: firstOf(from.Zones), Size: string(deref(deref(properties.HardwareProfile).VMSize)), Spot: isSpot(properties.Priority),
		Interfaces:   convertAll(deref(properties.NetworkProfile).NetworkInterfaces, func(nic *armcompute.NetworkInterfaceReference) string { return deref(nic.ID) }),
		ComputerName: deref(deref(properties.OSProfile).ComputerName), GuestName: deref(view.ComputerName),
		Provisioning: deref(properties.ProvisioningState), Created: deref(properties.TimeCreated),
	})
}

func withStatuses(statuses []*armcompute.InstanceViewStatus, vm VM) VM {
	for _, status := range statuses {
		switch kind, value, _ := strings.Cut(deref(deref(status).Code), "/"); strings.ToLower(kind) {
		case "powerstate":
			vm.Power = value
		case "provisioningstate":
			vm.LastOperation = deref(status.Time)
		}
	}
	return vm
}

// withViews joins two listings by name, or by vmId where the one with the views has no names.
func withViews(models, viewed []VM) []VM {
	views := make(map[string]*VM, len(viewed))
	for i := range viewed {
		views[strings.ToLower(cmp.Or(viewed[i].Name, viewed[i].VMID))] = &viewed[i]
	}
	delete(views, "")
	for i := range models {
		model := &models[i]
		if view := cmp.Or(views[strings.ToLower(model.Name)], views[strings.ToLower(model.VMID)]); view != nil {
			model.GuestName, model.Power, model.LastOperation, model.Standby = view.GuestName, view.Power, view.LastOperation, view.Standby
		}
	}
	return models
}
