package store_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

var then = time.Date(2026, 12, 25, 4, 5, 16, 5e8, time.UTC)

func emptySwarm() *sim.Link {
	world := sim.New()
	return world.Connect(world.Control)
}

// formatOne is a swarm that holds what released versions have stored, each object changed as given. The file must never be changed.
func formatOne(t *testing.T, change func(*fleet.Record)) *sim.Link {
	t.Helper()
	var stored []struct {
		fleet.Record
		Text string
	}
	data, err := os.ReadFile("testdata/format1.json")
	if err := errors.Join(err, json.Unmarshal(data, &stored)); err != nil {
		t.Fatal(err)
	}
	swarm := emptySwarm()
	for _, object := range stored {
		object.Data = []byte(object.Text)
		change(&object.Record)
		if _, err := swarm.CreateRecord(t.Context(), object.Record); err != nil {
			t.Fatal(err)
		}
	}
	return swarm
}

func TestFormatOneOpensWhole(t *testing.T) {
	swarm := formatOne(t, func(*fleet.Record) {})
	if pause, err := store.ReadPause(t.Context(), swarm, then); err != nil || *pause != (fleet.Pause{By: "root@m1 (pause)", Since: then, Until: then.Add(2 * time.Hour)}) {
		t.Error(pause, err)
	}
	leases, err := store.Leases(t.Context(), swarm)
	if err != nil || leases[0].Name != "default" || leases[0].Holder != "nodekeeper@m1 (run)" || !leases[0].Since.Equal(then) || leases[0].Expires.Sub(leases[0].Renewed) != 30*time.Second {
		t.Error(leases, err)
	}
	if _, err := store.Lock(t.Context(), swarm, "me", time.Now()); !errors.Is(err, store.ErrBusy) || !strings.Contains(err.Error(), "root@m1 (cleanup)") {
		t.Error(err)
	}
	want := []store.Removal{{
		ID: "abc", Hostname: "agents000002", Role: fleet.Worker, Group: "agents", Instance: "agents_2", Class: "scaled-in",
		Reason: "Azure finds no agents_2", Time: then, By: "root@m1 (cleanup)", Labels: map[string]string{"disk": "ssd"},
	}}
	if history, err := store.History(t.Context(), swarm); err != nil || !reflect.DeepEqual(history, want) {
		t.Error(history, err)
	}
}

// remember puts removals straight into the history.
func remember(t *testing.T, swarm *sim.Link, removals []store.Removal, now time.Time) error {
	t.Helper()
	return store.Settle(t.Context(), swarm, nil, removals, nil, now)
}

// useAll tries every write, and checks that no object that it complained of has changed.
func useAll(t *testing.T, swarm *sim.Link) (complaints []error) {
	t.Helper()
	ctx := t.Context()
	before, _ := swarm.Records(ctx, "")
	_, lockErr := store.Lock(ctx, swarm, "me", time.Now().Add(time.Hour))
	pauseErr := store.WritePause(ctx, swarm, fleet.Pause{Since: then})
	_, resumeErr := store.Resume(ctx, swarm)
	complaints = []error{
		lockErr, pauseErr, resumeErr, store.NewLease(swarm, "default", "me", 0).Tend(ctx, then), remember(t, swarm, []store.Removal{{ID: "new"}}, then),
	}
	for _, object := range before {
		if after, _ := swarm.Records(ctx, object.Name); strings.Contains(fmt.Sprint(complaints), object.Name) && !reflect.DeepEqual(after, []fleet.Record{object}) {
			t.Errorf("%+v became %+v", object, after)
		}
	}
	return complaints
}

func TestUnreadableObjectsAreNamedAndLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		want   string
		change func(*fleet.Record)
	}{
		"newer":     {"upgrade this one", func(r *fleet.Record) { r.Labels["nodekeeper.format"] = "2" }},
		"no labels": {"docker config rm", func(r *fleet.Record) { r.Labels = nil }},
		"garbled": {"docker config rm", func(r *fleet.Record) {
			r.Data, r.Labels["nodekeeper.since"], r.Labels["nodekeeper.life"] = []byte("{"), "?", "?"
		}},
	} {
		for i, err := range useAll(t, formatOne(t, c.change)) {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s, use %d: %v", name, i, err)
			}
		}
	}
}

