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
