package aws

import (
	"context"
	"net/netip"
	"time"
)

// API is the part of Auto Scaling and EC2 that is needed, which the SDK or the simulator fills.
// A failed call gives a *cloud.Error where AWS answered, and a listing gives all of its pages or an error. What does not exist is left out.
type API interface {
	GroupsNamed(ctx context.Context, names []string) ([]Group, error)
	GroupsTagged(ctx context.Context, tags map[string]string) ([]Group, error)
	WarmPool(ctx context.Context, group string) ([]Member, error)
	// TerminationHooks gives the heartbeat time-out of each, by name.
	TerminationHooks(ctx context.Context, group string) (map[string]time.Duration, error)
	// Activities hands over the newest first, until visit returns false or they grow too old to matter.
	Activities(ctx context.Context, group string, visit func(Activity) bool) error
	Subnets(ctx context.Context, ids []string) ([]Subnet, error)
	InstancesInVPC(ctx context.Context, vpc string) ([]Instance, error)
	InstancesByID(ctx context.Context, ids []string) ([]Instance, error)
	// InstancesOfZone names its ids in the one way that works while another zone is down.
	InstancesOfZone(ctx context.Context, ids []string) ([]Instance, error)
	// Interfaces gives the network interfaces of a VPC that have any of these addresses.
	Interfaces(ctx context.Context, vpc string, addresses []netip.Addr) ([]Interface, error)
	// SpotStatuses gives the status code of each of these instances' spot requests, by instance id.
	SpotStatuses(ctx context.Context, ids []string) (map[string]string, error)
	Account(ctx context.Context) (string, error)
	// Scalers names the enabled policies and the scheduled actions of a group.
	Scalers(ctx context.Context, group string) ([]string, error)

	CompleteHook(ctx context.Context, group, hook, instance string) error
	ExtendHook(ctx context.Context, group, hook, instance string) error
	MarkUnhealthy(ctx context.Context, instance string) error
	TerminateAndShrink(ctx context.Context, instance string) error
	SetDesired(ctx context.Context, group string, size int) error

	// Now is the time on AWS's clock.
	Now() time.Time
}

// Group is an Auto Scaling group.
type Group struct {
	Name        string
	Account     string
	Desired     int
	Minimum     int
	Subnets     []string
	Members     []Member
	HasWarmPool bool
	Tags        map[string]string

	Maximum         int
	CountsUnits     bool // its sizes are not numbers of instances
	LaunchSuspended bool
}

// Member is an instance as its group sees it.
type Member struct {
	ID        string
	Lifecycle string
	Zone      string
	Weight    int
	Protected bool // from scale-in
}

// Subnet is one subnet of a VPC.
type Subnet struct {
	ID     string
	VPC    string
	Owner  string // the account
	Ranges []netip.Prefix
}

// Instance is an instance as EC2 sees it. A terminated one has no name and no address.
type Instance struct {
	ID          string
	State       string
	StateReason string
	DNSName     string
	Zone, Type  string
	Spot        bool
	Subnet      string
	Addresses   []netip.Addr
	Created     time.Time
	Launched    time.Time // its latest start
}

// Interface is a network interface. Load balancers, endpoints and other accounts' instances have them too.
type Interface struct {
	Addresses   []netip.Addr
	Description string
	Instance    string    // the id of the one that it is attached to, if any
	Created     time.Time // of that instance, if this is its primary interface
}

// Activity is something that a group did.
type Activity struct {
	Description string
	Cause       string
	Started     time.Time
	Failure     string // AWS's words, if it failed or was cancelled
}
