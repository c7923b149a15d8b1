package doctor

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

// scene is a healthy swarm: n0 to n2 are managers, and the last node runs service web on network backend.
type scene struct {
	Snapshot
	nodes  []fleet.Node
	others []fleet.Instance // in no group
	worker *fleet.Node
	web    *fleet.Service
}

func newScene(size int) *scene {
	s := &scene{Snapshot: Snapshot{
		Now: now, HasCloud: true, Settings: policy.Defaults(), Unread: map[Input]error{}, Groups: []fleet.Group{{ID: "g", Name: "agents", ReadAt: now, GivesNotice: true}},
		OwnCommand: func(words ...string) string { return "nodekeeper " + strings.Join(words, " ") },
		Networks:   []fleet.Network{{ID: "net", Name: "backend", Subnets: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")}}},
		Workload:   fleet.Workload{Services: []fleet.Service{{ID: "web", Name: "web", Version: 7, Constraints: []string{"node.role==worker"}, Details: fleet.ServiceDetails{Image: "nginx"}}}},

		ImageVolumes: map[string][]string{"nginx": nil, "postgres": {"/var/lib/postgresql/data"}},
	}}
	for i := range size {
		id := fmt.Sprint("n", i)
		node := fleet.Node{ID: id, Hostname: id, State: fleet.NodeReady, Updated: now.Add(-time.Hour), Spec: fleet.Spec{Role: fleet.Worker, Availability: fleet.Active}}
		if i < 3 {
			node.Role, node.Raft = fleet.Manager, fleet.RaftReachable
		}
		node.Addr = netip.AddrFrom4([4]byte{10, 1, byte(i >> 8), byte(i)})
		machine := fleet.Instance{ID: id, Name: id, Group: "g", State: fleet.Running, Started: now.Add(-time.Hour)}
		machine.Hostnames, machine.Addresses = []string{id}, []netip.Addr{node.Addr}
		s.nodes, s.Groups[0].Instances = append(s.nodes, node), append(s.Groups[0].Instances, machine)
	}
	s.worker, s.web = &s.nodes[size-1], &s.Workload.Services[0]
	s.run(1)
	return s
}

func (s *scene) run(count int) {
	for range count {
		n := len(s.Workload.Tasks)
		s.Workload.Tasks = append(s.Workload.Tasks, fleet.Task{
			NodeID: s.worker.ID, ServiceID: "web", Slot: n + 1, State: fleet.TaskRunning, Desired: fleet.TaskRunning,
			Addresses: []fleet.NetworkAddress{{NetworkID: "net", Addr: netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)})}},
		})
	}
}

func (s *scene) attach() { s.Workload.Tasks[0].ServiceID = "" }

func (s *scene) pend(age time.Duration) {
	s.Workload.Tasks = append(s.Workload.Tasks, fleet.Task{
		ServiceID: "web", Slot: 999, State: fleet.TaskPending, Desired: fleet.TaskRunning, Created: now.Add(-age), Err: "insufficient resources",
	})
}

func (s *scene) update() {
	s.web.Update, s.web.UpdateStarted, s.web.HasPrevious = fleet.Updating, now.Add(-time.Hour), true
}

func (s *scene) machineOf(node *fleet.Node) *fleet.Instance {
	return &s.Groups[0].Instances[slices.IndexFunc(s.Groups[0].Instances, func(m fleet.Instance) bool { return m.ID == node.ID })]
}

// unlist takes a node's machine out of the cloud's answers.
func (s *scene) unlist(node *fleet.Node) {
	s.Groups[0].Instances = slices.DeleteFunc(s.Groups[0].Instances, func(m fleet.Instance) bool { return m.ID == node.ID })
}

func (s *scene) down(node *fleet.Node, machine fleet.MachineState) {
	node.State, s.machineOf(node).State = fleet.NodeDown, machine
	if node.InRaft() {
		node.Raft = fleet.RaftUnreachable
	}
}

func (s *scene) stray(labels map[string]string) {
	s.down(s.worker, fleet.Gone)
	s.unlist(s.worker)
	s.worker.Labels = labels
}

// detach leaves the worker Down, on a stopped machine of no group.
func (s *scene) detach() {
	machine := *s.machineOf(s.worker)
	machine.Group, machine.State = "", fleet.Stopped
	s.others = append(s.others, machine)
	s.stray(nil)
}

func (s *scene) launch(age time.Duration, reserve bool) {
	s.Groups[0].Instances = append(s.Groups[0].Instances, fleet.Instance{ID: "new", Name: "new", State: fleet.Running, Started: now.Add(-age), Reserve: reserve})
}

