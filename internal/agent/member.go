package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const (
	// A member reads the record every recordPoll, less up to recordJitter.
	recordPoll   = 5 * time.Minute
	recordJitter = time.Minute
	// overdueAfter is how long a machine may be outside the swarm before that is an error.
	overdueAfter = 10 * time.Minute
	// stepTimeout stays under the unit's watchdog.
	stepTimeout = 3 * time.Minute
	// joinNoteLife keeps the note of a join from outlasting a stop of the agent, in which an operator may restore a swarm.
	joinNoteLife = 5 * time.Minute
)

var errOvertaken = errors.New("the secret or the engine changed just before the step")

// member is the loop that keeps this machine in the swarm: observe, decide, act.
type member struct {
	*Agent
	machine *Machine
	shared  *shared
	log     *onceLog
	delays  retries
	retired note
	joining note
	revived note // of revivedNode

	joinFailed   bool
	joinAttempts int
	revivedNode  string
	recordSeen   time.Time
	claimant     string
	claimedSince time.Time
	outsideSince time.Time
	lastFailure  string
}

func newMember(a *Agent, machine *Machine, between *shared) *member {
	return &member{
		Agent: a, machine: machine, shared: between, log: newOnceLog(a.Log), delays: retries{jitter: a.Jitter},
		retired: readNote(a.StateDir, "retired", machine.ID), joining: readNote(a.StateDir, "joining", machine.ID),
	}
}

func (m *member) run(ctx context.Context) {
	for ctx.Err() == nil {
		engine, rest := m.step(ctx)
		for until := time.Now().Add(rest); ctx.Err() == nil; {
			woken := m.idle(ctx, min(time.Until(until), enginePoll), m.shared.newNotice)
			if woken || !time.Now().Before(until) || m.hasChanged(ctx, &engine) {
				break
			}
		}
	}
}

func (m *member) hasChanged(ctx context.Context, before *swarm.Membership) bool {
	current, err := m.Engine.Membership(ctx)
	return err == nil && (current.State != before.State || current.NodeID != before.NodeID)
}

// step gives the membership that it saw, and how long to rest.
func (m *member) step(ctx context.Context) (swarm.Membership, time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	f, err := m.observe(ctx)
	if err != nil {
		m.fail(ctx, "cannot read the engine; retrying", err)
		return swarm.Membership{}, m.delays.next()
	}
	d := decide(f)
	if d.action == list {
		f.listing, f.now = new(m.machine.List(ctx)), time.Now()
		if f.listing.Err != nil {
			m.fail(ctx, "cannot read "+f.firstGroup+"; retrying", f.listing.Err)
		}
		d = decide(f)
	}
	m.reportOverdue(ctx, f, d)
	return f.engine, m.carryOut(ctx, f, d)
}

func (m *member) observe(ctx context.Context) (*facts, error) {
	engine, err := m.Engine.Membership(ctx)
	if err != nil {
		return nil, err
	}
	if engine.State == swarm.Active || engine.State == swarm.Inactive {
		m.joinFailed = false
		m.save(ctx, &m.joining, false)
	}
	f := &facts{
		instance: m.machine.ID, engine: engine, firstGroup: m.machine.FirstGroup, settle: m.Settle,
		retired: m.retired.set, joining: m.joining.set && time.Since(m.joining.since) < joinNoteLife, joinFailed: m.joinFailed,
	}
	if engine.NodeID != m.revivedNode {
		m.revivedNode, m.revived = engine.NodeID, readNote(m.StateDir, "revived", engine.NodeID)
	}
	if f.record, err = join.Read(ctx, m.machine.Secret); err != nil {
		m.fail(ctx, "cannot read the secret; retrying", err)
	} else {
		m.shared.record.Store(f.record)
	}
	if engine.State == swarm.Inactive {
		f.notice = m.notice(ctx)
	}
	f.alone, f.now = m.isAlone(ctx, &engine), time.Now()
	if f.record != nil && f.record.Founder != m.claimant {
		m.claimant, m.claimedSince = f.record.Founder, f.now
	}
	if f.record != nil && f.record.Published() {
		m.recordSeen = f.now
	}
	f.claimedSince, f.recordSeen, f.revived = m.claimedSince, m.recordSeen, m.revived.set
	return f, nil
}

func (m *member) isAlone(ctx context.Context, engine *swarm.Membership) bool {
	if engine.Founder != m.machine.ID || engine.Nodes != 1 {
		return false
	}
	services, err := m.Engine.Services(ctx)
	return err == nil && len(services) == 0
}

// notice gives "" if it cannot tell: a node that joins in vain is only drained again.
func (m *member) notice(ctx context.Context) string {
	if notice := m.shared.notice.Load(); notice != nil {
		return *notice
	}
	if m.machine.Notice == nil {
		return ""
	}
	notice, err := m.machine.Notice(ctx)
	if err != nil {
		m.log.failure(ctx, "cannot tell whether this machine has a notice", err)
	}
	return notice
}

func (m *member) save(ctx context.Context, n *note, set bool) {
	if m.DryRun {
		return
	}
	if err := n.save(set); err != nil {
		m.log.failure(ctx, "cannot write to the state directory, so a restart forgets what the agent knows", err)
	}
}

