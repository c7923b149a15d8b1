package scale

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

// fullSwarm has a thousand nodes with little room, and so many pending tasks, ten to a service, in 32 sizes.
func fullSwarm(pending int) State {
	group := &fleet.Group{ID: "workers", Name: "workers", Desired: 1000}
	state := State{Groups: []*fleet.Group{group}, Workload: &fleet.Workload{}, Sizings: map[string]fleet.Sizing{group.ID: {Maximum: fleet.SizeUnstated}}}
	work, filler := state.Workload, fleet.Resources{"cpu": 63, "memory": 63}
	work.Services = []fleet.Service{{ID: "filler", Needs: fleet.Needs{Reserved: filler}}}
	for i := range group.Desired {
		id := fmt.Sprint("n", i)
		node := &fleet.Node{ID: id, State: fleet.NodeReady, Resources: fleet.Resources{"cpu": 64, "memory": 64}}
		node.Spec = fleet.Spec{Role: fleet.Worker, Availability: fleet.Active, Labels: map[string]string{fleet.LabelOwner: "default"}}
		group.Instances = append(group.Instances, fleet.Instance{ID: id, State: fleet.Running, Provisioned: true})
		state.Verdicts = append(state.Verdicts, policy.Verdict{Node: node, Group: group, Class: policy.Healthy, Finding: &fleet.Finding{Match: fleet.ByAdoption, Machine: group.Instances[i]}})
		work.Tasks = append(work.Tasks, fleet.Task{ServiceID: "filler", NodeID: id, State: fleet.TaskRunning, Desired: fleet.TaskRunning, Reserved: filler})
	}
	for i := range pending / 10 {
		id, reserved := fmt.Sprint("s", i), fleet.Resources{"cpu": int64(2 + i%4*3), "memory": int64(2 + i/4%8*3)}
		work.Services = append(work.Services, fleet.Service{ID: id, Name: id, Constraints: []string{"node.role==worker"}, Needs: fleet.Needs{Reserved: reserved}})
		for range 10 {
			work.Tasks = append(work.Tasks, fleet.Task{ServiceID: id, State: fleet.TaskPending, Desired: fleet.TaskRunning})
		}
	}
	return state
}

func BenchmarkPendingTasks(b *testing.B) {
	settings := policy.Defaults()
	settings.Scale.Groups = []policy.GroupLimits{{Name: "workers", Greatest: 100_000}}
	for _, pending := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(pending), func(b *testing.B) {
			state := fullSwarm(pending)
			for b.Loop() {
				if plan := Decide(state, settings, time.Now()); plan.Groups[0].Resize <= 1000 {
					b.Fatal("the group does not grow")
				}
			}
		})
	}
}
