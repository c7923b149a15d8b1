package recovery

import (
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
