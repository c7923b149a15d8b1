//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/docker/docker/api/types/mount"
	types "github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/client"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/capacity"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// silentRegistry never answers. So a task that has its node stays there, with its reservation, and costs no container.
const silentRegistry = "127.0.0.1:5000"

type fitTrial struct {
	t       *testing.T
	random  *rand.Rand
	docker  *client.Client
	reader  *swarm.Client
	nodes   []*fleet.Node
	created int
	image   string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWhatFitsIsPlacedBySwarm(t *testing.T) {
	t.Parallel()
	tryRandomSets(t, 1, silentRegistry+"/never:1")
}

// tryRandomSets also waits for the tasks that were said to fit to run, if the image is the lab's.
func tryRandomSets(t *testing.T, seed uint64, image string) {
	t.Helper()
	const sets = 200
	r := newRig(t, sim.AutoScaling)
	hosts := []*vm{r.first, r.join(fleet.Worker, "--node-generic-resource", "gpu=3"), r.join(fleet.Worker, "--label", "disk=ssd", "--node-generic-resource", "gpu=a")}
	for _, host := range hosts {
		host.LoadImage()
		host.Within(func() error {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", silentRegistry)
			if err == nil {
				t.Cleanup(func() { listener.Close() })
			}
			return err
		})
	}
	r.first.Docker("node", "update", "--label-add", "tier=web", hosts[1].NodeID)
	f := &fitTrial{t: t, random: rand.New(rand.NewPCG(seed, 2)), image: image}
	f.docker = must(client.NewClientWithOpts(client.WithHost(r.first.DockerHost()), client.WithAPIVersionNegotiation()))
	f.reader = must(swarm.New(r.first.DockerHost()))
	for _, node := range must(f.reader.Nodes(t.Context())) {
		f.nodes = append(f.nodes, &node)
	}
	var fitted, cautious int
	for set := range sets {
		said, placed := f.try()
		switch {
		case said && !placed:
			t.Fatalf("set %d was said to fit, and Swarm left a task pending", set)
		case said:
			fitted++
		case placed:
			cautious++
		}
	}
	t.Logf("of %d sets, %d were said to fit; Swarm placed %d more all the same, and left a task of %d pending", sets, fitted, cautious, sets-fitted-cautious)
	if fitted < sets/5 || fitted+cautious > sets*4/5 {
		t.Error("the sets are too easy or too hard to show anything")
	}
}

// try loads the nodes, asks whether some more services would fit, and then has Swarm place them.
func (f *fitTrial) try() (said, placed bool) {
	defer f.clear()
	loaded := 0
	for range f.random.IntN(3) {
		replicas := 1 + f.random.IntN(3)
		f.create(replicas)
		loaded += replicas
	}
	more := map[string]int{}
	var order []string
	for range 1 + f.random.IntN(3) {
		id := f.create(0)
		more[id], order = 1+f.random.IntN(2), append(order, id)
	}
	workload := &fleet.Workload{Tasks: f.settled(loaded), Services: must(f.reader.Services(f.t.Context()))}
	leaving := &fleet.Node{ID: "leaving"}
	for id, replicas := range more {
		for range replicas {
			workload.Tasks = append(workload.Tasks, fleet.Task{NodeID: leaving.ID, ServiceID: id, State: fleet.TaskRunning, Desired: fleet.TaskRunning})
		}
	}
	said = len(capacity.New(f.nodes, nil, workload).Misfits([]*fleet.Node{leaving})) == 0
	for _, id := range order {
		f.await("a service is scaled", func() bool {
			service, _, err := f.docker.ServiceInspectWithRaw(f.t.Context(), id, types.ServiceInspectOptions{})
			return err == nil && f.reader.SetReplicas(f.t.Context(), id, service.Version.Index, more[id], nil) == nil
		})
		loaded += more[id]
	}
	placed = !slices.ContainsFunc(f.settled(loaded), func(task fleet.Task) bool { return more[task.ServiceID] > 0 && task.AwaitsNode() })
	if said && placed && f.image == lab.Image {
		f.awaitRunning(more)
	}
	return said, placed
}

func (f *fitTrial) awaitRunning(replicas map[string]int) {
	f.await("every task that was said to fit runs", func() bool {
		running := map[string]int{}
		for _, task := range must(f.reader.Tasks(f.t.Context(), fleet.TaskFilter{})) {
			if replicas[task.ServiceID] > 0 && task.State == fleet.TaskRunning {
				running[task.ServiceID]++
			}
		}
		return maps.Equal(running, replicas)
	})
}

// create adds a service with any of the limits that Swarm knows.
func (f *fitTrial) create(replicas int) (id string) {
	oneIn := func(n int) bool { return f.random.IntN(n) == 0 }
	share := func(kind string) int64 { return f.nodes[0].Resources[kind] / 100 * (5 + f.random.Int64N(55)) }
	f.created++
	reserved, placement := &types.Resources{}, &types.Placement{}
	spec := types.ServiceSpec{
		Annotations:  types.Annotations{Name: fmt.Sprint("s", f.created)},
		Mode:         types.ServiceMode{Replicated: &types.ReplicatedService{Replicas: new(uint64(replicas))}},
		EndpointSpec: &types.EndpointSpec{Mode: types.ResolutionModeDNSRR},
		TaskTemplate: types.TaskSpec{
			ContainerSpec: &types.ContainerSpec{Image: f.image, Command: []string{"/busybox", "sleep", "3600"}, StopSignal: "SIGKILL"},
			Placement:     placement, Resources: &types.ResourceRequirements{Reservations: reserved},
		},
	}
	if !oneIn(5) {
		reserved.MemoryBytes = share("memory")
	}
	if oneIn(2) {
		reserved.NanoCPUs = share("cpu")
	}
	if oneIn(8) {
		reserved.GenericResources = []types.GenericResource{{DiscreteResourceSpec: &types.DiscreteGenericResource{Kind: "gpu", Value: 1 + f.random.Int64N(2)}}}
	}
	if oneIn(4) {
		constraints := []string{"node.role==worker", "node.labels.tier!=web", "node.labels.tier==WEB", "engine.labels.disk==ssd", "node.platform.os==linux"}
		placement.Constraints = []string{constraints[f.random.IntN(len(constraints))]}
	}
	if oneIn(5) {
		placement.MaxReplicas = 1
	}
	if oneIn(8) {
		placement.Platforms = []types.Platform{{OS: "linux", Architecture: []string{"amd64", "arm64", ""}[f.random.IntN(3)]}}
	}
	if oneIn(5) {
		spec.EndpointSpec.Ports = []types.PortConfig{{PublishMode: types.PortConfigPublishModeHost, TargetPort: 80, PublishedPort: 8080 + f.random.Uint32N(2)}}
	}
	if oneIn(12) {
		driver := &mount.Driver{Name: []string{"local", "absent"}[f.random.IntN(2)]}
		spec.TaskTemplate.ContainerSpec.Mounts = []mount.Mount{{Type: mount.TypeVolume, Target: "/data", VolumeOptions: &mount.VolumeOptions{DriverConfig: driver}}}
	}
	return must(f.docker.ServiceCreate(f.t.Context(), spec, types.ServiceCreateOptions{})).ID
}

// settled gives the tasks once the scheduler has had its say on so many.
func (f *fitTrial) settled(count int) (tasks []fleet.Task) {
	f.await("the scheduler has seen every task", func() bool {
		tasks = must(f.reader.Tasks(f.t.Context(), fleet.TaskFilter{}))
		seen := slices.DeleteFunc(slices.Clone(tasks), func(task fleet.Task) bool { return !task.Live() || task.NodeID+task.Err == "" })
		return len(seen) == count
	})
	return tasks
}

func (f *fitTrial) clear() {
	for _, service := range must(f.reader.Services(f.t.Context())) {
		if err := f.docker.ServiceRemove(f.t.Context(), service.ID); err != nil {
			f.t.Fatal(err)
		}
	}
	f.await("every task has ended", func() bool {
		return !slices.ContainsFunc(must(f.reader.Tasks(f.t.Context(), fleet.TaskFilter{})), func(task fleet.Task) bool { return !task.State.Finished() })
	})
}

// await polls faster than the lab does, since it is called a thousand times.
func (f *fitTrial) await(what string, holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(40 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("not within a minute: %s", what)
		}
	}
}
