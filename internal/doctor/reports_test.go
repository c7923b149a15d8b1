package doctor

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/policy"
)

func (s *scene) failFor(length time.Duration, node *fleet.Node) {
	s.down(node, fleet.Running)
	node.Updated = now.Add(-length)
}

func TestNodesThatAreNotReadyAreNamed(t *testing.T) {
	cutOff := func(s *scene) {
		s.Settings.BrakePercent = 30
		s.failFor(time.Minute, &s.nodes[3])
		s.failFor(time.Hour, s.worker)
	}
	expect(t, []checkCase{
		{"not-ready", "warning | at least 20m, on a machine that runs | explain n4", func(s *scene) { s.failFor(20*time.Minute, s.worker) }},
		{"not-ready", "", func(s *scene) { s.failFor(9*time.Minute, s.worker) }},
		{"not-ready", "warning | at least 30m | explain n4", func(s *scene) { // an election has written to it
			s.failFor(time.Second, s.worker)
			s.NotReadySince = map[string]time.Time{"n4": now.Add(-30 * time.Minute)}
		}},
		{"not-ready", "warning | Start the machine | explain n4", func(s *scene) { s.down(s.worker, fleet.Stopped) }},
		{"not-ready", "info | in reserve | explain n4", func(s *scene) {
			s.down(s.worker, fleet.Stopped)
			s.machineOf(s.worker).Reserve = true
		}},
		{"not-ready", "warning | cannot tell | explain n4", func(s *scene) { s.down(s.worker, fleet.Present) }},
		{"not-ready", "warning | proved dead | " + cleanup, func(s *scene) { s.down(s.worker, fleet.Gone) }},
		{"not-ready", "info | The policy keeps | explain n4", func(s *scene) {
			s.down(s.worker, fleet.Gone)
			s.Settings.Rules[policy.ScaledIn] = policy.Rule{Action: policy.None}
		}},
		{"not-ready", "", cutOff},
		{"held-node", "error | rule brake: 2 of the 5 nodes of agents have failed | explain n3", cutOff},
		{"never-joined", "warning | boot script may hang | join-token worker", func(s *scene) {
			s.launch(time.Hour, false)
			s.Groups[0].Instances[5].State = fleet.Starting
		}},
		{"cloud-access", "", func(s *scene) { s.Groups[0].Err = cloud.ErrStillReading }},
	})
}

var strayAddress = netip.MustParseAddr("10.1.9.9")

// restore leaves n0 the only manager, with a raft address that is not its machine's.
func (s *scene) restore() {
	for i := 1; i < 3; i++ {
		s.nodes[i].Role, s.nodes[i].Raft = fleet.Worker, fleet.NotInRaft
	}
	s.nodes[0].RaftAddr = strayAddress
	s.Groups[0].Subnets = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}
}

func TestAManagerInTroubleGetsItsCause(t *testing.T) {
	blocked := func(s *scene) { s.nodes[2].Raft, s.nodes[2].RaftAddr = fleet.RaftUnreachable, s.nodes[2].Addr }
	expect(t, []checkCase{
		{"manager", "warning | cannot reach it at 10.1.0.2:2377 | n2", blocked},
		{"quorum", "error | `manager` gives the cause | explain n2", blocked},
		{"manager", "warning | its machine n2 is terminating | explain n2", func(s *scene) {
			blocked(s)
			s.machineOf(&s.nodes[2]).State = fleet.Terminating
		}},
		{"manager", "warning | Check that its engine runs | explain n2", func(s *scene) { s.failFor(time.Minute, &s.nodes[2]) }},
		{"manager", "", func(s *scene) { s.down(&s.nodes[2], fleet.Gone) }},
		{"manager", "warning | Down for 1h and is Reachable | explain n2", func(s *scene) { s.nodes[2].State = fleet.NodeDown }},
		{"manager", "", func(s *scene) { s.nodes[2].State, s.nodes[2].Updated = fleet.NodeDown, now }},
		{"manager", "error | its promotion has failed | explain n4", func(s *scene) { s.worker.Role = fleet.Manager }},
		{"manager", "", func(s *scene) { s.worker.Role, s.worker.Updated = fleet.Manager, now }},
		{"manager", "error | Give the machine 10.1.9.9 again | n0", (*scene).restore},
		{"manager", "warning | Check that the second is its own | n0", func(s *scene) { s.restore(); s.Groups[0].Subnets = nil }},
	})
}

func TestARaftAddressIsDeadOnlyOnEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		dead    bool
		arrange func(*scene)
	}{
		"it is in the subnet, and not the machine's": {true, func(*scene) {}},
		"it is outside the subnets, as on a VPN":     {false, func(s *scene) { s.nodes[0].RaftAddr = netip.MustParseAddr("172.16.0.1") }},
		"the machine has it too": {false, func(s *scene) {
			machine := s.machineOf(&s.nodes[0])
			machine.Addresses = append(machine.Addresses, strayAddress)
		}},
		"the machine's addresses are not known": {false, func(s *scene) { s.machineOf(&s.nodes[0]).Addresses = nil }},
		"another manager reaches it there":      {false, func(s *scene) { s.nodes[1].Role, s.nodes[1].Raft = fleet.Manager, fleet.RaftReachable }},
	} {
		s := newScene(5)
		s.restore()
		c.arrange(s)
		s.examine()
		if got := DeadRaftAddresses(&s.Plan); slices.Contains(got, s.nodes[0].RaftAddr) != c.dead {
			t.Errorf("%s: the dead addresses are %v", name, got)
		}
	}
}

func TestReplicasThatSwarmGaveUpOnAreNamed(t *testing.T) {
	ended := func(state fleet.TaskState, more func(*scene)) func(*scene) {
		return func(s *scene) {
			s.web.Details.Slots = 1
			s.Workload.Tasks[0].State, s.Workload.Tasks[0].Desired = state, fleet.TaskShutdown
			more(s)
		}
	}
	nothing := func(*scene) {}
	global := func(s *scene) { s.web.Global, s.Workload.Tasks[0].Slot = true, 0 }
	const named = "error | no more attempts: 1 | ps --no-trunc web"
	expect(t, []checkCase{
		{"given-up", named, ended("failed", nothing)},
		{"given-up", named, ended(fleet.TaskRunning, nothing)}, // on a Down node
		{"given-up", "", ended("complete", nothing)},
		{"given-up", named, ended("complete", func(s *scene) { s.web.Details.RestartsAlways = true })},
		{"given-up", "", ended("failed", func(s *scene) { s.run(1) })}, // the slot is an old one
		{"given-up", "", ended("failed", func(s *scene) { s.web.Dormant = true })},
		{"given-up", "", ended("failed", (*scene).update)},
		{"given-up", "error | could lose data | ps --no-trunc web", ended("failed", func(s *scene) { s.web.Details.HasLocalData = true })},
		{"given-up", named, ended("failed", global)},
		{"given-up", "", ended("failed", func(s *scene) { global(s); s.worker.Availability = fleet.Drained })},
	})
}

func TestARotationThatWaitsNamesItsNodes(t *testing.T) {
	rotate := func(s *scene, length time.Duration) {
		s.Rotation = &fleet.Rotation{Since: now.Add(-length), Awaited: []string{"n4"}}
	}
	expect(t, []checkCase{
		{"ca-rotation", "warning | Bring it back | explain n4", func(s *scene) { rotate(s, time.Hour); s.down(s.worker, fleet.Stopped) }},
		{"ca-rotation", "warning | It is Ready | explain n4", func(s *scene) { rotate(s, time.Hour) }},
		{"ca-rotation", "", func(s *scene) { rotate(s, time.Minute) }},
	})
}

func TestEachCheckIsEitherCheapOrCostly(t *testing.T) {
	s := newScene(5)
	all := s.examine().Checked
	halves := slices.Concat(Glance(&s.Snapshot).Checked, ExamineCostly(&s.Snapshot).Checked)
	if !slices.Equal(slices.Sorted(slices.Values(halves)), slices.Sorted(slices.Values(all))) {
		t.Errorf("the service runs %v, and doctor %v", halves, all)
	}
}
