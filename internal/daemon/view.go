package daemon

import (
	"cmp"
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// view is what the page shows now.
func (d *Daemon) view(ctx context.Context) *page.View {
	current := page.State{Name: d.Name, Identity: d.Identity, Rules: d.Checkup.Settings.Rules, Links: d.Links, Backups: d.SimulatedBackups}
	if d.Timeline != nil {
		current.Events, current.EventsErr = d.Timeline.read(ctx)
	}
	if d.Backups != nil {
		current.Backups = d.Backups.standing()
	}
	current.Now, current.Trouble = d.state.now(), d.trouble.current()
	d.state.mu.Lock()
	current.Turn, current.Report = d.state.turn, d.state.status.Report
	current.HeldSince = d.state.heldSince
	d.state.mu.Unlock()
	return page.NewView(&current)
}

// now is the engine's time, which the history and the verdicts use too. Until this copy has read the engine, it is the local time.
func (s *state) now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Add(s.engineAhead).UTC()
}

// stillHeld gives, by node id, when this copy first saw each node held that the report holds.
func stillHeld(report *reconcile.Report, before map[string]time.Time) map[string]time.Time {
	since := map[string]time.Time{}
	for i := range report.Nodes {
		if row := &report.Nodes[i]; row.Action == policy.Hold {
			since[row.ID] = cmp.Or(before[row.ID], report.Time)
		}
	}
	return since
}
