// Package doctor says what is stuck in a swarm, why, and what fixes it. Each check is a pure function of one snapshot.
package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/scale"
	"github.com/nodekeeper/nodekeeper/internal/store"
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
	// Subjects has each name, where Subject lists only a few. A check with one subject leaves it to Examine.
	Subjects []string `json:"-"`
	// HasEvent says that the service announces it under an event type of its own, such as hold-started.
	HasEvent bool `json:"-"`
}

// IsTrouble reports whether the finding needs a person. The rest are notes.
func (f *Finding) IsTrouble() bool { return f.Severity != Info }

// Result is what all the checks found, the worst first.
type Result struct {
	Findings []Finding `json:"findings"`
	Checked  []string  `json:"checked"`
	Skipped  []string  `json:"skipped,omitempty"` // they need a cloud
	Off      []string  `json:"-"`                 // the settings do not ask for what they check
	Partial  []string  `json:"-"`                 // those of Checked that lacked the machines of some group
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
	Volumes
	History
	Pause
	Cloud
	Rotation
	Faults
	Scaling
	Store // of the backups
)

// isCostly reports whether an input needs a reading of its own. A pass has the others anyway.
func (i Input) isCostly() bool { return !slices.Contains([]Input{Nodes, Pause, Cloud, Faults}, i) }

// Snapshot is everything that the checks look at.
type Snapshot struct {
	Now      time.Time
	Plan     policy.Plan // a verdict for each node
	Groups   []fleet.Group
	Workload fleet.Workload
	Networks []fleet.Network
	Volumes  []fleet.Volume
	History  []store.Removal // newest first
	Pause    *fleet.Pause    // the plan shows what would be done without it
	Rotation *fleet.Rotation
	Faults   []Finding // what the running service is failing to do
	Unread   map[Input]error
	HasCloud bool
	Settings policy.Settings
	LocalID  string
	// ImageVolumes has the volumes that each image declares. It lacks an image that could not be inspected.
	ImageVolumes map[string][]string
	Scaling      *scale.Plan // nil unless scale.groups is set
	// NotReadySince has, by node id, what a service remembers. A node's own time starts again at each election.
	NotReadySince map[string]time.Time
	// Managers is all that is known of the swarm while it has no leader.
	Managers []Manager
	Backups  *Backups // nil if they are off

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
	{"manager", []Input{Nodes}, troubledManagers},
	{"promotion", []Input{Nodes, Cloud}, promotion},
	{"leaving-managers", []Input{Nodes}, leavingManagers},
	{"paused", []Input{Nodes, Pause}, paused},
	{"service", []Input{Faults}, func(s *Snapshot) []Finding { return s.Faults }},
	{"held-node", []Input{Nodes}, heldNodes},
	{"not-ready", []Input{Nodes}, notReady},
	{"ca-rotation", []Input{Nodes, Rotation}, stuckRotation},
	{"held-network", []Input{Nodes, Tasks, Networks}, heldNetworks},
	{"address-pressure", []Input{Nodes, Services, Tasks, Networks}, addressPressure},
	{"network-overlap", []Input{Nodes, Networks}, overlappingNetworks},
	{"unallocated", []Input{Nodes, Services, Tasks, Networks}, unallocated},
	{"unschedulable", []Input{Nodes, Services}, unschedulable},
	{"stuck-update", []Input{Nodes, Services, Tasks}, stuckUpdates},
	{"given-up", []Input{Nodes, Services, Tasks}, givenUp},
	{"sick-node", []Input{Nodes, Services, Tasks}, sickNodes},
	{"crowded", []Input{Nodes, Services, Tasks}, crowdedOrUneven},
	{"stray-tasks", []Input{Nodes, Services, Tasks}, strayTasks},
	{"held-volume", []Input{Nodes, Volumes}, heldVolumes},
	{"long-unknown", []Input{Nodes}, longUnknown},
	{"unmanaged-down", []Input{Nodes}, unmanagedDown},
	{"removed-running", []Input{Nodes, History, Cloud}, removedRunning},
	{"never-joined", []Input{Nodes, History, Cloud}, neverJoined},
	{"no-notice", []Input{Cloud}, noNotice},
	{"scaling", []Input{Nodes, Services, Tasks, Cloud, Scaling}, scaling},
	{"backups", []Input{Nodes, Store}, backups},
	{"cloud-access", []Input{Nodes, Cloud}, cloudAccess},
}

// Examine runs every check. Those that cannot read their input say so, and the rest go on.
func Examine(s *Snapshot) *Result { return examine(s, func(bool) bool { return true }) }

// Glance runs only the checks that need nothing but what a pass has read.
func Glance(s *Snapshot) *Result { return examine(s, func(costly bool) bool { return !costly }) }

// ExamineCostly runs the checks that Glance leaves out.
func ExamineCostly(s *Snapshot) *Result { return examine(s, func(costly bool) bool { return costly }) }

