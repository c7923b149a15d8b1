package doctor

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

func (s *scene) terminate(indexes ...int) {
	for _, i := range indexes {
		machine := s.machineOf(&s.nodes[i])
		machine.State, machine.AwaitsHook = fleet.Terminating, true
	}
}

func TestAdviceOnManagers(t *testing.T) {
	expect(t, []checkCase{
		{"leaving-managers", "error | managers.groups | docker node promote n3", func(s *scene) { s.terminate(0, 1, 2) }},
		{"leaving-managers", "error | Promote n4 | docker node promote n4", func(s *scene) {
			s.terminate(0, 1, 2)
			s.nodes[3].Labels = map[string]string{"nodekeeper.promote": "false"}
		}},
		{"leaving-managers", "error | Promote n4 | docker node promote n4", func(s *scene) {
			s.terminate(0, 1, 2)
			s.nodes[3].Addr, s.nodes[3].EngineLabels = netip.MustParseAddr("10.9.9.9"), map[string]string{fleet.LabelInstance: "n3"}
		}},
		{"leaving-managers", "error | No worker is fit | join-token manager", func(s *scene) { s.terminate(0, 1, 2, 3, 4) }},
		{"leaving-managers", "error | loses its quorum | docker node demote n1", func(s *scene) { s.terminate(0, 1); s.LocalID = "n0" }},
		{"leaving-managers", "error | loses its quorum | docker node demote n2", func(s *scene) {
			s.terminate(1, 2)
			s.machineOf(&s.nodes[2]).AwaitsHook = false
		}},
		{"leaving-managers", "warning | n2 seems gone | docker node ls", func(s *scene) { s.terminate(1); s.machineOf(&s.nodes[2]).State = fleet.Gone }},
		{"leaving-managers", "warning | 1 of 3 | docker node demote n2", func(s *scene) { s.terminate(2) }},
		{"leaving-managers", "error | Swarm refuses that | docker node ls", func(s *scene) { s.terminate(1); s.down(&s.nodes[2], fleet.Stopped) }},
	})
}

func TestDeadNodeIsNeverToBeBroughtBack(t *testing.T) {
	gone := func(rule policy.Rule) func(*scene) {
		return func(s *scene) { s.down(&s.nodes[2], fleet.Gone); s.Settings.Rules[policy.ScaledIn] = rule }
	}
	expect(t, []checkCase{
		{"quorum", "error | The policy keeps scaled-in nodes | nodekeeper explain n2", gone(policy.Rule{Action: policy.None})},
		{"quorum", "error | grace period ends in 23h | nodekeeper explain n2", gone(policy.Rule{Action: policy.Remove, Grace: 24 * time.Hour})},
		{"quorum", "error | is paused | nodekeeper explain n2", func(s *scene) { s.down(&s.nodes[2], fleet.Gone); s.Pause = &fleet.Pause{} }},
		{"quorum", "error | leaves n2: it is labelled | nodekeeper explain n2", func(s *scene) {
			s.down(&s.nodes[2], fleet.Gone)
			s.nodes[2].Labels = map[string]string{fleet.LabelIgnore: "true"}
		}},
	})
}

func TestLostQuorumIsOneError(t *testing.T) {
	for want, states := range map[string][2]fleet.MachineState{
		"Too few of these are left":  {fleet.Gone, fleet.Terminating},
		"start the missing managers": {fleet.Gone, fleet.Stopped},
	} {
		s := newScene(5)
		s.Unread[Nodes] = fleet.ErrNoQuorum
		for i, state := range append([]fleet.MachineState{fleet.CannotTell}, states[:]...) {
			known := fleet.KnownManager{Addr: netip.AddrFrom4([4]byte{10, 0, 0, byte(i)}), Local: i == 0}
			s.Managers = append(s.Managers, Manager{KnownManager: known, Machine: fleet.Instance{State: state}})
		}
		findings := s.examine().Findings
		if len(findings) != 1 || findings[0].Fix != "docker info" || !strings.Contains(findings[0].Detail, want) {
			t.Fatalf("want %s: %+v", want, findings)
		}
		if detail := findings[0].Detail; !strings.Contains(detail, "10.0.0.1 is gone") || !strings.Contains(detail, "--advertise-addr 10.0.0.0`") || !strings.Contains(detail, "splits the swarm") {
			t.Error(detail)
		}
	}
}

func TestForcingIsNoFixWhileAnotherManagerMayLead(t *testing.T) {
	for want, backups := range map[string]*Backups{"docker info": nil, "nodekeeper recover": {}} {
		s := newScene(5)
		s.Unread[Nodes], s.Backups = fleet.ErrNoQuorum, backups
		for i, state := range []fleet.MachineState{fleet.Running, fleet.Running, fleet.Gone, fleet.Gone, fleet.Gone} {
			known := fleet.KnownManager{Addr: netip.AddrFrom4([4]byte{10, 0, 0, byte(i)}), Local: i == 0}
			s.Managers = append(s.Managers, Manager{KnownManager: known, Machine: fleet.Instance{State: state}})
		}
		if finding := s.examine().Findings[0]; finding.Fix != want {
			t.Errorf("want %s: %+v", want, finding)
		}
	}
}

