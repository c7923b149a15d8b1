//go:debug randseednop=0

// Package soak drives the real reconciler and the real providers' rules through random histories,
// and checks each write against the truth of the simulated world.
package soak

import (
	"flag"
	"math/rand"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

// TestMain makes a plain `go test` quick and the same each time. `make soak` sets both flags.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.checks": "400", "rapid.seed": "1"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// history is a whole run as plain data, drawn before it starts, so that rapid can shrink it.
type history struct {
	Setting setting
	Events  []event
}

func historiesOf(fewest, most int) *rapid.Generator[history] {
	return rapid.Custom(func(t *rapid.T) history {
		theme := themes[evenly(t, "theme", len(themes))]
		return history{Setting: drawSetting(t), Events: rapid.SliceOfN(events(theme), fewest, most).Draw(t, "events")}
	})
}

func TestHistories(t *testing.T) {
	histories := historiesOf(12, 40)
	rapid.Check(t, func(r *rapid.T) {
		if wrongs, story := play(t, histories.Draw(r, "history")); len(wrongs) > 0 {
			r.Fatalf("%s\n\nwhat happened:\n%s", strings.Join(wrongs, "\n"), strings.Join(story, "\n"))
		}
	})
}

func play(t *testing.T, h history) (wrongs, story []string) {
	t.Helper()
	rand.Seed(1) //nolint:staticcheck // the back-off library takes its jitter from the global source
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t.Context(), h.Setting)
		for _, e := range h.Events {
			s.apply(e)
		}
		s.calmDown()
		wrongs, story = s.wrongs, s.story
	})
	return wrongs, story
}

// A world in which nothing is ever written would pass every check, so make sure that this one is not.
func TestHistoriesReachEveryKindOfWrite(t *testing.T) {
	histories := historiesOf(40, 40)
	var all strings.Builder
	for seed := range 150 {
		_, story := play(t, histories.Example(seed))
		all.WriteString(strings.Join(story, "\n"))
	}
	for _, write := range []string{"adopts", "drains", "demotes", "RemoveNode", "CompleteHook", "ExtendHook", "Repair", "Delete", "labels as foreign", "crashes"} {
		if !strings.Contains(all.String(), write) {
			t.Errorf("no history has %q", write)
		}
	}
}
