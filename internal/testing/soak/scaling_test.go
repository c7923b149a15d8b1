package soak

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

var (
	scalingHistories = flag.Uint64("scaling.histories", 20, "how many histories TestScaling plays")
	scalingSeed      = flag.Uint64("scaling.seed", 1, "the seed of the first of them")
)

// scalingTick is how often the clouds of a scaling history launch, boot and delete machines.
const scalingTick = 20 * time.Second

// scalingWorld is two scaled groups under a load that changes, with quotas, slow and broken boots, crashes, and another writer of their sizes.
type scalingWorld struct {
	*sim.World
	t         *testing.T
	random    *rand.Rand
	settings  policy.Settings
	services  []string
	nodes     []*sim.Node
	bootsAt   map[*sim.Machine]time.Time
	dataSince map[*fleet.Task]time.Time // when each task with a volume was first seen to run
	stop      func()
	troubled  bool // a quota or a broken boot may leave tasks pending

	// These are guarded by the world's lock.
	hasData     map[string]bool // by node id; Swarm forgets a task that is scaled away, and its volume stays
	loadChanged time.Time
	lastWrite   time.Time
	calm        bool // nothing but nodekeeper changes the world any more
	shrunk      bool // since then
}

func TestScaling(t *testing.T) {
	var grown, deleted int
	for seed := *scalingSeed; seed < *scalingSeed+*scalingHistories; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newScalingWorld(t, seed)
				w.play()
				grown += len(w.Groups[0].Resizes) + len(w.Groups[1].Resizes)
				deleted += len(slices.DeleteFunc(w.nodes, func(node *sim.Node) bool { return !node.Machine.Gone }))
			})
		})
	}
	if t.Logf("groups grew %d times, and lost %d machines", grown, deleted); *scalingHistories > 5 && min(grown, deleted) == 0 {
		t.Error("the histories show nothing")
	}
}

func newScalingWorld(t *testing.T, seed uint64) *scalingWorld {
	t.Helper()
	w := &scalingWorld{World: sim.New(), t: t, random: rand.New(rand.NewPCG(seed, 0)), settings: policy.Defaults(), bootsAt: map[*sim.Machine]time.Time{}}
	w.dataSince, w.hasData = map[*fleet.Task]time.Time{}, map[string]bool{}
	w.settings.Scale = policy.Scaling{OutAfter: 30 * time.Second, InAfter: 3 * time.Minute, Boot: 5 * time.Minute}
	for i, kind := range []sim.Kind{sim.Uniform, sim.AutoScaling} {
		group, least := w.AddGroup(kind, fmt.Sprint("group", i)), w.random.IntN(3)
		w.settings.Scale.Groups = append(w.settings.Scale.Groups, policy.GroupLimits{Name: group.Name, Least: least, Greatest: 4 + w.random.IntN(6)})
		w.nodes = append(w.nodes, w.Populate(group, least+1)...)
		if w.random.IntN(4) == 0 {
			group.Quota, w.troubled = least+2, true
		}
	}
	for i := range 3 {
		service := fleet.Service{Name: fmt.Sprint("s", i), Constraints: []string{"node.role==worker"}, WritesLocally: w.random.IntN(10) == 0}
		service.Needs.Reserved = fleet.Resources{"memory": (1 + w.random.Int64N(12)) << 29}
		w.services = append(w.services, w.Deploy(service))
	}
	w.OnWrite = w.checkWrite
	return w
}

func (w *scalingWorld) play() {
	w.start()
	defer func() { w.stop() }()
	for range 10 {
		w.disturb()
		w.run(time.Duration(1+w.random.IntN(18)) * scalingTick)
	}
	w.run(7 * time.Minute) // for the machines that were on their way
	w.Do(func() { w.calm = true })
	for quiet := false; !quiet; {
		w.run(8 * time.Minute)
		w.Do(func() {
			quiet = time.Since(w.lastWrite) > 8*time.Minute
			if time.Since(w.loadChanged) > 4*time.Hour {
				w.t.Error("it has not come to rest in four hours")
				quiet = true
			}
		})
	}
	w.checkRest()
}

// start runs the service, some of whose cloud writes lose their answer.
func (w *scalingWorld) start() {
	link, faults := w.Connect(w.Control), rand.New(rand.NewPCG(w.random.Uint64(), 0))
	var mu sync.Mutex
	link.Intercept = func(call sim.Call, proceed func() error) error {
		if call.Write && !gate.Passed(call.Context) {
			w.t.Errorf("%s did not pass the gate", call.Name)
		}
		err := proceed()
		mu.Lock()
		defer mu.Unlock()
		if call.Write && call.Cloud && faults.IntN(10) == 0 {
			return errors.New("the answer was lost")
		}
		return err
	}
	r := reconcile.New(reconcile.Config{Swarm: link, Settings: w.settings, Identity: "keeper", Providers: []cloud.Provider{
		azure.New(link.Azure(), azure.Scope{ResourceGroupID: sim.ResourceGroupID()}),
		aws.New(link.AWS(), aws.Scope{Region: sim.Region, Names: []string{w.Groups[1].Name}}),
	}})
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx, reconcile.Service{Lease: 5 * time.Minute}) })
	w.stop = func() { cancel(); running.Wait() }
}

