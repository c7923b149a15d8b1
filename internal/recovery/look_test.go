package recovery

import (
	"context"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// The machine that had the disk may have promoted two others just before it went.
func TestTheWaitForTheRecordStartsAgainWhenALookalikeGoes(t *testing.T) {
	now := time.Unix(0, 0)
	r := &Recoverer{Now: func() time.Time { return now }}
	waits := func(lookalikes ...fleet.Instance) bool {
		now = now.Add(time.Minute)
		f := &Facts{RecordReadAt: now, Fates: map[string]Fate{"m1": {Gone: true, Lookalikes: lookalikes}}}
		r.dateProofs(f)
		_, stopped := awaitRecord(f)
		return stopped
	}
	waits(fleet.Instance{ID: "m2"})
	if !waits() {
		t.Error("a record from before the lookalike went was trusted")
	}
	if waits() {
		t.Error("the wait did not end")
	}
}

// settledHost takes the last steps of a recovery.
type settledHost struct{ Host }

func (settledHost) Settle(context.Context, *Job) error { return nil }

func (settledHost) End(context.Context) error { return nil }

func TestTheWaitsStartAgainAfterARecovery(t *testing.T) {
	now := time.Unix(0, 0)
	r := &Recoverer{Host: settledHost{}, Now: func() time.Time { return now }, Report: func(string, string) {}, leaderlessSince: now}
	f := &Facts{Fates: map[string]Fate{"m1": {Gone: true}}}
	r.dateProofs(f)
	now = now.Add(time.Hour)
	if err := r.finish(t.Context(), &Job{}); err != nil {
		t.Fatal(err)
	}
	f.RecordReadAt = now
	r.dateProofs(f)
	if _, waits := awaitRecord(f); !waits || !r.leaderlessSince.Equal(now) {
		t.Errorf("a second recovery could rest on the first one's waits, since %s", r.leaderlessSince)
	}
}
