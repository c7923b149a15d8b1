package cloud

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// moment is how long a survey in the service waits for its reads.
const moment = time.Second

// Rounds numbers a provider's surveys, and remembers in which of them each node last changed.
// That is how a provider keeps to the rule that the cloud is read after the swarm. The zero value is ready to use.
type Rounds struct {
	number uint64
	nodes  map[string]seenNode
}

type seenNode struct {
	traits traits
	since  uint64
}

// traits is all of a node that a finding depends on.
type traits struct {
	state                 fleet.NodeState
	hostname, engineLabel string
	address               netip.Addr
	adoption              [4]string
	updated               int64 // of a Down node, which may have been Ready again in between
}

func traitsOf(n *fleet.Node) traits {
	t := traits{state: n.State, hostname: n.Hostname, engineLabel: n.EngineLabels[fleet.LabelInstance], address: n.Address()}
	if n.State != fleet.NodeReady { // adopting a Ready node only records what was just read
		t.adoption = [...]string{n.Labels[fleet.LabelOwner], n.Labels[fleet.LabelGroup], n.Labels[fleet.LabelInstance], n.Labels[fleet.LabelVM]}
	}
	if n.State == fleet.NodeDown {
		t.updated = n.Updated.UnixNano()
	}
	return t
}

// Round is one survey.
type Round struct {
	fleet.SurveyRequest
	Number uint64
	// NextRead is when the next routine read falls due.
	NextRead time.Time

	changed []uint64 // for each node: the round in which it last changed
	awaited []chan struct{}
	waiting *atomic.Bool // the survey is still there to see the awaited reads end
}

// Begin starts a survey.
func (r *Rounds) Begin(request fleet.SurveyRequest) *Round {
	r.number++
	round := &Round{SurveyRequest: request, Number: r.number, changed: make([]uint64, len(request.Nodes))}
	before := r.nodes
	r.nodes = make(map[string]seenNode, len(request.Nodes))
	for i := range request.Nodes {
		seen, now := before[request.Nodes[i].ID], traitsOf(&request.Nodes[i])
		if seen.since == 0 || seen.traits != now {
			seen = seenNode{now, r.number}
		}
		r.nodes[request.Nodes[i].ID], round.changed[i] = seen, seen.since
	}
	return round
}

// MaxAgeOf is how old a group's reading may grow.
func (r *Round) MaxAgeOf(groupID string) time.Duration {
	if age, set := r.MaxAge[groupID]; set {
		return age
	}
	return r.Audit
}

// DueIn notes that something is to be read after that time.
func (r *Round) DueIn(wait time.Duration) {
	if at := time.Now().Add(wait); r.NextRead.IsZero() || at.Before(r.NextRead) {
		r.NextRead = at
	}
}

func (r *Round) wake() {
	if r.Wake != nil {
		r.Wake()
	}
}

// started notes a read, and gives the function to call at its end. The service waits only for one that is likely to be quick.
func (r *Round) started(quick bool, maxAge time.Duration) (done func()) {
	r.DueIn(max(maxAge, readGap))
	if !quick && r.Wake != nil {
		return r.wake
	}
	if len(r.awaited) == 0 {
		r.waiting = new(atomic.Bool)
		r.waiting.Store(true)
	}
	ended, waiting := make(chan struct{}), r.waiting
	r.awaited = append(r.awaited, ended)
	return func() {
		if close(ended); !waiting.Load() {
			r.wake()
		}
	}
}

// Wait waits for the reads that were started since the last Wait. In the service, it gives up after a moment.
func (r *Round) Wait(ctx context.Context) {
	if len(r.awaited) == 0 {
		return
	}
	if r.Wake != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, moment)
		defer cancel()
	}
	for _, ended := range r.awaited {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
	r.waiting.Store(false)
	r.awaited = nil
}

// Concern says how a node bears on a group.
type Concern int

// The degrees of concern.
const (
	Unconcerned Concern = iota
	// Unlikely is a node that could be the group's only under a name that the group does not give.
	// The group is read for it, but a slow read does not hold it up.
	Unlikely
	Likely
)

// Outdates reports whether a node that concerns a source has changed since its reading began.
func (r *Round) Outdates(status Status, concern func(*fleet.Node) Concern) bool {
	for i := range r.Nodes {
		if r.unseen(i, status) && concern(&r.Nodes[i]) != Unconcerned {
			return true
		}
	}
	return false
}

// unseen leaves out an Unknown node, of which nothing is concluded, and which soon changes again.
func (r *Round) unseen(node int, status Status) bool {
	return r.changed[node] > status.Round && r.Nodes[node].State != fleet.NodeUnknown
}

// Withhold turns into "cannot tell" what a reading says of the nodes that have changed since it began.
// A VM may have been created, or stopped, between that reading and the change.
func (r *Round) Withhold(findings map[string]fleet.Finding, status Status, name string, groupIDs []string, concern func(*fleet.Node) Concern) {
	if status.Err != nil { // the findings say that already
		return
	}

	for i := range r.Nodes {
		node := &r.Nodes[i]
		least := Unlikely
		// A Down node that was never adopted waits all the same: its name is all that there is to remove it on.
		if onlyNamed := node.State == fleet.NodeDown && !node.Adopted(); status.ReadingFor > 0 && !onlyNamed {
			least = Likely
		}
		if !r.unseen(i, status) || concern(node) < least {
			continue
		}
		finding := findings[node.ID]
		onKnownMachine := finding.Match == fleet.ByAdoption && finding.Machine.State != fleet.Gone
		if node.State == fleet.NodeReady && onKnownMachine { // any step for it waits for a new reading anyway
			continue
		}
		if finding.Match == fleet.NoMatch {
			finding.Match, finding.Groups = fleet.Presumed, groupIDs
		}
		finding.Machine.State, finding.Evidence = fleet.CannotTell, "it has changed since "+name+" was last read, and waits for the next reading"
		findings[node.ID] = finding
	}
}

// Describe fills in how a group was read.
func (s Status) Describe(group *fleet.Group) {
	group.ReadAt, group.ReadBegan, group.ReadingFor, group.RetryIn = s.Ended, s.Began, s.ReadingFor, s.RetryIn
}

// HasLiveNode reports whether a node that was adopted from the group is not Down. A cloud that does not find such a group
// may be wrong, so the group may also hold any node that was never adopted.
func HasLiveNode(nodes []fleet.Node, groupID string) bool {
	return slices.ContainsFunc(nodes, func(node fleet.Node) bool {
		return node.State != fleet.NodeDown && strings.EqualFold(node.Labels[fleet.LabelGroup], groupID)
	})
}
