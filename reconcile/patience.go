package reconcile

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// leastPatience is how long the service waits for a list of services, tasks or volumes, unless one has lately taken longer.
	leastPatience = 3 * time.Second
	// slownessMemory is what counts as lately.
	slownessMemory = 10 * time.Minute
)

var errSlowList = errors.New("the engine is slow to list its services or tasks, so the steps that depend on them wait")

// patience keeps a list that never comes from holding up the service, and still lets a slow one through.
// A late list runs on beside the loop, only to learn how long it takes. Its answer is older than the next pass's nodes, and is dropped.
type patience struct {
	overdue  atomic.Bool              // a late list is still running
	lastLate atomic.Pointer[lateList] // nil if that one failed
}

type lateList struct{ began, ended time.Time }

func (p *patience) limit() time.Duration {
	late := p.lastLate.Load()
	if late == nil || time.Since(late.ended) > slownessMemory {
		return leastPatience
	}
	return 2 * late.ended.Sub(late.began)
}

// patiently reads a list within the service's patience. A command, which has nothing else to do, waits to the end.
func patiently[List any](ctx context.Context, p *pass, read func(context.Context) (List, error)) (List, error) {
	if !p.service {
		return read(ctx)
	}
	var none List
	if p.patience.overdue.Load() {
		return none, errSlowList
	}
	type answer struct {
		list List
		err  error
	}
	began := time.Now()
	answered := make(chan answer, 1)
	go func() {
		list, err := read(ctx)
		answered <- answer{list, err}
	}()
	select {
	case got := <-answered:
		return got.list, got.err
	case <-time.After(p.patience.limit()):
	}
	p.patience.overdue.Store(true)
	go func() {
		defer p.patience.overdue.Store(false)
		if late := <-answered; late.err != nil {
			p.patience.lastLate.Store(nil)
			return
		}
		p.patience.lastLate.Store(&lateList{began, time.Now()})
	}()
	return none, errSlowList
}

func (p *pass) listTasks(ctx context.Context, filter fleet.TaskFilter) ([]fleet.Task, error) {
	return patiently(ctx, p, func(ctx context.Context) ([]fleet.Task, error) { return p.config.Swarm.Tasks(ctx, filter) })
}
