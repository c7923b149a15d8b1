package page

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// mostPending is how many services with pending tasks the page lists.
const mostPending = 10

// note is one row on backups, recovery or scaling. What needs a person is in the list of trouble too.
type note struct {
	Title string `json:"title"`
	Text  string `json:"text"`
	// With one of these, the page ends the text with a length of time that keeps running: "5m ago" or "in 5m".
	Ago   time.Time `json:"ago,omitzero"`
	In    time.Time `json:"in,omitzero"`
	Alarm bool      `json:"alarm,omitempty"`
}

// Backups is how the backups stand.
type Backups struct {
	Known bool      // this copy has looked; a dry run never does
	Last  time.Time // on the local clock; zero if there is none
	Err   error     // of the last attempt
}

func (s *State) backupNotes() []note {
	b := s.Backups
	if b == nil {
		return []note{{Title: "Backups are off", Text: "The swarm cannot be restored if all its managers are lost. `backup.store` turns them on."}}
	}
	last := note{Title: "Last backup"}
	switch {
	case !b.Known:
		last.Text = "This copy has not taken or listed any."
	case b.Last.IsZero():
		last.Text = "There is none yet."
	default:
		last.Text = "It was taken"
		last.Ago = s.Now.Add(-time.Since(b.Last)).Round(time.Second)
	}
	notes := []note{last}
	if b.Err != nil {
		notes = append(notes, note{Title: "Last attempt", Text: "It failed: " + b.Err.Error() + ".", Alarm: true})
	}
	return append(notes, s.recoveryNotes(s.Report.Recovery)...)
}

func (s *State) recoveryNotes(recovery fleet.Recovery) []note {
	last := note{Title: "Recovery"}
	switch {
	case !recovery.Restored.IsZero():
		last.Text = "The swarm was last restored from a backup"
		last.Ago = recovery.Restored
	case recovery.Generation > 0:
		last.Text = "The swarm has been recovered from a surviving manager."
	default:
		last.Text = "None is on record."
	}
	if !s.Now.Before(recovery.HeldUntil) {
		return []note{last}
	}
	return []note{last, {
		Title: "Workers are joining again",
		Text:  "No failed node is removed or repaired, and no group is scaled. `nodekeeper resume` ends that, or it ends by itself",
		In:    recovery.HeldUntil,
	}}
}

func (s *State) scalingNotes() (notes []note) {
	for i := range s.Report.Groups {
		if group := &s.Report.Groups[i]; group.Scaling != nil {
			notes = append(notes, describeScaling(group))
		}
	}
	if len(notes) == 0 {
		notes = append(notes, note{Title: "No group is being scaled", Text: "`scale.groups` lists those that nodekeeper may resize."})
	}
	pending := s.Report.Pending
	for _, service := range pending[:min(len(pending), mostPending)] {
		notes = append(notes, note{Title: "Pending", Text: service.String() + "."})
	}
	if more := len(pending) - mostPending; more > 0 {
		notes = append(notes, note{Title: "Pending", Text: fmt.Sprintf("And %d more. `nodekeeper plan -o json` lists them all.", more)})
	}
	var unneeded []string
	for i := range s.Report.Nodes {
		if row := &s.Report.Nodes[i]; row.UnneededSince != nil {
			unneeded = append(unneeded, row.Verdict.Node.DisplayName())
		}
	}
	if len(unneeded) > 0 {
		notes = append(notes, note{Title: "Unneeded", Text: text.FewOf(unneeded) + ". A node that stays so for `scale.in_after` is drained, and its machine deleted."})
	}
	return notes
}

func describeScaling(group *reconcile.GroupReport) note {
	scaling := group.Scaling
	described := note{Title: group.Name, Text: fmt.Sprintf("Its size is %d, and may be %d to %d.", group.Desired, scaling.Least, scaling.Greatest)}
	if scaling.Booting > 0 {
		described.Text += fmt.Sprintf(" Machines that have yet to join: %d.", scaling.Booting)
	}
	switch {
	case scaling.Barred != "":
		described.Text += " It is not scaled: " + scaling.Barred + "."
		described.Alarm = true
	case scaling.Stalled != "":
		described.Text += " It does not grow: " + scaling.Stalled + "."
		described.Alarm = true
	}
	return described
}
