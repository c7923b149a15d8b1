package cloud

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Clock follows a server's clock by the Date of its replies. Until the first, it is the local clock.
type Clock struct {
	offset atomic.Int64
}

// Observe sets the clock from a reply.
func (c *Clock) Observe(header http.Header) {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		const halfTheResolution = 500 * time.Millisecond
		c.offset.Store(int64(time.Until(date) + halfTheResolution))
	}
}

// Now is the server's time, to about a second.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// Shift moves a cloud's time onto another clock, and leaves an unset one unset.
func Shift(t time.Time, skew time.Duration) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(skew)
}

// JoinedBefore reports whether a node had certainly joined by a time on the engine's clock. A jump of that clock
// is no elapsed time, so a node that is older than the last jump counts as having joined at it.
func JoinedBefore(node *fleet.Node, at, clockStepped time.Time) bool {
	return node.Joined.Before(at) && clockStepped.Before(at)
}
