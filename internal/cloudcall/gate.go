package cloudcall

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
)

const (
	firstRest   = time.Second
	longestRest = 2 * time.Minute
	forgetAfter = time.Hour
)

// Gate rests each key after a failure, for longer each time and never for less than the cloud asked.
// The zero value is ready to use.
type Gate struct {
	mu    sync.Mutex
	rests map[string]*rest
}

type rest struct {
	err     error
	until   time.Time
	backoff *backoff.ExponentialBackOff
}

// Do calls work, unless the key is resting: then it gives the error that began the rest.
func (g *Gate) Do(key string, work func() error) error {
	g.mu.Lock()
	if r := g.rests[key]; r != nil && time.Now().Before(r.until) {
		defer g.mu.Unlock()
		return r.err
	}
	g.mu.Unlock()

	began := time.Now()
	err := work()

	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		delete(g.rests, key)
	} else if !errors.Is(err, context.Canceled) {
		g.begin(key, err, time.Since(began))
	}
	return err
}

func (g *Gate) begin(key string, err error, took time.Duration) {
	if g.rests == nil {
		g.rests = map[string]*rest{}
	}
	maps.DeleteFunc(g.rests, func(_ string, r *rest) bool { return time.Since(r.until) > forgetAfter })
	r := g.rests[key]
	if r == nil {
		r = &rest{backoff: NewBackOff(firstRest, longestRest)}
		g.rests[key] = r
	}
	wait := max(r.backoff.NextBackOff(), took) // a key that hangs must not hold up every pass
	if answer, ok := errors.AsType[*Error](err); ok {
		wait = max(wait, answer.RetryAfter)
	}
	r.err, r.until = err, time.Now().Add(wait)
}

// Rest gives the longest time that any of the keys still rests.
func (g *Gate) Rest(keys ...string) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	var longest time.Duration
	for _, key := range keys {
		if r := g.rests[key]; r != nil {
			longest = max(longest, time.Until(r.until))
		}
	}
	return longest
}

// NewBackOff is a jittered, doubling back-off that never gives up.
func NewBackOff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(first), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
}
