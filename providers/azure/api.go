package azure

import (
	"context"
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// API is the part of Azure Resource Manager that is needed, which the SDK or the simulator fills.
// A failed call gives a *cloud.Error where Azure answered, and a listing gives all of its pages or an error.
type API interface {
	Sets(ctx context.Context, resourceGroupID string) ([]Set, error)
	Set(ctx context.Context, id string) (Set, error)
	SetVMs(ctx context.Context, set Set) ([]VM, error)
	VM(ctx context.Context, id string) (VM, error)
	// Interfaces lists those of a Uniform set's VMs, or those of a resource group, which are all the others.
	Interfaces(ctx context.Context, setOrResourceGroupID string) ([]Interface, error)
	Interface(ctx context.Context, id string) (Interface, error)
	// Subnets reads those of a virtual network, with the addresses in use if that is asked for.
	Subnets(ctx context.Context, networkID string, withAddresses bool) ([]Subnet, error)
	AddressIsFree(ctx context.Context, networkID string, address netip.Addr) (bool, error)
	AutoscaleSettings(ctx context.Context, resourceGroupID string) ([]AutoscaleSetting, error)
	// SetCapacity is refused with 412 if the set has changed since it was read.
	SetCapacity(ctx context.Context, set Set, capacity int) error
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
	Subnets         []string // their resource ids
	Tier, ETag      string   // they go back with a new capacity
}

// AutoscaleSetting is a rule by which Azure Monitor scales a resource.
type AutoscaleSetting struct {
	Name    string
	Target  string // a resource id
	Enabled bool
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
	Protected     bool     // from scale-in
	Interfaces    []string // their resource ids
}

// Interface is a network interface.
type Interface struct {
	VM        string // the resource id of the one that it is attached to
	Addresses []netip.Addr
	Subnets   []string // their resource ids
}

// Subnet is one subnet of a virtual network.
type Subnet struct {
	ID     string
	Ranges []netip.Prefix
	// InUse gives the id of the IP configuration that has each address. It is nil if Azure left any out, as it does where there are many.
	InUse map[netip.Addr]string
}
