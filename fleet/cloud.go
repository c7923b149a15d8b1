package fleet

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// MachineState is a cloud's answer about one machine.
type MachineState int

// The zero value is CannotTell, so that a forgotten case never reads as Gone.
const (
	CannotTell MachineState = iota
	Present                 // it exists, and its power state was not reported
	Running
	Starting
	Stopped
	Terminating
	Gone
)

// Exists reports whether the machine is known to exist, with no sign of going.
func (s MachineState) Exists() bool { return s >= Present && s <= Stopped }

// Departed reports whether the machine is known to be gone or going.
func (s MachineState) Departed() bool { return s == Terminating || s == Gone }

func (s MachineState) String() string {
	return [...]string{"cannot tell", "present", "running", "starting", "stopped", "terminating", "gone"}[s]
}

// Notice is a cloud's warning about a machine that is not terminating, and may never do so.
type Notice string

// The kinds of notice.
const (
	NoticeSpot       Notice = "spot"        // it is stopped or terminated within two minutes
	NoticeRootVolume Notice = "root-volume" // it waits for the hook, and then starts again from a new disk
	NoticeWarmPool   Notice = "warm-pool"   // it waits for the hook, and then returns to the warm pool
)

// Instance is one machine in a cloud.
type Instance struct {
	ID        string   // never reused, and in lower case
	Name      string   // what the cloud's console calls it
	Ref       string   // the provider's own handle for writes
	Group     string   // the id of the group that it is a member of, if any
	Hostnames []string // each name that the cloud knows it by, as ShortName gives it
	Addresses []netip.Addr
	State     MachineState
	Created   time.Time
	Started   time.Time // its last start or other operation, if the cloud says
	// MayBootUntil is set where Started cannot be trusted: the machine may have been starting as late as this.
	MayBootUntil time.Time
	// Seen is the earliest that its state can have been read.
	Seen time.Time

	Provisioned bool
	Reserve     bool // on standby or in a warm pool, and so outside the group's size
	AwaitsHook  bool // its termination waits for nodekeeper's answer
	HookToCome  bool // it is terminating, and will wait for the hook once its load balancer has let it go
	Failed      bool // its last operation failed, as a delete may
	Weight      int  // how many units of its group's size it counts for; zero is one

	Zone, Size  string // empty if the cloud does not say
	Pooled      bool   // in a warm or standby pool; Reserve is set too
	Spot        bool
	Notice      Notice
	DeleteWaits bool // it is terminating, and the cloud gives it some minutes first
	Protected   bool // its owner has protected it from scale-in

	// NotFound says that it is Gone only in that the cloud has no record of it, as a wrong account has none.
	NotFound bool
	Cause    Cause // why it is going or gone
}

// Cause says why a machine went. It names a node's class, and never proves that the machine is gone.
type Cause struct {
	Known       bool
	Replacement string // such as "a failed health check"; empty for a scale-in
}

// Unread reports whether the group exists, or may, and could not be read in full.
func (g *Group) Unread() bool { return g.Err != nil && !g.Missing }

// LastBoot is the latest time at which the machine may have started.
func (i *Instance) LastBoot() time.Time { return Later(i.Started, i.MayBootUntil) }

// Later gives the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// HasNotice reports whether the machine is gone, or about to go out of service.
func (i *Instance) HasNotice() bool { return i.State.Departed() || i.Notice != "" }

// InService reports whether the machine runs as a full member of its group, with no notice.
func (i *Instance) InService() bool {
	up := i.State == Running && i.Provisioned
	return up && !i.Reserve && i.Notice == ""
}

// Dying reports whether the machine is gone or going, with no hook to hold it.
func (i *Instance) Dying() bool { return i.State.Departed() && !i.AwaitsHook && !i.HookToCome }

// Units is how much of its group's Desired and Minimum the instance makes up.
func (i *Instance) Units() int { return max(i.Weight, 1) }

// SizeUnstated is the Desired of a group that states none.
const SizeUnstated = -1

