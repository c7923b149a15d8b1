package reconcile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
)

const (
	// shortestHookTimeout is assumed for a hook whose own is not known.
	shortestHookTimeout = 30 * time.Second
	// releaseMemory is how often an instance that goes on waiting, for other hooks than ours, is released again.
	releaseMemory = 5 * time.Minute
	// longestHookTimeout is for how long a heartbeat is worth remembering.
	longestHookTimeout = 2 * time.Hour
	// A group whose calls hang takes up only its own share of the heartbeats that may be on their way.
	parallelHeartbeats, parallelHeartbeatsOfGroup = 16, 4
)

// heartbeatGap is a third of the hook's time-out, so that one heartbeat may be lost.
func heartbeatGap(group *fleet.Group) time.Duration {
	return cmp.Or(cmp.Or(group, &fleet.Group{}).HookTimeout, shortestHookTimeout) / 3
}

// hookKeeper remembers what each waiting instance was last told. In the service it also sends the heartbeats,
// so that they do not depend on a pass. To forget is harmless.
type hookKeeper struct {
	mu      sync.Mutex
	answers map[string]hookAnswer // by instance id
	wanted  map[string]heartbeat  // likewise
	sending map[string]int        // by group id: the heartbeats that are on their way
	changed chan struct{}
}

type hookAnswer struct {
	at       time.Time
	released bool
	waiting  bool // the cloud took the heartbeat, and so the notice still stood
}

type heartbeat struct {
	instance fleet.Instance
	provider cloud.HookAnswerer
	gap      time.Duration

	triedAt time.Time
	err     error
}

// note takes the outcome of a call, and gives it back if that is a failure. An instance that no longer waits is none.
func (k *hookKeeper) note(instanceID string, released bool, err error) error {
	if err != nil && !errors.Is(err, fleet.ErrNotFound) {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.answers, func(_ string, a hookAnswer) bool {
		return time.Since(a.at) > map[bool]time.Duration{true: releaseMemory, false: longestHookTimeout}[a.released]
	})
	if released {
		delete(k.wanted, instanceID)
	} else if last := k.answers[instanceID]; last.released && time.Since(last.at) < hookTimeout { // that heartbeat was on its way
		return nil
	}
	k.answers[instanceID] = hookAnswer{at: time.Now(), released: released, waiting: !released && err == nil}
	return nil
}

// extended gives, by instance id, the time of the last heartbeat that the cloud took, on the clock that shows now.
func (k *hookKeeper) extended(now time.Time) map[string]time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	times := map[string]time.Time{}
	for id, answer := range k.answers {
		if answer.waiting {
			times[id] = now.Add(-time.Since(answer.at))
		}
	}
	return times
}

// released is true for a while only, in case the instance returns to service and then waits again.
func (k *hookKeeper) released(instanceID string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	answer := k.answers[instanceID]
	return answer.released && time.Since(answer.at) < releaseMemory
}

func (k *hookKeeper) untilHeartbeat(instanceID string, gap time.Duration) time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	return gap - min(time.Since(k.answers[instanceID].at), gap)
}

// want replaces the instances that get heartbeats, but for the undecided ones, which keep theirs. It gives the errors that last.
func (k *hookKeeper) want(wanted map[string]heartbeat, undecided map[string]bool) (failures []error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for id, before := range k.wanted {
		if now, still := wanted[id]; still {
			now.triedAt, now.err = before.triedAt, before.err
			wanted[id] = now
		} else if undecided[id] {
			wanted[id] = before
		}
		if err := wanted[id].err; err != nil {
			failures = append(failures, err)
		}
	}
	k.wanted = wanted
	k.wake()
	return failures
}

func (k *hookKeeper) wake() {
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// next gives the heartbeat that is most overdue, and marks it as tried; or else how long it is until one is due.
func (k *hookKeeper) next() (due *heartbeat, wait time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var first time.Time
	for id, beat := range k.wanted {
		if k.sending[beat.instance.Group] == parallelHeartbeatsOfGroup {
			continue
		}
		at := k.answers[id].at.Add(beat.gap)
		if retry := beat.triedAt.Add(hookTimeout); retry.After(at) {
			at = retry
		}
		if due == nil || cmp.Or(at.Compare(first), cmp.Compare(id, due.instance.ID)) < 0 {
			due, first = &beat, at
		}
	}
	if due == nil {
		return nil, longestHookTimeout
	}
	if wait := time.Until(first); wait > 0 {
		return nil, wait
	}
	due.triedAt = time.Now()
	k.wanted[due.instance.ID] = *due
	k.sending[due.instance.Group]++
	return due, 0
}

// run sends each heartbeat when it is due, while this copy holds the lease.
func (k *hookKeeper) run(ctx context.Context, through *gate.Gate) {
	slots := make(chan struct{}, parallelHeartbeats)
	var sending sync.WaitGroup
	defer sending.Wait()
	for ctx.Err() == nil {
		slots <- struct{}{}
		beat, wait := k.next()
		if beat != nil {
			sending.Go(func() {
				defer func() { <-slots }()
				k.send(ctx, beat, through)
			})
			continue
		}
		<-slots
		select {
		case <-ctx.Done():
		case <-k.changed:
		case <-time.After(wait):
		}
	}
}

func (k *hookKeeper) send(ctx context.Context, beat *heartbeat, through *gate.Gate) {
	err := through.Do(ctx, gate.Write{Kind: gate.KeepAlive}, func(passed context.Context) error {
		passed, cancel := context.WithTimeout(passed, hookTimeout)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)() // the service does not wait for a heartbeat before it stops
		return beat.provider.ExtendHook(passed, beat.instance)
	})
	if err = k.note(beat.instance.ID, false, err); errors.Is(err, gate.ErrNoLease) {
		err = nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if current, wanted := k.wanted[beat.instance.ID]; wanted {
		current.err = err
		k.wanted[beat.instance.ID] = current
	}
	k.sending[beat.instance.Group]--
	k.wake()
}
