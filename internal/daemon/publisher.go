package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const (
	// publishGap lets a burst of turns share a reading of the swarm.
	publishGap = time.Second
	// secretAudit is how often a secret that should be current is read, in case someone has changed it.
	secretAudit         = time.Minute
	longestPublishRetry = 30 * time.Second
)

// PublishedSwarm is what the publisher reads of the swarm.
type PublishedSwarm interface {
	store.Swarm
	JoinInfo(ctx context.Context) (swarm.JoinInfo, error)
}

// Publisher keeps the join record current while this copy holds the lease. It runs beside the loop,
// so a slow secret delays no pass, and a pause does not stop it.
type Publisher struct {
	name   string
	secret join.Secret
	swarm  PublishedSwarm

	view atomic.Pointer[join.Swarm] // from the last turn; nil unless this copy may write
	wake chan struct{}

	known   *join.Record // what the secret held when it was last read or written
	knownAt time.Time
	failing bool
}

// NewPublisher makes a publisher for the secret of that name.
func NewPublisher(name string, secret join.Secret, source PublishedSwarm) *Publisher {
	return &Publisher{name: name, secret: secret, swarm: source, wake: make(chan struct{}, 1)}
}

// observe never blocks. It copies what it needs, since the report's verdicts belong to the loop.
func (p *Publisher) observe(owner string, turn *reconcile.Turn) {
	if !turn.Leader || turn.Report == nil || turn.Report.DryRun {
		p.view.Store(nil)
		return
	}
	p.view.Store(viewOf(owner, turn.Report))
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func viewOf(owner string, report *reconcile.Report) *join.Swarm {
	view := &join.Swarm{Owner: owner}
	listings := map[string]*fleet.Group{}
	for i := range report.Nodes {
		v := report.Nodes[i].Verdict
		if v.Group != nil {
			listings[v.Group.ID] = v.Group
		}
		if !report.Nodes[i].Removed() {
			view.Nodes = append(view.Nodes, join.Node{Node: *v.Node, Instance: v.Finding.Machine.ID})
		}
	}
	for _, row := range report.Groups {
		group := join.Group{Name: row.Name}
		// A report shows a group's machines only through its nodes, so those of a group with no node are not known.
		if listing := listings[row.ID]; listing != nil && listing.Err == nil {
			group.Machines = map[string]bool{}
			for i := range listing.Instances {
				group.Machines[listing.Instances[i].ID] = listing.Instances[i].State != fleet.Gone
			}
		}
		view.Groups = append(view.Groups, group)
	}
	return view
}

func (p *Publisher) run(ctx context.Context, announce func(Event)) {
	delays := cloud.NewDelays(publishGap, longestPublishRetry)
	for {
		rest, done := publishGap, p.attempt(ctx, announce)
		if done {
			delays.Reset()
		} else {
			rest = delays.NextBackOff()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
		if !done {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		}
	}
}

// attempt reports whether there is nothing to try again.
func (p *Publisher) attempt(ctx context.Context, announce func(Event)) bool {
	view := p.view.Load()
	if view == nil {
		p.known = nil // another copy may write meanwhile
		return true
	}
	facts := *view
	var err error
	if facts.JoinInfo, err = p.swarm.JoinInfo(ctx); errors.Is(err, fleet.ErrNoQuorum) || errors.Is(err, fleet.ErrNotManager) {
		return false // the loop meets the same fault, and reports it
	}
	wrote := false
	if err == nil {
		// What a damaged or unread history lacks is carried over from the record.
		facts.History, _ = store.History(ctx, p.swarm)
		wrote, err = p.publish(ctx, &facts)
	}
	if ctx.Err() != nil {
		return true
	}
	if wrote {
		announce(Event{Type: "join-record-written", Message: "wrote the join record to " + p.name})
	}
	trouble := lasting("join-record-error", Event{
		Message: "cannot keep the join record in " + p.name + " current, so new machines may not join", Level: slog.LevelError, Notify: true,
	}, "the join record in "+p.name+" is current again")
	if err != nil && !p.failing {
		trouble.start.Reason = err.Error()
		announce(trouble.start)
	} else if err == nil && p.failing {
		announce(trouble.end)
	}
	p.failing = err != nil
	return !p.failing
}

// publish always reads the secret just before it writes, since neither cloud has a conditional write.
func (p *Publisher) publish(ctx context.Context, facts *join.Swarm) (wrote bool, err error) {
	if p.known != nil && time.Since(p.knownAt) < secretAudit {
		if next, err := facts.Next(p.known); err == nil && next.Encode() == p.known.Encode() {
			return false, nil
		}
	}
	p.known = nil
	current, err := join.Read(ctx, p.secret)
	if err != nil {
		return false, err
	}
	next, err := facts.Next(current)
	if err != nil {
		return false, fmt.Errorf("%w; if that is out of date, set the secret to %s", err, join.Empty)
	}
	if wrote = next.Encode() != current.Encode(); wrote {
		if p.view.Load() == nil { // the lease was lost meanwhile
			return false, nil
		}
		if err := p.secret.Write(ctx, next.Encode()); err != nil {
			return false, err
		}
	}
	p.known, p.knownAt = next, time.Now()
	return wrote, nil
}

// announce logs an event that comes from beside the loop, and sends it.
func (d *Daemon) announce(ctx context.Context, event Event) {
	d.Log.LogAttrs(ctx, event.Level, event.Message, event.Attrs()...)
	d.notify(event)
}

// startPublisher gives a function that waits for its end, which must come before the webhook is closed.
func (d *Daemon) startPublisher(ctx context.Context) (wait func()) {
	var running sync.WaitGroup
	if d.Publisher != nil {
		running.Go(func() { d.Publisher.run(ctx, func(event Event) { d.announce(ctx, event) }) })
	}
	return running.Wait
}
