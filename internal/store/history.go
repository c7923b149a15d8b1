package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const historyKept = 500

var history = pagedList[Removal]{kind: "history", field: "removals", kept: historyKept}

// Removal is one entry of the history.
type Removal struct {
	ID       string            `json:"id"`
	Hostname string            `json:"hostname"`
	Role     fleet.Role        `json:"role"`
	Group    string            `json:"group"`
	Instance string            `json:"instance"`
	Class    string            `json:"class"`
	Reason   string            `json:"reason"`
	Time     time.Time         `json:"time"`
	By       string            `json:"by"`
	Labels   map[string]string `json:"labels"`
	Joined   time.Time         `json:"joined,omitzero"`
}

func (r Removal) key() string     { return r.ID }
func (r Removal) when() time.Time { return r.Time }

// History gives the removals, newest first. Those that can be read come with the error about the others.
func History(ctx context.Context, records Records) ([]Removal, error) {
	removals, err := history.read(ctx, records)
	slices.SortStableFunc(removals, func(a, b Removal) int { return byTime(b, a) })
	return removals, err
}

// Remember adds one pass's removals to the history, and prunes it.
func Remember(ctx context.Context, records Records, removals []Removal, now time.Time) error {
	damage, err := history.add(ctx, records, removals, now)
	return cmp.Or(err, damage)
}
