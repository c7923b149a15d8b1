package cloud

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// readGap is the least time between two reads of one source, so that a burst of events shares them.
	readGap = time.Second
	// readTimeout bounds a whole read, with all of its pages.
	readTimeout = 3 * time.Minute
	// slowAfter is when a read that is under way is reported as slow.
	slowAfter = 5 * time.Second
)

// ErrStillReading stands for a reading that has not arrived yet.
var ErrStillReading = errors.New("it is still being read")

// readStatus is what is known of a source, apart from its value.
type readStatus struct {
	Err error
	// Round is the round whose nodes the reading was made for. It began after the swarm was read for that round.
	Round uint64
	// Began and Ended are on the engine's clock.
	Began, Ended time.Time
	// ReadingFor is set while the next reading is slow in coming.
	ReadingFor time.Duration
	RetryIn    time.Duration
}

// source is one thing that is read on its own, with its own back-off and budget. It keeps its last reading.
// The zero value is ready to use.
type source[T any] struct {
	Budget *Budget // may be nil

	mu      sync.Mutex
	value   T
	status  readStatus
	endedAt time.Time // like the rest, on the local clock
	beganAt time.Time
	slow    bool // the last read outlasted a survey's wait
	backoff Backoff
	pending *pendingRead[T]
}

type pendingRead[T any] struct {
	asked time.Time
	round *round
	read  func(ctx context.Context, last T) (T, error)
}

// Last gives the last reading. Before the first, its error is ErrStillReading.
func (s *source[T]) Last() (T, readStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	if status.Round == 0 {
		status.Err = ErrStillReading
	}
	if s.pending != nil && time.Since(s.pending.asked) >= slowAfter {
		status.ReadingFor = time.Since(s.pending.asked)
	}
	status.RetryIn = s.backoff.Remaining("")
	return s.value, status
}

// Refresh starts a read if one is urgent, or the last is older than maxAge. It does not wait: round.wait does.
func (s *source[T]) Refresh(ctx context.Context, r *round, urgent bool, maxAge time.Duration, read func(ctx context.Context, last T) (T, error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending != nil {
		s.pending.round, s.pending.read = r, read // if it has not begun yet, it serves these nodes too
		return
	}
	if wait := s.untilDue(urgent, maxAge); wait > 0 {
		r.dueIn(wait)
		return
	}
	delay := time.Until(s.beganAt.Add(readGap))
	if s.Budget != nil {
		delay = max(delay, s.Budget.take())
	}
	s.pending = &pendingRead[T]{asked: time.Now(), round: r, read: read}
	done := r.started(delay <= 0 && !s.slow, maxAge)
	go func() {
		defer done()
		s.run(ctx, delay, r.wake)
	}()
}

func (s *source[T]) untilDue(urgent bool, maxAge time.Duration) time.Duration {
	switch {
	case s.status.Err != nil:
		return s.backoff.Remaining("")
	case urgent || s.status.Round == 0:
		return 0
	case s.Budget != nil:
		return max(maxAge-time.Since(s.endedAt), s.Budget.untilRoutine())
	default:
		return maxAge - time.Since(s.endedAt)
	}
}

func (s *source[T]) run(ctx context.Context, delay time.Duration, wake func()) {
	defer time.AfterFunc(slowAfter, wake).Stop()
	Sleep(ctx, delay)
	s.mu.Lock()
	pending, last := *s.pending, s.value
	s.beganAt = time.Now()
	s.mu.Unlock()

	var pages atomic.Int32
	status := readStatus{Round: pending.round.number, Began: pending.round.Clock()}
	limited, cancel := context.WithTimeout(context.WithValue(ctx, pageCounter{}, &pages), readTimeout)
	defer cancel()
	value, err := pending.read(limited, last)
	status.Err, status.Ended = err, pending.round.Clock()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Budget != nil {
		s.Budget.settle(int(pages.Load()))
	}
	took := time.Since(s.beganAt)
	s.backoff.Record("", err, took)
	s.value, s.status, s.endedAt, s.slow, s.pending = value, status, time.Now(), took > moment, nil
}

// Sleep waits, and reports false if the context ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 { // under the race detector, Go 1.26 can crash when goroutines of a synctest bubble select on timers that are due already
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return true
	}
}