// freeAddresses says that nothing has the address of a node whose machine is not listed.
func (s *scene) freeAddresses() map[netip.Addr]fleet.Holder {
	holders := map[netip.Addr]fleet.Holder{}
	for i := range s.nodes {
		holders[s.nodes[i].Addr] = fleet.Holder{Kind: fleet.HeldByNothing}
	}
	for _, machine := range slices.Concat(s.Groups[0].Instances, s.others) {
		for _, address := range machine.Addresses {
			delete(holders, address)
		}
	}
	return holders
}

func (s *scene) examine() *Result {
	s.Plan = policy.Decide(policy.Snapshot{Nodes: s.nodes, Preview: true, Surveys: []fleet.Survey{{Groups: s.Groups, Others: s.others, Holders: s.freeAddresses()}}}, s.Settings, now)
	return Examine(&s.Snapshot)
}

func TestHealthySwarmHasNoWarning(t *testing.T) {
	if result := newScene(5).examine(); len(result.Findings) != 1 || result.Findings[0].Severity != Info || len(result.Checked) != len(checks)-1 { // backups are off
		t.Errorf("%+v", result)
	}
}

// checkCase gives its check's findings as "severity | words of the detail | the end of the fix", or "" for none.
type checkCase struct {
	check, want string
	arrange     func(s *scene)
}

const cleanup = "nodekeeper cleanup --wait 2m"

func TestChecks(t *testing.T) {
	expect(t, []checkCase{
		{"quorum", "info | can lose 1 more | ", func(*scene) {}},
		{"quorum", "error | still counted: n2 | " + cleanup, func(s *scene) { s.down(&s.nodes[2], fleet.Gone) }},
		{"quorum", "error | Bring it back | nodekeeper explain n2", func(s *scene) { s.down(&s.nodes[2], fleet.Stopped) }},
		{"quorum", "warning | even number | join-token manager", func(s *scene) { s.nodes[3].Role, s.nodes[3].Raft = fleet.Manager, fleet.RaftReachable }},
		{"quorum", "error | no leader | docker info", func(s *scene) { s.Unread[Nodes] = fleet.ErrNoQuorum }},

		{"held-network", "warning | attached to it: n4 | " + cleanup, func(s *scene) { s.attach(); s.down(s.worker, fleet.Gone) }},
		{"held-network", "info | 1 of its addresses, though they do not keep it | " + cleanup, func(s *scene) { s.down(s.worker, fleet.Gone) }},
		{"held-network", "warning | Check whether its machine still exists | nodekeeper explain n4", func(s *scene) { s.attach(); s.stray(nil) }},
		{"held-network", "warning | Bring it back | nodekeeper explain n4", func(s *scene) { s.attach(); s.down(s.worker, fleet.Running) }},
		{"held-network", "info | leaves n4: it belongs to | nodekeeper explain n4", func(s *scene) { s.stray(map[string]string{fleet.LabelOwner: "green"}) }},
		{"held-network", "info | Bring it back | nodekeeper explain n4", (*scene).detach},
		{"held-network", "info | cannot come back: n4 | nodekeeper retire n4", func(s *scene) { s.down(s.worker, fleet.Gone); s.down(&s.nodes[3], fleet.Running) }},
		{"held-network", "", func(s *scene) { s.down(&s.nodes[3], fleet.Gone) }},
		{"held-network", "", func(s *scene) { s.down(s.worker, fleet.Gone); s.Workload.Tasks[0].State = "orphaned" }},
		{"held-network", "warning | could not be read: too big | ", func(s *scene) { s.Unread[Tasks] = errors.New("too big") }},

		{"address-pressure", "", func(s *scene) { s.run(200) }},
		{"address-pressure", "warning | 203 of its 253 addresses | network inspect backend", func(s *scene) { s.run(201) }},
		{"address-pressure", "error | Down nodes hold 253 | " + cleanup, func(s *scene) { s.run(251); s.down(s.worker, fleet.Gone) }},

		{"unschedulable", "error | node.role==worker and node.role==manager contradict | --constraint-rm node.role==manager web", func(s *scene) {
			s.web.Constraints = append(s.web.Constraints, "node.role==manager")
		}},
		{"unschedulable", "error | node.labels.a == $b excludes the last of the available nodes (2) | 'node.labels.a == $b' web", func(s *scene) {
			s.web.Constraints, s.Workload.Tasks = append(s.web.Constraints, "node.labels.a == $b"), nil
		}},
		{"unschedulable", "error | but Down: n4. Would fit, but drained or paused: n3 | --availability active n3", func(s *scene) {
			s.down(s.worker, fleet.Gone)
			s.nodes[3].Availability = fleet.Drained
		}},
		{"unschedulable", "error | says: insufficient resources | ps --no-trunc web", func(s *scene) { s.pend(time.Minute) }},
		{"unschedulable", "error | says: insufficient resources | ps --no-trunc web", func(s *scene) { s.pend(time.Minute); s.web.Update = fleet.UpdatePaused }},
		{"unschedulable", "error | but Down: n4 | nodekeeper explain n4", func(s *scene) { s.web.Constraints = []string{"node.id==n4"}; s.down(s.worker, fleet.Stopped) }},
		{"unschedulable", "", func(s *scene) { s.pend(time.Second) }},
		{"unschedulable", "", func(s *scene) { s.nodes[3].State, s.worker.State = fleet.NodeUnknown, fleet.NodeUnknown }},
		{"unschedulable", "", func(s *scene) { s.web.Dormant, s.web.Constraints = true, []string{"node.id==none"} }},

		{"stuck-update", "error | pending for 2m | grep -qx 7 && docker service rollback --detach web", func(s *scene) { s.update(); s.pend(2 * time.Minute) }},
		{"stuck-update", "error | Its rollback | ps --no-trunc web", func(s *scene) { s.update(); s.pend(2 * time.Minute); s.web.Update = fleet.RollingBack }},
		{"stuck-update", "", func(s *scene) { s.update(); s.pend(time.Minute) }},
		{"stuck-update", "warning | has no unit | update-timeout=10m web", func(s *scene) { s.web.Labels = map[string]string{fleet.LabelUpdateTimeout: "10"} }},

		{"unmanaged-down", "warning | to have it managed. Check whether its machine still exists | nodekeeper explain n4", func(s *scene) { s.stray(nil) }},
		{"unmanaged-down", "warning | never remove it | nodekeeper explain n4", (*scene).detach},
		{"unmanaged-down", "warning | never remove it | nodekeeper explain n4", func(s *scene) { s.stray(nil); s.worker.Raft = fleet.RaftReachable }},
		{"unmanaged-down", "info | take that label off | nodekeeper explain n4", func(s *scene) { s.stray(map[string]string{fleet.LabelIgnore: "true"}) }},
		{"unmanaged-down", "warning | No cloud is set | plan --help", func(s *scene) { s.stray(nil); s.HasCloud = false }},
		{"unmanaged-down", "info | never remove it | nodekeeper explain n4", func(s *scene) { s.stray(nil); s.worker.Updated = s.Now.Add(-time.Minute) }},
		{"unmanaged-down", "info | take that label off | inspect --pretty n4", func(s *scene) {
			s.stray(map[string]string{fleet.LabelIgnore: "true"})
			s.HasCloud = false
		}},
		{"unmanaged-down", "", func(s *scene) { s.down(s.worker, fleet.Gone) }},

		{"never-joined", "warning | for 10m with no node | join-token worker", func(s *scene) { s.launch(10*time.Minute, false) }},
		{"never-joined", "", func(s *scene) { s.launch(9*time.Minute, false) }},
		{"never-joined", "", func(s *scene) { s.launch(time.Hour, true) }},

		{"cloud-access", "error | denied | config check --live", func(s *scene) { s.Groups[0].Err = errors.New("denied") }},
		{"cloud-access", "warning | no such hook | config check --live", func(s *scene) { s.Groups[0].Warning = "no such hook" }},
		{"cloud-access", "info | polls Scheduled Events | nodekeeper-agent", func(s *scene) { s.Groups[0].Provider, s.Groups[0].GivesNotice = "azure", true }},
		{"cloud-access", "", func(*scene) {}},
	})
}

