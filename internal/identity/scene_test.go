package identity

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const day = 24 * time.Hour

var (
	now     = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	outside = netip.MustParseAddr("192.0.2.1")
)

func ago(d time.Duration) time.Time { return now.Add(-d) }

func at(host byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, host}) }

// scene is one group, in which the node web-1 runs on the machine m1. Each case is about that node.
// The adopted node web-9 on m9 shows that the group is this swarm's.
type scene struct {
	Evidence
	survey   fleet.Survey
	group    fleet.Group
	second   fleet.Group // it is read apart
	nodes    []*fleet.Node
	machines []*fleet.Instance

	node    *fleet.Node
	machine *fleet.Instance
}

func newScene() *scene {
	s := &scene{
		Evidence: Evidence{Now: now},
		survey:   fleet.Survey{Sought: map[string]fleet.Instance{}, Holders: map[netip.Addr]fleet.Holder{}},
		group:    fleet.Group{ID: "g", Name: "web", Hostnames: []string{"web-*"}, Subnets: []netip.Prefix{netip.PrefixFrom(at(0), 24)}, ReadBegan: now},
		second:   fleet.Group{ID: "second", Name: "second"},
	}
	s.node, s.machine = s.join(1), s.launch("m1", 1)
	adopt(s.join(9), s.launch("m9", 9).ID)
	return s
}

// join adds the day-old Ready node web-N, at 10.0.0.N.
func (s *scene) join(number byte) *fleet.Node {
	node := &fleet.Node{ID: fmt.Sprint("n", len(s.nodes)), Hostname: fmt.Sprint("web-", number), Addr: at(number), State: fleet.NodeReady}
	node.Joined, node.Updated = ago(day), ago(day)
	s.nodes = append(s.nodes, node)
	return node
}

// launch adds a running member with that node's name and address, created just before it joined.
func (s *scene) launch(id string, number byte) *fleet.Instance {
	m := &fleet.Instance{ID: id, Name: id, Group: "g", State: fleet.Running, Created: ago(day + time.Minute)}
	m.Hostnames, m.Addresses = []string{fmt.Sprint("web-", number)}, []netip.Addr{at(number)}
	s.machines = append(s.machines, m)
	return m
}

// replace adds the machine "new", an hour old, with the name and address of m1.
func (s *scene) replace() *fleet.Instance {
	m := s.launch("new", 1)
	m.Created = ago(time.Hour)
	return m
}

// rejoin adds a newer Ready node with the name and address of the first.
func (s *scene) rejoin() *fleet.Node {
	node := s.join(1)
	node.Joined = ago(10 * time.Minute)
	return node
}

func adopt(node *fleet.Node, id string) {
	node.Spec = node.WithLabels(fleet.Adoption{Owner: "default", Group: "g", Instance: id}.Labels())
}

func label(node *fleet.Node, id string) {
	node.EngineLabels = map[string]string{fleet.LabelInstance: id}
}

func (s *scene) down() { s.node.State = fleet.NodeDown }

// joinLate leaves only the name and the address to agree.
func (s *scene) joinLate() { s.node.Joined = ago(day - time.Hour) }

// vanish has the node go Down, m1 leave the listing, and nothing hold its address.
func (s *scene) vanish() {
	s.down()
	s.machines = slices.DeleteFunc(s.machines, func(m *fleet.Instance) bool { return m == s.machine })
	s.survey.Holders[at(1)] = fleet.Holder{Kind: fleet.HeldByNothing}
}

// notFound is vanish for an adopted node.
func (s *scene) notFound() {
	s.vanish()
	adopt(s.node, "m1")
	s.survey.Sought["m1"] = fleet.Instance{ID: "m1", State: fleet.Gone, NotFound: true}
}

// terminated is notFound, where the cloud still has a record of the machine.
func (s *scene) terminated() {
	s.notFound()
	s.survey.Sought["m1"] = fleet.Instance{ID: "m1", State: fleet.Gone}
}

// heldByUnnamed gives the node's address to a machine of that age, of which the cloud says no more.
func (s *scene) heldByUnnamed(age time.Duration) {
	s.survey.Holders[at(1)] = fleet.Holder{Kind: fleet.HeldByMachine, Machine: fleet.Instance{Name: "a VM", Created: ago(age)}}
}

func (s *scene) evidence() Evidence {
	evidence, survey, group, second := s.Evidence, s.survey, s.group, s.second
	for _, node := range s.nodes {
		evidence.Nodes = append(evidence.Nodes, *node)
	}
	for _, m := range s.machines {
		switch m.Group {
		case group.ID:
			group.Instances = append(group.Instances, *m)
		case second.ID:
			second.Instances = append(second.Instances, *m)
		default:
			survey.Others = append(survey.Others, *m)
		}
		for _, address := range m.Addresses { // the cloud is not asked about those
			delete(survey.Holders, address)
		}
	}
	survey.Groups = append([]fleet.Group{group}, survey.Groups...)
	evidence.Surveys = []fleet.Survey{survey, {Groups: []fleet.Group{second}}}
	return evidence
}

// rule is one case: how the node is matched, to which machine, and that machine's state.
type rule struct {
	name, want string
	arrange    func(s *scene)
}

func check(t *testing.T, rules []rule) {
	t.Helper()
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			s := newScene()
			r.arrange(s)
			b := Resolve(s.evidence()).Bindings[0]
			got := fmt.Sprintf("%s [%s] %s", b.Match, b.Machine.ID, b.Machine.State)
			if b.Successor != nil {
				got += ", superseded"
			}
			if got != r.want {
				t.Errorf("got %q, want %q: %s", got, r.want, b.Evidence)
			}
		})
	}
}

const (
	onItByName  = "hostname [m1] running"
	onItByLabel = "engine label [m1] running"
	mayBeOnIt   = "possible [m1] cannot tell"
	unmatched   = "none [] cannot tell"
	goneByID    = "adoption [m1] gone"
	unprovenID  = "adoption [m1] cannot tell"
	gone        = "presumed [] gone"
	unproven    = "presumed [] cannot tell"
)
