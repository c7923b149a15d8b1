package reconcile

import (
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/scale"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Report is what a pass saw and did. Its JSON form is that of `-o json`, and its times are the engine's.
type Report struct {
	Time     time.Time          `json:"time"`
	DryRun   bool               `json:"dry_run"`
	Nodes    []NodeReport       `json:"nodes"`
	Groups   []GroupReport      `json:"groups"`
	Deeds    []Deed             `json:"deeds,omitempty"`
	Released Released           `json:"released"`
	Pause    *fleet.Pause       `json:"pause"`
	Warnings []string           `json:"warnings,omitempty"`
	Alerts   []policy.Alert     `json:"alerts,omitempty"`
	Pending  []capacity.Pending `json:"pending,omitempty"`
	// Scaling is the decision behind Pending and the groups' Scaling. It is nil unless scale.groups is set.
	Scaling *scale.Plan `json:"-"`
	// Notes say what the service does next, and a command leaves to it.
	Notes []string `json:"notes,omitempty"`
	// Objections say, in the dry run of an order, why it would be refused.
	Objections []string `json:"objections,omitempty"`
	// Errors are the failures that belong to no one node or group.
	Errors []string `json:"errors,omitempty"`
	// Refused says why the limit on removals stopped the writes.
	Refused string `json:"refused,omitempty"`
	// Awaited says what was still being waited for when time ran out.
	Awaited string        `json:"awaited,omitempty"`
	Took    time.Duration `json:"-"`
	// Recovery is zero unless the swarm has backups, and has been recovered.
	Recovery fleet.Recovery `json:"-"`
	// LocalID is the manager that the pass talked to.
	LocalID  string `json:"-"`
	Autolock bool   `json:"-"`

	mu           sync.Mutex
	plan         policy.Plan
	began        time.Time
	lookAgain    time.Time
	tasksRead    int
	managers     fleet.Managers
	localDemoted bool
	localLeaving bool
}

// NodeReport is one node's verdict, and what came of it.
type NodeReport struct {
	ID            string           `json:"id"`
	Hostname      string           `json:"hostname"`
	Role          fleet.Role       `json:"role"`
	State         fleet.NodeState  `json:"state"`
	Group         string           `json:"group"`
	Instance      string           `json:"instance"`
	Class         policy.Class     `json:"class"`
	Action        policy.Action    `json:"action"`
	Reason        string           `json:"reason"`
	Due           *time.Time       `json:"due"`
	Done          bool             `json:"done"`
	Error         string           `json:"error"`
	Step          policy.Step      `json:"step,omitempty"`
	Rule          policy.Guard     `json:"rule,omitempty"`
	Operation     *fleet.Operation `json:"operation,omitempty"`
	Warning       string           `json:"warning,omitempty"`
	Claim         string           `json:"claim,omitempty"`
	UnneededSince *time.Time       `json:"unneeded_since,omitempty"`
	// Tasks says, in an order, what becomes of the node's tasks.
	Tasks []capacity.Fate `json:"tasks,omitempty"`
	// Verdict has the evidence behind the row.
	Verdict *policy.Verdict `json:"-"`
}

// Removed reports whether the node is now out of the swarm.
func (n *NodeReport) Removed() bool { return n.Done && n.Action == policy.Remove }

// GroupReport is how one group was found.
type GroupReport struct {
	Name      string     `json:"name"`
	Provider  string     `json:"provider"`
	Desired   int        `json:"desired"`
	Instances int        `json:"instances"`
	Error     string     `json:"error"`
	Warning   string     `json:"warning,omitempty"`
	ID        string     `json:"id"`
	ReadAt    *time.Time `json:"read_at"` // its last good read, or null
	// ReadingSeconds is set while a read of it is slow, or waits for the cloud's limits.
	ReadingSeconds int           `json:"reading_seconds,omitempty"`
	Resize         int           `json:"resize,omitempty"`  // the size that it gets, or in a dry run would get
	Scaling        *GroupScaling `json:"scaling,omitempty"` // nil unless it is in scale.groups
	// Group has the machines behind the row.
	Group *fleet.Group `json:"-"`

	surplus bool
}

// GroupScaling is how one of scale.groups stands.
type GroupScaling struct {
	Least    int    `json:"least"`
	Greatest int    `json:"greatest"`
	Booting  int    `json:"booting"`
	Barred   string `json:"barred,omitempty"`  // why it is not scaled at all
	Stalled  string `json:"stalled,omitempty"` // what has gone wrong, and keeps it from growing
}

// StepRollBack is the step of a Deed that rolled a service back.
const StepRollBack policy.Step = steps.RollBack

// Deed is one thing that was done, or in a dry run, that would have been.
type Deed struct {
	Step    policy.Step   `json:"step"`
	Subject string        `json:"subject"` // a hostname, an instance or a service
	ID      string        `json:"id,omitempty"`
	Group   string        `json:"group,omitempty"`
	Class   policy.Class  `json:"class,omitempty"`
	Reason  string        `json:"reason"`
	Warning string        `json:"warning,omitempty"`
	Removal bool          `json:"-"`
	Late    time.Duration `json:"-"` // for a removal: how long after its due time
	Time    time.Time     `json:"-"`
	Told    bool          `json:"-"` // Service.OnDeeds has had it
}

// Released counts what removed nodes had held.
type Released struct {
	Tasks       int `json:"tasks"`
	Attachments int `json:"attachments"`
}

// Plan is the pass's last decision, without the nodes that it then removed.
func (r *Report) Plan() policy.Plan {
	removed := map[string]bool{}
	for i := range r.Nodes {
		if r.Nodes[i].Removed() {
			removed[r.Nodes[i].ID] = true
		}
	}
	plan := r.plan
	if len(removed) > 0 {
		plan.Verdicts = slices.DeleteFunc(slices.Clone(plan.Verdicts), func(v policy.Verdict) bool { return removed[v.Node.ID] })
	}
	return plan
}

// Surveyed gives the groups with their machines, as the pass last saw them.
func (r *Report) Surveyed() (groups []fleet.Group) {
	for _, row := range r.Groups {
		if row.Group != nil {
			groups = append(groups, *row.Group)
		}
	}
	return groups
}

// Failures lists everything that could not be read or done.
func (r *Report) Failures() []string {
	failures := slices.Clone(r.Errors)
	for i := range r.Groups {
		if text := r.Groups[i].Error; text != "" && !slices.Contains(failures, text) {
			failures = append(failures, text)
		}
	}
	for i := range r.Nodes {
		if text := r.Nodes[i].Error; text != "" {
			failures = append(failures, text)
		}
	}
	return failures
}

// taskPoll is how soon a drain is worth another pass. Decoding the nodes and tasks is most of its cost, so that keeps it to a few percent of a core.
func (r *Report) taskPoll() time.Duration {
	const perNode, perTask, longest = 4 * time.Millisecond, 600 * time.Microsecond, 12 * time.Second
	return min(time.Duration(len(r.Nodes))*perNode+time.Duration(r.tasksRead)*perTask, longest)
}

func (r *Report) warn(text string) { r.add(&r.Warnings, text) }

func (r *Report) fail(err error) { r.add(&r.Errors, err.Error()) }

func (r *Report) add(list *[]string, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}