func expect(t *testing.T, cases []checkCase) {
	t.Helper()
	for _, c := range cases {
		s := newScene(5)
		c.arrange(s)
		got := slices.DeleteFunc(s.examine().Findings, func(f Finding) bool { return f.Check != c.check })
		if c.want == "" && len(got) == 0 {
			continue
		}
		want := strings.Split(c.want, " | ")
		if len(got) != 1 || string(got[0].Severity) != want[0] || !strings.Contains(got[0].Detail, want[1]) || !strings.HasSuffix(got[0].Fix, want[2]) {
			t.Errorf("%s: got %+v, want %q", c.check, got, c.want)
		}
	}
}

// Every service is pinned to a node of its own, and one in ten of those is Down: the search is as long as it gets.
func BenchmarkExamine(b *testing.B) {
	s := newScene(1000)
	s.run(19_999)
	for i := range 999 {
		s.Workload.Services = append(s.Workload.Services, fleet.Service{ID: fmt.Sprint("s", i), Constraints: []string{"node.role==worker", fmt.Sprint("node.hostname==n", i)}})
		if i%10 == 9 {
			s.down(&s.nodes[i], fleet.Gone)
		}
	}
	for i := range s.Workload.Tasks {
		s.Workload.Tasks[i].NodeID, s.Workload.Tasks[i].ServiceID = s.nodes[i%1000].ID, s.Workload.Services[i%1000].ID
	}
	for b.Loop() {
		if !s.examine().HasErrors() {
			b.Fatal("it found nothing")
		}
	}
}
