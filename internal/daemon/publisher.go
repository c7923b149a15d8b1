package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/gate"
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

	// Each write is a version, and Secrets Manager refuses writes once a day has made well over 100.
	// So removals are written at once a few times in a row, and then share one write in each gap: 54 a day at most.
	removalBurst = 6
	removalGap   = 30 * time.Minute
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

	view atomic.Pointer[publisherView] // from the last turn; nil unless this copy may write
	wake chan struct{}

	// Only observe uses these.
	groups map[string]join.Group
	dead   []netip.Addr

	roster roster

	listsVoters bool
	storeID     atomic.Pointer[string]

	// writing guards the rest. A promotion writes the record too, from the loop.
	writing       sync.Mutex
	removalWrites *rate.Limiter
	candidate     string
	candidateAt   time.Time

	known   *join.Record // what the secret held when it was last read or written
	knownAt time.Time
}

// publisherView is what a turn gives the publisher.
type publisherView struct {
	swarm join.Swarm
	gate  *gate.Gate
}

// NewPublisher makes a publisher for the secret of that name.
func NewPublisher(name string, secret join.Secret, source PublishedSwarm) *Publisher {
	return &Publisher{
		name:          name,
		secret:        secret,
		swarm:         source,
		wake:          make(chan struct{}, 1),
		removalWrites: rate.NewLimiter(rate.Every(removalGap), removalBurst),
	}
}

// observe never blocks. It copies what it needs, since the report's verdicts belong to the loop.
func (p *Publisher) observe(owner string, turn *reconcile.Turn) {
	if !turn.Leader {
		p.roster.observe(nil)
	}
	if !turn.Leader || turn.Report == nil || turn.Report.DryRun {
		p.view.Store(nil)
		p.groups, p.dead = nil, nil
		return
	}
	p.groups = groupsOf(turn.Report, p.groups)
	p.roster.observe(turn.Report)
	facts := join.Swarm{Owner: owner, Nodes: nodesOf(turn.Report), Groups: slices.Collect(maps.Values(p.groups))}
	p.dead = deadAddresses(turn.Report, p.dead)
	facts.Dead = p.dead
	p.view.Store(&publisherView{swarm: facts, gate: turn.Gate})
	p.nudge()
}

// deadAddresses keeps an earlier one while its manager's group cannot be read, since only the cloud can show that it is dead.
func deadAddresses(report *reconcile.Report, before []netip.Addr) []netip.Addr {
	dead := doctor.DeadRaftAddresses(new(report.Plan()))
	for i := range report.Nodes {
		v := report.Nodes[i].Verdict
		if unread := v.Group != nil && v.Group.Unread(); unread && slices.Contains(before, v.Node.RaftAddr) {
			dead = append(dead, v.Node.RaftAddr)
		}
	}
	return dead
}

func (p *Publisher) nudge() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func nodesOf(report *reconcile.Report) []join.Node {
	var nodes []join.Node
	for i := range report.Nodes {
		if report.Nodes[i].Removed() {
			continue
		}
		v := report.Nodes[i].Verdict
		// While its group cannot be read, only the node's label names its machine.
		adoption, _ := v.Node.Adoption()
		nodes = append(nodes, join.Node{Node: *v.Node, Instance: cmp.Or(v.Finding.Machine.ID, adoption.Instance), MachineIsGone: v.Finding.Machine.State == fleet.Gone})
	}
	return nodes
}

