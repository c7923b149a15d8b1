package page

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func TestNotesOnBackupsRecoveryAndScaling(t *testing.T) {
	scaled := func(scaling reconcile.GroupScaling) func(*State) {
		return func(s *State) { s.Report.Groups = []reconcile.GroupReport{{Name: "batch", Scaling: &scaling}} }
	}
	for _, c := range []struct {
		want    string
		alarm   bool
		arrange func(s *State)
	}{
		{"Backups are off", false, func(s *State) { s.Backups = nil }},
		{"has not taken or listed any", false, func(s *State) { s.Backups.Known = false }},
		{"There is none yet", false, func(*State) {}},
		{"It failed: denied", true, func(s *State) { s.Backups.Err = errors.New("denied") }},
		{"from a surviving manager", false, func(s *State) { s.Report.Recovery.Generation = 1 }},
		{"It is not scaled: the cloud scales it", true, scaled(reconcile.GroupScaling{Barred: "the cloud scales it"})},
		{"It does not grow: no quota", true, scaled(reconcile.GroupScaling{Stalled: "no quota"})},
		{"And 2 more", false, func(s *State) { s.Report.Pending = make([]capacity.Pending, mostPending+2) }},
		{"Unneeded: idle", false, func(s *State) {
			s.Report.Nodes = []reconcile.NodeReport{{UnneededSince: &s.Now, Verdict: &policy.Verdict{Node: &fleet.Node{Hostname: "idle"}, Finding: &fleet.Finding{}}}}
		}},
	} {
		s := &State{Now: time.Now(), Report: &reconcile.Report{}, Backups: &Backups{Known: true}}
		c.arrange(s)
		view := NewView(s)
		notes, found := slices.Concat(view.Scaling, view.Backups), false
		for _, n := range notes {
			if strings.Contains(n.Title+": "+n.Text, c.want) {
				found = n.Alarm == c.alarm
			}
		}
		if !found {
			t.Errorf("want %q with alarm %v, got %+v", c.want, c.alarm, notes)
		}
	}
}
