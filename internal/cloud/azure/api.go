// Package azure ties nodes to the VMs of Azure scale sets, and proves when a VM is gone.
// It sees Azure through API, so the same rules run on the real SDK and in the simulator.
package azure

import (
	"context"
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// API is the part of Azure Resource Manager that is needed. A failed call gives a *cloud.Error
// where Azure answered, and a listing gives all of its pages or an error.
type API interface {
	Sets(ctx context.Context, resourceGroupID string) ([]Set, error)
	Set(ctx context.Context, id string) (Set, error)
	SetVMs(ctx context.Context, set Set) ([]VM, error)
	ResourceGroupVMs(ctx context.Context, resourceGroupID string) ([]VM, error)
	VM(ctx context.Context, id string) (VM, error)
	// SetInterfaces lists those of a Uniform set's VMs. Interface reads one of any VM.
	SetInterfaces(ctx context.Context, setID string) ([]Interface, error)
	Interface(ctx context.Context, id string) (Interface, error)
	// Reimage takes the id of a VM as a member of its set, a Flexible one too.
	Reimage(ctx context.Context, id string) error
	Delete(ctx context.Context, id string) error
	// Now is the time on Azure's clock.
	Now() time.Time
}

// Set is a scale set.
type Set struct {
	ID              string
	Prefix          string // of its computer names
	Capacity        int    // or fleet.SizeUnstated
	Flexible        bool
	Overprovision   bool
	Succeeded       bool
	TerminateNotice bool
	Location, Size  string
	Spot            bool
	Tags            map[string]string
	Upgrades        *fleet.Upgrades
}

// VM is a virtual machine. Azure may leave out any field.
type VM struct {
	Name          string
	InstanceID    string // in a Uniform set
	VMID          string
	SetID         string // the Flexible set that it is attached to
	ComputerName  string
	GuestName     string // the name that the running guest reports
	Provisioning  string
	Power         string
	Standby       bool // it is in a standby pool
	Created       time.Time
	LastOperation time.Time
	Zone, Size    string
	Spot          bool     // a Uniform set says so for all of its VMs
	Interfaces    []string // their resource ids
}

// Interface is a network interface.
type Interface struct {
	VM        string // the resource id of the one that it is attached to
	Addresses []netip.Addr
}
