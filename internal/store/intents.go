package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// A removal is recorded before its delete is sent, as an intent, and moves to the history once it is known to have happened.
// An intent whose node is no longer in the swarm counts as history, so neither a crash nor a lost reply loses an entry.
var intents = pagedList[Removal]{kind: "removing", field: "removals"}

const (
	// IntentUse is for how long after recording an intent its writer may send the delete.
	IntentUse = 5 * time.Minute
	// intentLife is how long others keep an intent whose node is still there.
	intentLife = 2 * IntentUse
)

// Swarm is a raft store, and the nodes that show what became of an intent.
type Swarm interface {
	Records
	Nodes(ctx context.Context) ([]fleet.Node, error)
}

// Intent is the stored record of some removals that are about to be made.
type Intent struct{ pageIDs []string }

// Intend records removals. None of them may be made unless it succeeds.
func Intend(ctx context.Context, records Records, removals []Removal, now time.Time) (Intent, error) {
	ids, err := intents.write(ctx, records, removals, now)
	return Intent{ids}, err
}

// Settle ends intents. What was done goes into the history, and what may yet have happened stays an intent.
func Settle(ctx context.Context, records Records, ended []Intent, done, uncertain []Removal, now time.Time) (err error) {
	var damage error
	if len(done) > 0 {
		damage, err = history.add(ctx, records, done, now)
	}
	if err == nil && len(uncertain) > 0 {
		_, err = Intend(ctx, records, uncertain, now)
	}
	for _, intent := range ended {
		for _, id := range intent.pageIDs {
			if err == nil {
				err = deleteByID(ctx, records, id)
			}
		}
	}
	return errors.Join(err, damage)
}

// SettleAbandoned ends the intents that their writers did not: those whose nodes are all gone, and those that have run out.
func SettleAbandoned(ctx context.Context, swarm Swarm, records Records, now time.Time) error {
	pages, present, err := readIntents(ctx, swarm)
	var ended Intent
	var done []Removal
	for _, p := range pages {
		gone := withoutPresent(p.entries, present)
		if len(gone) == len(p.entries) || now.Sub(p.latest()) > intentLife {
			ended.pageIDs = append(ended.pageIDs, p.id)
			done = append(done, gone...)
		}
	}
	return errors.Join(err, Settle(ctx, records, []Intent{ended}, done, nil, now))
}

// readIntents lists the nodes last, so that one which is missing was removed, and has not merely yet to join.
func readIntents(ctx context.Context, swarm Swarm) (pages []page[Removal], present map[string]bool, err error) {
	pages, damage, err := intents.pages(ctx, swarm)
	if len(pages) == 0 {
		return nil, nil, errors.Join(err, damage)
	}
	nodes, err := swarm.Nodes(ctx)
	if err != nil {
		return nil, nil, err
	}
	present = make(map[string]bool, len(nodes))
	for i := range nodes {
		present[nodes[i].ID] = true
	}
	return pages, present, damage
}

func withoutPresent(removals []Removal, present map[string]bool) []Removal {
	return slices.DeleteFunc(slices.Clone(removals), func(r Removal) bool { return present[r.ID] })
}
