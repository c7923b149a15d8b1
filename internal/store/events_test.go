package store_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

var midnight = time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)

func TestEventsAreBoundedAndApartFromTheHistory(t *testing.T) {
	ctx, swarm, count := t.Context(), emptySwarm(), 0
	for _, size := range []int{1, 5000, 30, 1, 90, 700, 400, 1} {
		batch := make([]store.Event, size)
		for i := range batch {
			count++
			batch[i] = store.Event{Time: midnight.Add(time.Duration(count) * time.Second), Type: "removed", ID: fmt.Sprint(count), Reason: strings.Repeat("世", 400)}
		}
		if err := store.AddEvents(ctx, swarm, batch...); err != nil {
			t.Fatal(err)
		}
		kept, err := store.Events(ctx, swarm)
		if err != nil || len(kept) < min(count, store.EventsKept) || len(kept) > 2*store.EventsKept {
			t.Fatalf("%d of %d are kept: %v", len(kept), count, err)
		}
		if last := kept[len(kept)-1]; last.ID != fmt.Sprint(count) || last.Reason != strings.Repeat("世", 333)+"..." {
			t.Fatalf("the last is %+v", last)
		}
	}
	if removals, err := store.History(ctx, swarm); len(removals) > 0 || err != nil {
		t.Error(removals, err)
	}
}

func TestWhatEveryCopySaysOfTheQuorumIsListedOnce(t *testing.T) {
	ctx, swarm := t.Context(), emptySwarm()
	for i, line := range []string{"quorum-risk-started a", "quorum-risk-started b", "quorum-risk-ended b", "quorum-risk-ended a", "quorum-risk-started b"} {
		kind, by, _ := strings.Cut(line, " ")
		if err := store.AddEvents(ctx, swarm, store.Event{Time: midnight.Add(time.Duration(i) * time.Second), Type: kind, By: by}); err != nil {
			t.Fatal(err)
		}
	}
	if kept, err := store.Events(ctx, swarm); err != nil || len(kept) != 3 || kept[1].By != "b" {
		t.Error(kept, err)
	}
}

// This is a page as format 1 stores it. Never edit it.
func TestEventsOfFormatOne(t *testing.T) {
	swarm, record := emptySwarm(), fleet.Record{Name: "nodekeeper.events.20300102-000000.000-abcdef", Labels: map[string]string{"nodekeeper.kind": "events", "nodekeeper.format": "1"}}
	record.Data = []byte(`{"events":[{"time":"2030-01-02T00:00:00Z","type":"hold-started","subject":"s","message":"m","id":"i","group":"g","class":"c","rule":"r","reason":"why","warning":"w","by":"b"}]}`)
	if _, err := swarm.CreateRecord(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	want := store.Event{Time: midnight, Type: "hold-started", Subject: "s", Message: "m", ID: "i", Group: "g", Class: "c", Rule: "r", Reason: "why", Warning: "w", By: "b"}
	if kept, err := store.Events(t.Context(), swarm); err != nil || len(kept) != 1 || kept[0] != want {
		t.Error(kept, err)
	}
}
