package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	pretty "github.com/jedib0t/go-pretty/v6/text"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// mostHealthyShown is the most healthy nodes that get a row each.
const mostHealthyShown = 20

var classOrder = []policy.Class{
	policy.Failed, policy.Sick, policy.Unknown, policy.Leaving, policy.Overprovisioned, policy.Replaced, policy.ScaledIn,
	policy.Superseded, policy.Stopped, policy.Maintenance, policy.Unmanaged, policy.Healthy,
}

// Pass prints a report: its nodes, its warnings and a summary.
func (p *Printer) Pass(report *reconcile.Report) {
	p.Nodes(report.Nodes, report.Time)
	p.capacity(report)
	p.Warnings(report)
	p.blank()
	p.Say("%s", census(report.Nodes))
	p.Summary(report)
}

// Nodes prints a table in which the nodes that need attention come first.
func (p *Printer) Nodes(nodes []reconcile.NodeReport, now time.Time) {
	shown := slices.DeleteFunc(slices.Clone(nodes), func(n reconcile.NodeReport) bool { return unremarkable(&n) })
	folded := len(nodes) - len(shown)
	if folded <= mostHealthyShown {
		shown, folded = slices.Clone(nodes), 0
	}
	slices.SortStableFunc(shown, func(a, b reconcile.NodeReport) int {
		return cmp.Or(cmp.Compare(urgency(&a), urgency(&b)), cmp.Compare(slices.Index(classOrder, a.Class), slices.Index(classOrder, b.Class)))
	})
	rows := make([]row, len(shown))
	for i := range shown {
		n := &shown[i]
		action, colour := outcome(n, now)
		rows[i] = row{cells: []string{n.Hostname, shortID(n.ID), string(n.Role), string(n.State), n.Group, string(n.Class), action}, colour: colour}
		if !unremarkable(n) {
			rows[i].notes = append(rows[i].notes, n.Reason)
		}
		if n.Error != "" {
			rows[i].notes = append(rows[i].notes, "error: "+n.Error)
		}
	}
	if len(rows) > 0 {
		p.table([]string{"NODE", "ID", "ROLE", "STATE", "GROUP", "CLASS", "ACTION"}, rows, 0, 4)
	}
	if folded > 0 {
		p.Say("(%s not shown; -o json lists them)", Count(folded, "healthy node"))
	}
}

func unremarkable(n *reconcile.NodeReport) bool {
	idle := n.Action == policy.None && n.Step == policy.NoStep
	routine := idle || n.Action == policy.Adopt || n.Action == policy.Label
	return n.Class == policy.Healthy && n.Error == "" && routine
}

// The order of the rows, most urgent first.
const (
	rankFailed = iota
	rankHeld
	rankActedOn
	rankPromoted
	rankWaiting
	rankUnwell
	rankHeldButHealthy
	rankRoutine
)

func urgency(n *reconcile.NodeReport) int {
	switch healthy := n.Class == policy.Healthy; {
	case n.Error != "":
		return rankFailed
	case n.Action == policy.Wait:
		return rankWaiting
	case n.Action == policy.Hold && !healthy:
		return rankHeld
	case n.Action != policy.None && !healthy:
		return rankActedOn
	case n.Action == policy.Promote:
		return rankPromoted
	case n.State != fleet.NodeReady, n.Class == policy.Unknown, n.Class == policy.Leaving, n.Class == policy.Sick:
		return rankUnwell
	case n.Action == policy.Hold:
		return rankHeldButHealthy
	default:
		return rankRoutine
	}
}

func outcome(n *reconcile.NodeReport, now time.Time) (string, pretty.Color) {
	cell := steps.Of(n.Step).Cell.In(n.Done)
	switch {
	case n.Error != "":
		return "ERROR", pretty.FgRed
	case cell != "" && n.Done:
		return cell, pretty.FgGreen
	case cell != "":
		return cell, pretty.FgCyan
	case n.Action == policy.Wait && n.Due != nil:
		return "wait " + text.RoughDuration(n.Due.Sub(now)), pretty.FgYellow
	case n.Action == policy.None:
		return "", pretty.Reset
	default:
		return string(n.Action), pretty.FgYellow
	}
}

