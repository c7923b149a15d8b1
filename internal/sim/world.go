// Package sim is a swarm and two clouds in memory. It knows the truth: which machine each node runs on.
// The demo, the tests' stand-ins and the safety simulation all run on it.
package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// World is the whole state. Its methods are safe for concurrent use. While anything else runs,
// read or change exported fields, of the world and of what it holds, only inside Do.
type World struct {
	// EngineSkew is how far the swarm's clock is ahead of the clouds'.
	EngineSkew time.Duration
	// RaftExit and TaskStop are how long a demotion and a drain take to have their effect.
	RaftExit, TaskStop time.Duration
	// RaftEntry and TaskStart are the same for a promotion, and for a replica's replacement.
	RaftEntry, TaskStart time.Duration
	Autolock             bool
	// OnWrite, if set, sees each write to a node, a machine or a service just before it takes effect.
	OnWrite func(Write)

	Groups   []*Group
	Machines []*Machine
	Services []fleet.Service
	Tasks    []*fleet.Task
	Volumes  []fleet.Volume
	Networks []fleet.Network
	// ImageVolumes has the volumes that each image declares.
	ImageVolumes map[string][]string
	// Frontends are the addresses of load balancers and gateways.
	Frontends []netip.Addr
	// Foreign are the machines that have an address in a group's subnet, and are in another account or resource group.
	Foreign []*Machine
	// Crowded has Azure leave out its subnets' lists of addresses, and NetworkDenied has both clouds refuse to say what holds one.
	Crowded, NetworkDenied bool
	// ZoneDown is the zone of EC2, if any, that has an outage.
	ZoneDown string
	// Evictions counts the tasks that a node update has killed, other than a promotion, which may.
	Evictions int
	// Control is the first manager. It runs on no group's machine.
	Control *Node

	mu       sync.Mutex
	ahead    time.Duration
	version  uint64
	serial   uint64
	timers   []timer
	nodes    map[string]*Node
	seats    []*Node
	records  []fleet.Record
	watchers map[*watcher]bool
	replicas map[string]int // by service id, for those that the world schedules
	sized    []string       // the ids of those that Deploy has added
}

type timer struct {
	at  time.Time
	run func()
}

// Write is a change that nodekeeper makes.
type Write struct {
	Link    *Link
	Call    string
	Node    *Node
	Spec    *fleet.Spec
	Force   bool
	Machine *Machine
	Service *fleet.Service
}

// New makes a world with one manager and nothing else.
func New() *World {
	w := &World{RaftExit: 250 * time.Millisecond, TaskStop: time.Second, RaftEntry: 500 * time.Millisecond, TaskStart: time.Second, nodes: map[string]*Node{}, watchers: map[*watcher]bool{}}
	w.Control = w.Join(&Machine{Hostname: "control-0", Addr: address(255, 0)})
	w.Promote(w.Control)
	w.Control.Leader = true
	return w
}

// Do runs work with the world to itself, once all that was due has happened. It must call no other method.
func (w *World) Do(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.timers) > 0 && !w.timers[0].at.After(w.now()) {
		next := w.timers[0]
		w.timers = w.timers[1:]
		next.run()
	}
	work()
}

// Advance moves the world's clocks on, and not the local one.
func (w *World) Advance(d time.Duration) { w.Do(func() { w.ahead += d }) }

// Now is the time on the clouds' clock.
func (w *World) Now() (now time.Time) {
	w.Do(func() { now = w.now() })
	return now
}

func (w *World) now() time.Time { return time.Now().Add(w.ahead).Round(0) }

func (w *World) engineNow() time.Time { return w.now().Add(w.EngineSkew) }

func (w *World) after(d time.Duration, run func()) {
	at := w.now().Add(d)
	place, _ := slices.BinarySearchFunc(w.timers, at.Add(1), func(t timer, at time.Time) int { return t.at.Compare(at) })
	w.timers = slices.Insert(w.timers, place, timer{at, run})
}

func (w *World) next() uint64 {
	w.version++
	return w.version
}

// nextSerial counts apart from versions, so that nothing nodekeeper writes changes the ids of a replay.
func (w *World) nextSerial() uint64 {
	w.serial++
	return w.serial
}

// newID looks like an id of the swarm's, and is the same on every run.
func (w *World) newID() string {
	const golden = 0x9E3779B97F4A7C15
	serial := w.nextSerial()
	return fmt.Sprintf("%016x%09x", serial*golden, serial)
}

// Link is one process's connection to the world.
type Link struct {
	world *World
	local *Node
	// Intercept, if set, stands around each call: it may fail it before or after it happens, or change the world.
	Intercept func(call Call, proceed func() error) error
}

// Call describes one request.
type Call struct {
	Name    string
	Cloud   bool
	Write   bool
	Context context.Context // an Intercept that waits must heed it
	About   string          // the id or name of a node, machine, group or config object
}

// Connect gives a link through the engine of that node.
func (w *World) Connect(local *Node) *Link { return &Link{world: w, local: local} }

func (l *Link) call(call Call, work func(w *World) error) error {
	proceed := func() (err error) {
		l.world.Do(func() {
			if !call.Cloud {
				err = l.world.serves(l.local)
			}
			if err == nil {
				err = work(l.world)
			}
		})
		return err
	}
	if l.Intercept == nil {
		return proceed()
	}
	return l.Intercept(call, proceed)
}

func (l *Link) announce(write Write) {
	if write.Link = l; l.world.OnWrite != nil {
		l.world.OnWrite(write)
	}
}

var errEngineOff = errors.New("no Docker engine answers")

func (w *World) serves(local *Node) error {
	switch {
	case local.Raft == fleet.RaftUnreachable:
		return errEngineOff
	case !local.InRaft():
		return fleet.ErrNotManager
	case !w.hasQuorum():
		return fleet.ErrNoQuorum
	default:
		return nil
	}
}

// HasQuorum reports whether most of the managers are Reachable.
func (w *World) HasQuorum() (has bool) {
	w.Do(func() { has = w.hasQuorum() })
	return has
}

func (w *World) hasQuorum() bool { return 2*w.reachable(nil) > len(w.seats) }

func (w *World) reachable(except *Node) int {
	count := 0
	for _, node := range w.seats {
		if node != except && node.Raft == fleet.RaftReachable {
			count++
		}
	}
	return count
}
