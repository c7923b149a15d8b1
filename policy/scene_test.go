package policy

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	day     = 24 * time.Hour
	groupID = "group-id"
)

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

// scene builds a snapshot: a local leader, and one group of ten healthy, adopted nodes.
type scene struct {
	Snapshot
	settings Settings
	group    fleet.Group
	subjects []*subject
	made     int
	others   map[string]fleet.Finding // a second cloud's findings
}

// subject is a node with its finding. Its methods change it, and return it.
type subject struct {
	fleet.Node
	finding fleet.Finding
}

func newScene() *scene {
	s := &scene{settings: Defaults(), group: fleet.Group{ID: groupID, Name: "agents", Desired: 10, ReadAt: now}, others: map[string]fleet.Finding{}}
	s.Workload, s.settings.CloudLabels = &fleet.Workload{}, false
	local := s.node().manager(fleet.RaftReachable).adopted()
	local.Leader, s.LocalID = true, local.ID
	for range 9 {
		s.node().adopted()
	}
	return s
}

// node adds a day-old Ready worker that matches its running machine by name.
func (s *scene) node() *subject {
	n := s.made
	s.made++
	added := &subject{
		Node: fleet.Node{
			Spec: fleet.Spec{Role: fleet.Worker, Availability: fleet.Active, Labels: map[string]string{}},
			ID:   fmt.Sprint("node", n), Hostname: fmt.Sprint("host", n), State: fleet.NodeReady, Joined: ago(day), Updated: ago(day),
			Addr: netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}),
		},
		finding: fleet.Finding{Match: fleet.ByName, Groups: []string{groupID}, Evidence: "evidence", Machine: machine(fmt.Sprint("vm", n), fleet.Running)},
	}
	s.subjects = append(s.subjects, added)
	return added
}

func machine(id string, state fleet.MachineState) fleet.Instance {
	return fleet.Instance{ID: id, Name: id, Group: groupID, State: state, Created: ago(day + time.Minute), Started: ago(day), Provisioned: true}
}

func (s *scene) managers(count int) {
	for range count {
		s.node().adopted().manager(fleet.RaftReachable)
	}
}

// twin adds a newer node, at an address of its own, that matches the same machine.
func (s *scene) twin(of *subject) *subject {
	twin := s.node()
	twin.Hostname, twin.finding.Machine, twin.Joined = of.Hostname, of.finding.Machine, of.Joined.Add(time.Hour)
	return twin
}

func (s *scene) runs(n *subject, constraints ...string) *fleet.Task {
	id := fmt.Sprint("service", len(s.Workload.Services))
	s.Workload.Services = append(s.Workload.Services, fleet.Service{ID: id, Name: id, Constraints: constraints})
	s.Workload.Tasks = append(s.Workload.Tasks, fleet.Task{NodeID: n.ID, ServiceID: id, Slot: 1, State: fleet.TaskRunning, Desired: fleet.TaskRunning})
	return &s.Workload.Tasks[len(s.Workload.Tasks)-1]
}

func (s *scene) repairs() *scene {
	s.settings.Rules[Failed] = Rule{Action: Repair, Grace: time.Hour}
	return s
}

func (n *subject) with(change func(*subject)) *subject { change(n); return n }

func (n *subject) label(key, value string) *subject { n.Labels[key] = value; return n }

func (n *subject) adopted() *subject {
	n.finding.Match = fleet.ByAdoption
	n.Spec = n.WithLabels(fleet.Adoption{Owner: "default", Group: groupID, Instance: n.finding.Machine.ID, Time: n.Joined}.Labels())
	return n
}

func (n *subject) down(since time.Duration) *subject {
	n.State, n.Updated = fleet.NodeDown, ago(since)
	return n
}

func (n *subject) failed() *subject { return n.down(2 * time.Hour) }

func (n *subject) dead() *subject { return n.adopted().on(fleet.Gone).down(time.Minute) }

func (n *subject) on(state fleet.MachineState) *subject { n.finding.Machine.State = state; return n }

func (n *subject) presumed() *subject {
	n.finding.Match, n.finding.Machine = fleet.Presumed, fleet.Instance{State: fleet.Gone}
	n.finding.NamedIn = []string{groupID}
	return n
}

func (n *subject) like(live fleet.Instance) *subject {
	n.finding.Lookalikes = append(n.finding.Lookalikes, live)
	return n
}

func (n *subject) manager(raft fleet.RaftState) *subject {
	n.Role, n.Raft = fleet.Manager, raft
	return n
}

func (n *subject) waiting() *subject {
	n.finding.Machine.State, n.finding.Machine.AwaitsHook = fleet.Terminating, true
	return n
}

// in gives the node an operation of five minutes that began that long ago.
func (n *subject) in(kind fleet.OpKind, phase fleet.Phase, age time.Duration) *subject {
	op := fleet.Operation{
		Kind: kind, Phase: phase, Owner: "default", Node: n.ID, Instance: n.finding.Machine.ID,
		Started: ago(age), Deadline: ago(age).Add(5 * time.Minute), Before: fleet.Active, Ignored: n.Ignored(),
	}
	if kind == fleet.OpRepair {
		op.Deadline, n.Updated = op.Started.Add(repairTime), op.Started
	} else {
		n.Availability = fleet.Drained
	}
	return n.label(fleet.LabelOp, op.Label())
}

func (s *scene) snapshot() Snapshot {
	snapshot, findings := s.Snapshot, map[string]fleet.Finding{}
	for _, n := range s.subjects {
		snapshot.Nodes, findings[n.ID] = append(snapshot.Nodes, n.Node), n.finding
	}
	other := fleet.Group{ID: "other-id", Name: "other", ReadAt: now}
	snapshot.Surveys = []fleet.Survey{{Groups: []fleet.Group{s.group}, Findings: findings}, {Groups: []fleet.Group{other}, Findings: s.others}}
	return snapshot
}

func (s *scene) decide(n *subject) Verdict {
	for _, v := range Decide(s.snapshot(), s.settings, now).Verdicts {
		if v.Node.ID == n.ID {
			return v
		}
	}
	panic("no verdict for " + n.ID)
}

// row is one case of a rule: the verdict's class, action, guard and step, for the node that arrange gives.
type row struct {
	name    string
	want    string
	arrange func(s *scene) *subject
}

func check(t *testing.T, rows []row) {
	t.Helper()
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			s := newScene()
			v := s.decide(r.arrange(s))
			if got := strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s", v.Class, v.Action, v.Guard, v.Step)), " "); got != r.want {
				t.Errorf("got %q, want %q: %s", got, r.want, v.Reason)
			}
			if v.Reason == "" || v.Step == NoStep && v.Spec != nil {
				t.Errorf("it has no reason, or a write with no step: %+v", v)
			}
		})
	}
}

const (
	removedAsScaledIn = "scaled-in remove remove"
	removedAsFailed   = "failed remove remove"
	adopts            = "healthy adopt adopt"
	untouchedUnknown  = "unknown none"
	untouchedOthers   = "unmanaged none"
)
