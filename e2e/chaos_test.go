//go:build e2e && chaos

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
)

var (
	chaosSeed = flag.Uint64("chaos.seed", 1, "chooses the cloud and the faults")
	chaosTime = flag.Duration("chaos.time", 10*time.Minute, "for how long new faults begin")
)

// fault begins on one machine, and gives the function that ends it.
type fault struct {
	name  string
	begin func(r *turnover, v *agentVM) (end func())
	// keepsNode says that the machine keeps its disk, so that to remove its node would be wrong.
	keepsNode bool
}

var faults = []fault{
	{"power cut", func(r *turnover, v *agentVM) func() {
		v.powerOff()
		return func() { v.Boot(); r.startUnits(v) }
	}, true},
	{"partition", func(_ *turnover, v *agentVM) func() {
		v.Unplug()
		return v.Plug
	}, true},
	{"reimage", func(r *turnover, v *agentVM) func() {
		v.powerOff()
		return func() {
			v.Reimage()
			v.LoadImage()
			v.stateDir = r.tb.TempDir()
			r.world.Start(v.machine)
			r.startUnits(v)
		}
	}, false},
	{"termination", func(r *turnover, v *agentVM) func() {
		r.terminate(v)
		return func() { r.bootAndWatch(r.order(v.machine.Group, 1)...) }
	}, false},
	{"notice", func(r *turnover, v *agentVM) func() {
		r.giveNotice(v)
		return func() { r.bootAndWatch(r.order(v.machine.Group, 1)...) }
	}, false},
}

// Each round disturbs at most one manager, since no swarm of three outlives two, and one or two workers beside it.
func TestChaos(t *testing.T) {
	dice := rand.New(rand.NewPCG(*chaosSeed, 0))
	r := &turnover{agentRig: newAgentRig(t, []sim.Kind{sim.Uniform, sim.AutoScaling}[*chaosSeed%2])}
	r.workers.Tags = map[string]string{"nodekeeper.label.tier": "web"}
	r.world.Do(func() { r.managers.Desired = map[bool]int{true: 3}[r.managers.Kind == sim.AutoScaling] })
	r.bootAndWatch(append(r.order(r.managers, 3), r.order(r.workers, 3)...)...)
	first := r.awaitWhole(3)
	cluster := first.info("{{.Swarm.Cluster.ID}}")
	first.CreateService("web", "--replicas", "2", "--replicas-max-per-node", "1", "--constraint", "node.labels.tier==web")
	r.awaitHealthy()

	for round, end := 1, time.Now().Add(*chaosTime); time.Now().Before(end); round++ {
		r.playRound(dice, round)
	}
	last := r.awaitWhole(3)
	if now := last.info("{{.Swarm.Cluster.ID}}"); now != cluster {
		t.Errorf("swarm %s became %s", cluster, now)
	}
	type event struct{ Type, Subject, Group string }
	promotions := 0
	for _, e := range decode[struct{ Events []event }](t, r.run(last.vm, 0, "events", "-o", "json")).Events {
		if e.Type != "promoted" {
			continue
		}
		if promotions++; e.Group != r.managers.Name {
			t.Errorf("%s of %s was promoted", e.Subject, e.Group)
		}
	}
	t.Logf("seed %d: %d machines were used, and %d promoted", *chaosSeed, r.launched, promotions)
}

func (r *turnover) playRound(dice *rand.Rand, round int) {
	nodes := map[*agentVM]string{}
	for _, v := range r.live {
		nodes[v] = v.info("{{.Swarm.NodeID}}")
	}
	var replaced []string
	var endings []func()
	for _, v := range slices.Concat(r.pick(dice, r.managers, min(dice.IntN(4), 1)), r.pick(dice, r.workers, 1+dice.IntN(2))) {
		f := faults[dice.IntN(len(faults))]
		r.tb.Logf("round %d: %s of %s", round, f.name, v.Name)
		if endings = append(endings, f.begin(r, v)); !f.keepsNode {
			replaced = append(replaced, nodes[v])
			delete(nodes, v)
		}
	}
	time.Sleep(time.Duration(dice.IntN(30)) * time.Second)
	for _, end := range endings {
		end()
	}
	r.await(6*time.Minute, fmt.Sprint("round ", round, ": the old nodes are gone"), func() bool {
		for _, v := range slices.Clone(r.live) {
			if r.isLetGo(v) {
				r.terminate(v)
			}
		}
		return slices.ContainsFunc(r.live, func(v *agentVM) bool {
			return v.machine.Group == r.managers && !slices.ContainsFunc(replaced, func(id string) bool { return !v.Lacks(id) })
		})
	})
	r.awaitHealthy()
	for v, id := range nodes { // after a removal, its agent would have joined again under another id
		if now := v.info("{{.Swarm.NodeID}}"); now != id {
			r.tb.Fatalf("round %d: %s kept its disk, and its node %s became %q", round, v.Name, id, now)
		}
	}
}

func (r *turnover) pick(dice *rand.Rand, group *sim.Group, count int) []*agentVM {
	members := slices.DeleteFunc(slices.Clone(r.live), func(v *agentVM) bool { return v.machine.Group != group })
	dice.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return members[:count]
}
