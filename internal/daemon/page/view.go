package page

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// mostEvents is how much of the timeline the page gets.
const mostEvents = 200

// View is what the page shows. It is the page's own, and may change from one release to the next; /status is the one to script against.
type View struct {
	Name    string    `json:"name"`
	Now     time.Time `json:"now"`
	ReadAt  time.Time `json:"read_at,omitzero"` // when what it shows was read from the swarm
	Summary summary   `json:"summary"`
	Role    string    `json:"role"` // a sentence on what this copy does
	Standby bool      `json:"standby"`
	// Blind says that the swarm cannot be read, so that the machines are shown as they last were.
	Blind       bool          `json:"blind"`
	Trouble     []Trouble     `json:"trouble"`
	Managers    managers      `json:"managers"`
	Groups      []group       `json:"groups"`
	Scaling     []note        `json:"scaling,omitempty"`
	Backups     []note        `json:"backups,omitempty"` // and recovery
	Events      []store.Event `json:"events"`            // newest first
	EventsError string        `json:"events_error,omitempty"`
	Links       []Link        `json:"links,omitempty"`
}

// Trouble is one entry of the service's list.
type Trouble struct {
	doctor.Finding
	Since time.Time `json:"since"` // when this copy first saw it
}

// Link leads to another page of the same server.
type Link struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

type summary struct {
	Tone string `json:"tone"` // as the style sheet names them
	Text string `json:"text"`
}

type managers struct {
	Members   int  `json:"members"`
	Reachable int  `json:"reachable"`
	CanLose   int  `json:"can_lose"`
	NoLeader  bool `json:"no_leader"`
}

// State is what a View is made from.
type State struct {
	Name, Identity string
	Now            time.Time
	Turn           reconcile.Turn
	// Report is the last that this copy made, which may be older than Turn. It is nil on a standby.
	Report    *reconcile.Report
	Trouble   []Trouble            // the worst first
	HeldSince map[string]time.Time // by node id
	Rules     map[policy.Class]policy.Rule
	Events    []store.Event // oldest first
	EventsErr error
	Links     []Link
	Backups   *Backups // nil if they are off
}

// NewView describes a state.
func NewView(s *State) *View {
	quorum := s.Turn.Quorum
	view := &View{
		Name:     s.Name,
		Now:      s.Now,
		Summary:  s.summary(),
		Role:     s.role(),
		Standby:  s.Report == nil,
		Blind:    s.Turn.SwarmErr != nil,
		Trouble:  s.Trouble,
		Managers: managers{quorum.Members, quorum.Reachable, quorum.LossesTolerated(), s.hasNoLeader()},
		Groups:   []group{},
		Events:   append([]store.Event{}, s.Events[max(len(s.Events)-mostEvents, 0):]...),
		Links:    s.Links,
	}
	slices.Reverse(view.Events)
	if s.EventsErr != nil {
		view.EventsError = s.EventsErr.Error()
	}
	switch {
	case s.Report != nil:
		view.ReadAt, view.Groups = s.Report.Time, s.groups()
		view.Scaling, view.Backups = s.scalingNotes(), s.backupNotes()
	case s.Turn.SwarmErr == nil:
		view.ReadAt = s.Turn.Ended
	}
	return view
}

func (s *State) hasNoLeader() bool { return errors.Is(s.Turn.SwarmErr, fleet.ErrNoQuorum) }

func (s *State) summary() summary {
	switch {
	case s.hasNoLeader():
		return summary{"bad", "The swarm has no leader"}
	case errors.Is(s.Turn.SwarmErr, fleet.ErrNotManager):
		return summary{"idle", "This node is not a manager"}
	case s.Turn.SwarmErr != nil:
		return summary{"bad", "The swarm cannot be read"}
	case len(s.Trouble) > 0 && s.Trouble[0].Severity == doctor.Error:
		return summary{"bad", countTrouble(s.Trouble)}
	case len(s.Trouble) > 0:
		return summary{"dead", countTrouble(s.Trouble)}
	case s.Report == nil:
		return summary{"idle", "Standing by"}
	default:
		return summary{"good", "No trouble"}
	}
}

func countTrouble(list []Trouble) string {
	counts := map[doctor.Severity]int{}
	for i := range list {
		counts[list[i].Severity]++
	}
	var parts []string
	for _, severity := range []doctor.Severity{doctor.Error, doctor.Warning} {
		switch count := counts[severity]; {
		case count == 1:
			parts = append(parts, "1 "+string(severity))
		case count > 1:
			parts = append(parts, fmt.Sprintf("%d %ss", count, severity))
		}
	}
	return strings.Join(parts, ", ")
}

func (s *State) role() string {
	switch lease := s.Turn.Lease; {
	case s.Turn.SwarmErr != nil && s.Report != nil:
		return "This copy cannot read the swarm, and shows the machines as they last were."
	case s.Turn.SwarmErr != nil:
		return "This copy cannot read the swarm."
	case s.Report != nil && s.Report.DryRun:
		return "This copy, " + s.Identity + ", is a dry run. It changes nothing."
	case s.Turn.Leader:
		return "This copy, " + s.Identity + ", leads."
	case lease != nil && lease.Holder != "":
		return "This copy stands by. " + lease.Holder + " leads, and its page shows the machines and all the trouble."
	default:
		return "This copy stands by, and no copy leads just now."
	}
}
