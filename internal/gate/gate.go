// Package gate is the one way by which a write reaches the swarm or a cloud, so that no step can forget a check.
package gate

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// Kind says which checks apply to a write.
type Kind int

// The kinds of write. The zero value has every check.
const (
	Locked      Kind = iota // a change to raft, or the last call of an operation
	Step                    // any other change to a node, a service or a hook
	Release                 // an operator takes nodekeeper's labels off
	Answer                  // the note, on a node, of how the cloud answered its operation
	KeepAlive               // a hook's heartbeat, the join record, a backup, or what is known of a scaled group
	Bookkeeping             // the lease itself, freeing the lock, the history, the events and the pause
	Unaided                 // by one with no swarm to ask: the agent, `recover`, or a copy that has demoted its own manager
)

type checks struct{ lease, pause, ignore, lock, evidence bool }

// checksOf is the table. The dry run applies to all.
// What must be kept alive goes on during a pause and on old evidence, since letting it lapse can cost the quorum.
var checksOf = [...]checks{
	Locked:      {lease: true, pause: true, ignore: true, evidence: true, lock: true},
	Step:        {lease: true, pause: true, ignore: true, evidence: true},
	Release:     {},
	Answer:      {lease: true, ignore: true},
	KeepAlive:   {lease: true},
	Bookkeeping: {},
	Unaided:     {},
}

const (
	// longestCall bounds a write that nothing else does.
	longestCall = 45 * time.Second
	// slowCheck is how long the checks may take before the first of them is out of date.
	slowCheck = 5 * time.Second
)

// The gate's refusals. Each means that the write was not sent.
var (
	ErrDryRun   = errors.New("this is a dry run")
	ErrNoLease  = errors.New("this copy no longer holds the lease")
	ErrOutdated = errors.New("the decision is out of date")
)

// Gate is what one process may do. The zero value is that of a command with no swarm to ask.
type Gate struct {
	DryRun bool
	// Lease says whether the service holds the lease, and until when no other copy can have it. It is nil in a command, which takes none.
	Lease func() (safeUntil time.Time, held bool)
	// Paused says whether an operator has paused nodekeeper. Its error stops the write. It may be nil.
	Paused func(ctx context.Context) (bool, error)
	// Now is the engine's clock. Only writes with evidence need it.
	Now func() time.Time
}

// Write is what the checks need to know of one write.
type Write struct {
	Kind    Kind
	Ignored bool      // its node is labelled to be ignored
	Expires time.Time // when its evidence grows too old, on the engine's clock; zero if it never does
	Lock    *Lock     // nil unless the swarm-wide lock is held
}

// Lock is the swarm-wide lock's times, on the local clock.
type Lock struct {
	UseUntil  time.Time // no write starts later
	SafeUntil time.Time // no other copy can have it sooner
}

// Do makes a write if every check that applies to it passes. Once begun, the write is finished even if the context is cancelled.
// Its deadline ends before another copy can have the lease or the lock.
func (g *Gate) Do(ctx context.Context, w Write, write func(ctx context.Context) error) error {
	deadline, err := g.check(ctx, w)
	if err != nil {
		return err
	}
	passed, cancel := context.WithDeadline(context.WithValue(context.WithoutCancel(ctx), passMark{}, true), deadline)
	defer cancel()
	return write(passed)
}

// Try is Do for a write that may be cut short: it also ends with the caller's context.
func (g *Gate) Try(ctx context.Context, w Write, write func(ctx context.Context) error) error {
	return g.Do(ctx, w, func(passed context.Context) error {
		passed, cancel := context.WithCancel(passed)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		return write(passed)
	})
}

func (g *Gate) check(ctx context.Context, w Write) (deadline time.Time, err error) {
	applies, began := checksOf[w.Kind], time.Now()
	if g.DryRun {
		return deadline, ErrDryRun
	}
	if applies.pause && g.Paused != nil {
		if paused, err := g.Paused(ctx); paused || err != nil {
			return deadline, cmp.Or(err, ErrOutdated)
		}
	}
	if err := ctx.Err(); err != nil {
		return deadline, err
	}
	deadline = time.Now().Add(longestCall)
	if applies.lease && g.Lease != nil {
		safeUntil, held := g.Lease()
		if !held {
			return deadline, ErrNoLease
		}
		deadline = earlier(deadline, safeUntil)
	}
	if w.Lock != nil {
		deadline = earlier(deadline, w.Lock.SafeUntil)
	}
	lacksLock := applies.lock && (w.Lock == nil || time.Now().After(w.Lock.UseUntil))
	expired := applies.evidence && !w.Expires.IsZero() && g.Now().After(w.Expires)
	ignored := applies.ignore && w.Ignored
	if lacksLock || expired || ignored {
		return deadline, ErrOutdated
	}
	if time.Since(began) > slowCheck {
		return deadline, ErrOutdated
	}
	return deadline, nil
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

type passMark struct{}

// Passed reports whether a context is that of a write which came through a gate. The simulation checks every write with it.
func Passed(ctx context.Context) bool { return ctx.Value(passMark{}) != nil }
