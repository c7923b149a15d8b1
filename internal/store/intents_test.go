package store_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

// intended is a swarm with one worker, whose removal is on record and has not been made.
func intended(t *testing.T) (*sim.Link, *sim.Node) {
	t.Helper()
	world := sim.New()
	swarm, node := world.Connect(world.Control), world.Join(&sim.Machine{Hostname: "web-1"})
	if _, err := store.Intend(t.Context(), swarm, []store.Removal{{ID: node.ID, Time: then}}, then); err != nil {
		t.Fatal(err)
	}
	return swarm, node
}

func TestAnIntentIsHistoryOnceItsNodeIsGone(t *testing.T) {
	swarm, node := intended(t)
	if history, err := store.History(t.Context(), swarm); err != nil || len(history) != 0 {
		t.Errorf("before the delete: %v, %v", history, err)
	}
	if err := swarm.RemoveNode(t.Context(), node.ID, true); err != nil {
		t.Fatal(err)
	}
	if history, err := store.History(t.Context(), swarm); err != nil || len(history) != 1 {
		t.Errorf("after it: %v, %v", history, err)
	}
}

func TestAnAbandonedIntentOutlastsItsUse(t *testing.T) {
	swarm, _ := intended(t)
	for _, step := range []struct {
		after   time.Duration
		objects int
	}{{store.IntentUse + time.Minute, 1}, {time.Hour, 0}} {
		err := store.SettleAbandoned(t.Context(), swarm, swarm, then.Add(step.after))
		if objects, _ := swarm.Records(t.Context(), ""); err != nil || len(objects) != step.objects {
			t.Errorf("after %s: %v, %v", step.after, objects, err)
		}
	}
}

// Earlier versions take every object with that prefix for removals that were made.
func TestAnIntentIsNotNamedLikeHistory(t *testing.T) {
	swarm, _ := intended(t)
	if objects, _ := swarm.Records(t.Context(), ""); len(objects) != 1 || strings.HasPrefix(objects[0].Name, "nodekeeper.history.") {
		t.Error(objects)
	}
}
