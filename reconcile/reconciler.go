// Package reconcile observes the swarm and the clouds, has policy decide, acts, and reports.
// Every command, and the service's loop, goes through its one pass.
package reconcile

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Swarm is a swarm manager. Its errors match those of package fleet.
type Swarm interface {
	store.Records
	Engine(ctx context.Context) (fleet.Engine, error)
	Nodes(ctx context.Context) ([]fleet.Node, error)
	Node(ctx context.Context, id string) (fleet.Node, error)
	UpdateNode(ctx context.Context, id string, version uint64, spec fleet.Spec) error
	RemoveNode(ctx context.Context, id string, force bool) error
	Services(ctx context.Context) ([]fleet.Service, error)
	Tasks(ctx context.Context, filter fleet.TaskFilter) ([]fleet.Task, error)
	RollBack(ctx context.Context, serviceID string, version uint64) error
	Watch(ctx context.Context, configName string, changed func()) error
}

// ServiceMover is a Swarm that can force an update of a service, as the label fleet.LabelMove asks.
type ServiceMover interface {
	ForceUpdate(ctx context.Context, serviceID string, version uint64) error
}

// VolumeLister is a Swarm that has cluster volumes, for which a drain then waits.
type VolumeLister interface {
	Volumes(ctx context.Context) ([]fleet.Volume, error)
}

// Provider is one cloud.
type Provider interface {
	// Name is the Provider of its groups.
	Name() string
	// Survey finishes every lookup for these nodes, and gives its times on the clock, which is the engine's.
	// What it cannot read is an error of that group, whose nodes' machines are then fleet.CannotTell.
	Survey(ctx context.Context, nodes []fleet.Node, clock func() time.Time) fleet.Survey
	// Departing lists the instances on their way out of a group that gives notice.
	Departing(ctx context.Context, groupID string) ([]fleet.Instance, error)
	// Delete and Repair act on that very machine or on none, and send their request once.
	// An error that rules out any effect matches fleet.ErrRefused.
	Delete(ctx context.Context, instance fleet.Instance) error
	Repair(ctx context.Context, instance fleet.Instance) error
}

// GroupProvider is a Provider that reads each group on its own, and remembers its readings.
// Any other is read as a whole, so that one of its groups can delay the others.
type GroupProvider interface {
	Provider
	// SurveyGroups is Survey, but reads only what the request makes due. Of a node that has changed
	// since its group's reading began, it says fleet.CannotTell.
	SurveyGroups(ctx context.Context, request fleet.SurveyRequest) fleet.Survey
}

// HookProvider is a Provider whose instances can wait for an answer before they terminate.
type HookProvider interface {
	ExtendHook(ctx context.Context, instance fleet.Instance) error
	ReleaseHook(ctx context.Context, instance fleet.Instance) error
}

// Config is what a Reconciler is made of.
type Config struct {
	Swarm     Swarm
	Providers []Provider
	Settings  policy.Settings // an empty Owner is the default one
	Identity  string          // who is acting, for the lease, the lock and the history
	Parallel  int             // how many nodes are written at once; zero gives the default
	Progress  func(string)    // told what a pass is doing; may be nil, and may be called from several goroutines
}

const defaultParallel = 32

// Reconciler runs passes, one at a time. What it remembers between them only saves calls.
type Reconciler struct {
	config Config
	clock  engineClock
	clouds cloudView
	hooks  hookKeeper
	// retries backs off from a step that failed, so that a denied write is not tried on every pass.
	retries cloud.Backoff
	deleted map[string]bool // groups that were seen to be deleted, and are still missing
	// dueSince holds, for each step that waits for a reading, when it first did.
	dueSince map[attempt]time.Time
	// unrecorded holds the removals that the history did not take, for the next pass. An agent rejoins only once its removal is there.
	unrecorded []store.Removal
}

// New makes a Reconciler.
func New(config Config) *Reconciler {
	if config.Parallel <= 0 {
		config.Parallel = defaultParallel
	}
	// A node counts as adopted only if its owner's label is not empty.
	config.Settings.Owner = cmp.Or(config.Settings.Owner, policy.Defaults().Owner)
	if config.Progress == nil {
		config.Progress = func(string) {}
	}
	return &Reconciler{
		config: config, clouds: newCloudView(config.Providers), deleted: map[string]bool{},
		hooks: hookKeeper{answers: map[string]hookAnswer{}, sending: map[string]int{}, changed: make(chan struct{}, 1)},
	}
}

// engineClock carries the engine's time forward on the local monotonic clock.
// It is set when the answer arrives, so it runs a little late, and no grace ends early.
type engineClock struct {
	mark atomic.Pointer[clockMark]
}

type clockMark struct {
	engine, local time.Time
	stepped       time.Time // when the engine's clock last jumped forward, on that clock
	steppedFrom   time.Time // what it showed before that jump
	stopped       bool      // in a replay
}

// clockStep is the least jump that counts. A slow answer makes the clock late by no more than a call's time-out.
const clockStep = time.Minute

func (c *engineClock) set(engine time.Time) {
	mark := &clockMark{engine: engine, local: time.Now()}
	switch last, expected := c.mark.Load(), c.now(); {
	case last == nil:
	case engine.Sub(expected) > clockStep:
		mark.stepped, mark.steppedFrom = engine, expected
	case last.stepped.Before(engine):
		mark.stepped, mark.steppedFrom = last.stepped, last.steppedFrom
	default: // the clock has gone back again, in whole or in part
		mark.stepped, mark.steppedFrom = engine, last.steppedFrom
	}
	c.mark.Store(mark)
}

func (c *engineClock) now() time.Time {
	switch mark := c.mark.Load(); {
	case mark == nil:
		return time.Now()
	case mark.stopped:
		return mark.engine
	default:
		return mark.engine.Add(time.Since(mark.local))
	}
}

func (r *Reconciler) readEngine(ctx context.Context) (fleet.Engine, error) {
	engine, err := r.config.Swarm.Engine(ctx)
	if err == nil {
		r.clock.set(engine.Time)
	}
	return engine, err
}

// earliest ignores zero times.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