func examine(s *Snapshot, chosen func(costly bool) bool) *Result {
	if errors.Is(s.Unread[Nodes], fleet.ErrNoQuorum) {
		return &Result{Findings: grouped([]Finding{lostQuorum(s)}), Checked: []string{"quorum"}, Incomplete: true}
	}
	result := &Result{Findings: []Finding{}, Checked: []string{}}
	groupUnread := slices.ContainsFunc(s.Groups, func(group fleet.Group) bool { return group.Unread() })
	var unchecked []Finding
	for _, check := range checks {
		unread := slices.IndexFunc(check.needs, func(input Input) bool { return s.Unread[input] != nil })
		switch {
		case !chosen(slices.ContainsFunc(check.needs, Input.isCostly)):
		case slices.Contains(check.needs, Store) && s.Backups == nil:
			result.Off = append(result.Off, check.name)
		case slices.Contains(check.needs, Cloud) && !s.HasCloud:
			result.Skipped = append(result.Skipped, check.name)
		case unread >= 0:
			detail := "Not checked, since the input could not be read: " + s.Unread[check.needs[unread]].Error() + "."
			unchecked, result.Incomplete = append(unchecked, Finding{Check: check.name, Severity: Warning, Subject: check.name, Detail: detail}), true
		default:
			result.Checked = append(result.Checked, check.name)
			if groupUnread && slices.Contains(check.needs, Cloud) {
				result.Partial = append(result.Partial, check.name)
			}
			for _, finding := range grouped(check.run(s)) {
				finding.Check = check.name
				result.Findings = append(result.Findings, finding)
			}
		}
	}
	result.Findings = append(result.Findings, grouped(unchecked)...)
	slices.SortStableFunc(result.Findings, WorstFirst)
	return result
}

// WorstFirst orders findings by their severity.
func WorstFirst(a, b Finding) int {
	order := []Severity{Error, Warning, Info}
	return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
}

// Trouble gives the findings that need a person.
func (r *Result) Trouble() []Finding {
	return where(r.Findings, func(f Finding) bool { return f.IsTrouble() })
}

// grouped makes one finding of those that say the same of different subjects.
func grouped(findings []Finding) (merged []Finding) {
	for _, alike := range groupBy(findings, func(f Finding) [3]string { return [3]string{string(f.Severity), f.Detail, f.Fix} }) {
		finding := alike[0]
		finding.Subject = fewOf(each(alike, func(f Finding) string { return f.Subject }))
		finding.Subjects = nil
		for _, one := range alike {
			if one.Subjects == nil {
				one.Subjects = []string{one.Subject}
			}
			finding.Subjects = append(finding.Subjects, one.Subjects...)
		}
		merged = append(merged, finding)
	}
	return merged
}

// groupBy keeps the order in which the keys first appear.
func groupBy[Item any, Key comparable](items []Item, keyOf func(Item) Key) (groups [][]Item) {
	places := map[Key]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, seen := places[key]; !seen {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], item)
	}
	return groups
}

func each[Item any](items []Item, word func(Item) string) []string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = word(item)
	}
	return words
}

// HasErrors reports whether any finding is an Error.
func (r *Result) HasErrors() bool { return len(r.Findings) > 0 && r.Findings[0].Severity == Error }

func (s *Snapshot) docker(words ...string) string {
	return text.ShellCommand(slices.Concat([]string{"docker"}, s.DockerFlags, words)...)
}

// mostNamed is how many nodes a finding names. Its `retire` removes no others.
const mostNamed = 5

// fewOf lists a few names, and counts the rest.
func fewOf(all []string) string {
	listed := strings.Join(all[:min(len(all), mostNamed)], ", ")
	if len(all) > mostNamed {
		listed += fmt.Sprintf(", and %d more", len(all)-mostNamed)
	}
	return listed
}

func names(nodes []*policy.Verdict) string { return fewOf(allNames(nodes)) }

func allNames(nodes []*policy.Verdict) []string {
	return each(nodes, func(v *policy.Verdict) string { return v.Node.DisplayName() })
}

func ids(nodes []*policy.Verdict) []string {
	return each(nodes, func(v *policy.Verdict) string { return v.Node.ID })
}

func where[Item any](items []Item, test func(Item) bool) []Item {
	return slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return !test(item) })
}

func (s *Snapshot) nodesByID() map[string]*policy.Verdict {
	nodes := make(map[string]*policy.Verdict, len(s.Plan.Verdicts))
	for i := range s.Plan.Verdicts {
		nodes[s.Plan.Verdicts[i].Node.ID] = &s.Plan.Verdicts[i]
	}
	return nodes
}

func (s *Snapshot) tasksByService() map[string][]*fleet.Task {
	tasks := map[string][]*fleet.Task{}
	for i := range s.Workload.Tasks {
		task := &s.Workload.Tasks[i]
		tasks[task.ServiceID] = append(tasks[task.ServiceID], task)
	}
	return tasks
}

func (s *Snapshot) services() []*fleet.Service {
	services := make([]*fleet.Service, len(s.Workload.Services))
	for i := range services {
		services[i] = &s.Workload.Services[i]
	}
	return services
}

func serviceNames(services []*fleet.Service) []string {
	return each(services, func(service *fleet.Service) string { return service.Name })
}

func isDown(v *policy.Verdict) bool { return v.Node.State == fleet.NodeDown }

// inMaintenance reports whether an operator expects a node to be away, so that it is no trouble of its own.
// What suffers from its absence still is: the quorum, a service or a volume. The class ends with the maintenance's time.
func inMaintenance(v *policy.Verdict) bool { return v.Class == policy.Maintenance }

func (s *Snapshot) nodesWhere(test func(*policy.Verdict) bool) []*policy.Verdict {
	var nodes []*policy.Verdict
	for i := range s.Plan.Verdicts {
		if test(&s.Plan.Verdicts[i]) {
			nodes = append(nodes, &s.Plan.Verdicts[i])
		}
	}
	return nodes
}
