package cloud

import (
	"net/http"
	"sync/atomic"
	"time"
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
