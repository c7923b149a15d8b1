package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	day     = 24 * time.Hour
	groupID = "group-id"
	otherID = "other-id"
)

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

var subnet = netip.MustParsePrefix("10.0.0.0/8")

func ago(d time.Duration) time.Time { return now.Add(-d) }

// scene builds a snapshot: a local leader, and one group of ten healthy, adopted nodes. A second cloud has an empty group.
type scene struct {
	Snapshot
	settings     Settings
	group, other fleet.Group // their Instances are machines that no subject is on
	subjects     []*subject
	made         int
}

// subject is a node with what the cloud says around it. Its methods change it, and return it.
type subject struct {
	fleet.Node
	machine    fleet.Instance // with no ID, the cloud shows none
	lookalikes []fleet.Instance
	holder     fleet.HolderKind // of its address, if no machine has that
}

func newScene() *scene {
	s := &scene{settings: Defaults()}
	s.group = fleet.Group{ID: groupID, Name: "agents", Desired: 10, ReadAt: now, Hostnames: []string{"agents-*"}, Subnets: []netip.Prefix{subnet}}
	s.other = fleet.Group{ID: otherID, Name: "other", ReadAt: now}
	s.Workload, s.settings.CloudLabels = &fleet.Workload{}, false
	local := s.node().manager(fleet.RaftReachable).adopted()
	local.Leader, s.LocalID = true, local.ID
	for range 9 {
		s.node().adopted()
	}
	return s
}

// node adds a day-old Ready worker. Its name, its address and its time all agree with its running machine.
func (s *scene) node() *subject {
	n := s.made
	s.made++
	added := &subject{holder: fleet.HeldByNothing, Node: fleet.Node{
		Spec: fleet.Spec{Role: fleet.Worker, Availability: fleet.Active, Labels: map[string]string{}},
		ID:   fmt.Sprint("node", n), Hostname: fmt.Sprint("host", n), State: fleet.NodeReady, Joined: ago(day), Updated: ago(day),
		Addr: netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}),
	}}
	added.machine = added.lendTo(machine(fmt.Sprint("vm", n), fleet.Running))
	if len(s.settings.ManagerGroups) > 0 { // only candidate adds one that may be promoted
		added.label(fleet.LabelPromote, "false")
	}
	s.subjects = append(s.subjects, added)
	return added
}

func machine(id string, state fleet.MachineState) fleet.Instance {
	return fleet.Instance{ID: id, Name: id, Group: groupID, State: state, Created: ago(day + time.Minute), Started: ago(day), Provisioned: true}
}

// youngMachine is a running member that was created after the day-old nodes had joined.
func youngMachine(id string, age time.Duration) fleet.Instance {
	young := machine(id, fleet.Running)
	young.Created, young.Started = ago(age), ago(age)
	return young
}

// lendTo gives a machine the node's name and address.
func (n *subject) lendTo(m fleet.Instance) fleet.Instance {
	m.Hostnames, m.Addresses = []string{n.Hostname}, []netip.Addr{n.Addr}
	return m
}

func (s *scene) managers(count int) {
	for range count {
		s.node().adopted().manager(fleet.RaftReachable)
	}
}

// namesake adds a newer node that has only the hostname of another, and no machine.
func (s *scene) namesake(of *subject) *subject {
	namesake := s.node().unmatched()
	namesake.Hostname, namesake.Joined = of.Hostname, of.Joined.Add(time.Hour)
	return namesake
}

// twin adds a newer node with both the hostname and the address of another, as when its host has joined again.
func (s *scene) twin(of *subject) *subject {
	twin := s.namesake(of)
	twin.Addr = of.Addr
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
	n.Spec = n.WithLabels(fleet.Adoption{Owner: "default", Group: groupID, Instance: n.machine.ID, Time: n.Joined}.Labels())
	return n
}

func (n *subject) down(since time.Duration) *subject {
	n.State, n.Updated = fleet.NodeDown, ago(since)
	return n
}

func (n *subject) failed() *subject { return n.down(2 * time.Hour) }

func (n *subject) dead() *subject { return n.adopted().on(fleet.Gone).down(time.Minute) }

func (n *subject) on(state fleet.MachineState) *subject { n.machine.State = state; return n }

// unmatched takes the node's machine out of the cloud's answers.
func (n *subject) unmatched() *subject {
	n.machine = fleet.Instance{}
	return n
}

// presumed leaves the node with no machine, and a name like those of the group's members.
func (n *subject) presumed() *subject {
	n.Hostname = "agents-" + n.ID
	return n.unmatched()
}

// unproven is presumed, where the cloud cannot tell what has the node's address.
func (n *subject) unproven() {
	n.holder = fleet.HolderUnknown
	n.presumed()
}

// notFound is an adopted node of whose machine the cloud has no record.
func (n *subject) notFound() *subject {
	n.machine.NotFound = true
	return n.adopted().on(fleet.Gone)
}

// like adds a machine that has the node's name and address.
func (n *subject) like(m fleet.Instance) *subject {
	n.lookalikes = append(n.lookalikes, n.lendTo(m))
	return n
}

func (n *subject) manager(raft fleet.RaftState) *subject {
	n.Role, n.Raft = fleet.Manager, raft
	return n
}

func (n *subject) waiting() *subject {
	n.machine.State, n.machine.AwaitsHook = fleet.Terminating, true
	return n
}

// in gives the node an operation of five minutes that began that long ago.
func (n *subject) in(kind fleet.OpKind, phase fleet.Phase, age time.Duration) *subject {
	op := fleet.Operation{
		Kind: kind, Phase: phase, Owner: "default", Node: n.ID, Instance: n.machine.ID,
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
	snapshot, group, other := s.Snapshot, s.group, s.other
	group.Instances = nil
	other.Instances = nil
	survey := fleet.Survey{Sought: map[string]fleet.Instance{}, Holders: map[netip.Addr]fleet.Holder{}}
	for _, n := range s.subjects {
		snapshot.Nodes = append(snapshot.Nodes, n.Node)
		if subnet.Contains(n.Addr) {
			survey.Holders[n.Addr] = fleet.Holder{Kind: n.holder}
		}
	}
	for _, m := range s.machines() {
		switch {
		case m.State == fleet.Gone:
			survey.Sought[m.ID] = m
			continue
		case m.Group == groupID:
			group.Instances = append(group.Instances, m)
		case m.Group == otherID:
			other.Instances = append(other.Instances, m)
		default:
			survey.Others = append(survey.Others, m)
		}
		for _, address := range m.Addresses { // the cloud is not asked about those
			delete(survey.Holders, address)
		}
	}
	survey.Groups = []fleet.Group{group}
	snapshot.Surveys = []fleet.Survey{survey, {Groups: []fleet.Group{other}}}
	return snapshot
}

// machines gives each one once.
func (s *scene) machines() []fleet.Instance {
	all := slices.Concat(s.group.Instances, s.other.Instances)
	for _, n := range s.subjects {
		all = append(append(all, n.machine), n.lookalikes...)
	}
	for i := range all {
		all[i].Seen = cmp.Or(s.group.ReadBegan, s.group.ReadAt)
	}
	slices.SortStableFunc(all, func(a, b fleet.Instance) int { return cmp.Compare(a.ID, b.ID) })
	all = slices.CompactFunc(all, func(a, b fleet.Instance) bool { return a.ID == b.ID })
	return slices.DeleteFunc(all, func(m fleet.Instance) bool { return m.ID == "" })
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

func operationOf(node *fleet.Node) *fleet.Operation {
	op, _ := node.Operation()
	return op
}
