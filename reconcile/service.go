package reconcile

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// turnGap lets a burst of events share a pass.
	turnGap = 100 * time.Millisecond
	// pulseGap is how often an idle loop shows that it is alive.
	pulseGap     = 5 * time.Second
	firstRetry   = 500 * time.Millisecond
	longestRetry = 8 * time.Second
	partingTime  = 5 * time.Second
	defaultAudit = 5 * time.Minute
)

// Service is the settings of the loop. A length of time that is not above zero takes its default.
type Service struct {
	Resync time.Duration // how often the swarm is read when no event comes
	Audit  time.Duration // how often the cloud is read while all is well
	Poll   time.Duration // how often groups that give notice are asked
	Lease  time.Duration
	DryRun bool

	// OnTurn is told of each turn of the loop, and OnPulse that the loop is alive. Neither may block; either may be nil.
	OnTurn  func(Turn)
	OnPulse func()
	// OnDeeds is told what a pass has done so far, when the pass goes on to something that may be slow. It may be nil.
	OnDeeds func([]Deed)
}

func (s Service) withDefaults() Service {
	for field, fallback := range map[*time.Duration]time.Duration{&s.Resync: 30 * time.Second, &s.Audit: defaultAudit, &s.Poll: 15 * time.Second, &s.Lease: 30 * time.Second} {
		if *field <= 0 {
			*field = fallback
		}
	}
	if s.OnTurn == nil {
		s.OnTurn = func(Turn) {}
	}
	if s.OnPulse == nil {
		s.OnPulse = func() {}
	}
	return s
}

// Turn is the service's state after one turn of its loop.
type Turn struct {
	// Began and Ended are on the engine's clock, as far as this copy knows it.
	Began, Ended time.Time

	Leader bool
	Lease  *fleet.Lease
	Pause  *fleet.Pause
	Report *Report // nil on a standby, and with SwarmErr
	Quorum Quorum
	// Gate is for what runs beside the loop.
	Gate *gate.Gate

	SwarmErr error // the swarm could not be read
	LeaseErr error
}

type loop struct {
	*Reconciler
	Service
	lease    *store.Lease
	leaseErr atomic.Pointer[error]
	wake     chan struct{}
	retry    *backoff.ExponentialBackOff
	quorum   quorumWatch
	leader   leaderWatch

	telling  sync.Mutex // OnTurn is told of one turn at a time
	lastTurn Turn

	// maxAge is how old each group's reading may grow, as of the last pass; askedAge is the same as of the one before.
	maxAge, askedAge map[string]time.Duration
	hooked           map[string]time.Time
	blindness        blindness
}

// Run repeats the pass whenever there is a reason, for as long as this copy holds the lease.
// It outlives every error. When the context ends, it finishes the write in hand and gives the lease up.
func (r *Reconciler) Run(ctx context.Context, service Service) {
	service = service.withDefaults()
	leaseRecords := (&gate.Gate{DryRun: service.DryRun}).Records(r.config.Swarm, gate.Write{Kind: gate.Bookkeeping})
	l := &loop{
		Reconciler: r, Service: service, wake: make(chan struct{}, 1), retry: cloud.NewDelays(firstRetry, longestRetry),
		lease: store.NewLease(leaseRecords, r.config.Settings.Owner, r.config.Identity, service.Lease),
	}
	var helpers sync.WaitGroup
	helpers.Go(func() { l.followEvents(ctx) })
	helpers.Go(func() { l.leader.run(ctx, r.config.Swarm, l.leaderChanged) })
	if !l.DryRun {
		helpers.Go(func() { l.tendLease(ctx) })
		helpers.Go(func() { l.hooks.run(ctx, &gate.Gate{Lease: l.hookTerm}) })
	}
	for ctx.Err() == nil {
		l.OnPulse()
		l.idleUntil(ctx, l.turn(ctx))
	}
	helpers.Wait()
	l.census.readers.Wait()
	if !l.DryRun {
		parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
		defer cancel()
		_ = l.lease.Release(parting) // if this fails, the lease runs out
	}
}

// mayKeepHooks lets a copy that has handed its lease back go on with its heartbeats until another takes it.
func (l *loop) mayKeepHooks() bool { return l.lease.Held() || l.lease.AwaitsSuccessor() }

