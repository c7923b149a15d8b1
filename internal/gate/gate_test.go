package gate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// clearWrite gives a service's gate and a write, against which no check has anything.
func clearWrite(kind Kind) (*Gate, Write) {
	later := time.Now().Add(time.Hour)
	g := &Gate{
		Lease:  func() (time.Time, bool) { return later, true },
		Paused: func(context.Context) (bool, error) { return false, nil },
		Now:    time.Now,
	}
	return g, Write{Kind: kind, Expires: later, Lock: &Lock{UseUntil: later, SafeUntil: later}}
}

var errUnread = errors.New("the pause cannot be read")

// obstacles are named by the check that meets them.
var obstacles = []struct {
	check   string
	want    error
	arrange func(*Gate, *Write)
}{
	{"dry-run", ErrDryRun, func(g *Gate, _ *Write) { g.DryRun = true }},
	{"lease", ErrNoLease, func(g *Gate, _ *Write) { g.Lease = func() (time.Time, bool) { return time.Time{}, false } }},
	{"pause", ErrOutdated, func(g *Gate, _ *Write) { g.Paused = func(context.Context) (bool, error) { return true, nil } }},
	{"pause", errUnread, func(g *Gate, _ *Write) { g.Paused = func(context.Context) (bool, error) { return false, errUnread } }},
	{"pause", ErrOutdated, func(g *Gate, _ *Write) {
		g.Paused = func(context.Context) (bool, error) { time.Sleep(6 * time.Second); return false, nil }
	}},
	{"ignore", ErrOutdated, func(_ *Gate, w *Write) { w.Ignored = true }},
	{"evidence", ErrOutdated, func(_ *Gate, w *Write) { w.Expires = time.Now().Add(-time.Second) }},
	{"lock", ErrOutdated, func(_ *Gate, w *Write) { w.Lock = nil }},
	{"lock", ErrOutdated, func(_ *Gate, w *Write) { w.Lock.UseUntil = time.Now().Add(-time.Second) }},
}

func TestWhichChecksStopWhichWrites(t *testing.T) {
	stoppedBy := map[Kind]string{
		Locked:      "dry-run lease pause ignore evidence lock",
		Step:        "dry-run lease pause ignore evidence",
		Release:     "dry-run",
		Answer:      "dry-run lease ignore",
		KeepAlive:   "dry-run lease",
		Bookkeeping: "dry-run",
		Unaided:     "dry-run",
	}
	synctest.Test(t, func(t *testing.T) {
		for kind := range Kind(len(checksOf)) {
			for _, obstacle := range obstacles {
				g, w := clearWrite(kind)
				obstacle.arrange(g, &w)
				var want error
				if slices.Contains(strings.Fields(stoppedBy[kind]), obstacle.check) {
					want = obstacle.want
				}
				sent := false
				err := g.Do(t.Context(), w, func(ctx context.Context) error { sent = Passed(ctx); return nil })
				if !errors.Is(err, want) || sent != (want == nil) {
					t.Errorf("kind %d, %s: got %v, want %v; sent is %v", kind, obstacle.check, err, want, sent)
				}
			}
		}
	})
}

func TestAWriteEndsBeforeTheLeaseAndTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for want, arrange := range map[time.Duration]func(*Gate, *Write){
			longestCall:     func(*Gate, *Write) {},
			3 * time.Second: func(_ *Gate, w *Write) { w.Lock.SafeUntil = time.Now().Add(3 * time.Second) },
			7 * time.Second: func(g *Gate, _ *Write) {
				g.Lease = func() (time.Time, bool) { return time.Now().Add(7 * time.Second), true }
			},
		} {
			g, w := clearWrite(Locked)
			arrange(g, &w)
			began := time.Now()
			_ = g.Do(t.Context(), w, func(ctx context.Context) error { <-ctx.Done(); return nil })
			if took := time.Since(began); took != want {
				t.Errorf("it had %s, want %s", took, want)
			}
		}
	})
}

func TestACancelStopsTheNextWriteAndNotTheOneInHand(t *testing.T) {
	g, w := clearWrite(Step)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := g.Do(ctx, w, func(passed context.Context) error { cancel(); return passed.Err() }); err != nil {
		t.Errorf("the write in hand: %v", err)
	}
	if err := g.Do(ctx, w, func(context.Context) error { return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("the next: %v", err)
	}
}

func TestGatedRecordsAreReadButNotWrittenInADryRun(t *testing.T) {
	world, ctx := sim.New(), t.Context()
	link := world.Connect(world.Control)
	if _, err := (&Gate{}).Records(link, Write{Kind: Bookkeeping}).CreateRecord(ctx, fleet.Record{Name: "old", Data: []byte("x")}); err != nil {
		t.Fatal(err)
	}
	records := (&Gate{DryRun: true}).Records(link, Write{Kind: Bookkeeping})
	listed, err := records.Records(ctx, "")
	if err != nil || len(listed) != 1 {
		t.Fatal(listed, err)
	}
	_, createErr := records.CreateRecord(ctx, fleet.Record{Name: "new", Data: []byte("x")})
	for i, err := range []error{createErr, records.RelabelRecord(ctx, listed[0]), records.DeleteRecord(ctx, listed[0].ID)} {
		if !errors.Is(err, ErrDryRun) {
			t.Errorf("write %d: %v", i, err)
		}
	}
}
