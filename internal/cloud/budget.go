package cloud

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Budget keeps one source's requests inside a cloud's token bucket. It is not safe for concurrent use.
type Budget struct {
	limiter *rate.Limiter
	reserve int // routine reads leave this many tokens for the reads that a node waits for
	cost    int // what the last read took, and so what the next is expected to
}

// NewBudget allows a burst of requests, and then so many a minute.
func NewBudget(burst, perMinute, reserve int) *Budget {
	return &Budget{limiter: rate.NewLimiter(rate.Every(time.Minute/time.Duration(perMinute)), burst), reserve: reserve, cost: 1}
}

// untilRoutine is how long a read that can wait must wait.
func (b *Budget) untilRoutine() time.Duration {
	lacking := float64(min(b.cost+b.reserve, b.limiter.Burst())) - b.limiter.Tokens()
	return time.Duration(max(lacking, 0) / float64(b.limiter.Limit()) * float64(time.Second)).Round(time.Millisecond)
}

// take pays for a read in advance, and says how long it must wait. A listing is not begun unless it can be finished.
func (b *Budget) take() time.Duration {
	return b.limiter.ReserveN(time.Now(), b.cost).Delay()
}

// settle pays for the pages that were not expected.
func (b *Budget) settle(pages int) {
	for range pages - b.cost {
		b.limiter.Reserve()
	}
	b.cost = min(max(pages, 1), b.limiter.Burst())
}

type pageCounter struct{}

// CountPage charges one page of a listing to the budget of the read that the context belongs to, if any.
func CountPage(ctx context.Context) {
	if pages, counted := ctx.Value(pageCounter{}).(*atomic.Int32); counted {
		pages.Add(1)
	}
}

// Uncounted gives a context whose pages are charged to no budget.
func Uncounted(ctx context.Context) context.Context {
	return context.WithValue(ctx, pageCounter{}, nil)
}
