package reconcile

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// engineClock carries the engine's time forward on the local monotonic clock.
// It is set when the answer arrives, so it runs a little late, and no grace ends early.
type engineClock struct {
	mark atomic.Pointer[clockMark]
}

type clockMark struct {
	engine, local time.Time
	stepped       time.Time // when the engine's clock last jumped forward, on that clock
	stopped       bool      // in a replay
}

// clockStep is the least jump that counts. A slow answer makes the clock late by no more than a call's time-out.
const clockStep = time.Minute

func (c *engineClock) set(engine time.Time) {
	mark := &clockMark{engine: engine, local: time.Now()}
	switch last, expected := c.mark.Load(), c.now(); {
	case last == nil:
	case engine.Sub(expected) > clockStep:
		mark.stepped = engine
	case last.stepped.Before(engine):
		mark.stepped = last.stepped
	default: // the clock has gone back again, in whole or in part
		mark.stepped = engine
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
