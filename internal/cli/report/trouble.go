package report

import (
	"fmt"
	"slices"

	pretty "github.com/jedib0t/go-pretty/v6/text"

	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// Trouble is the part of a status that may need a person.
type Trouble struct {
	Quorum *Quorum `json:"quorum"` // nil if the nodes could not be read
	// Findings is the list of trouble. It is nil if the checks could not run.
	Findings []doctor.Finding `json:"trouble"`
	// The next three repeat parts of that list, for scripts.
	Alerts           []policy.Alert          `json:"alerts,omitempty"`
	UnreadableGroups []reconcile.GroupReport `json:"unreadable_groups,omitempty"`
	Holds            []Hold                  `json:"holds,omitempty"`
	Pending          []capacity.Pending      `json:"pending,omitempty"`
	// NotChecked says why nothing is known of groups and holds.
	NotChecked string `json:"not_checked,omitempty"`
}

// Quorum counts the managers.
type Quorum struct {
	Members   int  `json:"members"`
	Reachable int  `json:"reachable"`
	CanLose   int  `json:"can_lose"`
	AtRisk    bool `json:"at_risk"`
	// Maintained is how many of those that are not Reachable are in maintenance.
	Maintained int `json:"-"`
}

// Hold is the nodes that one rule holds, with the reason for the first of them.
type Hold struct {
	Rule   policy.Guard `json:"rule"`
	Nodes  []string     `json:"nodes"`
	Reason string       `json:"reason"`
}

// Take adds what a pass has found.
func (t *Trouble) Take(report *reconcile.Report) {
	t.Alerts = report.Alerts
	t.Pending = report.Pending
	t.UnreadableGroups = slices.DeleteFunc(slices.Clone(report.Groups), func(g reconcile.GroupReport) bool { return g.Error == "" })
	for i := range report.Nodes {
		n := &report.Nodes[i]
		if n.Action != policy.Hold {
			continue
		}
		at := slices.IndexFunc(t.Holds, func(h Hold) bool { return h.Rule == n.Rule })
		if at < 0 {
			at, t.Holds = len(t.Holds), append(t.Holds, Hold{Rule: n.Rule, Reason: n.Reason})
		}
		t.Holds[at].Nodes = append(t.Holds[at].Nodes, n.Verdict.Node.DisplayName())
	}
}

func (p *Printer) trouble(t *Trouble) {
	if t.Quorum == nil {
		return
	}
	say := func(colour pretty.Color, title, format string, args ...any) {
		p.wrapped(p.paint(colour, title+": "), indent, fmt.Sprintf(format, args...))
	}
	colour, title := pretty.Reset, "Quorum"
	if t.Quorum.AtRisk || t.Quorum.Reachable+t.Quorum.Maintained < t.Quorum.Members {
		colour, title = pretty.FgRed, "Quorum at risk"
	}
	say(colour, title, "%d of %s Reachable, and %d more can be lost.", t.Quorum.Reachable, Count(t.Quorum.Members, "manager"), t.Quorum.CanLose)
	colours := map[doctor.Severity]pretty.Color{doctor.Error: pretty.FgRed, doctor.Warning: pretty.FgYellow}
	for _, finding := range t.Findings {
		say(colours[finding.Severity], string(finding.Severity)+" "+finding.Check, "%s: %s", finding.Subject, finding.Detail)
	}
	switch {
	case t.Findings == nil:
		p.Say("Nothing else was checked: %s.", t.NotChecked)
	case len(t.Findings) == 0:
		p.Say("No trouble was found.")
	default:
		p.Say("`nodekeeper doctor` prints the fixes.")
	}
	p.pending(t.Pending)
	if t.Findings != nil && t.NotChecked != "" {
		p.Say("Groups and holds were not checked: %s.", t.NotChecked)
	}
	p.blank()
}
