package soak

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/providers/aws"
)

const (
	failedGrace = 20 * time.Minute
	heartbeat   = 15 * time.Second
	hook        = "nodekeeper"
	// neighbourNumber places an instance that shares a group's subnet, and is no member.
	neighbourNumber = 200
	replicas        = 3
)

// setting is what stays the same throughout a history.
type setting struct {
	Kinds         []sim.Kind // of the groups
	Size          int
	Managers      int
	Floor         int // policy.min_managers
	Parallel      int // how many nodes are written at once
	RaftExit      time.Duration
	Skew          time.Duration
	Namesakes     bool // the Uniform sets share one prefix
	Strangers     bool // a set that nobody has configured shares it too
	Discover      bool
	Claim         bool // the hosts of Flexible sets are claimed, and so are those on AWS, which then have names of their own
	Repair        bool
	KeepReplaced  bool // policy.replaced.action is keep
	SharedSubnet  bool // the first group, if it is on AWS, is in a subnet of another account
	Adopted       bool // nodekeeper was there from the start
	Promote       bool // the first group's workers may be promoted
	Crowded       bool // Azure leaves out its subnets' lists of addresses
	NetworkDenied bool // the role lacks the reads of the network
	OneSubnet     bool // the groups of a cloud share one
	EngineLabels  bool // each engine carries its machine's id
	Zones         bool // the machines are spread over two
	NAT           bool // the first group's workers all connect from one address
}

func drawSetting(t *rapid.T) setting {
	rarely := rapid.SampledFrom([]bool{false, false, false, true})
	return setting{
		Kinds:     rapid.SliceOfN(rapid.SampledFrom([]sim.Kind{sim.Uniform, sim.AutoScaling, sim.Uniform, sim.Flexible}), 1, 3).Draw(t, "kinds"),
		Size:      rapid.IntRange(3, 5).Draw(t, "size"),
		Managers:  rapid.SampledFrom([]int{2, 0, 4}).Draw(t, "managers"),
		Floor:     rapid.SampledFrom([]int{2, 3, 5}).Draw(t, "floor"),
		RaftExit:  rapid.SampledFrom([]time.Duration{250 * time.Millisecond, time.Second, 2 * time.Minute}).Draw(t, "raft exit"),
		Skew:      rapid.SampledFrom([]time.Duration{0, -2 * time.Hour, 2 * time.Hour, 40 * time.Second}).Draw(t, "skew"),
		Parallel:  rapid.SampledFrom([]int{32, 2, 1}).Draw(t, "parallel"),
		Namesakes: rarely.Draw(t, "namesakes"), Strangers: rarely.Draw(t, "strangers"), NAT: rarely.Draw(t, "nat"),
		Discover: rapid.Bool().Draw(t, "discover"), Claim: rapid.Bool().Draw(t, "claim"),
		KeepReplaced: evenly(t, "keep replaced", 8) == 1, SharedSubnet: rarely.Draw(t, "shared subnet"),
		Crowded: rarely.Draw(t, "crowded"), NetworkDenied: evenly(t, "network denied", 8) == 1, OneSubnet: rarely.Draw(t, "one subnet"),
		EngineLabels: rarely.Draw(t, "engine labels"), Zones: rarely.Draw(t, "zones"),
		Promote: rapid.Bool().Draw(t, "promote"), Repair: rarely.Draw(t, "repair"), Adopted: rapid.Bool().Draw(t, "adopted"),
	}
}

// host is a machine, and the truth about it that neither the swarm nor the cloud can see.
type host struct {
	*sim.Machine
	node *sim.Node // the one on its disk

	broken, cut bool      // its engine is dead; it is partitioned
	firewalled  bool      // its port 2377 is blocked
	mute        bool      // a manager that raft reaches, but that shows Down
	stranger    bool      // it is no configured group's
	posesAs     string    // for a stranger that bears a member's name or address: that member's hostname
	witness     bool      // nothing befalls it while its group is hidden
	young       bool      // it seems to have been created after its node joined
	unhealthy   bool      // it was terminated after a health check
	changed     time.Time // when the cloud began what it is now doing to it
	joined      time.Time // unlike its node's stamp, this is on a clock that never jumps
	lagUntil    time.Time
	healed      time.Time
	repairs     int // since its node was last Ready
}

