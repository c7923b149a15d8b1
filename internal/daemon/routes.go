package daemon

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// longestSilence is more than a pass takes when every call in it times out.
const longestSilence = 5 * time.Minute

// state is what the routes answer from. They never wait for the loop.
type state struct {
	mu       sync.Mutex
	pulsedAt time.Time
	ready    bool
	status   status
	turn     reconcile.Turn
	// heldSince is replaced and never changed, so a reader may keep it.
	heldSince map[string]time.Time
	// engineAhead is how far the engine's clock was ahead of the local one at the last turn.
	engineAhead time.Duration
}

// status is the body of /status: the last report, and what a report lacks.
type status struct {
	*reconcile.Report
	Nodes  []reconcile.NodeReport  `json:"nodes"`
	Groups []reconcile.GroupReport `json:"groups"`
	Leader bool                    `json:"leader"`
	Lease  *fleet.Lease            `json:"lease"`
	Pause  *fleet.Pause            `json:"pause"`
	Error  string                  `json:"error"`

	Trouble []page.Trouble `json:"trouble"`
}

func (s *state) pulse() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pulsedAt = time.Now()
}

func (s *state) observe(turn *reconcile.Turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := status{Report: turn.Report, Pause: turn.Pause}
	switch {
	case turn.SwarmErr != nil:
		next = s.status
		next.Error = turn.SwarmErr.Error()
	case turn.LeaseErr != nil:
		next.Error = turn.LeaseErr.Error()
	}
	if turn.Report != nil {
		next.Nodes, next.Groups = turn.Report.Nodes, withLastGoodReads(turn.Report.Groups, s.status.Groups)
		s.heldSince = stillHeld(turn.Report, s.heldSince)
	}
	if !turn.Ended.IsZero() {
		s.engineAhead = time.Until(turn.Ended)
	}
	s.turn = *turn
	next.Leader, next.Lease = turn.Leader, turn.Lease
	s.status, s.ready = next, s.ready || turn.SwarmErr == nil
}

func withLastGoodReads(groups, before []reconcile.GroupReport) []reconcile.GroupReport {
	groups = append([]reconcile.GroupReport{}, groups...)
	for i := range groups {
		for _, earlier := range before {
			if groups[i].ReadAt == nil && earlier.ID == groups[i].ID {
				groups[i].ReadAt = earlier.ReadAt
			}
		}
	}
	return groups
}

func (s *state) read() (alive, ready bool, current status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.pulsedAt) < longestSilence, s.ready, s.status
}

func (d *Daemon) routes() http.Handler {
	answer := func(w http.ResponseWriter, good bool, yes, no string) {
		if good {
			fmt.Fprintln(w, yes)
		} else {
			http.Error(w, no, http.StatusServiceUnavailable)
		}
	}
	mux := http.NewServeMux()
	page.Mount(mux, &sharedJSON{document: func(ctx context.Context) any { return d.view(ctx) }})
	for prefix, other := range d.Mounts {
		mux.Handle("GET "+prefix+"/", http.StripPrefix(prefix, other.routes()))
	}
	mux.Handle("GET /metrics", d.Metrics.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		alive, _, _ := d.state.read()
		answer(w, alive, "ok", "stalled")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		_, ready, _ := d.state.read()
		answer(w, ready, "ready", "the swarm has not been read yet")
	})
	mux.Handle("GET /status", &sharedJSON{document: func(context.Context) any {
		_, _, current := d.state.read()
		if current.Report == nil {
			current.Nodes, current.Groups = []reconcile.NodeReport{}, []reconcile.GroupReport{}
		}
		current.Trouble = d.trouble.current()
		return current
	}})
	return mux
}
