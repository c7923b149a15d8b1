package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const (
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
	delays  backoff.BackOff
	notes   map[string]*note

	// recoveryLog is apart, since a member can be settled while its swarm has no leader.
	recoveryLog *onceLog

	joinFailed   bool
	joinAttempts int
	recordSeen   time.Time
	claimant     string
	claimedSince time.Time
	pendingSince time.Time
	behindSince  time.Time
	outsideSince time.Time
	lastFailure  string
}

func newMember(a *Agent, machine *Machine, between *shared) *member {
	return &member{Agent: a, machine: machine, shared: between, log: newOnceLog(a.Log), recoveryLog: newOnceLog(a.Log), delays: a.newDelays(), notes: map[string]*note{}}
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
	if err != nil {
		return false
	}
	sameNode := current.State == before.State && current.NodeID == before.NodeID
	return !sameNode || current.Manager != before.Manager || current.ClusterID != before.ClusterID
}

// step gives the membership that it saw, and how long to rest.
func (m *member) step(ctx context.Context) (swarm.Membership, time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	f, err := m.observe(ctx)
	if err != nil {
		m.fail(ctx, "cannot read the engine; retrying", err)
		return swarm.Membership{}, m.delays.NextBackOff()
	}
	again, busy := m.recover(ctx, f)
	if busy {
		return f.engine, max(again, firstRetry)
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
	rest := m.carryOut(ctx, f, d)
	return f.engine, min(rest, cmp.Or(again, rest))
}

func (m *member) observe(ctx context.Context) (*facts, error) {
	engine, err := m.Engine.Membership(ctx)
	if err != nil {
		return nil, err
	}
	if engine.State == swarm.Active || engine.State == swarm.Inactive {
		m.joinFailed = false
		m.save(ctx, m.joiningNote(), false)
	}
	m.rememberRole(ctx, &engine)
	joining := m.joiningNote()
	f := &facts{
		instance:   m.machine.ID,
		engine:     engine,
		firstGroup: m.machine.FirstGroup,
		settle:     m.Settle,
		retired:    m.retiredNote().set,
		joining:    joining.set && time.Since(joining.since) < joinNoteLife,
		joinFailed: m.joinFailed,
		revived:    m.revivedNote(&engine).set,
		wasManager: m.managerNote(&engine).set,
	}
	if f.record, err = join.Read(ctx, m.machine.Secret); err != nil {
		m.fail(ctx, "cannot read the secret; retrying", err)
	} else {
		m.shared.record.Store(f.record)
		m.rememberSwarm(ctx, &engine, f.record)
		f.ofRecordsSwarm = m.memberNote(&engine, f.record).set
		f.ofRecordsGeneration = m.generationNote(&engine, f.record).set
	}
	if engine.State == swarm.Inactive {
		f.notice = m.notice(ctx)
	}
	f.alone = m.isAlone(ctx, &engine)
	m.addTimes(f)
	return f, nil
}

// addTimes tells the facts since when this process has seen each state.
func (m *member) addTimes(f *facts) {
	f.now = time.Now()
	if f.record != nil && f.record.Founder != m.claimant {
		m.claimant, m.claimedSince = f.record.Founder, f.now
	}
	if f.record != nil && f.record.Published() {
		m.recordSeen = f.now
	}
	if f.engine.State != swarm.Pending {
		m.pendingSince = time.Time{}
	} else if m.pendingSince.IsZero() {
		m.pendingSince = f.now
	}
	if !f.wasLeftByRestore() {
		m.behindSince = time.Time{}
	} else if m.behindSince.IsZero() {
		m.behindSince = f.now
	}
	f.behindSince = m.behindSince
	f.claimedSince = m.claimedSince
	f.recordSeen = m.recordSeen
	f.pendingSince = m.pendingSince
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

func (m *member) fail(ctx context.Context, message string, err error) {
	m.lastFailure = err.Error()
	m.log.failure(ctx, message, err)
}

func (m *member) reportOverdue(ctx context.Context, f *facts, d decision) {
	meansToJoin := d.action != stayOut && d.action != warn && f.notice == ""
	isOutside := f.engine.State == swarm.Inactive || d.action == abandon
	switch {
	case !isOutside || !meansToJoin:
		m.outsideSince = time.Time{}
	case m.outsideSince.IsZero():
		m.outsideSince = f.now
	case f.now.Sub(m.outsideSince) >= overdueAfter:
		m.log.say(ctx, slog.LevelError, "this machine has been outside the swarm for ten minutes; if every manager is lost, run `nodekeeper recover`, or with no backup set the secret to "+join.Empty+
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
		return m.delays.NextBackOff()
	case m.DryRun:
		m.log.say(ctx, slog.LevelInfo, fmt.Sprintf("dry run: would %s, since %s", d.action, d.reason))
		return m.Poll
	}
	if err := m.act(ctx, f, d); err != nil {
		m.fail(ctx, fmt.Sprintf("cannot %s; retrying", d.action), err)
		return m.delays.NextBackOff()
	}
	if d.action == abandon {
		return m.delays.NextBackOff()
	}
	m.delays.Reset()
	return firstRetry
}

func (m *member) settleDown(ctx context.Context, f *facts, d decision) time.Duration {
	level := slog.LevelInfo
	if d.action == warn || d.action == keepRevived {
		level = slog.LevelWarn
	}
	if d.action == keepRevived { // while its engine restarts, it has no leader either
		m.save(ctx, m.revivedNote(&f.engine), true)
	}
	if d.action == stayOut {
		m.save(ctx, m.retiredNote(), true)
	}
	// A retired machine that is a member again was joined by an operator.
	if isMember := d.action == stay && f.engine.State == swarm.Active; isMember && f.record.Published() {
		m.save(ctx, m.retiredNote(), false)
	}
	if f.record != nil {
		m.log.forgetAllBut(d.reason)
	}
	m.log.say(ctx, level, d.reason)
	m.delays.Reset()
	if m.steady {
		return m.Poll
	}
	return m.Poll - rand.N(m.Poll/5) //nolint:gosec // it only spreads the load
}

func (m *member) act(ctx context.Context, f *facts, d decision) error {
	if err := m.checkNoRecovery(ctx); err != nil {
		return err
	}
	if d.action == enter {
		return m.join(ctx, f.record)
	}
	if d.action == create {
		return m.create(ctx, f, d)
	}
	if err := m.confirm(ctx, f, d); err != nil {
		return err
	}
	switch d.action {
	case claim:
		m.Log.Info("claiming the secret", "reason", d.reason)
		return m.writeRecord(ctx, m.machine, &join.Record{Founder: m.machine.ID})
	case abandon:
		m.log.say(ctx, slog.LevelInfo, "giving up a join that did not finish")
		return m.leaveSwarm(ctx, false)
	case rejoin:
		m.log.say(ctx, slog.LevelWarn, "leaving the swarm to join it again", "reason", d.reason, "node", f.engine.NodeID)
		return m.leaveSwarm(ctx, false) // without force, a manager refuses
	case leave, retire:
		// This comes first, since the leave may take effect and lose its answer. If it fails, the next look notes the role again.
		m.save(ctx, m.managerNote(&f.engine), false)
		m.save(ctx, m.retiredNote(), d.action == retire)
		m.log.say(ctx, slog.LevelWarn, "leaving the swarm, which stops this machine's tasks", "reason", d.reason, "node", f.engine.NodeID)
		return m.leaveSwarm(ctx, true)
	default:
		return fmt.Errorf("nothing carries out the step %q", d.action)
	}
}

// create chooses the pool first, so that nothing slow comes between the last look at the secret and the new swarm.
func (m *member) create(ctx context.Context, f *facts, d decision) error {
	pool, err := m.addressPool(ctx)
	if err != nil {
		return err
	}
	if err := m.confirm(ctx, f, d); err != nil {
		return err
	}
	m.log.say(ctx, slog.LevelInfo, "creating the swarm", "reason", d.reason, "address_pool", pool.String())
	return m.initSwarm(ctx, m.machine, pool)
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
	m.save(ctx, m.joiningNote(), true)
	if err := m.joinSwarm(ctx, m.machine, manager, record.Token); err != nil {
		m.joinFailed = true
		return errors.New(strings.ReplaceAll(err.Error(), record.Token, "(the token)"))
	}
	m.joinAttempts = 0
	m.save(ctx, m.joiningNote(), false)
	m.Log.Info("joined the swarm as a worker", "swarm", record.Swarm, "manager", manager)
	return nil
}
