// Package agent runs on every machine. It joins the swarm or creates it, joins again after a removal,
// and answers Azure's Scheduled Events. It can stop every task on its machine, so it leaves only on positive evidence.
package agent

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const (
	firstRetry   = time.Second
	longestRetry = 30 * time.Second
	// enginePoll is how often an idle agent looks whether the engine's membership has changed.
	enginePoll = 10 * time.Second
)

// Engine is the local Docker engine.
type Engine interface {
	Membership(ctx context.Context) (swarm.Membership, error)
	Services(ctx context.Context) ([]fleet.Service, error)
	LocalTasks(ctx context.Context) (int, error)
	Init(ctx context.Context, advertise netip.Addr, pool netip.Prefix, founder string) error
	Join(ctx context.Context, advertise netip.Addr, manager, token string) error
	Leave(ctx context.Context, force bool) error
}

// Machine is this machine, and the parts of its cloud that the agent uses.
type Machine struct {
	ID      string // as fleet.Instance has it
	Name    string // as Scheduled Events have it
	Address netip.Addr
	// Networks gives the ranges around the machine, as far as its cloud tells.
	Networks func(ctx context.Context) ([]netip.Prefix, error)

	Secret join.Secret // nil: only handle notices
	// FirstGroup is the first of managers.groups, and List reads it. It is "" on a machine that cannot create the swarm.
	FirstGroup string
	List       func(ctx context.Context) fleet.Group

	Events Events                                    // on Azure
	Notice func(ctx context.Context) (string, error) // on AWS
}

// Agent is the settings of one running agent.
type Agent struct {
	Engine Engine
	// Identify asks the metadata service. It is called until it succeeds.
	Identify func(ctx context.Context) (*Machine, error)
	// AddressPool is for the overlay networks of a swarm that this agent creates. If it is zero, the agent chooses.
	AddressPool netip.Prefix
	Settle      time.Duration
	StateDir    string
	DryRun      bool
	Log         *slog.Logger
	// OnPulse is told that the agent is alive. It may not block or be nil.
	OnPulse func()

	// steady takes the chance out of every delay, so that a test's seed gives the same history again.
	steady bool
}

// newDelays is a doubling series of delays that never ends. Its jitter keeps a fleet from calling at one moment.
func (a *Agent) newDelays() backoff.BackOff {
	delays := backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstRetry), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longestRetry), backoff.WithMaxElapsedTime(0))
	if a.steady {
		delays.RandomizationFactor = 0
	}
	return delays
}

// shared is what the membership loop and the events loop tell each other.
type shared struct {
	notice    atomic.Pointer[string]      // from the last reading of the events; nil before the first
	record    atomic.Pointer[join.Record] // the last that was read
	newNotice chan struct{}
}

// Run works until the context ends, and outlives every error.
func (a *Agent) Run(ctx context.Context) {
	machine := a.identify(ctx)
	if machine == nil {
		return
	}
	a.Log.Info("started", "machine", machine.Name, "address", machine.Address.String(), "joins", machine.Secret != nil, "dry_run", a.DryRun)
	between := &shared{newNotice: make(chan struct{}, 1)}
	var loops sync.WaitGroup
	defer loops.Wait()
	// Polling alone makes Azure hold reboots and deletions back, so a dry run does not poll.
	if machine.Events != nil && !a.DryRun {
		loops.Go(func() { (&watcher{Agent: a, machine: machine, shared: between, log: newOnceLog(a.Log)}).run(ctx) })
		// A machine with a notice must not join, but the first answer can take two minutes.
		a.idle(ctx, enginePoll, between.newNotice)
	}
	if machine.Secret != nil {
		newMember(a, machine, between).run(ctx)
	}
	for ctx.Err() == nil {
		a.idle(ctx, enginePoll, nil)
	}
}

// identify gives nil only when the context has ended.
func (a *Agent) identify(ctx context.Context) *Machine {
	log, delays := newOnceLog(a.Log), a.newDelays()
	for ctx.Err() == nil {
		machine, err := a.Identify(ctx)
		if err == nil {
			return machine
		}
		log.failure(ctx, "cannot tell which machine this is; retrying", err)
		a.idle(ctx, delays.NextBackOff(), nil)
	}
	return nil
}

// idle waits, and reports whether it was woken early.
func (a *Agent) idle(ctx context.Context, length time.Duration, wake <-chan struct{}) bool {
	a.OnPulse()
	select {
	case <-wake:
		return true
	case <-ctx.Done():
	case <-time.After(length):
	}
	return false
}

// onceLog says each thing once, so that an agent is quiet while nothing changes.
type onceLog struct {
	log  *slog.Logger
	said map[string]bool
}

func newOnceLog(log *slog.Logger) *onceLog { return &onceLog{log, map[string]bool{}} }

func (l *onceLog) say(ctx context.Context, level slog.Level, message string, attrs ...any) {
	if !l.said[message] && ctx.Err() == nil {
		l.said[message] = true
		l.log.Log(ctx, level, message, attrs...)
	}
}

// failure goes by the message alone, since an error's text can differ each time by a port or a request id.
func (l *onceLog) failure(ctx context.Context, message string, err error) {
	l.say(ctx, slog.LevelWarn, message, "reason", err.Error())
}

// forgetAllBut lets everything else be said again, once its cause is over.
func (l *onceLog) forgetAllBut(message string) { l.said = map[string]bool{message: l.said[message]} }
