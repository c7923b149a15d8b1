package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// EventsKept is how many of the newest events the swarm keeps, at least.
const EventsKept = 1000

const (
	// longestText bounds each text of an event, since a cloud's error can be of any length and raft keeps it in memory.
	longestText = 1000
	// echoTime is how far apart two copies of the service may notice the same thing.
	echoTime = 2 * time.Minute
)

var events = pagedList[Event]{kind: "events", field: "events", kept: EventsKept}

// Event is one entry of the timeline. Apart from Time and By, its fields are the webhook's.
type Event struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Subject string    `json:"subject"`
	Message string    `json:"message"`
	ID      string    `json:"id,omitempty"`
	Group   string    `json:"group,omitempty"`
	Class   string    `json:"class,omitempty"`
	Rule    string    `json:"rule,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	Warning string    `json:"warning,omitempty"`
	Check   string    `json:"check,omitempty"`
	Fix     string    `json:"fix,omitempty"`
	By      string    `json:"by"`
}

func (e Event) key() string     { return fmt.Sprint(e.Time.UnixNano(), e.Type, e.ID, e.Message, e.By) }
func (e Event) when() time.Time { return e.Time }

// Events gives the events, oldest first. Those that can be read come with the error about the others.
func Events(ctx context.Context, records Records) ([]Event, error) {
	all, err := events.read(ctx, records)
	slices.SortStableFunc(all, byTime)
	return withoutEchoes(all), err
}

// withoutEchoes keeps the first of the reports that every copy makes of the quorum.
func withoutEchoes(all []Event) []Event {
	last := map[string]Event{}
	return slices.DeleteFunc(all, func(e Event) bool {
		if !strings.HasPrefix(e.Type, "quorum-") {
			return false
		}
		condition := e.Type[:strings.LastIndex(e.Type, "-")]
		before := last[condition]
		if before.Type == e.Type && before.By != e.By && e.Time.Sub(before.Time) < echoTime {
			return true
		}
		last[condition] = e
		return false
	})
}

// AddEvents stores events, and drops the oldest. A damaged page does not stop it; Events reports that.
func AddEvents(ctx context.Context, records Records, added ...Event) error {
	if len(added) == 0 {
		return nil
	}
	added = slices.Clone(added[max(len(added)-EventsKept, 0):])
	for i := range added {
		e := &added[i]
		e.Time = e.Time.UTC()
		for _, text := range []*string{&e.Subject, &e.Message, &e.Group, &e.Reason, &e.Warning, &e.Fix, &e.By} {
			if len(*text) > longestText {
				*text = strings.ToValidUTF8((*text)[:longestText], "") + "..."
			}
		}
	}
	_, err := events.add(ctx, records, added, added[len(added)-1].Time)
	return err
}