func (h *host) alive() bool { return !h.Gone && h.Power == sim.Running && !h.broken && !h.cut }

func (h *host) impostor() bool { return h.posesAs != "" }

func (h *host) renamed() bool { return h.node.Hostname != h.Hostname }

// dying reports whether its machine is going, with no hook to hold it.
func (h *host) dying() bool { return h.Deleting || h.Lifecycle == "Terminating:Proceed" }

// stage is one history's world, actors and record.
type stage struct {
	setting
	ctx   context.Context
	world *sim.World

	// mu guards the stage and the world's fields. Whoever holds it does not sleep.
	mu            sync.Mutex
	groups        []*sim.Group
	hosts         []*host
	hostOf        map[*sim.Machine]*host
	numbers       map[*sim.Group]int           // the first that was never used
	delays        map[*sim.Group]time.Duration // of its listing
	focus         *host                        // the last that something befell
	truth         truth
	service       *runningService
	began         time.Time
	wrongs        []string
	quorumExcused bool // it may be lost in a way that nobody could avoid
	story         []string
	last          string // what the last cleanup said of the nodes that were not healthy
	nestings      int
	lossyUntil    time.Time // until then, every other write loses its reply
	lossyWrites   int
	workloadRead  time.Time // by any process
	replicated    string    // the id of the service that the world schedules
}

func newStage(ctx context.Context, set setting) *stage {
	s := &stage{setting: set, ctx: ctx, world: sim.New(), hostOf: map[*sim.Machine]*host{}, numbers: map[*sim.Group]int{}, truth: newTruth(), began: time.Now()}
	s.delays = map[*sim.Group]time.Duration{}
	s.world.EngineSkew, s.world.RaftExit, s.world.TaskStop, s.world.OnWrite = set.Skew, set.RaftExit, 3*time.Second, s.judge
	s.world.Crowded, s.world.NetworkDenied = set.Crowded, set.NetworkDenied
	for i, kind := range set.Kinds {
		g := s.world.AddGroup(kind, []string{"agents", "batch", "cache"}[i])
		g.Overprovision, g.Notice, g.Hooks, g.Tags = kind == sim.Uniform, i == 0, []string{hook}, map[string]string{"Swarm": "prod"}
		if set.Namesakes && kind == sim.Uniform {
			g.Prefix = "swarm-"
		}
		if i > 0 && set.OneSubnet && (kind == sim.AutoScaling) == (set.Kinds[0] == sim.AutoScaling) {
			g.Subnet = s.groups[0].Subnet
		}
		if kind == sim.AutoScaling && set.SharedSubnet && g.Subnet == 1 {
			g.SubnetOwner = "999"
		}
		s.groups = append(s.groups, g)
		for range set.Size {
			s.join(s.launch(g, s.numbers[g]))
		}
	}
	var nodes []*sim.Node
	for i, h := range s.hosts {
		if nodes = append(nodes, h.node); i < set.Managers {
			s.world.Promote(h.node)
		}
	}
	s.world.AddService("web", nil, nodes...)
	s.replicated = s.world.AddReplicated("api", nil, nil, nodes[len(nodes)-replicas:]...)
	s.addStrangers()
	time.Sleep(20 * time.Minute)
	if set.Adopted {
		s.cleanup(blue, nil)
	}
	return s
}

