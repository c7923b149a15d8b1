package cloud

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
)

const (
	firstDelay   = time.Second
	longestDelay = 2 * time.Minute
	forgetAfter  = time.Hour
)

// Backoff delays the next try for each key after a failure: longer each time, and never less than the cloud asked for.
// The zero value is ready to use.
type Backoff struct {
	mu       sync.Mutex
	failures map[string]*failure
}

type failure struct {
	err     error
	retryAt time.Time
	delays  *backoff.ExponentialBackOff
}

// Do calls work, unless the key is backing off: then it gives the last error again.
func (b *Backoff) Do(key string, work func() error) error {
	if err := b.Err(key); err != nil {
		return err
	}
	began := time.Now()
	err := work()
	b.Record(key, err, time.Since(began))
	return err
}

// Err gives the error from which the key is backing off, or nil if it may be tried.
func (b *Backoff) Err(key string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last := b.failures[key]; last != nil && time.Now().Before(last.retryAt) {
		return last.err
	}
	return nil
}

// Record notes how a try went, and how long it took.
func (b *Backoff) Record(key string, err error, took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		delete(b.failures, key)
		return
	}
	if errors.Is(err, context.Canceled) {
		return
	}
	if b.failures == nil {
		b.failures = map[string]*failure{}
	}
	maps.DeleteFunc(b.failures, func(_ string, f *failure) bool { return time.Since(f.retryAt) > forgetAfter })
	last := b.failures[key]
	if last == nil {
		last = &failure{delays: NewDelays(firstDelay, longestDelay)}
		b.failures[key] = last
	}
	wait := max(last.delays.NextBackOff(), took) // a call that hangs must not be in progress all the time
	if answer, ok := errors.AsType[*Error](err); ok {
		wait = max(wait, answer.RetryAfter)
	}
	last.err, last.retryAt = err, time.Now().Add(wait)
}

// Remaining gives the longest time for which any of the keys still backs off.
func (b *Backoff) Remaining(keys ...string) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	var longest time.Duration
	for _, key := range keys {
		if last := b.failures[key]; last != nil {
			longest = max(longest, time.Until(last.retryAt))
		}
	}
	return longest
}

// NewDelays is a jittered, doubling series of delays that never ends.
func NewDelays(first, longest time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(first), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
}