func (m *member) fail(ctx context.Context, message string, err error) {
	m.lastFailure = err.Error()
	m.log.failure(ctx, message, err)
}

func (m *member) reportOverdue(ctx context.Context, f *facts, d decision) {
	meansToJoin := d.action != stayOut && f.notice == ""
	isOutside := f.engine.State == swarm.Inactive || d.action == abandon
	switch {
	case !isOutside || !meansToJoin:
		m.outsideSince = time.Time{}
	case m.outsideSince.IsZero():
		m.outsideSince = f.now
	case f.now.Sub(m.outsideSince) >= overdueAfter:
		m.log.say(ctx, slog.LevelError, "this machine has been outside the swarm for ten minutes; if every manager is lost, set the secret to "+join.Empty+
			" as \"Starting again\" in docs/agent.md describes", "reason", d.reason, "last_failure", m.lastFailure)
	}
}

// carryOut gives how long to rest afterwards.
func (m *member) carryOut(ctx context.Context, f *facts, d decision) time.Duration {
	switch {
	case slices.Contains([]action{stay, stayOut, warn, keepRevived}, d.action):
		return m.settleDown(ctx, f, d)
	case d.action == wait:
		m.log.say(ctx, slog.LevelInfo, d.reason)
		if d.after > 0 {
			return d.after
		}
		return m.delays.next()
	case m.DryRun:
		m.log.say(ctx, slog.LevelInfo, fmt.Sprintf("dry run: would %s, since %s", d.action, d.reason))
		return recordPoll
	}
	if err := m.act(ctx, f, d); err != nil {
		m.fail(ctx, fmt.Sprintf("cannot %s; retrying", d.action), err)
		return m.delays.next()
	}
	if d.action == abandon {
		return m.delays.next()
	}
	m.delays.reset()
	return firstRetry
}

func (m *member) settleDown(ctx context.Context, f *facts, d decision) time.Duration {
	level := slog.LevelInfo
	if d.action == warn || d.action == keepRevived {
		level = slog.LevelWarn
	}
	if d.action == keepRevived { // while its engine restarts, it has no leader either
		m.save(ctx, &m.revived, true)
	}
	if d.action == stayOut {
		m.save(ctx, &m.retired, true)
	}
	// A retired machine that is a member again was joined by an operator.
	if isMember := d.action == stay && f.engine.State == swarm.Active; isMember && f.record.Published() {
		m.save(ctx, &m.retired, false)
	}
	if f.record != nil {
		m.log.forgetAllBut(d.reason)
	}
	m.log.say(ctx, level, d.reason)
	m.delays.reset()
	return recordPoll - m.Jitter(recordJitter)
}

func (m *member) act(ctx context.Context, f *facts, d decision) error {
	if d.action == enter {
		return m.join(ctx, f.record)
	}
	if err := m.confirm(ctx, f, d); err != nil {
		return err
	}
	switch d.action {
	case claim:
		m.Log.Info("claiming the secret", "reason", d.reason)
		return m.machine.Secret.Write(ctx, (&join.Record{Founder: m.machine.ID}).Encode())
	case create:
		m.log.say(ctx, slog.LevelInfo, "creating the swarm", "reason", d.reason)
		return m.Engine.Init(ctx, m.machine.Address, m.machine.ID)
	case abandon:
		m.log.say(ctx, slog.LevelInfo, "giving up a join that did not finish")
		return m.Engine.Leave(ctx, false)
	case leave, retire:
		m.save(ctx, &m.retired, d.action == retire)
		m.log.say(ctx, slog.LevelWarn, "leaving the swarm, which stops this machine's tasks", "reason", d.reason, "node", f.engine.NodeID)
		return m.Engine.Leave(ctx, true)
	default:
		return fmt.Errorf("nothing carries out the step %q", d.action)
	}
}

// confirm reads the engine and the secret once more, since a listing can take minutes, and neither cloud has a conditional write.
func (m *member) confirm(ctx context.Context, before *facts, d decision) error {
	latest, err := m.observe(ctx)
	if err != nil {
		return err
	}
	latest.listing = before.listing
	// The listing shows a claimant to be gone only if the claim was read before it.
	newClaim := before.listing != nil && latest.record != nil && latest.record.Founder != before.record.Founder
	if newClaim || decide(latest).action != d.action {
		return errOvertaken
	}
	return nil
}

// join tries the next manager, since an engine uses only the first address that it is given.
func (m *member) join(ctx context.Context, record *join.Record) error {
	manager := record.Managers[m.joinAttempts%len(record.Managers)]
	m.joinAttempts++
	m.save(ctx, &m.joining, true)
	if err := m.Engine.Join(ctx, m.machine.Address, manager, record.Token); err != nil {
		m.joinFailed = true
		return errors.New(strings.ReplaceAll(err.Error(), record.Token, "(the token)"))
	}
	m.joinAttempts = 0
	m.save(ctx, &m.joining, false)
	m.Log.Info("joined the swarm as a worker", "swarm", record.Swarm, "manager", manager)
	return nil
}
