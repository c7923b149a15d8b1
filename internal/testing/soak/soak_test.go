//go:debug randseednop=0

// Package soak drives the real reconciler and the real providers' rules through random histories,
// and checks each write against the truth of the simulated world.
package soak

import (
	"flag"
	"fmt"
	"math/rand"
	"os"
	"slices"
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
	code := m.Run()
	printExemptions(os.Stdout)
	os.Exit(code)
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
		if s := play(t, histories.Draw(r, "history")); len(s.wrongs) > 0 {
			r.Fatal(s.complaint())
		}
	})
}

func (s *stage) complaint() string {
	return fmt.Sprintf("%s\n\nin %+v:\n%s\n\nat the end:\n%s", strings.Join(s.wrongs, "\n"), s.setting, strings.Join(s.story, "\n"), s.last)
}

func play(t *testing.T, h history) (s *stage) {
	t.Helper()
	rand.Seed(1) //nolint:staticcheck // the back-off library takes its jitter from the global source
	synctest.Test(t, func(t *testing.T) {
		s = newStage(t.Context(), h.Setting)
		for _, e := range h.Events {
			s.apply(e)
		}
		s.calmDown()
	})
	return s
}

// A world in which nothing is ever written would pass every check, so count the writes that the checks saw.
func TestHistoriesReachEveryKindOfWrite(t *testing.T) {
	histories, writes := historiesOf(40, 40), map[string]int{}
	rare := []string{
		"adopts", "drains", "demotes", "RemoveNode", "CompleteHook", "ExtendHook", "Repair", "Delete", "loses the local manager", "loses the reply to RemoveNode", "loses the reply to UpdateNode",
		"removes beside a hindered group",
		"promotes", "labels", "pauses", "drains in a wave", "drains a spot instance",
	}
	for seed := 0; seed < 400 && len(rare) > 0; seed++ {
		for kind, count := range play(t, histories.Example(seed)).truth.writes {
			writes[kind] += count
		}
		rare = slices.DeleteFunc(rare, func(kind string) bool { return writes[kind] >= 3 })
	}
	if len(rare) > 0 {
		t.Errorf("400 histories have under three writes of each of the kinds %q", rare)
	}
}
