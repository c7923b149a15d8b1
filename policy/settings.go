package policy

import (
	"cmp"
	"time"
)

// Rule says what happens to a Down node of one class, and after how long.
type Rule struct {
	Action Action // None keeps the node; otherwise Remove, or for Failed also Repair
	Grace  time.Duration
}

func (r Rule) keepsLongerThan(other Rule) bool {
	return other.Action == Remove && (r.Action != Remove || r.Grace > other.Grace)
}

// Settings are the operator's choices.
type Settings struct {
	Owner string         // empty: the default
	Rules map[Class]Rule // a class that is left out is kept

	Claims []string // hostname globs of old nodes that came from the groups

	BrakeNodes   int
	BrakePercent int
	MinManagers  int

	ManagerGroups []string // the groups whose workers may be promoted, best first; none turns promotion off
	ManagerCount  int
	ManagerSettle time.Duration // how long a candidate must have been Ready and unchanged

	CloudLabels   bool
	InheritLabels []string // globs of the label keys that a machine's new node takes over

	Drain         bool
	DrainTimeout  time.Duration
	UpdateTimeout time.Duration // zero: only services with their own label are rolled back

	PauseSick      bool
	SickGrace      time.Duration
	Scale          Scaling
	RebalanceAfter time.Duration // how long the nodes must have been unchanged
}

// WantedManagers is how many managers nodekeeper keeps the swarm at. It is zero with promotion off.
func (s *Settings) WantedManagers() int {
	if len(s.ManagerGroups) == 0 {
		return 0
	}
	return s.ManagerCount
}

func (s *Settings) rule(class Class) Rule {
	return Rule{Action: cmp.Or(s.Rules[class].Action, None), Grace: s.Rules[class].Grace}
}

// Defaults gives the settings that apply when the operator says nothing.
func Defaults() Settings {
	gone := Rule{Action: Remove, Grace: 10 * time.Second}
	return Settings{
		Owner: "default",
		Rules: map[Class]Rule{
			Overprovisioned: gone,
			ScaledIn:        gone,
			Replaced:        gone,
			Superseded:      gone,
			Failed:          {Action: Remove, Grace: time.Hour},
			Stopped:         {Action: None, Grace: 24 * time.Hour},
		},
		BrakeNodes:    1,
		BrakePercent:  30,
		MinManagers:   3,
		ManagerCount:  3,
		ManagerSettle: 30 * time.Second,
		CloudLabels:   true,
		Drain:         true,
		DrainTimeout:  5 * time.Minute,

		SickGrace:      2 * time.Minute,
		Scale:          Scaling{OutAfter: 10 * time.Second, InAfter: 10 * time.Minute, Boot: 15 * time.Minute},
		RebalanceAfter: 5 * time.Minute,
	}
}
