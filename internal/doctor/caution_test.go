package doctor

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

func TestNoFixRestsOnAGuess(t *testing.T) {
	database := func(s *scene) { s.web.Constraints, s.web.Details.HasLocalData = []string{"node.labels.db==true"}, true }
	hadLabel := func(s *scene, instance string) {
		s.History = []store.Removal{{ID: "old", Hostname: "n3", Class: "superseded", Time: now, Labels: map[string]string{"db": "true", fleet.LabelInstance: instance}}}
	}
	expect(t, []checkCase{
		{"leaving-managers", "", func(s *scene) {
			s.unlist(&s.nodes[1])
			s.Settings.Claims = []string{"n1"}
			s.Groups[0].Subnets = []netip.Prefix{netip.PrefixFrom(s.nodes[1].Addr, 32)}
		}},
		{"unschedulable", "error | excludes the last | node ls", func(s *scene) { database(s); s.Workload.Tasks = nil }},
		{"unschedulable", "error | contradict | ps --no-trunc web", func(s *scene) {
			database(s)
			s.web.Constraints, s.Workload.Tasks = []string{"node.hostname==n3", "node.hostname==n4"}, nil
		}},
		{"unschedulable", "error | but Down: n4 | explain n4", func(s *scene) {
			database(s)
			hadLabel(s, "n3")
			s.worker.Labels = map[string]string{"db": "true"}
			s.down(s.worker, fleet.Running)
		}},
		{"unschedulable", "error | which was removed | explain old", func(s *scene) { database(s); hadLabel(s, "another") }},
		{"unschedulable", "error | drained or paused: n3, n4 | --availability active n4", func(s *scene) {
			s.web.Details.HasLocalData, s.nodes[3].Availability, s.worker.Availability = true, fleet.Drained, fleet.Drained
			s.run(1)
		}},
		{"unschedulable", "error | drained or paused: n3, n4 | explain n3", func(s *scene) {
			s.web.Details.HasLocalData, s.nodes[3].Availability, s.worker.Availability = true, fleet.Drained, fleet.Drained
			s.Workload.Tasks = nil
		}},
		{"unschedulable", "error | drained or paused: n3, n4 | explain n3", func(s *scene) { // each has one replica's data
			s.web.Details.HasLocalData, s.nodes[3].Availability, s.worker.Availability = true, fleet.Drained, fleet.Drained
			s.run(1)
			s.Workload.Tasks[1].NodeID = "n3"
		}},
		{"unschedulable", "error | drained or paused: n3, n4 | --availability active n4", func(s *scene) { // n3 would get the database too
			s.nodes[3].Availability, s.worker.Availability = fleet.Drained, fleet.Drained
			db := *s.web
			db.ID, db.Name, db.Details.HasLocalData = "db", "db", true
			s.Workload.Services = append(s.Workload.Services, db)
			s.pend(time.Minute)
			s.Workload.Tasks[0].ServiceID, s.Workload.Tasks[1].ServiceID, s.Workload.Tasks[1].Slot = "db", "db", 1
			s.run(1)
		}},
		{"unschedulable", "error | drained or paused: n4 | explain n4", func(s *scene) {
			s.web.Constraints = []string{"node.id==n4"}
			s.maintain(s.worker, time.Hour)
		}},
		{"unschedulable", "error | n4 has joined again | --label-add db=true n4", func(s *scene) {
			s.web.Constraints, s.web.Details.HasLocalData, s.Workload.Tasks = []string{"node.labels.db==true"}, true, nil
			for _, machine := range []string{"n4", "n3"} { // the newest first
				s.History = append(s.History, store.Removal{ID: "old-" + machine, Labels: map[string]string{"db": "true", fleet.LabelInstance: machine}})
			}
		}},
		{"unschedulable", "error | drained or paused: n3 | explain n3", func(s *scene) {
			s.web.Details.HasLocalData, s.nodes[3].Availability = true, fleet.Drained
			s.down(s.worker, fleet.Running)
		}},

		{"held-network", "info | leaves n4 | --pretty n4", func(s *scene) { s.stray(map[string]string{fleet.LabelOwner: "default"}); s.HasCloud = false }},
		{"held-network", "info | cannot come back: n4 | retire n4", func(s *scene) {
			s.down(s.worker, fleet.Gone)
			s.down(&s.nodes[3], fleet.Running)
			s.nodes[3].Updated = now
		}},
	})
}

func TestANewClusterIsNotForcedOnALeavingManagerOrBesideLiveOnes(t *testing.T) {
	gone, held := fleet.Instance{State: fleet.Gone}, fleet.Instance{State: fleet.Terminating, AwaitsHook: true}
	for _, machines := range [][]fleet.Instance{{held, gone, gone}, {{State: fleet.Running}, held, held}} {
		s := &newScene(3).Snapshot
		for i, machine := range machines {
			s.Managers = append(s.Managers, Manager{KnownManager: fleet.KnownManager{Local: i == 0, Addr: netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 4)})}, Machine: machine})
		}
		if fix := lostQuorum(s).Fix; strings.Contains(fix, "force") {
			t.Errorf("%+v: %s", machines, fix)
		}
	}
}

