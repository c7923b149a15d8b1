package store

import (
	"context"
	"errors"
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
func History(ctx context.Context, swarm Swarm) ([]Removal, error) {
	// The intents are read first, since one is deleted only once its entries are in the history.
	pending, present, intentErr := readIntents(ctx, swarm)
	removals, err := history.read(ctx, swarm)
	recorded := map[string]bool{}
	for i := range removals {
		recorded[removals[i].ID] = true
	}
	for _, p := range pending {
		for _, removal := range withoutPresent(p.entries, present) {
			if !recorded[removal.ID] {
				recorded[removal.ID] = true
				removals = append(removals, removal)
			}
		}
	}
	slices.SortStableFunc(removals, func(a, b Removal) int { return byTime(b, a) })
	if err != nil && !errors.Is(err, ErrUnreadable) { // the intents failed in the same way
		return removals, err
	}
	return removals, errors.Join(err, intentErr)
}