// Group is one scale set or Auto Scaling group, as it was last read.
type Group struct {
	ID              string // the value of LabelGroup
	Name            string
	Provider        string
	Desired         int // in units, which are instances unless the group has weights
	Minimum         int
	Instances       []Instance
	Overprovisions  bool
	RecordsCauses   bool // its cloud records why machines go, so a finding can say Replaced
	NameIgnoresCase bool
	Labels          map[string]string // the node labels that its tags ask for
	// NoDelete and NoRepair say why its provider cannot do that to a machine, if it cannot.
	NoDelete, NoRepair string
	RebalancesZones    bool      // it replaces machines to even out its zones
	Upgrades           *Upgrades // nil unless it reimages its machines by itself

	// Hostnames are globs, in lower case, for the names that it gives its members.
	Hostnames []string
	// HostnamesAreCloudWide says that every group of the cloud gives those names, so that they count only in its own subnets.
	HostnamesAreCloudWide bool
	// UsualClaim is a glob for its members' names, where those are too loose a pattern to act on unasked.
	UsualClaim string
	Subnets    []netip.Prefix
	// NetworkErr says why its subnets, or its machines' addresses, are not known.
	NetworkErr error
	// Lag is for how long the cloud may deny that a new machine exists.
	Lag time.Duration

	GivesNotice bool          // its machines wait before they go
	Spot        bool          // all of its machines are spot machines
	MinPoll     time.Duration // the shortest poll for notices that the cloud's limits allow; zero if there is nothing to poll for
	HookTimeout time.Duration // how long its hook waits without a heartbeat, if that is known
	Warning     string

	// ReadBegan and ReadAt are the start and the end of its reading.
	ReadBegan, ReadAt time.Time
	// ReadingFor is set once a read has been under way, or waiting for the cloud's limits, for several seconds.
	ReadingFor time.Duration
	// Err says why it could not be read in full. Instances has those members that were read all the same.
	Err     error
	Missing bool          // the cloud has no such group: it was deleted or mistyped. Err is set too
	RetryIn time.Duration // with Err: how long the provider will leave the cloud alone
}

// Upgrades is how a group reimages its machines after a change of its model or image.
type Upgrades struct {
	BatchPercent int // how many of them go at once
	Pause        time.Duration
	Surges       bool // it replaces them with new machines, in place of reimaging them
}

// IsNamed reports whether an operator means this group by a name or an id.
func (g *Group) IsNamed(name string) bool {
	if g.NameIgnoresCase {
		return strings.EqualFold(name, g.Name) || strings.EqualFold(name, g.ID)
	}
	return name == g.Name || name == g.ID
}

// InSubnets reports whether an address is in one of the group's subnets.
func (g *Group) InSubnets(address netip.Addr) bool {
	return slices.ContainsFunc(g.Subnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) })
}

// Size counts the instances that the group means to keep.
func (g *Group) Size() int {
	size := 0
	for i := range g.Instances {
		if !g.Instances[i].State.Departed() && !g.Instances[i].Reserve {
			size++
		}
	}
	return size
}

// ZonesAreUneven reports whether, without some machines, one of the group's zones would have two more than another.
func (g *Group) ZonesAreUneven(without map[string]bool) bool {
	byZone := map[string]int{}
	for i := range g.Instances {
		instance := &g.Instances[i]
		size := byZone[instance.Zone]
		if !instance.State.Departed() && !instance.Reserve && !without[instance.ID] {
			size++
		}
		byZone[instance.Zone] = size
	}
	sizes := slices.Sorted(maps.Values(byZone))
	return len(sizes) > 0 && sizes[len(sizes)-1]-sizes[0] > 1
}

// Surplus reports whether the group has an instance more than it needs. With weights it may stay above its desired size.
func (g *Group) Surplus() bool {
	units, lightest := 0, math.MaxInt
	for i := range g.Instances {
		if instance := &g.Instances[i]; !instance.State.Departed() && !instance.Reserve {
			units += instance.Units()
			lightest = min(lightest, instance.Units())
		}
	}
	return g.Desired != SizeUnstated && units-lightest >= g.Desired
}