func TestNoFixRemovesANodeThatThePolicyKeeps(t *testing.T) {
	removes := regexp.MustCompile(`retire|node rm`)
	for name, arrange := range map[string]func(*scene){
		"just Down, in no group": func(s *scene) { s.stray(nil); s.worker.Updated = now },
		"long Down, in no group": func(s *scene) { s.stray(nil) },
		"a manager in no group":  func(s *scene) { s.worker.Role, s.worker.Raft = fleet.Manager, fleet.RaftReachable; s.stray(nil) },
		"no cloud to ask":        func(s *scene) { s.stray(nil); s.HasCloud = false },
		"a class that is kept": func(s *scene) {
			s.down(s.worker, fleet.Gone)
			s.Settings.Rules[policy.ScaledIn] = policy.Rule{Action: policy.None}
		},
		"in its grace period, with no safe cleanup": func(s *scene) {
			s.down(s.worker, fleet.Gone)
			s.worker.Updated = now
			s.down(&s.nodes[3], fleet.Running)
		},
	} {
		s := newScene(5)
		s.run(251) // the node holds a whole network, so several checks want it gone
		s.attach()
		arrange(s)
		findings := s.examine().Findings
		if !strings.Contains(fmt.Sprint(findings), "n4") {
			t.Errorf("%s: the node is not mentioned: %+v", name, findings)
		}
		for _, finding := range findings {
			if removes.MatchString(finding.Fix) {
				t.Errorf("%s: %s offers %s", name, finding.Check, finding.Fix)
			}
		}
	}
}

func TestNoFixReplacesATaskThatMayHoldData(t *testing.T) {
	for why, details := range map[string]fleet.ServiceDetails{
		"mounts volumes":         {Image: "nginx", HasLocalData: true},
		"declares a volume":      {Image: "postgres"},
		"could not be inspected": {Image: "absent"},
	} {
		stateful := func(arrange func(*scene)) func(*scene) {
			return func(s *scene) {
				s.web.Details = details
				arrange(s)
			}
		}
		stuck := func(s *scene) { s.update(); s.pend(2 * time.Minute) }
		halfUpdated := func(s *scene) { stuck(s); s.Workload.Tasks[0].Created = now.Add(-30 * time.Minute) }
		expect(t, []checkCase{
			{"crowded", "warning | " + why + " | ps --no-trunc web", stateful(func(s *scene) {
				s.run(3)
				s.nodes[3].Joined, s.web.Details.UpdateBatch = now.Add(-surgeTime), 1
			})},
			{"address-pressure", "error | " + why + " | network inspect backend", stateful(func(s *scene) {
				s.run(250)
				s.Networks[0].Ingress, s.web.Details.Ports = true, []fleet.IngressPort{{Published: 80, Target: 80}}
			})},
			{"stuck-update", "error | " + why + " | ps --no-trunc web", stateful(halfUpdated)},
			{"stuck-update", "error | " + why + " | ps --no-trunc web", stateful(func(s *scene) { halfUpdated(s); s.web.Update = fleet.UpdatePaused })},
			// No task runs the new spec, so the rollback replaces none.
			{"stuck-update", "error | pending for 2m | rollback --detach web", stateful(stuck)},
			{"unschedulable", "error | excludes the last | node ls", stateful(func(s *scene) {
				s.web.Constraints, s.Workload.Tasks = []string{"node.labels.db==true"}, nil
			})},
			{"unschedulable", "error | contradict | ps --no-trunc web", stateful(func(s *scene) {
				s.web.Constraints = append(s.web.Constraints, "node.role==manager")
			})},
			{"unschedulable", "error | drained or paused: n3 | explain n3", stateful(func(s *scene) {
				s.nodes[3].Availability = fleet.Drained
				s.down(s.worker, fleet.Running)
			})},
			{"leaving-managers", "error | Check that they hold no data | docker node ps n4", stateful(func(s *scene) { s.terminate(0, 1, 2, 3) })},
		})
	}
}

// One machine has left all of the old nodes, and a service waits for a label that none of them had.
// The verdicts are made here, so that only doctor is timed.
func BenchmarkOldNodesOfOneMachine(b *testing.B) {
	for _, count := range []int{1000, 10_000, 100_000} {
		s := newScene(count / 10)
		s.web.Constraints = []string{"node.labels.db==true"}
		s.Networks = append(s.Networks, fleet.Network{ID: "in", Ingress: true, Subnets: s.Networks[0].Subnets})
		s.examine()
		for i := range count {
			old := &fleet.Node{ID: fmt.Sprint("old", i), Hostname: s.worker.Hostname, State: fleet.NodeDown}
			s.Plan.Verdicts = append(s.Plan.Verdicts, policy.Verdict{Node: old, Finding: &fleet.Finding{Match: fleet.ByName, Machine: *s.machineOf(s.worker)}, Class: policy.Superseded, Action: policy.Remove, Due: now})
			s.run(1)
			s.Workload.Tasks[i].NodeID = old.ID
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if !Examine(&s.Snapshot).HasErrors() {
					b.Fatal("it found nothing")
				}
			}
		})
	}
}
