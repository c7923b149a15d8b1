package report

import (
	"fmt"

	pretty "github.com/jedib0t/go-pretty/v6/text"

	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// Fates prints what becomes of a node's tasks.
func (p *Printer) Fates(fates []capacity.Fate) {
	for _, fate := range fates {
		p.wrapped(gap+"- ", indent, fate.Detail)
	}
}

// Objections prints why an order would be refused.
func (p *Printer) Objections(reasons []string) {
	if len(reasons) > 0 {
		p.Heading("Without --force, this would be refused")
	}
	for _, reason := range reasons {
		p.wrapped(gap+"- ", indent, reason)
	}
}

// capacity prints the pending tasks, and what scaling and rebalancing are doing.
func (p *Printer) capacity(report *reconcile.Report) {
	var lines []string
	for i := range report.Groups {
		if line := describeScaling(&report.Groups[i], report.DryRun); line != "" {
			lines = append(lines, line)
		}
	}
	var unneeded []string
	for i := range report.Nodes {
		if row := &report.Nodes[i]; row.UnneededSince != nil {
			unneeded = append(unneeded, row.Verdict.Node.DisplayName())
		}
	}
	if len(unneeded) > 0 {
		lines = append(lines, "unneeded, and left to the service to scale in: "+text.FewOf(unneeded))
	}
	lines = append(lines, report.Notes...)
	if len(lines)+len(report.Pending) > 0 {
		p.blank()
	}
	p.pending(report.Pending)
	for _, line := range lines {
		p.wrapped(p.paint(pretty.FgCyan, "Capacity: "), indent, line+".")
	}
}

func (p *Printer) pending(all []capacity.Pending) {
	const mostShown = 10
	for _, pending := range all[:min(len(all), mostShown)] {
		p.wrapped(p.paint(pretty.FgYellow, "Pending: "), indent, pending.String()+".")
	}
	if more := len(all) - mostShown; more > 0 {
		p.Say("(%s with pending tasks not shown; -o json lists them)", Count(more, "service"))
	}
}

func describeScaling(group *reconcile.GroupReport, dryRun bool) string {
	switch scaling := group.Scaling; {
	case scaling == nil:
		return ""
	case scaling.Barred != "":
		return group.Name + " is not scaled: " + scaling.Barred
	case scaling.Stalled != "":
		return group.Name + " does not grow: " + scaling.Stalled
	case group.Resize > 0 && dryRun:
		return fmt.Sprintf("%s would grow to %s", group.Name, Count(group.Resize, "machine"))
	case scaling.Booting > 0:
		return fmt.Sprintf("%s waits for %s to join", group.Name, Count(scaling.Booting, "machine"))
	default:
		return ""
	}
}