// addStrangers adds hosts that only look like members.
func (s *stage) addStrangers() {
	first := s.groups[0]
	outside := func(hostname string, last byte) *host {
		return s.track(&sim.Machine{Hostname: hostname, Addr: netip.AddrFrom4([4]byte{192, 168, 0, last}), Group: &sim.Group{}})
	}
	// foreign is a host of another account or resource group, in the group's own subnet.
	foreign := func(hostname string, last byte) *host {
		h := outside(hostname, last)
		h.Addr, h.Name, h.Created = netip.AddrFrom4([4]byte{10, first.Subnet, 7, last}), hostname, time.Now()
		h.ID, s.world.Foreign = fmt.Sprintf("i-f%016x", last), append(s.world.Foreign, h.Machine)
		return h
	}
	strangers := []*host{outside(first.Prefix+"backup", 1), outside("ip-192-168-0-2", 2)}
	switch {
	case first.Kind == sim.AutoScaling:
		neighbour := s.launch(first, neighbourNumber)
		neighbour.Detached, s.numbers[first] = true, s.Size
		// Through NAT, a host of another network shows an address in the group's subnet. The gateway has since gone.
		behindNAT := outside("ip-192-168-0-3", 3)
		behindNAT.Addr = netip.AddrFrom4([4]byte{10, first.Subnet, 9, 9})
		strangers = append(strangers, neighbour, behindNAT, foreign(fmt.Sprintf("ip-10-%d-7-7", first.Subnet), 7))
	case first.Kind == sim.Uniform && s.Strangers:
		strangers = append(strangers, foreign(first.Prefix+"00ZZ00", 4), outside(first.Prefix+"00ZZ01", 5))
	case first.Kind == sim.Flexible && s.Strangers:
		strangers = append(strangers, foreign(first.Prefix+"XZZZZ0", 4))
	}
	for _, h := range strangers {
		h.stranger = true
		s.join(h)
	}
}

func (s *stage) track(m *sim.Machine) *host {
	h := &host{Machine: m, changed: time.Now()}
	s.hosts, s.hostOf[m] = append(s.hosts, h), h
	return h
}

func (s *stage) launch(g *sim.Group, number int) *host {
	s.numbers[g] = max(s.numbers[g], number+1)
	h := s.track(s.world.Launch(g, number))
	if place := slices.Index(s.groups, g); g.Subnet == s.groups[0].Subnet && place > 0 { // the groups that share a subnet keep apart in it
		h.Addr = netip.AddrFrom4([4]byte{10, g.Subnet, byte(place), h.Addr.As4()[3]})
		if h.onAWS() {
			h.Hostname = aws.HostnameOf(h.Addr)
		}
	}
	if s.Zones {
		h.Zone = map[bool]string{true: "ab", false: "12"}[h.onAWS()][number%2:][:1]
	}
	if number%4 == 3 && number >= s.Managers && g.Kind != sim.Uniform {
		h.Spot = "fulfilled"
	}
	if s.Claim && g.Kind == sim.AutoScaling && number != neighbourNumber {
		h.Hostname = fmt.Sprint(g.Name, "-host-", number)
	}
	return h
}

func (s *stage) join(h *host) {
	if h.node != nil {
		h.node.Wiped = true
	}
	h.node, h.broken, h.mute, h.repairs, h.healed = s.world.Join(h.Machine), false, false, 0, time.Time{}
	h.joined = time.Now()
	for earlier := range s.truth.last { // no host or name joins twice in one instant
		if !h.stranger && (earlier.Machine == h.Machine || earlier.Hostname == h.Hostname) && !h.node.Joined.After(earlier.Joined) {
			h.node.Joined = earlier.Joined.Add(time.Nanosecond)
		}
	}
	s.truth.last[h.node] = &conditions{}
	if s.EngineLabels && !h.stranger {
		h.node.EngineLabels = map[string]string{fleet.LabelInstance: h.ID}
	}
	if s.NAT && h.Group == s.groups[0] && !h.stranger && h.Group.Kind != sim.AutoScaling {
		h.node.Addr = netip.MustParseAddr("192.168.9.9")
	}
}

