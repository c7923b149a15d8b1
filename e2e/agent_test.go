//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// agentRig is a cloud with a group of managers and a group of workers, whose machines boot with nothing but nodekeeper.
type agentRig struct {
	*rig
	managers, workers *sim.Group
	secret            *standin.Secret
	live              []*agentVM
	// onHostNetwork runs each machine's programs on its own network, where they reach the other hosts.
	onHostNetwork bool
}

type agentVM struct {
	*vm
	metadata      *standin.Server
	stateDir      string
	agent, keeper *service
}

func newAgentRig(tb testing.TB, kind sim.Kind, env ...string) *agentRig {
	tb.Helper()
	r := &agentRig{rig: newSimulatedRig(tb, kind)}
	r.Lab, r.workers, r.managers = lab.New(tb), r.group, r.world.AddGroup(kind, "managers")
	if kind == sim.AutoScaling {
		r.secret = standin.SecretsManager(tb)
		r.managers.Hooks, r.workers.Hooks = []string{"nodekeeper"}, []string{"nodekeeper"}
		r.env = append(r.env, "NODEKEEPER_AWS_GROUPS=managers,agents", "NODEKEEPER_AWS_LIFECYCLE_HOOK=nodekeeper")
	} else {
		r.secret = standin.KeyVault(tb)
		r.managers.Notice, r.workers.Notice = true, true
	}
	r.env = slices.Concat(r.env, r.secret.Env, []string{"NODEKEEPER_MANAGERS_GROUPS=managers", "NODEKEEPER_MANAGERS_SETTLE=2s", "NODEKEEPER_DRAIN_POLL=1s"}, env)
	return r
}

// order has the cloud create machines. None has booted yet.
func (r *agentRig) order(group *sim.Group, count int) (machines []*sim.Machine) {
	for range count {
		machines = append(machines, r.world.Launch(group, r.launched))
		r.launched++
	}
	return machines
}

func (r *agentRig) boot(machines ...*sim.Machine) (booted []*agentVM) {
	for _, machine := range machines {
		v := &agentVM{vm: &vm{r.AddHost(machine.Hostname, machine.Addr), machine}, metadata: standin.Metadata(r.tb, r.world, machine), stateDir: r.tb.TempDir()}
		v.LoadImage()
		if r.onHostNetwork {
			v.ForwardLoopback(slices.Concat(r.env, v.metadata.Env))
		}
		r.startUnits(v)
		booted, r.live = append(booted, v), append(r.live, v)
	}
	return booted
}

// startUnits starts what the templates enable: the agent everywhere, and the service on each machine that may become a manager.
func (r *agentRig) startUnits(v *agentVM) {
	v.agent = r.spawn(v, "agent")
	if v.machine.Group == r.managers {
		v.keeper = r.spawn(v, "run")
	}
}

func (r *agentRig) spawn(v *agentVM, command string) *service {
	r.tb.Helper()
	s := &service{process: r.command(v.vm, binary(r.tb), command), logFile: filepath.Join(r.tb.TempDir(), "log")}
	if r.onHostNetwork {
		env := s.process.Env
		s.process = v.Command(r.tb.Context(), binary(r.tb), command)
		s.process.Env = env
	}
	log, err := os.Create(s.logFile)
	if err != nil {
		r.tb.Fatal(err)
	}
	defer log.Close()
	s.process.Env = slices.Concat(s.process.Env, v.metadata.Env,
		[]string{"STATE_DIRECTORY=" + v.stateDir, "NODEKEEPER_SERVICE_LISTEN=127.0.0.1:0", "NODEKEEPER_SERVICE_LEASE=6s"})
	s.process.Stderr, s.process.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := s.process.Start(); err != nil {
		r.tb.Fatal(err)
	}
	r.tb.Cleanup(func() {
		if s.kill(); strings.Contains(s.log(), "SWMTKN") {
			r.tb.Errorf("the log of `%s` on %s shows a token", command, v.Name)
		}
		if _, isTest := r.tb.(*testing.T); isTest || r.tb.Failed() {
			r.tb.Logf("the log of `%s` on %s:\n%s", command, v.Name, s.log())
		}
	})
	return s
}

func (v *agentVM) powerOff() {
	v.agent.kill()
	if v.keeper != nil {
		v.keeper.kill()
	}
	v.PowerOff()
}

func (v *agentVM) info(format string) string {
	value, _ := v.Try("info", "--format", format) // an error matches nothing that a test waits for
	return value
}

func (v *agentVM) containers() []string { return strings.Fields(v.Docker("ps", "-q")) }