func (w *scalingWorld) disturb() {
	group := w.Groups[w.random.IntN(2)]
	w.Do(func() { w.loadChanged = time.Now() })
	switch w.random.IntN(9) {
	case 0:
		w.stop()
		w.start()
	case 1:
		w.Do(func() { group.Owed++ })
	case 2:
		pause := fleet.Pause{By: "an operator", Since: time.Now(), Until: time.Now().Add(4 * time.Minute)}
		if err := store.WritePause(w.t.Context(), w.Connect(w.Control), pause); err != nil {
			w.t.Error(err)
		}
	default:
		w.Scale(w.services[w.random.IntN(len(w.services))], w.random.IntN(9))
	}
}

// run lets time pass, in which the clouds do as they were asked.
func (w *scalingWorld) run(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		time.Sleep(scalingTick)
		synctest.Wait()
		w.Do(w.noteData)
		for _, group := range w.Groups {
			for _, machine := range w.Fill(group) {
				if w.random.IntN(25) == 0 {
					w.Do(func() { w.troubled = true }) // it never joins
				} else {
					w.bootsAt[machine] = time.Now().Add(time.Duration(w.random.IntN(240)) * time.Second)
				}
			}
		}
		for _, machine := range slices.Clone(w.Machines) {
			if at, boots := w.bootsAt[machine]; boots && time.Now().After(at) {
				delete(w.bootsAt, machine)
				node := w.Join(machine)
				w.Do(func() { w.nodes = append(w.nodes, node) })
			}
		}
		for _, node := range w.nodes {
			going := false
			w.Do(func() { going = node.Machine.Deleting && !node.Machine.Gone })
			if going {
				w.Kill(node)
			}
		}
	}
}

// noteData counts a task once it has run for long enough to be read. Tasks have no events.
func (w *scalingWorld) noteData() {
	for _, task := range w.Tasks {
		if !task.WritesLocally || task.State != fleet.TaskRunning {
			continue
		}
		w.dataSince[task] = cmp.Or(w.dataSince[task], time.Now())
		if time.Since(w.dataSince[task]) > w.settings.Scale.OutAfter {
			w.hasData[task.NodeID] = true
		}
	}
}

func (w *scalingWorld) limitsOf(group *sim.Group) policy.GroupLimits {
	return w.settings.Scale.Groups[slices.Index(w.Groups, group)]
}

func (w *scalingWorld) sizeOf(group *sim.Group) int {
	return len(slices.DeleteFunc(slices.Clone(w.Machines), func(m *sim.Machine) bool { return m.Group != group || m.Doomed() }))
}

// checkWrite runs under the world's lock.
func (w *scalingWorld) checkWrite(write sim.Write) {
	w.lastWrite = time.Now()
	switch write.Call {
	case "Resize":
		if w.shrunk {
			w.t.Error("a group grew after one had shrunk, under the same load")
		}
	case "Delete":
		w.checkDelete(write.Machine)
		w.shrunk = w.calm && !w.troubled
	}
}

func (w *scalingWorld) checkDelete(machine *sim.Machine) {
	if w.sizeOf(machine.Group) <= w.limitsOf(machine.Group).Least {
		w.t.Errorf("%s goes, and its group is at its least size", machine.Name)
	}
	at := slices.IndexFunc(w.nodes, func(node *sim.Node) bool { return node.Machine == machine })
	if at < 0 {
		w.t.Errorf("%s never joined, and was not left for a person", machine.Name)
		return
	}
	if w.hasData[w.nodes[at].ID] {
		w.t.Errorf("%s goes with the volume of an earlier task", machine.Name)
	}
	for _, task := range w.Tasks {
		if task.NodeID == w.nodes[at].ID && (task.WritesLocally || !task.State.Finished()) {
			w.t.Errorf("%s goes with a task or its data", machine.Name)
		}
		if task.AwaitsNode() {
			w.t.Errorf("%s goes while a task is pending", machine.Name)
		}
	}
}

func (w *scalingWorld) checkRest() {
	w.Do(func() {
		full := true
		for _, group := range w.Groups {
			greatest := w.limitsOf(group).Greatest
			full = full && w.sizeOf(group) >= greatest
			if largest := slices.Max(append(group.Resizes, 0)); largest > greatest {
				w.t.Errorf("%s was set to %d, and may have %d", group.Name, largest, greatest)
			}
		}
		if slices.ContainsFunc(w.Tasks, (*fleet.Task).AwaitsNode) && !cmp.Or(full, w.troubled) {
			w.t.Error("a task is left pending beside a group that could grow")
		}
		for _, node := range w.nodes {
			// If a group's other machines never joined, it looks like another account's, and the second veto keeps its dead node.
			if vetoed := node.Machine.Gone && w.hasOnlyStrangers(node.Machine.Group); !node.Removed && !vetoed && node.Availability != fleet.Active {
				w.t.Errorf("%s is left out of use, with the operation %s", node.Hostname, node.Labels[fleet.LabelOp])
			}
		}
	})
}

func (w *scalingWorld) hasOnlyStrangers(group *sim.Group) bool {
	joined := slices.ContainsFunc(w.nodes, func(node *sim.Node) bool { return node.Machine.Group == group && !node.Machine.Gone })
	return w.sizeOf(group) > 0 && !joined
}
