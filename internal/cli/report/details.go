package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pretty "github.com/jedib0t/go-pretty/v6/text"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func when(t, now time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case t.After(now):
		return stamp(t) + " (in " + text.RoughDuration(t.Sub(now)) + ")"
	default:
		return stamp(t) + " (" + text.RoughDuration(now.Sub(t)) + " ago)"
	}
}

func labelList(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if key != fleet.LabelOp && key != fleet.LabelWritten { // these are JSON, for nodekeeper itself
			pairs = append(pairs, key+"="+labels[key])
		}
	}
	return strings.Join(pairs, ", ")
}

// Explain prints one node's evidence, and each rule that applied to it.
func (p *Printer) Explain(n *reconcile.NodeReport, now time.Time) {
	node, finding := n.Verdict.Node, n.Verdict.Finding
	action, _ := outcome(n, now)
	p.Heading("%s is %s; action: %s", node.DisplayName(), n.Class, cmp.Or(action, "none"))
	role := string(node.Role) + map[fleet.RaftState]string{fleet.RaftReachable: ", Reachable", fleet.RaftUnreachable: ", Unreachable"}[node.Raft]
	var address, machine string
	if node.Addr.IsValid() {
		address = node.Addr.String()
	}
	if finding.Match != fleet.NoMatch {
		machine = fmt.Sprintf("%s: %s", cmp.Or(finding.Machine.Name, "not identified"), finding.Machine.State)
	}
	p.fields([2]string{"Reason", n.Reason}, [2]string{"Due", when(n.Verdict.Due, now)}, [2]string{"Warning", n.Warning})
	p.Heading("The swarm says")
	p.fields([2]string{"Id", node.ID}, [2]string{"State", fmt.Sprintf("%s, %s", node.State, node.Availability)}, [2]string{"Role", role},
		[2]string{"Address", address}, [2]string{"Joined", when(node.Joined, now)}, [2]string{"Last change", when(node.Updated, now)},
		[2]string{"Labels", labelList(node.Labels)}, [2]string{"Operation", describeOperation(node.Labels, node.ID, now)})
	p.Heading("The cloud says")
	p.fields([2]string{"Match", finding.Match.String()}, [2]string{"Group", n.Group}, [2]string{"Machine", machine},
		[2]string{"Machine id", finding.Machine.ID}, [2]string{"Created", when(finding.Machine.Created, now)},
		[2]string{"Last start", when(finding.Machine.Started, now)}, [2]string{"Addresses", strings.Trim(fmt.Sprint(finding.Machine.Addresses), "[]")},
		[2]string{"Evidence", finding.Evidence})
	if len(n.Verdict.Rules) > 0 {
		p.Heading("Rules that applied")
	}
	for _, rule := range n.Verdict.Rules {
		p.wrapped(gap+"- ", indent, rule)
	}
}

// ExplainRemoval prints what the history has of one node.
func (p *Printer) ExplainRemoval(r *store.Removal, now time.Time) {
	p.Heading("%s was removed as %s", cmp.Or(r.Hostname, r.ID), r.Class)
	p.fields([2]string{"Reason", r.Reason}, [2]string{"When", when(r.Time, now)}, [2]string{"By", r.By}, [2]string{"Id", r.ID},
		[2]string{"Role", string(r.Role)}, [2]string{"Group", r.Group}, [2]string{"Machine", r.Instance}, [2]string{"Labels", labelList(r.Labels)},
		[2]string{"Operation", describeOperation(r.Labels, r.ID, now)})
}

// History prints removals.
func (p *Printer) History(removals []store.Removal) {
	rows := make([]row, len(removals))
	for i, r := range removals {
		rows[i] = row{cells: []string{stamp(r.Time), r.Hostname, shortID(r.ID), r.Class, r.By}, notes: []string{r.Reason}}
	}
	p.table([]string{"TIME", "NODE", "ID", "CLASS", "BY"}, rows, 1, 4)
}

// Status is what the swarm's raft store says of nodekeeper.
type Status struct {
	Time time.Time `json:"time"`
	Trouble
	Leases     []fleet.Lease `json:"leases"`
	Pause      *fleet.Pause  `json:"pause"`
	Operations []Operation   `json:"operations"`
	JoinRecord *JoinRecord   `json:"join_record,omitempty"`
	Backup     *BackupStatus `json:"backup,omitempty"`
	Errors     []string      `json:"errors,omitempty"`
}