// hookTerm sets a heartbeat no deadline of the lease's, since one that overlaps the next holder's does no harm.
func (l *loop) hookTerm() (safeUntil time.Time, held bool) {
	return time.Now().Add(hookTimeout), l.mayKeepHooks()
}

func (l *loop) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *loop) idleUntil(ctx context.Context, next time.Time) {
	if !cloud.Sleep(ctx, turnGap) {
		return
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for time.Now().Before(next) {
		timer.Reset(min(time.Until(next), pulseGap))
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
			return
		case <-timer.C:
			l.OnPulse()
		}
	}
}

// turn does what is due, and says when to turn again at the latest.
func (l *loop) turn(ctx context.Context) time.Time {
	turn := Turn{Began: l.clock.now(), Gate: &gate.Gate{DryRun: l.DryRun, Lease: l.lease.Term}}
	next := time.Now().Add(l.Resync)
	if l.DryRun || l.lease.Held() {
		if turn.Report, turn.SwarmErr = l.lead(ctx); turn.SwarmErr == nil {
			turn.Pause, next = turn.Report.Pause, earliest(next, l.nextReason(turn.Report))
		}
	} else {
		if l.hooked = nil; !l.mayKeepHooks() {
			l.hooks.want(map[string]heartbeat{}, nil)
		}
		l.scaling.last = nil // it cannot know whether a node stays unneeded meanwhile
		l.census.take(nil, nil)
		l.clouds.reader.Distrust()
		turn.Pause, turn.SwarmErr = l.standBy(ctx)
	}
	if ctx.Err() != nil && turn.Report == nil {
		return next
	}
	if turn.SwarmErr == nil {
		next = earliest(earliest(next, l.quorum.nextLook()), l.blindness.nextLook())
	}
	if turn.SwarmErr != nil || turn.Report != nil && len(turn.Report.Errors) > 0 {
		next = earliest(next, time.Now().Add(l.retry.NextBackOff()))
	} else {
		l.retry.Reset()
	}
	if errors.Is(turn.SwarmErr, fleet.ErrNotManager) {
		l.lease.Yield(false) // if this node is promoted again, it starts afresh
	}
	turn.Quorum = l.quorum.Quorum
	if err := l.leaseErr.Load(); err != nil && !errors.Is(*err, fleet.ErrNotManager) { // SwarmErr says so, for as long as it is true
		turn.LeaseErr = *err
	}
	l.telling.Lock()
	defer l.telling.Unlock()
	l.tell(turn)
	return next
}

// tell completes a turn, and hands it on. The caller holds l.telling.
func (l *loop) tell(turn Turn) {
	turn.Leader, turn.Lease = l.lease.Held(), l.lease.Current()
	turn.Quorum.Lost = l.leader.lost.Load()
	turn.Ended = l.clock.now()
	l.lastTurn = turn
	l.OnTurn(turn)
}

// leaderChanged does not leave a loss to the loop, whose call may hang for a while yet.
func (l *loop) leaderChanged(lost bool) {
	if !lost {
		l.nudge()
		return
	}
	l.telling.Lock()
	defer l.telling.Unlock()
	l.tell(Turn{Began: l.clock.now(), Gate: l.lastTurn.Gate, Quorum: l.lastTurn.Quorum, SwarmErr: fleet.ErrNoQuorum})
}

func (l *loop) lead(ctx context.Context) (*Report, error) {
	options := Options{
		DryRun: l.DryRun, service: true, lifetime: ctx, pulse: l.OnPulse, onDeeds: l.OnDeeds, hooked: l.hooked, lastResort: l.lease.LastResort(),
		lease: l.lease.Term,
		reads: cloud.Request{Audit: l.Audit, MaxAge: l.maxAge, Wake: l.nudge},
	}
	if l.config.Settings.Drain {
		options.reads.Poll = l.Poll
	}
	if l.DryRun { // it takes no lease, so every manager's copy polls, and they share the cloud's limit
		options.reads.Poll *= time.Duration(max(l.quorum.Members, 1))
	}
	report, err := l.Pass(ctx, options)
	if err != nil {
		return nil, err
	}
	l.blindness.observe(report, l.config.Settings.Owner, l.lease.Interval())
	l.lease.Yield(report.localLeaving || l.blindness.offersLease())
	l.quorum.count(report.managers, l.config.Settings)
	l.askedAge, l.maxAge = l.maxAge, l.readingAges(report)
	hooked := map[string]time.Time{}
	for i := range report.Nodes {
		v := report.Nodes[i].Verdict
		if machine := &v.Finding.Machine; machine.AwaitsHook {
			hooked[machine.ID] = earliest(l.hooked[machine.ID], report.Time)
		}
	}
	l.hooked = hooked
	return report, nil
}

