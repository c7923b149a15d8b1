// Package cloud says what a provider is, and reads providers: each part on its own, in the background, within its budget.
// It also holds what every provider needs around a request: its outcome, back-off, paging and the server's clock.
package cloud

import (
	"context"
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Provider lists the machines of one cloud. It never sees a node. Its times are on the cloud's own clock.
type Provider interface {
	// Name is the Provider of its groups.
	Name() string
	// Parts divides the cloud into what is listed on its own. It sends no request.
	// It is given the ids of the groups that nodes were adopted from, since a search no longer finds one that was deleted.
	Parts(adoptedFrom []string) []Part
	// Now is the time on the cloud's clock.
	Now() time.Time
}

// Part is what one listing covers, such as a scale set, or all the Auto Scaling groups of an account.
type Part struct {
	ID string
	// Groups stand for its groups until a listing has succeeded. They need only an ID, a Name and a Provider.
	Groups []fleet.Group
	// FindsOthers says that its listing names the provider's other parts, which are then listed after it.
	FindsOthers bool
	// Budget, if set, is called once for the limit on its listings.
	Budget func() *Budget
	// List gives all of the part, or an error. It is never called twice at once.
	List func(ctx context.Context, options ListOptions) (Listing, error)
}

// ListOptions say what a listing is for.
type ListOptions struct {
	// Notices has the notices read that take a request of their own, as a spot interruption does.
	Notices bool
	// Routine says that more listings follow, so that checks which can wait may be spread over them.
	Routine bool
	// Idle says that every node is Ready, none has changed and no step waits, so what only a proof needs can wait too.
	Idle bool
	// Since is when, on the local clock, all that was known of the cloud was last put in doubt. Nothing older may be reused.
	Since time.Time
	// Round is the same for the listings that follow one reading of the swarm.
	Round uint64
}

// Listing answers the three questions that identity puts to a cloud. Each answer is complete, or it is an error.
type Listing interface {
	// Survey gives the groups, and the machines beside them.
	Survey() fleet.Survey
	// Machines gives, by id, each machine or that it is gone. It leaves out those of which it cannot tell,
	// and adds any unlisted machine that it found in the place of one.
	Machines(ctx context.Context, sought []fleet.Sought) (map[string]fleet.Instance, error)
	// Holders says what has each of some addresses in the groups' subnets.
	Holders(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]fleet.Holder, error)
}

// NoticePoller is a Listing that has a cheaper way than a new listing to find out that a machine has got, or lost, a notice.
type NoticePoller interface {
	NoticesChanged(ctx context.Context) (bool, error)
}

// The writes are optional. Each acts on that very machine or on none, and sends its request once.
// An error that rules out any effect matches fleet.ErrRefused.
type (
	// Deleter deletes a machine, and shrinks its group.
	Deleter interface {
		Delete(ctx context.Context, instance fleet.Instance) error
	}
	// Repairer reimages or replaces a machine.
	Repairer interface {
		Repair(ctx context.Context, instance fleet.Instance) error
	}
	// HookAnswerer answers for machines that wait before they terminate.
	HookAnswerer interface {
		// ExtendHook fails with fleet.ErrNotFound if the machine no longer waits.
		ExtendHook(ctx context.Context, instance fleet.Instance) error
		ReleaseHook(ctx context.Context, instance fleet.Instance) error
	}
)

// Resizer grows groups. One shrinks only by Delete, so that the cloud never picks who goes.
type Resizer interface {
	// Sizing only reads. shortFor is for how long the group has lacked machines, or zero.
	Sizing(ctx context.Context, group *fleet.Group, shortFor time.Duration) (fleet.Sizing, error)
	// Resize sends its request once. It fails with fleet.ErrConflict, and changes nothing, if the size is no longer from.
	Resize(ctx context.Context, group *fleet.Group, from, to int) error
}

// Prober tries the reads that a listing makes only now and then, so that a missing permission shows before it is needed.
type Prober interface {
	Probe(ctx context.Context) []fleet.Probe
}

// Inventory is the groups that exist where the configured ones were looked for. It serves hints, and is never evidence.
type Inventory struct {
	// Title says what was listed, as in "Auto Scaling groups in eu-west-1".
	Title string
	// Groups are named as the settings take them. They have their Hostnames, or the ids of their Instances.
	Groups []fleet.Group
}

// Inventorier lists the groups that exist.
type Inventorier interface {
	Inventory(ctx context.Context) (*Inventory, error)
}

// CannotTell is the answer of Holders where no holder can be known.
func CannotTell(addresses []netip.Addr, why error) map[netip.Addr]fleet.Holder {
	holders := make(map[netip.Addr]fleet.Holder, len(addresses))
	for _, address := range addresses {
		holders[address] = fleet.Holder{Detail: why.Error()}
	}
	return holders
}
