package sim

import (
	"context"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// Where the world's scale sets are.
const (
	Subscription  = "00000000-0000-0000-0000-000000000001"
	ResourceGroup = "Swarm"
)

// ResourceGroupID is the resource id of the world's resource group.
func ResourceGroupID() string { return azure.ResourceGroupID(Subscription, ResourceGroup) }

// SetID is a scale set's resource id.
func (g *Group) SetID() string { return azure.SetID(ResourceGroupID(), g.Name) }

// Refusal is a cloud's answer with that status and code, for Group.Fault or Link.Intercept.
func Refusal(status int, code string) *cloud.Error {
	return &cloud.Error{Result: cloud.ResultOf(status), Status: status, Code: code, Message: "simulated", Permission: "the read role"}
}

// Azure is the world as Resource Manager shows it.
func (l *Link) Azure() azure.API { return azureAPI{l} }

type azureAPI struct{ link *Link }

func (a azureAPI) Now() time.Time { return a.link.world.Now() }

func (a azureAPI) call(ctx context.Context, name, id string, write bool, work func(w *World) error) error {
	return a.link.call(Call{Name: name, Cloud: true, Context: ctx, Write: write, About: id}, func(w *World) error {
		if !strings.HasPrefix(strings.ToLower(id)+"/", strings.ToLower(ResourceGroupID())+"/") {
			return Refusal(http.StatusNotFound, "ResourceGroupNotFound")
		}
		return work(w)
	})
}

func (w *World) scaleSet(id, codeIfAbsent string) (*Group, error) {
	for _, g := range w.Groups {
		visible := !g.Deleted && !g.Hidden
		if g.Kind != AutoScaling && visible && strings.EqualFold(g.Name, id[strings.LastIndex(id, "/")+1:]) {
			return g, g.Fault
		}
	}
	return nil, Refusal(http.StatusNotFound, codeIfAbsent)
}

func (w *World) describeSet(g *Group) azure.Set {
	return azure.Set{
		ID: g.SetID(), Prefix: g.Prefix, Capacity: w.wanted(g), Flexible: g.Kind == Flexible,
		Overprovision: g.Overprovision, Succeeded: !g.Busy, TerminateNotice: g.Notice, Location: "westeurope", Tags: maps.Clone(g.Tags),
		Subnets: []string{azureSubnetID(g.Subnet)}, ETag: w.etag(g),
	}
}

func (a azureAPI) Sets(ctx context.Context, resourceGroupID string) (sets []azure.Set, err error) {
	err = a.call(ctx, "Sets", resourceGroupID, false, func(w *World) error {
		for _, g := range w.Groups {
			if g.Kind != AutoScaling && !g.Deleted && !g.Hidden {
				sets = append(sets, w.describeSet(g))
			}
		}
		return nil
	})
	return sets, err
}

func (a azureAPI) Set(ctx context.Context, id string) (set azure.Set, err error) {
	err = a.call(ctx, "Set", id, false, func(w *World) error {
		g, err := w.scaleSet(id, "ResourceNotFound")
		if err == nil {
			set = w.describeSet(g)
		}
		return err
	})
	return set, err
}

func (a azureAPI) SetVMs(ctx context.Context, set azure.Set) (vms []azure.VM, err error) {
	err = a.call(ctx, "SetVMs", set.ID, false, func(w *World) error {
		g, err := w.scaleSet(set.ID, "ParentResourceNotFound")
		if err == nil {
			vms = w.listVMs(func(m *Machine) bool { return m.member(g) })
		}
		return err
	})
	return vms, err
}

func (w *World) listVMs(wanted func(*Machine) bool) []azure.VM {
	var vms []azure.VM
	for _, m := range w.Machines {
		if wanted(m) && !m.Unlisted {
			vms = append(vms, describeVM(m))
		}
	}
	return vms
}

func describeVM(m *Machine) azure.VM {
	vm := azure.VM{
		Name: m.Name, VMID: m.ID, ComputerName: m.Hostname, Provisioning: "Succeeded", Created: m.Created, LastOperation: m.Started, Standby: m.Standby,
		Power: [...]string{Running: "running", Starting: "starting", Stopped: "deallocated"}[m.Power],
		Zone:  m.Zone, Size: "Standard_D2s_v5", Spot: m.Spot != "", Protected: m.Protected, Interfaces: []string{interfacePrefix() + m.Name},
	}
	switch {
	case m.Deleting:
		vm.Provisioning = "Deleting"
	case m.Failed:
		vm.Provisioning = "Failed"
	case m.Creating:
		vm.Provisioning = "Creating"
	case m.Power == Starting:
		vm.Provisioning = "Updating"
	}
	if m.Power == Stopped && m.Stopped.After(m.Started) {
		vm.LastOperation = m.Stopped
	}
	if m.Power == Running {
		vm.GuestName = m.Hostname
	}
	if m.Group.Kind == Uniform {
		vm.InstanceID = strconv.Itoa(m.Number)
	} else if !m.Detached {
		vm.SetID = m.Group.SetID()
	}
	return vm
}

func (a azureAPI) onVM(ctx context.Context, name, id string, write bool, work func(w *World, m *Machine)) error {
	return a.call(ctx, name, id, write, func(w *World) error {
		cut := strings.LastIndex(strings.ToLower(id), "/virtualmachines/")
		parent, leaf := id[:max(cut, 0)], id[strings.LastIndex(id, "/")+1:]
		is, code := func(m *Machine) bool { return m.Group.Kind == Flexible && strings.EqualFold(m.Name, leaf) }, "ResourceNotFound"
		if azure.IsSetID(parent) {
			g, err := w.scaleSet(parent, "ParentResourceNotFound")
			if err != nil {
				return err
			}
			is, code = func(m *Machine) bool {
				isNamed := strconv.Itoa(m.Number) == leaf || g.Kind == Flexible && m.Name == leaf
				return m.Group == g && isNamed
			}, "NotFound"
		}
		for _, m := range w.Machines {
			if is(m) {
				if m.Group.Fault == nil {
					work(w, m)
				}
				return m.Group.Fault
			}
		}
		return Refusal(http.StatusNotFound, code)
	})
}

func (a azureAPI) VM(ctx context.Context, id string) (vm azure.VM, err error) {
	err = a.onVM(ctx, "VM", id, false, func(_ *World, m *Machine) { vm = describeVM(m) })
	return vm, err
}

func (a azureAPI) Reimage(ctx context.Context, id string) error {
	if !strings.Contains(strings.ToLower(id), "/virtualmachinescalesets/") {
		return Refusal(http.StatusConflict, "OperationNotAllowed") // that call is for ephemeral disks
	}
	return a.onVM(ctx, "Repair", id, true, func(w *World, m *Machine) {
		a.link.announce(Write{Call: "Repair", Machine: m})
		m.Repairs++
		m.Started = w.now()
	})
}

func (a azureAPI) Delete(ctx context.Context, id string) error {
	return a.onVM(ctx, "Delete", id, true, func(_ *World, m *Machine) {
		a.link.announce(Write{Call: "Delete", Machine: m})
		m.Deleting = true
	})
}
