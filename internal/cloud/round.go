package cloud

import (
	"context"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// moment is how long a survey in the service waits for its reads.
const moment = time.Second

// rounds numbers the surveys, and remembers in which of them each node last changed.
// That is how a Reader keeps to the rule that the cloud is read after the swarm. The zero value is ready to use.
type rounds struct {
	number     uint64
	nodes      map[string]seenNode
	distrusted time.Time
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

// round is one survey.
type round struct {
	Request
	number   uint64
	nextRead time.Time // when the next routine read falls due

	distrusted time.Time
	allReady   bool
	changed    []uint64 // for each node: the round in which it last changed
	awaited    []chan struct{}
	waiting    *atomic.Bool // the survey is still there to see the awaited reads end
}

// begin starts a survey.
func (r *rounds) begin(request Request) *round {
	r.number++
	begun := &round{Request: request, number: r.number, distrusted: r.distrusted, changed: make([]uint64, len(request.Nodes))}
	begun.allReady = !slices.ContainsFunc(request.Nodes, func(n fleet.Node) bool { return n.State != fleet.NodeReady })
	before := r.nodes
	r.nodes = make(map[string]seenNode, len(request.Nodes))
	for i := range request.Nodes {
		seen, now := before[request.Nodes[i].ID], traitsOf(&request.Nodes[i])
		if seen.since == 0 || seen.traits != now {
			seen = seenNode{now, r.number}
		}
		r.nodes[request.Nodes[i].ID], begun.changed[i] = seen, seen.since
	}
	return begun
}

// maxAgeOf is how old a group's reading may grow.
func (r *round) maxAgeOf(groupID string) time.Duration {
	if age, set := r.MaxAge[groupID]; set {
		return age
	}
	return r.Audit
}

// dueIn notes that something is to be read after that time.
func (r *round) dueIn(wait time.Duration) {
	if at := time.Now().Add(wait); r.nextRead.IsZero() || at.Before(r.nextRead) {
		r.nextRead = at
	}
}

func (r *round) wake() {
	if r.Wake != nil {
		r.Wake()
	}
}

// started notes a read, and gives the function to call at its end. The service waits only for one that is likely to be quick.
func (r *round) started(quick bool, maxAge time.Duration) (done func()) {
	r.dueIn(max(maxAge, readGap))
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

// wait waits for the reads that were started since the last wait. In the service, it gives up after a moment.
func (r *round) wait(ctx context.Context) {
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

// changedSince lists the nodes that have changed since an earlier round began.
// It leaves out an Unknown node, of which nothing is concluded, and which soon changes again.
func (r *round) changedSince(number uint64) (nodes []*fleet.Node) {
	for i := range r.Nodes {
		if r.changed[i] > number && r.Nodes[i].State != fleet.NodeUnknown {
			nodes = append(nodes, &r.Nodes[i])
		}
	}
	return nodes
}
