// Package doctor says what is stuck in a swarm, why, and what mends it. Each check is a pure function of one snapshot.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Severity is how bad a finding is.
type Severity string

// The severities. An Error makes doctor exit 3.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Finding is one thing that a check has to say.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"`
	Detail   string   `json:"detail"`
	Fix      string   `json:"fix"`
}

// Result is what all the checks found, the worst first.
type Result struct {
	Findings []Finding `json:"findings"`
	Checked  []string  `json:"checked"`
	Skipped  []string  `json:"skipped,omitempty"` // they need a cloud
	// Incomplete says that some check could not read its input.
	Incomplete bool `json:"incomplete"`
}

// Input is one of the things that checks read.
type Input int

// The inputs.
const (
	Nodes Input = iota
	Services
	Tasks
	Networks
	Cloud
)

// Snapshot is everything that the checks look at.
type Snapshot struct {
	Now      time.Time
	Plan     policy.Plan // a verdict for each node
	Groups   []fleet.Group
	Workload fleet.Workload
	Networks []fleet.Network
	Unread   map[Input]error
	HasCloud bool
	Owner    string

	// These lead a fix to the same swarm, with the same settings.
	DockerFlags []string
	OwnCommand  func(words ...string) string
}

var checks = []struct {
	name  string
	needs []Input
	run   func(*Snapshot) []Finding
}{
	{"quorum", []Input{Nodes}, quorum},
	{"promotion", []Input{Nodes, Cloud}, promotion},
	{"held-network", []Input{Nodes, Tasks, Networks}, heldNetworks},
	{"address-pressure", []Input{Nodes, Services, Tasks, Networks}, addressPressure},
	{"unschedulable", []Input{Nodes, Services}, unschedulable},
	{"stuck-update", []Input{Nodes, Services, Tasks}, stuckUpdates},
	{"unmanaged-down", []Input{Nodes}, unmanagedDown},
	{"never-joined", []Input{Nodes, Cloud}, neverJoined},
	{"cloud-access", []Input{Nodes, Cloud}, cloudAccess},
}

// Examine runs every check. One that cannot read its input says so, and the rest go on.
func Examine(s *Snapshot) *Result {
	result := &Result{Findings: []Finding{}, Checked: []string{}}
	for _, check := range checks {
		var findings []Finding
		unread := slices.IndexFunc(check.needs, func(input Input) bool { return s.Unread[input] != nil })
		switch {
		case slices.Contains(check.needs, Cloud) && !s.HasCloud:
			result.Skipped = append(result.Skipped, check.name)
		case unread >= 0:
			findings, result.Incomplete = []Finding{s.notChecked(check.name, s.Unread[check.needs[unread]])}, true
		default:
			findings, result.Checked = check.run(s), append(result.Checked, check.name)
		}
		for _, finding := range findings {
			finding.Check = check.name
			result.Findings = append(result.Findings, finding)
		}
	}
	order := []Severity{Error, Warning, Info}
	slices.SortStableFunc(result.Findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return result
}

// HasErrors reports whether any finding is an Error.
func (r *Result) HasErrors() bool { return len(r.Findings) > 0 && r.Findings[0].Severity == Error }

func (s *Snapshot) docker(words ...string) string {
	return text.ShellCommand(slices.Concat([]string{"docker"}, s.DockerFlags, words)...)
}

// mostNamed is how many nodes a finding names. Its fix removes no others.
const mostNamed = 5

// names lists a few nodes, and counts the rest.
func names(nodes []*policy.Verdict) string {
	var listed []string
	for _, v := range nodes[:min(len(nodes), mostNamed)] {
		listed = append(listed, v.Node.DisplayName())
	}
	if len(nodes) > mostNamed {
		listed = append(listed, fmt.Sprintf("and %d more", len(nodes)-mostNamed))
	}
	return strings.Join(listed, ", ")
}

func (s *Snapshot) nodesWhere(test func(*policy.Verdict) bool) []*policy.Verdict {
	var nodes []*policy.Verdict
	for i := range s.Plan.Verdicts {
		if test(&s.Plan.Verdicts[i]) {
			nodes = append(nodes, &s.Plan.Verdicts[i])
		}
	}
	return nodes
}