// Warnings prints what an operator should know beside the table.
func (p *Printer) Warnings(report *reconcile.Report) {
	var warnings []string
	if report.Pause != nil {
		warnings = append(warnings, "nodekeeper is "+describePause(report.Pause)+"; `nodekeeper resume` ends that")
	}
	for i := range report.Groups {
		warnings = append(warnings, report.Groups[i].Warning)
	}
	for i := range report.Nodes {
		warnings = append(warnings, report.Nodes[i].Warning)
	}
	for _, alert := range report.Alerts {
		warnings = append(warnings, alert.Message)
	}
	warnings = slices.DeleteFunc(append(warnings, report.Warnings...), func(warning string) bool { return warning == "" })
	if len(warnings) > 0 {
		p.blank()
	}
	for _, warning := range warnings {
		p.wrapped(p.paint(pretty.FgYellow, "Warning: "), indent, warning)
	}
}

func census(nodes []reconcile.NodeReport) string {
	counts := map[policy.Class]int{}
	for i := range nodes {
		counts[nodes[i].Class]++
	}
	var parts []string
	for _, class := range classOrder {
		if counts[class] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[class], class))
		}
	}
	return Count(len(nodes), "node") + ": " + cmp.Or(strings.Join(parts, ", "), "none") + "."
}

// Summary prints what was done, or would be, and what is left.
func (p *Printer) Summary(report *reconcile.Report) {
	deeds := map[policy.Step]int{}
	for _, deed := range report.Deeds {
		if deed.Removal {
			deed.Step = policy.StepRemove
		}
		deeds[deed.Step]++
	}
	var parts []string
	for _, step := range steps.All {
		if count := deeds[step.Step]; count > 0 && step.Noun != "" {
			parts = append(parts, step.Summary.In(!report.DryRun)+" "+Count(count, step.Noun))
		}
	}
	summary := strings.Join(parts, ", ")
	switch {
	case report.DryRun && summary == "":
		summary = "Nothing is due."
	case report.DryRun:
		summary = "Would " + summary + ". Nothing was written."
	case summary == "":
		summary = "Nothing was changed."
	default:
		summary = strings.ToUpper(summary[:1]) + summary[1:] + "."
	}
	if !report.DryRun && deeds[policy.StepRemove] > 0 {
		summary += fmt.Sprintf(" That released %s and %s.", Count(report.Released.Tasks, "task"), Count(report.Released.Attachments, "network attachment"))
	}
	p.Say("%s%s", summary, leftOver(report))
}

func leftOver(report *reconcile.Report) string {
	var waiting, held int
	var next time.Time
	for i := range report.Nodes {
		switch n := &report.Nodes[i]; {
		case n.Action == policy.Hold:
			held++
		case n.Action == policy.Wait && n.Due != nil:
			if waiting++; next.IsZero() || n.Due.Before(next) {
				next = *n.Due
			}
		}
	}
	var left string
	if failures := len(report.Failures()); failures > 0 { // on a long table they have scrolled away
		left += fmt.Sprintf(" Errors: %d.", failures)
	}
	if waiting > 0 {
		left += fmt.Sprintf(" Waiting: %d, the next due in %s.", waiting, text.RoughDuration(next.Sub(report.Time)))
	}
	if held > 0 {
		left += fmt.Sprintf(" Held: %d.", held)
	}
	return left
}

func describePause(pause *fleet.Pause) string {
	until := "until it is resumed"
	if !pause.Until.IsZero() {
		until = "until " + stamp(pause.Until)
	}
	if pause.Reason != "" {
		until += " (" + pause.Reason + ")"
	}
	return fmt.Sprintf("paused by %s since %s, %s", pause.By, stamp(pause.Since), until)
}
