package capacity

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// scene is a node that leaves, and some that stay.
type scene struct {
	leaving *fleet.Node
	staying []*fleet.Node
	fleet.Workload
}

func memory(amount int64) fleet.Resources { return fleet.Resources{"memory": amount} }

func newScene(sizes ...int64) *scene {
	s := &scene{leaving: &fleet.Node{ID: "leaving"}}
	for i, size := range sizes {
		s.staying = append(s.staying, &fleet.Node{ID: fmt.Sprint("n", i), OS: "linux", Arch: "x86_64", Resources: memory(size)})
	}
	return s
}

// run adds a service with a task on each of the nodes, and gives the last task. A nil node makes a pending one.
func (s *scene) run(service fleet.Service, on ...*fleet.Node) *fleet.Task {
	service.ID = service.Name
	s.Services = append(s.Services, service)
	for i, node := range on {
		task := fleet.Task{ServiceID: service.ID, Slot: i + 1, State: fleet.TaskPending, Desired: fleet.TaskRunning, Reserved: service.Needs.Reserved}
		if node != nil {
			task.NodeID, task.State, task.WritesLocally = node.ID, fleet.TaskRunning, service.WritesLocally
		}
		s.Tasks = append(s.Tasks, task)
	}
	return &s.Tasks[len(s.Tasks)-1]
}

func sized(name string, amount int64) fleet.Service {
	return fleet.Service{Name: name, Needs: fleet.Needs{Reserved: memory(amount)}}
}

func needing(needs fleet.Needs) fleet.Service { return fleet.Service{Name: "web", Needs: needs} }

func (s *scene) swarm() *Swarm { return New(s.staying, nil, &s.Workload) }