func TestConstraintIsDroppedOnlyIfItNeverFitted(t *testing.T) {
	pinned := func(constraint string, more func(*scene)) func(*scene) {
		return func(s *scene) {
			s.web.Constraints, s.Workload.Tasks = []string{constraint}, nil
			more(s)
		}
	}
	removed := func(instance string) func(*scene) {
		return func(s *scene) {
			s.History = []store.Removal{{ID: "old", Hostname: "db1", Labels: map[string]string{"db": "true", "other": "x", fleet.LabelInstance: instance}}}
		}
	}
	const label = "node.labels.db==true"
	expect(t, []checkCase{
		{"unschedulable", "error | wiped the data | docker node update --label-add db=true n3", pinned(label, removed("n3"))},
		{"unschedulable", "error | fitted db1, which was removed | nodekeeper explain old", pinned(label, removed("another"))},
		{"unschedulable", "error | fitted db1 | nodekeeper explain old", pinned("node.hostname==db1", removed("n3"))},
		{"unschedulable", "error | fitted db1 | nodekeeper explain old", pinned("node.id==old", removed("n3"))},
		{"unschedulable", "error | excludes | docker node ls", pinned(label, func(s *scene) { s.Unread[History] = errors.New("damaged") })},
		{"unschedulable", "error | has run before | ps --no-trunc web", pinned("engine.labels.db==true", func(s *scene) { s.run(1) })},
		{"unschedulable", "error | but Down: n4 | nodekeeper explain n4", pinned("node.id==n4", func(s *scene) { s.down(s.worker, fleet.Gone) })},
		{"unschedulable", "error | could evict | docker node ps n3", pinned(label, func(s *scene) {
			removed("n3")(s)
			s.Workload.Services = append(s.Workload.Services, fleet.Service{ID: "cache", Constraints: []string{"node.labels.db!=true"}})
			s.Workload.Tasks = []fleet.Task{{NodeID: "n3", ServiceID: "cache", State: fleet.TaskRunning, Desired: fleet.TaskRunning}}
		})},
		{"unschedulable", "error | contradict | --constraint-rm 'node.labels.db!=true' web", pinned(label, func(s *scene) {
			removed("n3")(s)
			s.web.Constraints = []string{"node.labels.db!=true", label}
		})},
	})
}

func TestAdviceOnServices(t *testing.T) {
	stuckNew := func(s *scene) {
		s.pend(2 * time.Minute)
		s.Workload.Tasks[len(s.Workload.Tasks)-1].State, s.web.Details.NetworkIDs = fleet.TaskNew, []string{"net"}
	}
	pause := func(s *scene) { s.update(); s.web.Update = fleet.UpdatePaused }
	job := func(s *scene) { s.web.Dormant, s.web.Job, s.Workload.Tasks = true, true, nil }
	scaleOut := func(s *scene) { s.run(3); s.nodes[3].Joined, s.web.Details.UpdateBatch = now.Add(-surgeTime), 1 }
	expect(t, []checkCase{
		{"unallocated", "error | backend has run out of addresses | network inspect backend", func(s *scene) { s.run(251); stuckNew(s) }},
		{"unallocated", "error | no address or published port | ps --no-trunc web", stuckNew},
		{"unallocated", "warning | never set this network up | docker network rm net", func(s *scene) { s.Networks[0].Unallocated = true }},
		{"unallocated", "", func(s *scene) { s.Networks[0].Unallocated, s.Networks[0].Created = true, now }},
		{"stuck-update", "error | a task new for 2m | rollback --detach web", func(s *scene) { s.update(); stuckNew(s) }},
		{"stuck-update", "warning | update is paused | ps --no-trunc web", pause},
		{"stuck-update", "error | last error: no such file | rollback --detach web", func(s *scene) {
			pause(s)
			s.Workload.Tasks = append(s.Workload.Tasks, fleet.Task{ServiceID: "web", Slot: 2, State: "failed", Desired: fleet.TaskShutdown, Created: now, Err: "no such file"})
		}},
		{"unschedulable", "error | insufficient resources | ps --no-trunc web", func(s *scene) { job(s); s.pend(time.Minute); s.Workload.Tasks[0].Desired = "complete" }},
		{"unschedulable", "warning | node.id==none excludes | --constraint-rm node.id==none web", func(s *scene) {
			job(s)
			s.web.Details.GlobalJob, s.web.Constraints = true, []string{"node.id==none"}
		}},
		{"crowded", "warning | 4 replicas run on only 1 | update --detach --force web", scaleOut},
		{"crowded", "warning | volumes | ps --no-trunc web", func(s *scene) { scaleOut(s); s.web.Details.HasLocalData = true }},
		{"crowded", "warning | all at once | ps --no-trunc web", func(s *scene) { scaleOut(s); s.web.Details.UpdateBatch = 0 }},
		{"crowded", "info | only 1 | update --detach --force web", func(s *scene) { scaleOut(s); s.nodes[3].Joined = now }},
		{"crowded", "", func(s *scene) { s.run(3) }},
		{"crowded", "", func(s *scene) { s.run(3); s.nodes[0].Joined = now }},
	})
}

