package sim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// Kind is a kind of group.
type Kind int

// The kinds of group.
const (
	Uniform Kind = iota
	Flexible
	AutoScaling
)

// Group is a scale set or an Auto Scaling group.
type Group struct {
	Kind          Kind
	Name          string
	Prefix        string
	Subnet        byte
	Overprovision bool
	Notice        bool // Azure's terminate notification
	Hooks         []string
	HookTimeout   time.Duration // zero: 30 s
	Tags          map[string]string
	Minimum       int
	SubnetOwner   string // another account, which shares the subnet with this one
	ByZones       bool   // it names no subnet
	Desired       int    // if set, in place of the number of its machines that are in service

	Maximum    int   // zero: plenty
	Quota      int   // the most machines that the cloud will launch for it; zero: plenty
	Autoscaled bool  // the cloud scales it
	Owed       int   // machines that it has been asked for, and that Fill has yet to launch
	Resizes    []int // each size that nodekeeper has set

	Busy       bool // an operation is under way, so the set is not Succeeded
	Deleted    bool
	Hidden     bool  // Azure does not find the set, though it exists
	CausesFail bool  // its activities cannot be read
	Fault      error // the answer to every request about it

	activities []aws.Activity
	filled     int
}

// Power is a machine's power state.
type Power int

// The power states.
const (
	Running Power = iota
	Starting
	Stopped
)

// Machine is a VM or an EC2 instance.
type Machine struct {
	ID, Name, Hostname string
	Number             int
	Addr               netip.Addr
	Group              *Group
	Created, Started   time.Time
	Stopped            time.Time

	Power      Power
	Zone       string // a letter on AWS, a digit on Azure
	Weight     int
	Spot       string // the status of its spot request, such as fulfilled
	Blocked    bool   // its port 2377 cannot be reached
	Standby    bool   // it is in an Azure standby pool
	Failed     bool   // its last operation failed
	Protected  bool   // from scale-in
	Creating   bool
	DiskFull   bool   // it starts no task of a deployed service
	Surplus    bool   // it is over its set's capacity
	Detached   bool   // it has left its group, and lives
	Lifecycle  string // on AWS, in place of InService
	Unlisted   bool   // listings lag behind it
	Unenrolled bool   // so does its Auto Scaling group
	Deleting   bool
	Gone       bool
	Forgotten  bool // EC2 no longer shows even that it was terminated

	Repairs, Heartbeats, HooksCompleted int
}

// Waiting is the lifecycle state of an instance that a hook holds.
const Waiting = "Terminating:Wait"

// Interrupted is the status of a spot request in its two minutes of notice.
const Interrupted = "marked-for-termination"

// Doomed reports whether the machine is gone, or the cloud has said that it will go.
func (m *Machine) Doomed() bool {
	terminating := m.Deleting || strings.HasPrefix(m.Lifecycle, "Terminating")
	return m.Gone || terminating || m.Spot == Interrupted
}

// AwaitsHook reports whether the machine is in a state in which the termination hook fires.
func (m *Machine) AwaitsHook() bool { return strings.HasSuffix(m.Lifecycle, ":Wait") }

func (m *Machine) member(g *Group) bool { return m.Group == g && !m.Gone && !m.Detached }

func address(subnet byte, number int) netip.Addr {
	const hosts, reserved = 250, 4
	return netip.AddrFrom4([4]byte{10, subnet, byte(number / hosts), byte(number%hosts + reserved)}) //nolint:gosec // numbers stay far below 64,000
}

// Range is the addresses of the group's subnet.
func (g *Group) Range() netip.Prefix {
	const bits = 16
	return netip.PrefixFrom(address(g.Subnet, 0), bits).Masked()
}

// AddGroup adds an empty group, with a subnet of its own.
func (w *World) AddGroup(kind Kind, name string) *Group {
	group := &Group{Kind: kind, Name: name, Prefix: name}
	w.Do(func() {
		w.Groups = append(w.Groups, group)
		group.Subnet = byte(len(w.Groups)) //nolint:gosec // a world has a handful of groups
	})
	return group
}

// Launch creates a running machine. Its number decides its name and address, so to reuse one is to recycle those.
func (w *World) Launch(g *Group, number int) *Machine {
	m := &Machine{Group: g, Number: number, Addr: address(g.Subnet, number)}
	w.Do(func() {
		serial := w.nextSerial()
		m.Created, m.Started = w.now(), w.now().Add(time.Millisecond)
		m.ID = fmt.Sprintf("00000000-0000-4000-8000-%012x", serial)
		switch g.Kind {
		case Uniform:
			m.Name, m.Hostname = fmt.Sprintf("%s_%d", g.Name, number), azure.ComputerName(g.Prefix, uint64(number)) //nolint:gosec // never negative
		case Flexible:
			m.Name, m.Hostname = fmt.Sprintf("%s_f%07x", g.Name, serial), fmt.Sprintf("%sX%05X", g.Prefix, serial)
		case AutoScaling:
			m.ID = fmt.Sprintf("i-%017x", serial)
			m.Name, m.Hostname = m.ID, aws.HostnameOf(m.Addr)
		}
		w.Machines = append(w.Machines, m)
	})
	return m
}

// Populate launches machines with the numbers from 0, and has each join as a worker.
func (w *World) Populate(g *Group, count int) []*Node {
	nodes := make([]*Node, count)
	for number := range nodes {
		nodes[number] = w.Join(w.Launch(g, number))
	}
	return nodes
}

// The causes that AWS gives for a termination.
const (
	CauseScaleIn = "an instance was taken out of service in response to a difference between desired and actual capacity"
	CauseHealth  = "an instance was taken out of service in response to an EC2 health check"
)

// Destroy ends a machine. The swarm has yet to notice.
func (w *World) Destroy(m *Machine, cause string) {
	const activitiesKept = 1000
	w.Do(func() {
		m.Gone = true
		if g := m.Group; g.Kind == AutoScaling {
			g.activities = append(g.activities[max(len(g.activities)-activitiesKept, 0):], aws.Activity{Description: "Terminating EC2 instance: " + m.ID, Cause: cause})
		} else {
			w.forget(m)
		}
	})
}

// Forget has EC2 stop showing a terminated instance, as it does after an hour.
func (w *World) Forget(m *Machine) { w.Do(func() { w.forget(m) }) }

func (w *World) forget(m *Machine) {
	m.Forgotten = true
	w.Machines = slices.DeleteFunc(w.Machines, func(other *Machine) bool { return other == m })
}

// Start boots a machine. Its node has yet to come back.
func (w *World) Start(m *Machine) { w.Do(func() { m.Power, m.Started = Running, w.now() }) }

// Stop turns a machine off. The swarm has yet to notice.
func (w *World) Stop(m *Machine) { w.Do(func() { m.Power, m.Stopped = Stopped, w.now() }) }

// wanted is the size that a group asks for.
func (w *World) wanted(g *Group) int {
	count := 0
	for _, m := range w.Machines {
		inService := !m.Standby && (m.Lifecycle == "" || m.Lifecycle == "Pending")
		staying := !m.Doomed() && !m.Surplus
		if m.member(g) && staying && inService {
			count += max(m.Weight, 1)
		}
	}
	return cmp.Or(g.Desired, count) + g.Owed
}
