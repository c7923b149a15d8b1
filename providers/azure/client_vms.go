package azure

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime/datetime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	computeVersion = "?api-version=" + apiVersion
	withView       = "&$expand=instanceView"

	// An instance view has a permission of its own.
	readMembers = (members + "/read") + " and " + (members + "/instanceView/read")
	readVMs     = (vms + "/read") + " and " + (vms + "/instanceView/read")
)

// virtualMachine is a plain VM, or a member of a set. The SDK's two models parse each level of the JSON afresh,
// which made a listing of 1,000 VMs take longer than all else that comes before a removal.
type virtualMachine struct {
	Name       string   `json:"name"`
	InstanceID string   `json:"instanceId"`
	Zones      []string `json:"zones"`
	SKU        struct {
		Name string `json:"name"`
	} `json:"sku"`
	Properties vmProperties `json:"properties"`
}

type vmProperties struct {
	VMID         string                                  `json:"vmId"`
	Created      *datetime.RFC3339                       `json:"timeCreated"`
	Provisioning string                                  `json:"provisioningState"`
	Priority     *armcompute.VirtualMachinePriorityTypes `json:"priority"`
	Set          reference                               `json:"virtualMachineScaleSet"`
	View         instanceView                            `json:"instanceView"`
	OS           struct {
		ComputerName string `json:"computerName"`
	} `json:"osProfile"`
	Hardware struct {
		Size string `json:"vmSize"`
	} `json:"hardwareProfile"`
	Network struct {
		Interfaces []reference `json:"networkInterfaces"`
	} `json:"networkProfile"`
	Protection struct {
		FromScaleIn bool `json:"protectFromScaleIn"`
		FromActions bool `json:"protectFromScaleSetActions"`
	} `json:"protectionPolicy"`
}

type instanceView struct {
	ComputerName string `json:"computerName"`
	Standby      bool   `json:"isVMInStandbyPool"`
	Statuses     []struct {
		Code string            `json:"code"`
		Time *datetime.RFC3339 `json:"time"`
	} `json:"statuses"`
}

func toVM(from *virtualMachine) VM {
	properties := &from.Properties
	vm := VM{
		Name:         from.Name,
		InstanceID:   from.InstanceID,
		VMID:         properties.VMID,
		SetID:        properties.Set.ID,
		ComputerName: properties.OS.ComputerName,
		GuestName:    properties.View.ComputerName,
		Provisioning: properties.Provisioning,
		Standby:      properties.View.Standby,
		Created:      time.Time(deref(properties.Created)),
		Zone:         cmp.Or(from.Zones...),
		Size:         cmp.Or(from.SKU.Name, properties.Hardware.Size),
		Spot:         isSpot(properties.Priority),
		Protected:    properties.Protection.FromScaleIn || properties.Protection.FromActions,
	}
	if from.InstanceID == "" { // a Uniform set lists its interfaces itself, and their ids are long
		for _, nic := range properties.Network.Interfaces {
			vm.Interfaces = append(vm.Interfaces, nic.ID)
		}
	}
	for _, status := range properties.View.Statuses {
		switch kind, value, _ := strings.Cut(status.Code, "/"); strings.ToLower(kind) {
		case "powerstate":
			vm.Power = value
		case "provisioningstate":
			vm.LastOperation = time.Time(deref(status.Time))
		}
	}
	return vm
}

func (c *client) VM(ctx context.Context, id string) (VM, error) {
	r, err := c.locate(id)
	if err != nil {
		return VM{}, err
	}
	permission, path := readVMs, standaloneID(r.groupID, r.name)
	if r.set != "" {
		permission, path = readMembers, memberID(SetID(r.groupID, r.set), r.name)
	}
	var vm virtualMachine
	err = c.readResource(ctx, path, computeVersion+withView, &vm)
	if err == nil && vm.Name+vm.Properties.VMID == "" {
		err = cloud.ErrEmptyAnswer
	}
	return toVM(&vm), translate(err, permission)
}

func (c *client) SetVMs(ctx context.Context, set Set) ([]VM, error) {
	r, err := c.locate(set.ID)
	if err != nil {
		return nil, err
	}
	if set.Flexible {
		return c.flexibleVMs(ctx, r.groupID, set.ID)
	}
	return listResources(ctx, c, SetID(r.groupID, r.name)+"/virtualMachines", computeVersion+withView, readMembers, toVM)
}

// flexibleVMs lists a second time if the listing with instance views leaves the models out, as it may.
func (c *client) flexibleVMs(ctx context.Context, resourceGroupID, setID string) ([]VM, error) {
	path := resourceGroupID + "/providers/" + vms
	filter := url.QueryEscape("'virtualMachineScaleSet/id' eq '" + setID + "'")
	query := computeVersion + "&$filter=" + strings.ReplaceAll(filter, "+", "%20")
	viewed, err := listResources(ctx, c, path, query+withView, readVMs, toVM)
	if err == nil && slices.ContainsFunc(viewed, lacksModel) {
		var models []VM
		models, err = listResources(ctx, c, path, query, readVMs, toVM)
		viewed = withViews(models, viewed)
	}
	for i := range viewed {
		viewed[i].SetID = setID
	}
	return viewed, err
}

func lacksModel(vm VM) bool {
	return slices.Contains([]string{vm.VMID, vm.Provisioning, vm.Name, vm.ComputerName}, "") || vm.Created.IsZero()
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