func TestFullIngressIsRecreated(t *testing.T) {
	full := func(s *scene) {
		s.Networks[0].Name, s.Networks[0].Ingress = "ingress", true
		s.Networks[0].Options = map[string]string{"com.docker.network.driver.mtu": "1400", "com.docker.network.driver.overlay.vxlanid_list": "4096"}
		s.nodes[0].Addr, s.web.Details.Ports = netip.MustParseAddr("10.255.3.3"), []fleet.IngressPort{{Published: 53, Target: 5353, Protocol: "udp"}}
		s.run(250)
	}
	const ending = "--subnet 10.254.0.0/22 --opt com.docker.network.driver.mtu=1400 ingress && break; sleep 2; done && " +
		"docker service update --detach --publish-add published=53,target=5353,protocol=udp web"
	expect(t, []checkCase{
		{"address-pressure", "error | closes every published port | " + ending, full},
		{"address-pressure", "error | roll back the updates of web | ps --no-trunc web", func(s *scene) { full(s); s.update() }},
	})
}

func TestAdviceOnWhatIsLeftBehind(t *testing.T) {
	removedFrom := func(instance string) func(*scene) {
		return func(s *scene) {
			s.launch(time.Hour, false)
			s.History = []store.Removal{{ID: "old", Instance: "new", Group: "agents", Time: now, Labels: map[string]string{fleet.LabelInstance: instance}}}
		}
	}
	unknown := func(s *scene) { s.nodes[3].State, s.worker.State = fleet.NodeUnknown, fleet.NodeUnknown }
	volume := func(s *scene, node string) { s.Volumes = []fleet.Volume{{Name: "data", NodeIDs: []string{node}}} }
	expect(t, []checkCase{
		{"removed-running", "warning | containers may still run | grep -qx -e old && docker swarm leave --force", removedFrom("new")},
		{"removed-running", "warning | containers may still run | docker swarm leave --force", removedFrom("")},
		{"never-joined", "", removedFrom("new")},
		{"removed-running", "", removedFrom("an earlier machine of that name")},
		{"long-unknown", "warning | at least 1h: 2 | nodekeeper explain n3", unknown},
		{"long-unknown", "warning | Check that no machine is still trying | node inspect -f '{{.ID}} {{.CreatedAt}} {{.Status.Addr}}' n3 n4", func(s *scene) {
			unknown(s)
			s.nodes[3].Hostname, s.worker.Hostname = "", ""
			s.unlist(&s.nodes[3])
			s.unlist(s.worker)
		}},
		{"long-unknown", "", func(s *scene) { s.worker.State, s.worker.Updated = fleet.NodeUnknown, now }},
		{"stray-tasks", "warning | no longer lists: 1 | inspect --type task t", func(s *scene) { s.Workload.Tasks[0].NodeID, s.Workload.Tasks[0].ID = "removed", "t" }},
		{"stray-tasks", "", func(s *scene) { s.Workload.Tasks[0].NodeID, s.Workload.Tasks[0].Changed = "just joined", now }},
		{"held-volume", "warning | Bring the node back | volume ls --cluster", func(s *scene) { volume(s, "n4"); s.down(s.worker, fleet.Stopped) }},
		{"held-volume", "warning | cannot come back | volume ls --cluster", func(s *scene) { volume(s, "removed") }},
		{"held-volume", "", func(s *scene) { volume(s, "n4") }},
		{"paused", "warning | by ann (disks) | nodekeeper resume", func(s *scene) { s.Pause = &fleet.Pause{By: "ann", Reason: "disks"} }},
		{"paused", "warning | still exist: n4 | nodekeeper plan", func(s *scene) { s.Pause = &fleet.Pause{}; s.down(s.worker, fleet.Running) }},
		{"no-notice", "info | lifecycle hook | ", func(s *scene) { s.Groups[0].GivesNotice, s.Groups[0].Provider = false, "aws" }},
		{"no-notice", "", func(s *scene) { s.Groups[0].GivesNotice, s.Settings.Drain = false, false }},
	})
}

func TestLikeFindingsAreGrouped(t *testing.T) {
	s := newScene(40)
	for i := 3; i < 40; i++ {
		s.nodes[i].State = fleet.NodeDown
		s.nodes[i].Hostname, s.nodes[i].Addr = fmt.Sprint("stray", i), netip.Addr{}
		s.Workload.Services = append(s.Workload.Services, fleet.Service{Name: fmt.Sprint("s", i), Constraints: []string{"node.role==worker"}})
	}
	s.Workload.Tasks, s.Unread[Networks] = nil, errors.New("time-out")
	counts := map[string]int{}
	for _, finding := range s.examine().Findings {
		counts[finding.Check]++
	}
	if want := "map[held-network:1 never-joined:1 quorum:1 unmanaged-down:1 unschedulable:1]"; fmt.Sprint(counts) != want {
		t.Error(counts)
	}
}
