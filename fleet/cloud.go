package fleet

import (
	"math"
	"net/netip"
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
	ID          string // never reused, and in lower case
	Name        string // what the cloud's console calls it
	Ref         string // the provider's own handle for writes
	Group       string // the id of the group that it is a member of, if any
	State       MachineState
	Created     time.Time
	Started     time.Time // its last start or other operation
	Stopped     time.Time // since when it has been stopped, if it is and the cloud says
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
	Upgrades        *Upgrades         // nil unless it reimages its machines by itself

	GivesNotice bool          // its machines wait before they go, so polling it is worth while
	MinPoll     time.Duration // the shortest poll that the cloud's limits allow
	HookTimeout time.Duration // how long its hook waits without a heartbeat, if that is known
	Warning     string

	ReadAt time.Time
	// ReadBegan is the earliest that its reading can have seen a machine. Zero is ReadAt.
	ReadBegan time.Time
	// DownRereadAt is set where the machines of Down nodes were read again after a slow listing.
	DownRereadAt time.Time
	// ReadingFor is set once a read has been under way, or waiting for the cloud's limits, for several seconds.
	ReadingFor time.Duration
	Err        error
	Missing    bool          // the cloud has no such group: it was deleted or mistyped. Err is set too
	RetryIn    time.Duration // with Err: how long the provider will leave the cloud alone
}

// Upgrades is how a group reimages its machines after a change of its model or image.
type Upgrades struct {
	BatchPercent int // how many of them go at once
	Pause        time.Duration
}

// IsNamed reports whether an operator means this group by a name or an id.
func (g *Group) IsNamed(name string) bool {
	if g.NameIgnoresCase {
		return strings.EqualFold(name, g.Name) || strings.EqualFold(name, g.ID)
	}
	return name == g.Name || name == g.ID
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

// Surplus reports whether the group has an instance more than it needs. With weights it may stay above its desired size.
func (g *Group) Surplus() bool {
	units, lightest := 0, math.MaxInt
	for i := range g.Instances {
		if instance := &g.Instances[i]; !instance.State.Departed() && !instance.Reserve {
			units, lightest = units+instance.Units(), min(lightest, instance.Units())
		}
	}
	return g.Desired != SizeUnstated && units-lightest >= g.Desired
}

// Match says how a node was tied to a machine. Later values are stronger.
type Match int

// Presumed is a node that matches no instance, but looks like one of a group's.
const (
	NoMatch Match = iota
	Presumed
	ByAddress
	ByName
	ByEngineLabel
	ByAdoption
)

func (m Match) String() string {
	return [...]string{"none", "presumed", "address", "hostname", "engine label", "adoption"}[m]
}

// Finding is all that one provider can say about one node.
type Finding struct {
	Match   Match
	Groups  []string // the groups that it is, or may be, from; none if its machine is in no configured group
	Machine Instance // only State is set where the machine's identity is not known
	// Lookalikes are other live instances that the node's name or address fits.
	Lookalikes []Instance
	// Addresses are those that the cloud lists for Machine. Only the groups in SurveyRequest.AddressesOf need have them.
	Addresses []netip.Addr
	Replaced  bool   // the cloud names a health check, spot reclaim, refresh or rebalance as the cause
	Evidence  string // a sentence that an operator can check
	Claim     string // a glob that would make the node a group's, where its name alone does not

	// With Presumed: Claimed says that an operator's claim fits the node,
	// and NamedIn lists the groups in which its own name identifies the machine that is absent.
	Claimed bool
	NamedIn []string
	// CauseUnread says that the cloud records why machines go, and that this one's cause could not be read.
	CauseUnread bool
}

// Survey is one provider's reading of its cloud.
type Survey struct {
	Groups   []Group
	Findings map[string]Finding // by node id; a node that is left out has NoMatch
	// NextRead is when a read will next be due, on the local clock. It may be zero.
	NextRead time.Time
}

// Probe is the outcome of trying one kind of cloud read.
type Probe struct {
	Read string
	Err  error
}