func TestWhyATaskMayNotFit(t *testing.T) {
	port := fleet.Needs{HostPorts: []string{"80/tcp"}}
	for name, c := range map[string]struct {
		arrange func(s *scene)
		want    string
	}{
		"a whole node":     {func(s *scene) { s.run(sized("web", 8), s.leaving) }, ""},
		"room, but spread": {func(s *scene) { s.run(sized("web", 9), s.leaving) }, "it lacks memory on 2 nodes"},
		"one too many":     {func(s *scene) { s.run(sized("web", 5), s.leaving, s.leaving, s.leaving) }, "room for only 2 tasks"},
		"small ones first": {func(s *scene) {
			s.run(sized("web", 8), s.leaving)
			s.run(sized("small", 1), s.leaving, s.leaving)
		}, "could take its room first"},
		"small ones within the slack": {func(s *scene) {
			s.run(sized("web", 5), s.leaving)
			s.run(sized("small", 1), slices.Repeat([]*fleet.Node{s.leaving}, 7)...)
		}, ""},
		"pending ones first": {func(s *scene) {
			s.run(sized("web", 8), s.leaving)
			s.run(sized("small", 1), nil, nil)
		}, "could take its room first"},
		"a pending one that fits nowhere": {func(s *scene) {
			s.run(sized("web", 8), s.leaving)
			s.run(sized("giant", 9), nil, nil)
		}, ""},
		"a stopping task": {func(s *scene) {
			s.run(sized("old", 1), s.staying...).Desired = fleet.TaskShutdown
			s.run(sized("web", 8), s.leaving)
		}, "memory on 2 nodes"},
		"a constraint before a shortage": {func(s *scene) {
			s.run(fleet.Service{Name: "web", Constraints: []string{"node.labels.gpu==true"}, Needs: fleet.Needs{Reserved: memory(9)}}, s.leaving)
		}, "node.labels.gpu==true on 2 nodes"},
		"replicas per node": {func(s *scene) { s.run(needing(fleet.Needs{MaxPerNode: 1}), s.leaving, s.staying[0], s.staying[1]) }, "replicas per node"},
		"a host port": {func(s *scene) {
			s.run(fleet.Service{Name: "proxy", Global: true, Needs: port}, s.staying...)
			s.run(needing(port), s.leaving)
		}, "the port 80/tcp"},
		"the kernel's name for amd64": {func(s *scene) { s.run(needing(fleet.Needs{Platforms: []string{"linux/amd64"}}), s.leaving) }, ""},
		"another platform":            {func(s *scene) { s.run(needing(fleet.Needs{Platforms: []string{"linux/arm64"}}), s.leaving) }, "a platform"},
		"no plugin":                   {func(s *scene) { s.run(needing(fleet.Needs{Plugins: []string{"Volume/nfs"}}), s.leaving) }, "the plugin Volume/nfs"},
		"a plugin's latest": {func(s *scene) {
			s.staying[0].Plugins = []string{"Volume/nfs:latest"}
			s.run(needing(fleet.Needs{Plugins: []string{"Volume/nfs"}}), s.leaving)
		}, ""},
		"named resources": {func(s *scene) {
			s.staying[0].Resources = fleet.Resources{"generic gpu=a": 1, "generic gpu=b": 1}
			s.run(needing(fleet.Needs{Reserved: fleet.Resources{"generic gpu": 2}}), s.leaving)
		}, ""},
	} {
		s := newScene(8, 8)
		c.arrange(s)
		if got := s.swarm().Misfits([]*fleet.Node{s.leaving})["web"]; !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestNodesThatAreLeavingAlreadyCount(t *testing.T) {
	s, other := newScene(8), &fleet.Node{ID: "other"}
	s.run(sized("web", 5), s.leaving, other)
	if len(s.swarm().Misfits([]*fleet.Node{s.leaving})) != 0 {
		t.Error("one task does not fit")
	}
	if len(New(s.staying, []*fleet.Node{other, s.leaving}, &s.Workload).Misfits([]*fleet.Node{s.leaving})) != 1 {
		t.Error("two tasks fit")
	}
}

type trialTask struct {
	service     string
	cpu, memory int64
	port        bool
}

type trialNode struct {
	cpu, memory int64
	port        bool
}

// strand tries every order of the tasks and every node for each, and marks the services that can be left with no place.
func strand(tasks []trialTask, nodes []trialNode, stranded map[string]bool) {
	for i, task := range tasks {
		if i > 0 && tasks[i-1] == task {
			continue
		}
		placed := false
		for j, node := range nodes {
			if task.cpu > node.cpu || task.memory > node.memory || task.port && node.port {
				continue
			}
			placed = true
			nodes[j] = trialNode{node.cpu - task.cpu, node.memory - task.memory, node.port || task.port}
			strand(slices.Delete(slices.Clone(tasks), i, i+1), nodes, stranded)
			nodes[j] = node
		}
		stranded[task.service] = stranded[task.service] || !placed
	}
}

func TestWhatFitsDoesSoInEveryOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var safe, cautious int
	for range 3000 {
		s := newScene()
		var nodes []trialNode
		for i := range 1 + random.IntN(3) {
			nodes = append(nodes, trialNode{cpu: random.Int64N(16), memory: random.Int64N(16)})
			s.staying = append(s.staying, &fleet.Node{ID: fmt.Sprint(i), Resources: fleet.Resources{"cpu": nodes[i].cpu, "memory": nodes[i].memory}})
		}
		var tasks []trialTask
		for i := range 1 + random.IntN(3) {
			task, replicas := trialTask{fmt.Sprint("s", i), random.Int64N(6), random.Int64N(6), random.IntN(6) == 0}, 1+random.IntN(2)
			service := fleet.Service{Name: task.service, Needs: fleet.Needs{Reserved: fleet.Resources{"cpu": task.cpu, "memory": task.memory}}}
			if task.port {
				service.Needs.HostPorts = []string{"80/tcp"}
			}
			s.run(service, slices.Repeat([]*fleet.Node{s.leaving}, replicas)...)
			tasks = append(tasks, slices.Repeat([]trialTask{task}, replicas)...)
		}
		stranded, misfits := map[string]bool{}, s.swarm().Misfits([]*fleet.Node{s.leaving})
		strand(tasks, nodes, stranded)
		for service, can := range stranded {
			switch {
			case can && misfits[service] == "":
				t.Fatalf("%s is said to fit, of %+v on %+v", service, tasks, nodes)
			case !can && misfits[service] != "":
				cautious++
			case !can:
				safe++
			}
		}
	}
	t.Logf("of %d services that fit in every order, %d were refused", safe+cautious, cautious)
	if cautious*5 > safe {
		t.Error("that is too cautious to be of use")
	}
}

func TestFates(t *testing.T) {
	limited := func(window time.Duration) fleet.Service {
		return fleet.Service{Name: "web", Restart: fleet.Restart{MaxAttempts: 1, Window: window}}
	}
	updated := limited(0)
	updated.UpdateStarted = now.Add(-time.Minute)
	for name, c := range map[string]struct {
		service fleet.Service
		want    []Outcome
	}{
		"plain":                      {sized("web", 1), []Outcome{Moves}},
		"too big":                    {sized("web", 9), []Outcome{NoRoom}},
		"global, with a mount":       {fleet.Service{Name: "web", Global: true, WritesLocally: true}, []Outcome{Stops}},
		"a job":                      {fleet.Service{Name: "web", Job: true}, []Outcome{Finishes}},
		"never restarted":            {fleet.Service{Name: "web", Restart: fleet.Restart{Never: true}}, []Outcome{NoRestart}},
		"out of attempts":            {limited(0), []Outcome{NoRestart}},
		"failed before its window":   {limited(time.Minute), []Outcome{Moves}},
		"failed before its update":   {updated, []Outcome{Moves}},
		"replicated, with a volume ": {fleet.Service{Name: "web", WritesLocally: true}, []Outcome{Moves, LocalData}},
	} {
		s := newScene(8)
		s.run(c.service, s.leaving)
		hourAgo := now.Add(-time.Hour)
		s.Tasks = append(s.Tasks, fleet.Task{ServiceID: "web", Slot: 1, NodeID: "n0", State: "failed", Desired: fleet.TaskShutdown, Created: hourAgo, Changed: hourAgo})
		var got []Outcome
		for _, fate := range s.swarm().Fates([]*fleet.Node{s.leaving}, now)[s.leaving.ID] {
			got = append(got, fate.Outcome)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestNewNodeHasOnlyWhatGlobalServicesLeave(t *testing.T) {
	s := newScene(8)
	agent := sized("agent", 3)
	agent.Global = true
	s.run(agent, s.staying...)
	s.run(sized("web", 3), nil, nil, nil)
	s.run(sized("giant", 6), nil)
	placed, nodes := s.swarm().Pack(Demand{"web": 3, "giant": 1}, &fleet.Node{Resources: memory(8)}, 10)
	if nodes != 3 || placed["web"] != 3 || placed["giant"] != 0 {
		t.Errorf("%v on %d nodes", placed, nodes)
	}
}

// Each set is made by cutting whole nodes into tasks, so that the perfect packing is known.
func TestPackingIsNearlyPerfect(t *testing.T) {
	const size, perfect = 1000, 20
	random, worst := rand.New(rand.NewPCG(2, 2)), 0
	for range 200 {
		s, demand := newScene(), Demand{}
		for range perfect {
			for left := int64(size); left > 0; {
				amount, name := min(left, 50+random.Int64N(550)), fmt.Sprint(len(demand))
				s.run(sized(name, amount), nil)
				demand[name], left = 1, left-amount
			}
		}
		placed, nodes := s.swarm().Pack(demand, &fleet.Node{Resources: memory(size)}, 100)
		if worst = max(worst, nodes); placed.Total() != demand.Total() || nodes < perfect {
			t.Fatalf("%d of %d tasks on %d nodes", placed.Total(), demand.Total(), nodes)
		}
	}
	if t.Logf("at worst %d nodes where %d would do", worst, perfect); worst*100 > perfect*125 {
		t.Fail()
	}
}
