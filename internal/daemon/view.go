package daemon

import (
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
)

// view is what the page shows now.
func (d *Daemon) view(ctx context.Context) *page.View {
	current := page.State{Name: d.Name, Identity: d.Identity}
	if d.Timeline != nil {
		current.Events, current.EventsErr = d.Timeline.read(ctx)
	}
	if d.Backups != nil {
		current.Backups, current.BackupTrouble = d.Backups.describe()
	}
	current.Now = d.state.now()
	d.state.mu.Lock()
	current.Turn, current.Report = d.state.turn, d.state.status.Report
	d.state.mu.Unlock()
	return page.NewView(&current)
}

// now is the engine's time, which the history and the verdicts use too. Until this copy has made a report, it is the local time.
func (s *state) now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Add(s.engineAhead).UTC()
}
