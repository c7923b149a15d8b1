package page

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

type group struct {
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	Summary  string    `json:"summary"`
	Machines []machine `json:"machines"`
}

// machine is one cell of a grid: a node, or a group's member that has none.
type machine struct {
	ID     string        `json:"id"`
	Name   string        `json:"name"`
	Class  policy.Class  `json:"class"`
	Action policy.Action `json:"action,omitempty"`
	Reason string        `json:"reason"`
	Raft   string        `json:"raft,omitempty"`
	Wait   *wait         `json:"wait,omitempty"`
	Hold   *hold         `json:"hold,omitempty"`
	// Trouble has the places, in the view's list, of the entries that name it.
	Trouble  []int       `json:"trouble,omitempty"`
	Aliases  string      `json:"aliases"` // what else it is found by
	Evidence [][2]string `json:"evidence"`
	Rules    []string    `json:"rules,omitempty"`
}

type wait struct {
	Until time.Time `json:"until"`
	Then  string    `json:"then"` // what happens at that time
}

type hold struct {
	Rule  policy.Guard `json:"rule"`
	Why   string       `json:"why"`
	Since time.Time    `json:"since"`
}

const noNode policy.Class = "no-node"

func (s *State) groups() []group {
	trouble := map[string][]int{}
	for i := range s.Trouble {
		for _, name := range s.Trouble[i].Subjects {
			trouble[name] = append(trouble[name], i)
		}
	}
	nodes, hasNode := map[string][]machine{}, map[string]bool{}
	for i := range s.Report.Nodes {
		row := &s.Report.Nodes[i]
		if row.Removed() {
			continue
		}
		m := s.machineOfNode(row)
		m.Trouble = trouble[m.Name]
		groupID := cmp.Or(row.Verdict.Group, &fleet.Group{}).ID
		nodes[groupID] = append(nodes[groupID], m)
		hasNode[row.Verdict.Finding.Machine.ID] = true
	}
	groups := []group{}
	for _, row := range s.Report.Groups {
		g := group{ID: row.ID, Name: row.Name, Machines: append([]machine{}, nodes[row.ID]...)}
		g.Summary = fmt.Sprintf("%s, %d of %d machines", row.Provider, row.Instances, row.Desired)
		if row.Error != "" {
			g.Summary = row.Provider + ", cannot be read"
		}
		for _, instance := range cmp.Or(row.Group, &fleet.Group{}).Instances {
			if !hasNode[instance.ID] && instance.State != fleet.Gone {
				m := s.machineWithNoNode(&instance)
				m.Trouble = trouble[m.Name]
				g.Machines = append(g.Machines, m)
			}
		}
		groups = append(groups, g)
	}
	if others := nodes[""]; len(others) > 0 {
		groups = append(groups, group{Name: "Other nodes", Summary: "in no configured group", Machines: others})
	}
	return groups
}

func (s *State) machineWithNoNode(instance *fleet.Instance) machine {
	return machine{
		ID:       instance.ID,
		Name:     instance.Name,
		Class:    noNode,
		Reason:   "the machine is " + instance.State.String() + ", and no node matches it",
		Aliases:  aliases(instance),
		Evidence: filled([][2]string{{"Machine id", instance.ID}, {"Created", ago(instance.Created, s.Report.Time)}}),
	}
}

func aliases(instance *fleet.Instance, more ...netip.Addr) string {
	words := append([]string{instance.Name, instance.ID}, instance.Hostnames...)
	for _, address := range slices.Concat(instance.Addresses, more) {
		if address.IsValid() {
			words = append(words, address.String())
		}
	}
	return strings.Join(words, " ")
}

func (s *State) machineOfNode(row *reconcile.NodeReport) machine {
	v := row.Verdict
	m := machine{
		ID:       row.ID,
		Name:     v.Node.DisplayName(),
		Class:    row.Class,
		Action:   row.Action,
		Reason:   row.Reason,
		Raft:     raftState(v.Node),
		Aliases:  aliases(&v.Finding.Machine, v.Node.Address()),
		Evidence: evidence(row, s.Report.Time),
		Rules:    v.Rules,
	}
	switch {
	case row.Error != "":
		m.Action, m.Reason = "error", row.Error
	case row.Action == policy.Hold:
		m.Hold = &hold{Rule: row.Rule, Why: doctor.WhyHeld(v), Since: s.HeldSince[row.ID]}
	case row.Action == policy.Wait && row.Due != nil:
		m.Wait = &wait{Until: *row.Due, Then: s.afterWait(row)}
	case row.Class == policy.Maintenance && row.Action == policy.None && row.Due != nil:
		m.Action = policy.Wait
		m.Wait = &wait{Until: *row.Due, Then: "its time is up"}
	}
	return m
}

func (s *State) afterWait(row *reconcile.NodeReport) string {
	if row.Operation != nil {
		return "its " + string(row.Operation.Kind) + " times out"
	}
	switch action := s.Rules[row.Class].Action; {
	case s.Report.Pause != nil, row.Class == policy.Failed && row.Due.Before(s.Report.Recovery.HeldUntil):
		return "its grace period ends"
	case action == policy.Remove:
		return "to be removed"
	case action == policy.Repair:
		return "to be repaired"
	default:
		return "its grace period ends"
	}
}

func raftState(node *fleet.Node) string {
	switch {
	case node.Leader:
		return "Leader"
	case node.Raft == fleet.RaftReachable:
		return "Reachable"
	case node.InRaft():
		return "Unreachable"
	default:
		return ""
	}
}

func evidence(row *reconcile.NodeReport, now time.Time) [][2]string {
	node, finding := row.Verdict.Node, row.Verdict.Finding
	var address, machineState string
	if node.Addr.IsValid() {
		address = node.Addr.String()
	}
	if finding.Match != fleet.NoMatch {
		machineState = cmp.Or(finding.Machine.Name, "not identified") + ": " + finding.Machine.State.String()
	}
	var unneeded string
	if row.UnneededSince != nil {
		unneeded = ago(*row.UnneededSince, now)
	}
	return filled([][2]string{
		{"Warning", row.Warning},
		{"Node id", node.ID},
		{"Swarm says", fmt.Sprintf("%s, %s, %s", node.Role, node.State, node.Availability)},
		{"Raft", raftState(node)},
		{"Address", address},
		{"Joined", ago(node.Joined, now)},
		{"Last change", ago(node.Updated, now)},
		{"Unneeded since", unneeded},
		{"Matched by", finding.Match.String()},
		{"Machine", machineState},
		{"Machine id", finding.Machine.ID},
		{"Zone", finding.Machine.Zone},
		{"Evidence", finding.Evidence},
	})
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