// Operation is one node's operation.
type Operation struct {
	fleet.Operation
	Hostname string `json:"hostname"`
}

// Status prints any trouble, and then who acts, any pause, and the operations under way.
func (p *Printer) Status(status *Status) {
	p.trouble(&status.Trouble)
	for _, lease := range status.Leases {
		switch {
		case lease.Holder == "":
			p.Say("Lease %q: nobody holds it. It was given up at %s.", lease.Name, when(lease.Renewed, status.Time))
		case status.Time.After(lease.Expires):
			p.Say("Lease %q: ran out. %s last renewed it at %s, and no copy has taken over.", lease.Name, lease.Holder, when(lease.Renewed, status.Time))
		default:
			p.Say("Lease %q: held by %s since %s.", lease.Name, lease.Holder, when(lease.Since, status.Time))
		}
	}
	if len(status.Leases) == 0 {
		p.Say("Lease: none was found. `nodekeeper run` takes one.")
	}
	if status.Pause != nil {
		p.Say("Pause: %s.", describePause(status.Pause))
	} else {
		p.Say("Pause: none was found.")
	}
	p.joinRecord(status.JoinRecord)
	p.backupStatus(status.Backup, status.Time)
	if len(status.Operations) == 0 {
		p.Say("Operations: none.")
		return
	}
	rows := make([]row, len(status.Operations))
	for i, op := range status.Operations {
		rows[i] = row{cells: []string{op.Hostname, shortID(op.Node), string(op.Kind), string(op.Phase), op.Owner, when(op.Deadline, status.Time)}}
	}
	p.blank()
	p.table([]string{"NODE", "ID", "OPERATION", "PHASE", "OWNER", "DEADLINE"}, rows, 0, 4)
}

// Findings prints what doctor found, and what it checked.
func (p *Printer) Findings(result *doctor.Result) {
	colours := map[doctor.Severity]pretty.Color{doctor.Error: pretty.FgRed, doctor.Warning: pretty.FgYellow}
	counts := map[doctor.Severity]int{}
	for _, finding := range result.Findings {
		counts[finding.Severity]++
		p.wrapped(p.paint(colours[finding.Severity], string(finding.Severity))+" ", indent, finding.Check+": "+finding.Subject)
		p.wrapped(indent, indent, finding.Detail)
		if finding.Fix != "" {
			p.wrapped(indent, indent, "Fix:")
			p.Command(finding.Fix)
		}
		p.blank()
	}
	verdict := "Nothing is wrong."
	if counts[doctor.Error]+counts[doctor.Warning] > 0 {
		verdict = Count(counts[doctor.Error], "error") + ", " + Count(counts[doctor.Warning], "warning") + "."
	}
	p.Say("%s Checked: %s.", verdict, cmp.Or(strings.Join(result.Checked, ", "), "nothing"))
	if len(result.Skipped) > 0 {
		p.Say("Not checked, since no cloud is set: %s.", strings.Join(result.Skipped, ", "))
	}
}

// Settings prints each setting, and where it came from.
func (p *Printer) Settings(settings *config.Settings) {
	p.Say("Settings file: %s", cmp.Or(settings.File, "none"))
	p.blank()
	rows := make([]row, len(settings.Origins))
	for i, origin := range settings.Origins {
		source := origin.Source
		if rest, inFile := strings.CutPrefix(source, settings.File); inFile && settings.File != "" {
			source = "file" + rest
		}
		rows[i] = row{cells: []string{origin.Key, origin.Value, source}}
		const longestValue = 36
		if len(origin.Value) > longestValue {
			rows[i].cells[1], rows[i].notes = "(below)", []string{origin.Value}
		}
	}
	p.table([]string{"KEY", "VALUE", "FROM"}, rows, 2)
}

// Probes prints the outcome of each read that was tried.
func (p *Printer) Probes(probes []fleet.Probe) {
	p.blank()
	for _, probe := range probes {
		if probe.Err == nil {
			p.wrapped(p.paint(pretty.FgGreen, "ok      "), indent+indent, probe.Read)
		} else {
			p.wrapped(p.paint(pretty.FgRed, "FAILED  "), indent+indent, probe.Read+": "+probe.Err.Error())
		}
	}
}