// standBy reads only the swarm: enough to be ready, to watch the quorum, and to keep a leaving manager from taking the lease.
func (l *loop) standBy(ctx context.Context) (*fleet.Pause, error) {
	engine, err := l.readEngine(ctx)
	if err != nil {
		return nil, err
	}
	local, err := l.config.Swarm.Node(ctx, engine.NodeID)
	if err != nil {
		return nil, err
	}
	l.lease.Yield(isLeaving(&local) || l.blindness.offersLease())
	if l.quorum.countIsDue = time.Since(l.quorum.countedAt) < countGap; !l.quorum.countIsDue {
		nodes, err := l.config.Swarm.Nodes(ctx)
		if err != nil {
			return nil, err
		}
		l.quorum.count(fleet.CountManagers(nodes, l.clock.now()), l.config.Settings)
	}
	return store.ReadPause(ctx, l.config.Swarm, l.clock.now())
}

// readingAges says how long each group's reading will do. While all of its nodes are Ready and settled, that is until the audit.
func (l *loop) readingAges(report *Report) map[string]time.Duration {
	ages := map[string]time.Duration{}
	atMost := func(age time.Duration, groupIDs ...string) {
		for _, id := range groupIDs {
			ages[id] = min(age, cmp.Or(ages[id], l.Audit))
		}
	}
	for i := range report.Nodes {
		switch row := &report.Nodes[i]; {
		case row.Removed():
		case row.Verdict.Unsettled:
			atMost(min(l.Poll, l.Resync), row.Verdict.Finding.Groups...)
		case row.State != fleet.NodeReady && row.Class != policy.Unmanaged:
			atMost(l.Resync, row.Verdict.Finding.Groups...)
		}
	}
	for _, group := range report.Groups {
		if group.Error != "" {
			atMost(l.Resync, group.ID)
		}
		if group.Scaling != nil && group.Scaling.Booting > 0 {
			atMost(min(l.Poll, l.Resync), group.ID)
		}
	}
	return ages
}

// nextReason is the first of the next due time and the next reading of a cloud.
func (l *loop) nextReason(report *Report) time.Time {
	next := l.clouds.nextRead
	for id, age := range l.maxAge {
		if age < cmp.Or(l.askedAge[id], l.Audit) { // the providers have yet to hear of it
			next = earliest(next, time.Now().Add(min(age, time.Second)))
		}
	}
	if !report.lookAgain.IsZero() {
		next = earliest(next, time.Now().Add(report.lookAgain.Sub(l.clock.now())))
	}
	return next
}

func (l *loop) followEvents(ctx context.Context) {
	retry := cloud.NewDelays(firstRetry, longestRetry)
	for reconnected := false; ; reconnected = true {
		began := time.Now()
		// Whatever happened between the last listing and the stream's start was missed.
		catchUp := time.AfterFunc(time.Second, l.nudge)
		if reconnected {
			l.nudge()
		}
		_ = l.config.Swarm.Watch(ctx, store.PauseName, l.nudge) // a pass meets the same fault, and reports it
		catchUp.Stop()
		if time.Since(began) > longestRetry {
			retry.Reset()
		}
		if !cloud.Sleep(ctx, retry.NextBackOff()) {
			return
		}
	}
}

// tendLease runs beside the loop, so that a long pass does not cost the lease.
func (l *loop) tendLease(ctx context.Context) {
	type standing struct {
		held, failing bool
		holder        string
	}
	var before standing
	for {
		// A call that hangs must not outlast the lease, or the loop would learn of its loss too late.
		attempt, cancel := context.WithTimeout(ctx, l.Lease)
		err := l.lease.Tend(attempt, l.clock.now())
		cancel()
		l.leaseErr.Store(&err)
		now := standing{held: l.lease.Held(), failing: err != nil}
		if current := l.lease.Current(); current != nil {
			now.holder = current.Holder
		}
		if now != before {
			l.nudge()
		}
		if before = now; !cloud.Sleep(ctx, l.lease.Interval()) {
			return
		}
	}
}