// groupsOf gives the report's groups by id. One that could not be read stays as it was before.
func groupsOf(report *reconcile.Report, before map[string]join.Group) map[string]join.Group {
	groups := map[string]join.Group{}
	for _, row := range report.Groups {
		group := join.Group{Name: row.Name, Machines: map[string]bool{}}
		if row.Group.Err != nil {
			group.Machines = before[row.ID].Machines
			group.UnreadSince = cmp.Or(before[row.ID].UnreadSince, report.Time)
			groups[row.ID] = group
			continue
		}
		// A machine that is being terminated needs no entry, so a scale-in uses up no write.
		for i := range row.Group.Instances {
			machine := &row.Group.Instances[i]
			group.Machines[machine.ID] = !machine.State.Departed()
		}
		groups[row.ID] = group
	}
	return groups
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
	p.writing.Lock()
	defer p.writing.Unlock()
	view := p.view.Load()
	if view == nil {
		p.known = nil // another copy may write meanwhile
		return true
	}
	wrote, err := p.bringUpToDate(ctx, view)
	if errors.Is(err, fleet.ErrNoQuorum) || errors.Is(err, fleet.ErrNotManager) {
		return false // the loop meets the same fault, and reports it
	}
	if ctx.Err() != nil || errors.Is(err, gate.ErrNoLease) {
		return true
	}
	if wrote {
		announce(Event{Type: "join-record-written", Message: "wrote the join record to " + p.name})
	}
	announce(p.trouble().after(err))
	return err == nil
}

func (p *Publisher) trouble() condition {
	return lasting("join-record-error", Event{
		Message: "cannot keep the join record in " + p.name + " current, so new machines may not join", Level: slog.LevelError, Notify: true,
	}, "the join record in "+p.name+" is current again")
}

func (p *Publisher) bringUpToDate(ctx context.Context, view *publisherView) (wrote bool, err error) {
	facts := view.swarm
	if facts.JoinInfo, err = p.swarm.JoinInfo(ctx); err != nil {
		return false, err
	}
	if err := p.readRaft(ctx, &facts); err != nil {
		return false, err
	}
	facts.History = p.readHistory(ctx, view.gate.Records(p.swarm, gate.Write{Kind: gate.KeepAlive}))
	return p.publish(ctx, &facts, view.gate)
}

// publish always reads the secret just before it writes, since the write is not conditional.
func (p *Publisher) publish(ctx context.Context, facts *join.Swarm, through *gate.Gate) (wrote bool, err error) {
	if p.known != nil && time.Since(p.knownAt) < secretAudit {
		if next, err := facts.Next(p.known); err == nil && !p.isDue(facts.Change(p.known, next)) {
			return false, nil
		}
	}
	p.known = nil
	current, err := join.Read(ctx, p.secret)
	if err != nil {
		return false, err
	}
	next, err := facts.Next(current)
	if errors.Is(err, join.ErrDeadAddress) {
		return false, err
	}
	if err != nil {
		return false, fmt.Errorf("%w; if that is out of date, set the secret to %s", err, join.Empty)
	}
	change := facts.Change(current, next)
	if !p.isDue(change) {
		p.known, p.knownAt = current, time.Now()
		return false, nil
	}
	write := func(ctx context.Context) error { return p.secret.Write(ctx, next.Encode()) }
	if err := through.Try(ctx, gate.Write{Kind: gate.KeepAlive}, write); err != nil {
		return false, err
	}
	if change == join.NewRemovals {
		p.removalWrites.Allow()
	}
	p.known, p.knownAt = next, time.Now()
	return true, nil
}

func (p *Publisher) isDue(change join.Change) bool {
	if change == join.NewRemovals {
		return p.removalWrites.Tokens() >= 1
	}
	return change == join.Urgent
}

// announce logs events that do not wait for the end of a turn, and sends them.
func (d *Daemon) announce(ctx context.Context, events ...Event) {
	events = slices.DeleteFunc(events, func(event Event) bool { return !d.trouble.noteSideEvent(&event) })
	for i := range events {
		d.Log.LogAttrs(ctx, events[i].Level, events[i].Message, events[i].Attrs()...)
	}
	d.notify(events...)
}

// startPublisher gives a function that waits for its end, which must come before the webhook is closed.
func (d *Daemon) startPublisher(ctx context.Context) (wait func()) {
	var running sync.WaitGroup
	if d.Publisher != nil {
		running.Go(func() { d.Publisher.run(ctx, func(event Event) { d.announce(ctx, event) }) })
	}
	return running.Wait
}
