//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// bare boots a machine and starts nothing on it, for a test that makes the swarm and writes the record itself.
func (r *agentRig) bare(group *sim.Group) *agentVM {
	machine := r.order(group, 1)[0]
	return &agentVM{vm: &vm{r.AddHost(machine.Hostname, machine.Addr), machine}, metadata: standin.Metadata(r.tb, r.world, machine), stateDir: r.tb.TempDir()}
}

// publish writes the record of this manager's swarm, with it as the only manager.
func (r *agentRig) publish(manager *agentVM) *join.Record {
	record := &join.Record{
		Swarm:    manager.Docker("info", "--format", "{{.Swarm.Cluster.ID}}"),
		Owner:    "default",
		Token:    manager.Docker("swarm", "join-token", "-q", "worker"),
		Managers: []string{manager.Addr.String() + ":2377"},
	}
	r.secret.Set(record.Encode())
	return record
}

func (r *agentRig) awaitLog(v *agentVM, words string) {
	r.tb.Helper()
	r.Eventually("the agent on "+v.Name+" says: "+words, func() bool { return strings.Contains(v.agent.log(), words) })
}

func (r *agentRig) agentWait(v *agentVM, timeout string) *exec.Cmd {
	command := r.command(v.vm, binary(r.tb), "agent", "wait", "--timeout", timeout)
	command.Env = slices.Concat(command.Env, v.metadata.Env)
	return command
}

// The examples hold each new machine back until `agent wait` ends, so the swarm must form before any is in service.
func TestASwarmFormsWhileItsMachinesAreHeldAtLaunch(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]sim.Kind{"AWS": sim.AutoScaling, "Azure": sim.Uniform} {
		t.Run(name, func(t *testing.T) {
			r := newAgentRig(t, kind, "NODEKEEPER_MANAGERS_COUNT=1")
			founder, worker := r.bare(r.managers), r.bare(r.workers)
			r.world.Do(func() {
				for _, v := range []*agentVM{founder, worker} {
					v.machine.Group.Desired = 1
					v.machine.Creating = true
					if kind == sim.AutoScaling {
						v.machine.Lifecycle = "Pending:Wait"
					}
				}
			})
			r.startUnits(worker)
			early := r.agentWait(worker, "1s")
			if said, _ := early.CombinedOutput(); early.ProcessState.ExitCode() != 1 || !strings.Contains(string(said), "inactive") {
				t.Errorf("with no swarm, it exits %d: %s", early.ProcessState.ExitCode(), said)
			}
			r.startUnits(founder)
			for _, v := range []*agentVM{founder, worker} {
				if said, err := r.agentWait(v, "2m").CombinedOutput(); err != nil || v.info("{{.Swarm.LocalNodeState}}") != "active" {
					t.Fatalf("on %s: %v: %s", v.Name, err, said)
				}
			}
			if subnet := founder.Docker("network", "inspect", "--format", "{{(index .IPAM.Config 0).Subnet}}", "ingress"); subnet != "172.24.0.0/24" {
				t.Errorf("the machines are in 10.0.0.0/8, and ingress is %s", subnet)
			}
		})
	}
}

func TestTheAgentSparesAManagerWhoseRecoveryFailed(t *testing.T) {
	t.Parallel()
	r := newAgentRig(t, sim.AutoScaling)
	manager := r.bare(r.managers)
	manager.InitSwarm()
	manager.Docker("swarm", "update", "--autolock")
	key := manager.Docker("swarm", "unlock-key", "-q")
	record := r.publish(manager)
	manager.agent = r.spawn(manager, "agent")
	r.awaitLog(manager, "this node is in the swarm")

	if said, err := manager.Try("swarm", "init", "--force-new-cluster", "--advertise-addr", manager.Addr.String()); err == nil {
		t.Fatalf("a forced new cluster worked under autolock, which doctor says that it cannot: %s", said)
	}
	r.awaitLog(manager, "only copy of the swarm")
	manager.agent.kill()
	manager.agent = r.spawn(manager, "agent")
	r.awaitLog(manager, "only copy of the swarm")
	if state := manager.info("{{.Swarm.LocalNodeState}}"); state != "inactive" {
		t.Fatalf("the engine is %s", state)
	}

	manager.PowerOff()
	manager.Boot()
	unlock := r.command(manager.vm, "docker", "swarm", "unlock")
	unlock.Stdin = strings.NewReader(key + "\n")
	if said, err := unlock.CombinedOutput(); err != nil {
		t.Fatalf("unlock: %v: %s", err, said)
	}
	r.Eventually("the swarm is back", func() bool { return manager.info("{{.Swarm.Cluster.ID}}") == record.Swarm })
}

func TestAWorkerThatWasOffWhileEveryManagerWasReplacedRejoins(t *testing.T) {
	t.Parallel()
	r := newAgentRig(t, sim.AutoScaling)
	old, successor, worker := r.bare(r.managers), r.bare(r.managers), r.bare(r.workers)
	old.InitSwarm()
	r.publish(old)
	r.startUnits(worker)
	r.awaitLog(worker, "this node is in the swarm")
	oldNode := worker.info("{{.Swarm.NodeID}}")
	worker.powerOff()

	successor.Join(old.Host, fleet.Manager)
	old.Docker("node", "demote", old.NodeID)
	r.Eventually("the old manager has left raft", func() bool { return successor.Inspect(old.NodeID, "{{json .ManagerStatus}}") == "null" })
	r.destroy(old.vm)
	r.publish(successor)

	worker.Boot()
	r.startUnits(worker)
	r.await(2*time.Minute, "the worker has a new node", func() bool {
		node := worker.info("{{.Swarm.NodeID}}")
		return node != "" && node != oldNode && successor.Inspect(node, "{{.Status.State}}") == "ready"
	})
}

func TestTheAgentWarnsOfASwarmRestoredAtAnotherAddress(t *testing.T) {
	t.Parallel()
	r := newAgentRig(t, sim.AutoScaling)
	old, restored := r.bare(r.managers), r.bare(r.managers)
	old.InitSwarm()
	r.publish(old)
	old.PowerOff()
	for _, part := range []string{"certificates", "raft"} {
		if err := os.Rename(filepath.Join(old.SwarmFolder(), part), filepath.Join(restored.SwarmFolder(), part)); err != nil {
			t.Fatal(err)
		}
	}
	restored.Docker("swarm", "init", "--force-new-cluster", "--advertise-addr", restored.Addr.String())
	restored.agent = r.spawn(restored, "agent")
	r.awaitLog(restored, "know it as "+old.Addr.String())
}