// await is for what takes longer than the lab's own patience.
func (r *agentRig) await(limit time.Duration, what string, holds func() bool) {
	r.tb.Helper()
	began := time.Now()
	for ; !holds(); time.Sleep(500 * time.Millisecond) {
		if time.Since(began) > limit {
			r.tb.Fatalf("waited %s in vain until %s", limit, what)
		}
	}
	r.tb.Logf("%s after %s", what, time.Since(began).Round(time.Second))
}

// awaitWhole waits until the nodes are exactly the live machines, all Ready and active, with that many Reachable managers. It gives one of those.
func (r *agentRig) awaitWhole(managers int) (through *agentVM) {
	r.tb.Helper()
	var want []string
	for _, v := range r.live {
		want = append(want, fmt.Sprintf("%s Ready Active %t", v.Name, v.machine.Group == r.managers))
	}
	slices.Sort(want)
	r.await(3*time.Minute, "the swarm is whole", func() bool {
		for _, through = range r.live {
			const row = `{{.Hostname}} {{.Status}} {{.Availability}} {{or (eq .ManagerStatus "Leader") (eq .ManagerStatus "Reachable")}}`
			if listed, err := through.Try("node", "ls", "--format", row); err == nil {
				return slices.Equal(want, slices.Sorted(strings.SplitSeq(listed, "\n"))) && strings.Count(listed, "true") == managers
			}
		}
		return false
	})
	return through
}

// The waits are the agent's own: it reads the record every 30 s, and nothing here hurries it.
func TestAnAgentLeavesOnlyWhenItsNodeWasRemoved(t *testing.T) {
	t.Parallel()
	r := newAgentRig(t, sim.AutoScaling, "NODEKEEPER_MANAGERS_COUNT=1", "NODEKEEPER_POLICY_FAILED_GRACE=1s")
	manager := r.boot(r.order(r.managers, 1)...)[0]
	workers := r.boot(r.order(r.workers, 3)...)
	cutOff, retired, bystander := workers[0], workers[1], workers[2]
	r.awaitWhole(1)
	for _, v := range workers {
		v.NodeID = v.info("{{.Swarm.NodeID}}")
		r.awaitAdoption(manager.vm, v.vm)
	}
	manager.CreateService("everywhere", "--mode", "global", "--constraint", "node.role==worker")
	r.Eventually("a task runs on each worker", func() bool { return len(manager.RunningOn("everywhere")) == 3 })
	oldTask, untouched := cutOff.containers()[0], bystander.containers()

	r.run(manager.vm, 0, "retire", retired.Name, "--yes")
	cutOff.Unplug()
	cutOff.agent.kill() // it runs beside the test, and would still reach the secret
	r.await(2*time.Minute, "the record lists both nodes", func() bool {
		return strings.Contains(r.secret.Value(), cutOff.NodeID) && strings.Contains(r.secret.Value(), retired.NodeID)
	})
	cutOff.Plug()
	if !slices.Contains(cutOff.containers(), oldTask) {
		t.Fatal("the old task stopped before its agent could know of the removal")
	}
	r.startUnits(cutOff)
	if status := r.run(manager.vm, 0, "status"); !strings.Contains(status, "Join record in swarm-join: current") {
		t.Error("status does not call the record current")
	}

	manager.powerOff()
	bystander.agent.kill()
	r.startUnits(bystander) // so that it reads the record while no manager answers
	time.Sleep(2 * time.Minute)
	if got := bystander.containers(); !slices.Equal(got, untouched) {
		t.Errorf("after two minutes with no manager, the containers are %v, not %v", got, untouched)
	}
	manager.Boot()
	r.startUnits(manager)

	r.await(6*time.Minute, "the retired machine has left", func() bool { return retired.info("{{.Swarm.LocalNodeState}}") == "inactive" })
	r.await(6*time.Minute, "the removed worker has a new node", func() bool {
		id := cutOff.info("{{.Swarm.NodeID}}")
		return id != "" && id != cutOff.NodeID && manager.Inspect(id, "{{.Status.State}}") == "ready"
	})
	if slices.Contains(cutOff.containers(), oldTask) {
		t.Error("the removed worker still runs its old task")
	}
	removedNode := cutOff.NodeID
	cutOff.NodeID = cutOff.info("{{.Swarm.NodeID}}")
	r.awaitAdoption(manager.vm, cutOff.vm)
	manager.Docker("swarm", "join-token", "--rotate", "-q", "worker")
	r.Eventually("the next write drops the machine that has a new node", func() bool { return !strings.Contains(r.secret.Value(), removedNode) })

	retired.agent.kill()
	r.startUnits(retired)
	r.Eventually("the retired machine's agent says why it stays out", func() bool { return strings.Contains(retired.agent.log(), "was retired") })
	if state := retired.info("{{.Swarm.LocalNodeState}}"); state != "inactive" || bystander.info("{{.Swarm.NodeID}}") != bystander.NodeID {
		t.Errorf("the retired machine is %s, or the bystander has left", state)
	}
}