func FuzzStoredRecords(f *testing.F) {
	f.Add("1", "2026-12-25T04:05:16Z", "30s", `{"removals":[{"id":"a"}]}`)
	f.Add("2", "", "-1h", `{"removals":null}`)
	f.Fuzz(func(t *testing.T, format, since, life, data string) {
		swarm := formatOne(t, func(r *fleet.Record) {
			r.Labels["nodekeeper.format"], r.Labels["nodekeeper.since"], r.Labels["nodekeeper.life"], r.Data = format, since, life, fmt.Appendf(nil, " %.9999s", data)
		})
		useAll(t, swarm)
		if history, _ := store.History(t.Context(), swarm); !strings.Contains(fmt.Sprint(history), "new") {
			t.Error("an old page cost the history a new entry")
		}
	})
}

func TestHistoryKeepsTheLastFiveHundredInFewObjects(t *testing.T) {
	swarm, count := emptySwarm(), 0
	for _, batch := range []struct{ passes, size, reason int }{{700, 1, 10}, {1, 3000, 500}, {30, 7, 10}, {10, 70, 10}} {
		for range batch.passes {
			removals := make([]store.Removal, batch.size)
			for i := range removals {
				count++
				removals[i] = store.Removal{ID: fmt.Sprint(count), Time: then.Add(time.Duration(count) * time.Second), Reason: strings.Repeat("x", batch.reason)}
			}
			if err := remember(t, swarm, removals, removals[batch.size-1].Time); err != nil {
				t.Fatal(err)
			}
		}
		history, err := store.History(t.Context(), swarm)
		objects, _ := swarm.Records(t.Context(), "")
		if err != nil || len(history) < 500 || history[0].ID != fmt.Sprint(count) || history[499].ID != fmt.Sprint(count-499) || len(objects) > 10 {
			t.Fatalf("after %d removals: %d in %d objects, %v", count, len(history), len(objects), err)
		}
	}
}

func TestLockOfADeadHolderIsTakenOverAndNotFreedByIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		swarm := emptySwarm()
		unlock, _ := store.Lock(t.Context(), swarm, "first", time.Now())
		time.Sleep(time.Minute)
		_, secondErr := store.Lock(t.Context(), swarm, "second", time.Now())
		unlockErr := unlock(t.Context(), swarm)
		if _, thirdErr := store.Lock(t.Context(), swarm, "third", time.Now()); secondErr != nil || unlockErr != nil || !errors.Is(thirdErr, store.ErrBusy) {
			t.Error(secondErr, unlockErr, thirdErr)
		}
	})
}

func TestLeaseWaitsForTheLongerOfTheTwoLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		swarm := emptySwarm()
		slow, quick, other := store.NewLease(swarm, "A b", "slow", time.Minute), store.NewLease(swarm, "A b", "quick", time.Second), store.NewLease(swarm, "a B", "other", time.Minute)
		if err := errors.Join(slow.Tend(t.Context(), then), other.Tend(t.Context(), then)); err != nil || !slow.Held() || !other.Held() {
			t.Fatal("each name has a lease of its own:", err)
		}
		for second := range 61 {
			if err := quick.Tend(t.Context(), then); err != nil || quick.Held() != (second == 60) || slow.Held() != (second < 48) {
				t.Fatalf("after %d s: slow %v, quick %v, %v", second, slow.Held(), quick.Held(), err)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestPagesThatCouldNotBeDeletedArePrunedLater(t *testing.T) {
	world := sim.New()
	link, deletesFail := world.Connect(world.Control), true
	link.Intercept = func(call sim.Call, proceed func() error) error {
		if call.Name == "DeleteRecord" && deletesFail {
			return fleet.ErrNoQuorum
		}
		return proceed()
	}
	for i := range 10 {
		deletesFail = i < 9
		now := world.Now().Add(time.Duration(i) * time.Second)
		if err := remember(t, link, []store.Removal{{ID: fmt.Sprint(i), Time: now}}, now); err != nil {
			t.Fatal(err)
		}
	}
	pages, _ := link.Records(t.Context(), "nodekeeper.")
	if history, _ := store.History(t.Context(), link); len(pages) != 1 || len(history) != 10 {
		t.Errorf("%d pages hold %d removals", len(pages), len(history))
	}
}
