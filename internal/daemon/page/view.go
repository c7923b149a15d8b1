package page

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// View is what the page shows. It is the page's own, and may change from one release to the next; /status is the one to script against.
type View struct {
	Name     string        `json:"name"`
	Now      time.Time     `json:"now"`
	Role     string        `json:"role"` // a sentence on what this copy does
	Standby  bool          `json:"standby"`
	Trouble  []string      `json:"trouble"`
	Managers managers      `json:"managers"`
	Groups   []group       `json:"groups"`
	Events   []store.Event `json:"events"` // newest first
}

type managers struct {
	Members   int  `json:"members"`
	Reachable int  `json:"reachable"`
	CanLose   int  `json:"can_lose"`
	NoLeader  bool `json:"no_leader"`
}

type group struct {
	Name     string    `json:"name"`
	Summary  string    `json:"summary"`
	Machines []machine `json:"machines"`
}

// machine is one cell of a grid: a node, or a group's member that has none.
type machine struct {
	ID       string        `json:"id"`
	Name     string        `json:"name"`
	Class    policy.Class  `json:"class"`
	Action   policy.Action `json:"action,omitempty"`
	Reason   string        `json:"reason"`
	Due      *time.Time    `json:"due,omitempty"`
	Raft     string        `json:"raft,omitempty"`
	Evidence [][2]string   `json:"evidence"`
	Rules    []string      `json:"rules,omitempty"`
}

const noNode policy.Class = "no-node"

// State is what a View is made from.
type State struct {
	Name, Identity string
	Now            time.Time
	Turn           reconcile.Turn
	// Report is the last that this copy made, which may be older than Turn. It is nil on a standby.
	Report    *reconcile.Report
	Events    []store.Event // oldest first
	EventsErr error
}

// mostEvents is how much of the timeline the page gets.
const mostEvents = 200

// NewView describes a state.
func NewView(s *State) *View {
	quorum := s.Turn.Quorum
	view := &View{
		Name: s.Name, Now: s.Now, Role: s.role(), Standby: s.Report == nil, Trouble: s.trouble(), Groups: []group{},
		Managers: managers{quorum.Members, quorum.Reachable, quorum.LossesTolerated(), quorum.Lost},
		Events:   append([]store.Event{}, s.Events[max(len(s.Events)-mostEvents, 0):]...),
	}
	slices.Reverse(view.Events)
	if s.Report != nil {
		view.Groups = groupsOf(s.Report)
	}
	return view
}

func (s *State) role() string {
	switch lease := s.Turn.Lease; {
	case s.Turn.SwarmErr != nil && s.Report != nil:
		return "This copy cannot read the swarm. It shows what it saw " + text.RoughDuration(s.Now.Sub(s.Report.Time)) + " ago."
	case s.Turn.SwarmErr != nil:
		return "This copy cannot read the swarm."
	case s.Report != nil && s.Report.DryRun:
		return "This copy, " + s.Identity + ", is a dry run. It changes nothing."
	case s.Turn.Leader:
		return "This copy, " + s.Identity + ", leads."
	case lease != nil && lease.Holder != "":
		return "This copy stands by. " + lease.Holder + " leads, and its page shows the machines."
	default:
		return "This copy stands by, and no copy leads just now."
	}
}

func (s *State) trouble() []string {
	trouble := []string{}
	for _, err := range []error{s.Turn.SwarmErr, s.Turn.LeaseErr, s.EventsErr} {
		if err != nil {
			trouble = append(trouble, err.Error())
		}
	}
	if s.Turn.SwarmErr != nil { // the others only repeat it
		return trouble[:1]
	}
	if pause := s.Turn.Pause; pause != nil {
		trouble = append(trouble, fmt.Sprintf("paused by %s: %s", pause.By, cmp.Or(pause.Reason, "no reason was given")))
	}
	if s.Report == nil {
		return trouble
	}
	for _, alert := range s.Report.Alerts {
		trouble = append(trouble, alert.Message)
	}
	for _, pending := range s.Report.Pending {
		trouble = append(trouble, "pending: "+pending.String())
	}
	for _, g := range s.Report.Groups {
		if g.Error != "" {
			trouble = append(trouble, g.Name+" cannot be read, so its nodes are left alone: "+g.Error)
		}
		if g.Warning != "" {
			trouble = append(trouble, g.Warning)
		}
	}
	return append(trouble, slices.Concat(s.Report.Errors, s.Report.Warnings)...)
}

func groupsOf(report *reconcile.Report) []group {
	nodes, hasNode := map[string][]machine{}, map[string]bool{}
	for i := range report.Nodes {
		if row := &report.Nodes[i]; !row.Removed() {
			groupID := cmp.Or(row.Verdict.Group, &fleet.Group{}).ID
			nodes[groupID], hasNode[row.Verdict.Finding.Machine.ID] = append(nodes[groupID], machineOfNode(row, report.Time)), true
		}
	}
	groups := []group{}
	for _, row := range report.Groups {
		g := group{Name: row.Name, Summary: fmt.Sprintf("%s, %d of %d machines", row.Provider, row.Instances, row.Desired), Machines: append([]machine{}, nodes[row.ID]...)}
		if row.Error != "" {
			g.Summary = row.Provider + ", cannot be read"
		}
		for _, instance := range cmp.Or(row.Group, &fleet.Group{}).Instances {
			if !hasNode[instance.ID] && instance.State != fleet.Gone {
				g.Machines = append(g.Machines, machine{
					ID: instance.ID, Name: instance.Name, Class: noNode, Reason: "the machine is " + instance.State.String() + ", and no node matches it",
					Evidence: filled([][2]string{{"Machine id", instance.ID}, {"Created", ago(instance.Created, report.Time)}}),
				})
			}
		}
		groups = append(groups, g)
	}
	if others := nodes[""]; len(others) > 0 {
		groups = append(groups, group{Name: "Other nodes", Summary: "in no configured group", Machines: others})
	}
	return groups
}

func machineOfNode(row *reconcile.NodeReport, now time.Time) machine {
	node, finding := row.Verdict.Node, &row.Verdict.Finding
	m := machine{ID: row.ID, Name: node.DisplayName(), Class: row.Class, Action: row.Action, Reason: row.Reason, Due: row.Due, Rules: row.Verdict.Rules}
	switch {
	case node.Leader:
		m.Raft = "Leader"
	case node.Raft == fleet.RaftReachable:
		m.Raft = "Reachable"
	case node.InRaft():
		m.Raft = "Unreachable"
	}
	if row.Error != "" {
		m.Action, m.Reason = "error", row.Error
	}
	var address, machineState string
	if node.Addr.IsValid() {
		address = node.Addr.String()
	}
	if finding.Match != fleet.NoMatch {
		machineState = cmp.Or(finding.Machine.Name, "not identified") + ": " + finding.Machine.State.String()
	}
	m.Evidence = filled([][2]string{
		{"Warning", row.Warning}, {"Node id", node.ID}, {"Swarm says", fmt.Sprintf("%s, %s, %s", node.Role, node.State, node.Availability)}, {"Raft", m.Raft},
		{"Address", address}, {"Joined", ago(node.Joined, now)}, {"Last change", ago(node.Updated, now)},
		{"Matched by", finding.Match.String()}, {"Machine", machineState}, {"Machine id", finding.Machine.ID}, {"Zone", finding.Machine.Zone}, {"Evidence", finding.Evidence},
	})
	return m
}

func filled(pairs [][2]string) [][2]string {
	return slices.DeleteFunc(pairs, func(pair [2]string) bool { return pair[1] == "" })
}

func ago(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return text.RoughDuration(now.Sub(t)) + " ago"
}
