// Package fleet holds the words that the swarm, the clouds and the policy share.
//
// Unless a field says otherwise, every time in this package is on the Docker engine's clock.
package fleet

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// NodeState is what the swarm knows of a node's heartbeat.
type NodeState string

// A node is Unknown from an election until its next heartbeat is due.
const (
	NodeReady   NodeState = "ready"
	NodeDown    NodeState = "down"
	NodeUnknown NodeState = "unknown"
)

// Role is the role that a node's spec asks for. RaftState says whether it has taken effect.
type Role string

// The roles of a node.
const (
	Worker  Role = "worker"
	Manager Role = "manager"
)

// Availability says whether a node takes tasks.
type Availability string

// The availabilities of a node.
const (
	Active  Availability = "active"
	Paused  Availability = "pause"
	Drained Availability = "drain"
)

// RaftState is a node's place in the managers' quorum.
type RaftState int

// RaftUnclear is a member whose reachability the engine did not state.
const (
	NotInRaft RaftState = iota
	RaftUnclear
	RaftUnreachable
	RaftReachable
)

// Spec is the part of a node that can be written. An update replaces all of it.
type Spec struct {
	Name         string
	Labels       map[string]string
	Role         Role
	Availability Availability
}

// WithLabels returns a copy that has these labels. An empty value takes the label off.
func (s Spec) WithLabels(changes map[string]string) Spec {
	labels := make(map[string]string, len(s.Labels)+len(changes))
	maps.Copy(labels, s.Labels)
	for key, value := range changes {
		if value == "" {
			delete(labels, key)
		} else {
			labels[key] = value
		}
	}
	s.Labels = labels
	return s
}

// Node is one row of the swarm's node list.
type Node struct {
	Spec
	ID       string
	Version  uint64
	Hostname string // chosen by the node itself, and empty while it joins
	State    NodeState
	Joined   time.Time
	Updated  time.Time // moved by any write, so never earlier than the last change of State

	Addr     netip.Addr // where its connection came from
	Raft     RaftState
	RaftAddr netip.Addr
	RaftPort uint16
	Leader   bool

	EngineLabels map[string]string
	OS, Arch     string
	Resources    Resources // it may be shared with other nodes, as may Plugins, so neither is changed in place
	Plugins      []string  // its volume and log drivers, as PluginName gives them
}

// InRaft reports whether the node counts toward the quorum, alive or not.
func (n *Node) InRaft() bool { return n.Raft != NotInRaft }

// AwaitsRaft reports whether the node was promoted, and has yet to join raft. It does so whenever it can, and cannot be demoted before.
func (n *Node) AwaitsRaft() bool { return n.Role == Manager && !n.InRaft() }

// MayBeAlive counts a Reachable manager too, which can show Down while it runs.
func (n *Node) MayBeAlive() bool { return n.State != NodeDown || n.Raft == RaftReachable }

// ShortName is the hostname's first DNS label, in lower case.
func (n *Node) ShortName() string { return ShortName(n.Hostname) }

// DisplayName is the hostname, or the id of a node that has none.
func (n *Node) DisplayName() string {
	if n.Hostname == "" {
		return n.ID
	}
	return n.Hostname
}

// ShortName is a name's first DNS label, in lower case.
func ShortName(name string) string {
	first, _, _ := strings.Cut(name, ".")
	return strings.ToLower(first)
}

// ShortNames gives each different ShortName once, and leaves out the empty ones.
func ShortNames(names ...string) []string {
	short := make([]string, 0, len(names))
	for _, name := range names {
		if name = ShortName(name); name != "" && !slices.Contains(short, name) {
			short = append(short, name)
		}
	}
	return short
}

// Address is where the node is seen. A manager may show only an unspecified or a loopback address, and then has its raft address.
func (n *Node) Address() netip.Addr {
	for _, addr := range [...]netip.Addr{n.Addr, n.RaftAddr} {
		if addr.IsValid() && !addr.IsUnspecified() && !addr.IsLoopback() {
			return addr
		}
	}
	return netip.Addr{}
}

// Engine is the manager that nodekeeper talks to.
type Engine struct {
	NodeID   string
	Hostname string
	Version  string
	Time     time.Time
	Autolock bool // the swarm's managers need a key after each restart
}