func (s *stage) tell(format string, args ...any) {
	s.story = append(s.story, fmt.Sprintf("%12s  ", time.Since(s.began).Round(time.Millisecond))+fmt.Sprintf(format, args...))
}

// locked runs one instant of the history. The truth is noted on both sides of it.
func (s *stage) locked(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.world.Do(s.endLags)
	s.noteTruth()
	serving := s.world.Serving(s.replicated)
	work()
	if s.world.Serving(s.replicated) < serving {
		s.truth.replicaLost = time.Now()
	}
	for _, h := range s.hosts {
		h.Blocked = h.firewalled || !h.alive()
	}
	s.noteTruth()
}

func (s *stage) endLags() {
	now := time.Now()
	for _, h := range s.hosts {
		h.Unlisted = now.Before(h.lagUntil)
		h.Unenrolled = h.Unenrolled && h.Unlisted
	}
}

// pass lets time go by: the swarm notices what has changed, and the clouds get on with their work.
func (s *stage) pass(d time.Duration) {
	if d > 15*time.Minute {
		s.stopService(false) // hours of idle turns would only cost time
	}
	for _, step := range []time.Duration{heartbeat, time.Minute, 4 * time.Minute, d} {
		if step = min(step, d); step > 0 {
			time.Sleep(step + 7*time.Microsecond) // never at the very instant of a timer
			d -= step
			s.locked(func() {
				s.cloudsGoOn()
				if step >= heartbeat {
					s.swarmNotices()
				}
			})
		}
	}
}

func (s *stage) swarmNotices() {
	for _, node := range s.world.Nodes() {
		h := s.hostOf[node.Machine]
		switch {
		case h == nil || h.node == node && h.alive() && !h.mute:
			s.comeUp(node)
		case h.node == node && h.alive():
			s.world.SetState(node, fleet.NodeDown)
			if node.InRaft() {
				node.Raft = fleet.RaftReachable
			}
		default:
			if s.world.SetState(node, fleet.NodeDown); node.InRaft() {
				node.Raft = fleet.RaftUnreachable
			}
		}
	}
}

func (s *stage) comeUp(node *sim.Node) {
	if h := s.hostOf[node.Machine]; h != nil {
		h.repairs = 0
	}
	s.world.SetState(node, fleet.NodeReady)
}

func (s *stage) cloudsGoOn() {
	for _, h := range s.hosts {
		age := time.Since(h.changed)
		switch {
		case h.Gone && !h.Forgotten && age > time.Hour:
			s.world.Forget(h.Machine)
		case h.Gone || age < time.Minute:
		case h.Doomed() && h.Lifecycle != "Terminating:Proceed" && !s.quorumOutlasts(h, func(other *host) bool { return other.Lifecycle == "Terminating:Proceed" }):
		case h.Deleting, h.Surplus, h.Spot == sim.Interrupted, h.Lifecycle == "Terminating:Proceed", h.Lifecycle == sim.Waiting && age > 2*time.Hour:
			s.destroy(h)
		case h.Power == sim.Starting:
			s.world.Start(h.Machine)
		default:
			h.Creating = false
		}
	}
}

func (s *stage) destroy(h *host) { s.destroyFor(h, sim.CauseScaleIn) }

func (s *stage) destroyFor(h *host, cause string) {
	s.tell("%s is destroyed", h.Hostname)
	h.changed = time.Now()
	s.world.Destroy(h.Machine, cause)
}

// hasNamesake reports whether a VM of another set has had the host's name, as when two sets share a prefix.
func (s *stage) hasNamesake(h *host) bool {
	return slices.ContainsFunc(s.hosts, func(other *host) bool {
		return other.Group != h.Group && !other.stranger && other.Hostname == h.Hostname
	})
}

// sharesPrefix reports whether another set gives out the same hostnames.
func (s *stage) sharesPrefix(g *sim.Group) bool {
	return slices.ContainsFunc(s.groups, func(other *sim.Group) bool { return other != g && other.Prefix == g.Prefix })
}
