package report

import (
	"time"

	"github.com/nodekeeper/nodekeeper/internal/store"
)

// Events prints the timeline, with each event's reason and warning below it.
func (p *Printer) Events(events []store.Event) {
	for _, e := range events {
		line := stamp(e.Time) + gap + e.Message
		if e.Class != "" {
			line += " (" + e.Class + ")"
		}
		p.wrapped("", indent, line)
		for _, note := range []string{e.Reason, e.Warning} {
			if note != "" {
				p.wrapped(indent, indent, note)
			}
		}
	}
}

// Since ends a sentence about the time from start on. For all time it is empty.
func Since(start time.Time) string {
	if start.IsZero() {
		return ""
	}
	return " since " + stamp(start)
}
