package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const (
	// storeGap lets a burst of events share one write to raft.
	storeGap          = time.Second
	longestStoreRetry = 15 * time.Second
	// timelineLife is how long the page is shown one reading of the events, however many people have it open.
	timelineLife = 3 * time.Second
	// timelineWait is all that the page waits for a reading. With no quorum, one takes 20 s to fail.
	timelineWait = time.Second
)

// Timeline keeps the events in the swarm. It writes beside the loop, and holds on to what it cannot store yet,
// since the events that matter most come while the swarm has no leader.
type Timeline struct {
	records store.Records
	wake    chan struct{}

	mu      sync.Mutex
	unsaved []store.Event
	stored  []store.Event
	readErr error
	readAt  time.Time
	reading chan struct{} // closed when the read under way ends; nil if there is none
}

// NewTimeline makes a timeline on a swarm's raft store.
func NewTimeline(records store.Records) *Timeline {
	return &Timeline{records: records, wake: make(chan struct{}, 1)}
}

func (e *Event) stored(at time.Time, by string) store.Event {
	return store.Event{
		Time: cmp.Or(e.At, at), By: by, Type: e.Type, Subject: e.Subject, Message: e.Message,
		ID: e.ID, Group: e.Group, Class: e.Class, Rule: e.Rule, Reason: e.Reason, Warning: e.Warning, Check: e.Check, Fix: e.Fix,
	}
}

// EventsOf gives what the webhook would be told of a command's deeds, had the service done them.
func EventsOf(report *reconcile.Report, by string) (events []store.Event) {
	for i := range report.Deeds {
		if event := deedEvent(&report.Deeds[i], report.DryRun); event.Notify {
			events = append(events, event.stored(report.Time, by))
		}
	}
	return events
}

// add never blocks on the swarm.
func (t *Timeline) add(events []Event, at time.Time, by string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range events {
		// Events are read back by their times, so those of one batch must differ.
		event := events[i].stored(at, by)
		event.Time = event.Time.Add(time.Duration(i))
		t.unsaved = append(t.unsaved, event)
	}
	t.unsaved = t.unsaved[max(len(t.unsaved)-store.EventsKept, 0):]
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// run stores events until stop is closed, and then tries once more within the context.
func (t *Timeline) run(ctx context.Context, stop <-chan struct{}, log *slog.Logger) {
	retries, failing := cloud.NewDelays(storeGap, longestStoreRetry), false
	for stopped := false; ; {
		rest, err := storeGap, t.save(ctx)
		if err != nil && (!failing || stopped) {
			log.Warn("cannot store events in the swarm; they are kept in memory while this copy runs", "reason", err.Error())
		}
		if stopped {
			return
		}
		if failing = err != nil; failing {
			rest = retries.NextBackOff()
		} else {
			retries.Reset()
		}
		stopped = endsBefore(stop, time.After(rest)) || !failing && endsBefore(stop, t.wake)
	}
}

func endsBefore[T any](stop <-chan struct{}, other <-chan T) bool {
	select {
	case <-stop:
		return true
	case <-other:
		return false
	}
}

func (t *Timeline) save(ctx context.Context) error {
	t.mu.Lock()
	batch := t.unsaved
	t.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	// A write that timed out may still have happened. Its events are then stored twice, and read once.
	if err := store.AddEvents(ctx, t.records, batch...); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	lastSaved := slices.Index(t.unsaved, batch[len(batch)-1])
	t.unsaved, t.readAt = t.unsaved[lastSaved+1:], time.Time{}
	return nil
}

// read gives the stored events and those yet to be stored, oldest first.
func (t *Timeline) read(ctx context.Context) ([]store.Event, error) {
	if reading := t.refresh(context.WithoutCancel(ctx)); reading != nil {
		endsBefore(reading, time.After(timelineWait))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	events := slices.Concat(t.stored, t.unsaved)
	slices.SortStableFunc(events, func(a, b store.Event) int { return a.Time.Compare(b.Time) })
	return events, t.readErr
}

func (t *Timeline) refresh(ctx context.Context) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.reading != nil || time.Since(t.readAt) < timelineLife {
		return t.reading
	}
	t.reading = make(chan struct{})
	go func() {
		events, err := store.Events(ctx, t.records)
		t.mu.Lock()
		defer t.mu.Unlock()
		if err == nil || len(events) > 0 {
			t.stored = events
		}
		close(t.reading)
		t.readErr, t.readAt, t.reading = err, time.Now(), nil
	}()
	return t.reading
}
