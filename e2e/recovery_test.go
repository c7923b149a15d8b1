//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

const (
	password      = "correct-horse-7f3a9c"
	recoveryAfter = 5 * time.Second
	// recoveryPatience is for a machine that is busy with other tests.
	recoveryPatience = 8 * time.Minute
)

// disaster is a swarm that agents have formed, with backups and recovery.auto. Its one worker has a label that was set by hand,
// and runs a service that needs that label and a secret.
type disaster struct {
	*turnover
	store   string
	cluster string
	worker  *agentVM
	count   int // of managers
}

// backupSettings gives a new folder as the store, and a new key.
func backupSettings(tb testing.TB) (store string, env []string) {
	tb.Helper()
	store, keyFile := tb.TempDir(), filepath.Join(tb.TempDir(), "key")
	key, err := age.GenerateHybridIdentity()
	if err == nil {
		err = os.WriteFile(keyFile, []byte(key.String()), 0o600)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return store, []string{"NODEKEEPER_BACKUP_STORE=" + store, "NODEKEEPER_BACKUP_KEY_FILE=" + keyFile}
}

func newDisaster(tb testing.TB, kind sim.Kind) *disaster {
	tb.Helper()
	store, env := backupSettings(tb)
	env = append(env, "NODEKEEPER_BACKUP_INTERVAL=10s", "NODEKEEPER_RECOVERY_AUTO=true", "NODEKEEPER_RECOVERY_AFTER="+recoveryAfter.String(), "NODEKEEPER_JOIN_POLL=5s")
	r := &disaster{turnover: &turnover{agentRig: newAgentRig(tb, kind, env...)}, store: store, count: 3}
	r.onHostNetwork = true
	r.worker = r.boot(append(r.order(r.managers, 3), r.order(r.workers, 1)...)...)[3]
	through := r.awaitWhole(3)
	r.cluster = through.info("{{.Swarm.Cluster.ID}}")
	r.Eventually("the worker is labelled", func() bool {
		_, err := through.Try("node", "update", "--label-add", "rack=r7", r.worker.Name) // it may meet the adoption
		return err == nil
	})
	secretFile := filepath.Join(tb.TempDir(), "password")
	if err := os.WriteFile(secretFile, []byte(password), 0o600); err != nil {
		tb.Fatal(err)
	}
	through.Docker("secret", "create", "password", secretFile)
	through.CreateService("web", "--secret", "password", "--constraint", "node.labels.rack==r7")
	r.Eventually("the service reads its secret", r.serves)
	r.awaitBackup()
	return r
}

func (r *disaster) serves() bool {
	return slices.ContainsFunc(r.worker.containers(), func(id string) bool {
		read, _ := r.worker.Try("exec", id, "/busybox", "cat", "/run/secrets/password") // an error is no password
		return read == password
	})
}

func (r *disaster) record() *join.Record {
	record, err := join.Parse(r.secret.Value())
	if err != nil {
		r.tb.Fatal(err)
	}
	return record
}

// awaitBackup waits for one that begins after now, and for the record to list every voter.
func (r *disaster) awaitBackup() {
	r.tb.Helper()
	now := time.Now()
	r.await(3*time.Minute, "there is a new backup", func() bool {
		entries, err := backup.List(r.tb.Context(), backup.Folder(r.store), r.cluster)
		entries = backup.Regular(entries)
		return err == nil && len(entries) > 0 && entries[0].Taken.After(now) && len(r.record().Voters) == r.count
	})
}

func (r *disaster) liveManagers() []*agentVM {
	return slices.DeleteFunc(slices.Clone(r.live), func(v *agentVM) bool { return v.machine.Group != r.managers })
}

// lose terminates machines at once, and gives the ids of their nodes.
func (r *disaster) lose(lost ...*agentVM) (nodes []string) {
	for _, v := range lost {
		nodes = append(nodes, v.info("{{.Swarm.NodeID}}"))
	}
	for _, v := range lost {
		v.powerOff()
		v.Unplug()
	}
	for _, v := range lost {
		r.world.Destroy(v.machine, sim.CauseHealth)
		r.live = slices.DeleteFunc(r.live, func(other *agentVM) bool { return other == v })
	}
	return nodes
}

// awaitRecovered waits until the swarm is whole with none of the lost nodes, and checks what it has kept.
func (r *disaster) awaitRecovered(lostNodes []string, generation int) (through *agentVM) {
	r.tb.Helper()
	r.await(recoveryPatience, "the lost nodes are gone", func() bool {
		return slices.ContainsFunc(r.liveManagers(), func(v *agentVM) bool {
			return !slices.ContainsFunc(lostNodes, func(id string) bool { return !v.Lacks(id) })
		})
	})
	through = r.awaitWhole(r.count)
	for _, v := range r.liveManagers() {
		r.Eventually(v.Name+" is a manager of the same swarm", func() bool { return v.info("{{.Swarm.Cluster.ID}}") == r.cluster })
	}
	r.Eventually("the service reads its secret", r.serves)
	if rack := through.Inspect(r.worker.info("{{.Swarm.NodeID}}"), "{{.Spec.Labels.rack}}"); rack != "r7" {
		r.tb.Errorf("the worker's label is %q", rack)
	}
	if got := r.record().Generation; got != generation {
		r.tb.Errorf("the generation is %d, not %d", got, generation)
	}
	return through
}

// loseEveryManager gives one replacement the address of a lost manager, as a cloud often does.
func (r *disaster) loseEveryManager(generation int, meanwhile func(replacements []*agentVM)) {
	r.tb.Helper()
	lost, token := r.liveManagers(), r.record().Token
	lostNodes := r.lose(lost...)
	machines := r.order(r.managers, 3)
	if r.managers.Kind != sim.AutoScaling { // there the hostname would have to follow
		r.world.Do(func() { machines[0].Addr = lost[0].Addr })
	}
	meanwhile(r.boot(machines...))
	through := r.awaitRecovered(lostNodes, generation)
	if r.record().Token == token {
		r.tb.Error("the join token was not rotated")
	}
	if events := r.run(through.vm, 0, "events", "-o", "json"); !strings.Contains(events, "changes made after") {
		r.tb.Errorf("the timeline does not say what was lost: %s", events)
	}
}

func (r *disaster) loseTwoManagers(generation int, meanwhile func(survivor *agentVM)) {
	r.tb.Helper()
	managers, running := r.liveManagers(), r.worker.containers()
	survivor := managers[2]
	late := "late-" + survivor.Name + time.Now().Format("150405")
	survivor.Docker("config", "create", late, "/etc/hostname")
	time.Sleep(2 * time.Second) // a follower learns with the next heartbeat that an entry is committed
	lostNodes := r.lose(managers[:2]...)
	r.boot(r.order(r.managers, 2)...)
	meanwhile(survivor)
	r.awaitRecovered(lostNodes, generation).Docker("config", "inspect", late)
	if now := r.worker.containers(); !slices.Equal(now, running) {
		r.tb.Errorf("the worker's containers were %v, and are %v", running, now)
	}
}

// delayTheWorker keeps it from the survivor for longer than Docker's grace, as bad luck with the dead managers' addresses would.
func (r *disaster) delayTheWorker(survivor *agentVM) {
	r.tb.Helper()
	rule := func(verb string) {
		if said, err := r.worker.Command(r.tb.Context(), "ip", "rule", verb, "ipproto", "tcp", "dport", "2377", "unreachable").CombinedOutput(); err != nil {
			r.tb.Fatalf("%v: %s", err, said)
		}
	}
	rule("add")
	r.await(recoveryPatience, "there is a leader", func() bool { return strings.Contains(survivor.agent.log(), "forced a new cluster") })
	time.Sleep(35 * time.Second)
	rule("del")
}

func (r *disaster) rebootEachManager() {
	r.tb.Helper()
	for _, v := range r.liveManagers() {
		node := v.info("{{.Swarm.NodeID}}")
		v.powerOff()
		v.Boot()
		r.startUnits(v)
		r.await(3*time.Minute, v.Name+" is back, with its node and its address", func() bool {
			return v.Inspect(node, "{{.ManagerStatus.Addr}} {{.ManagerStatus.Reachability}} {{.Status.State}}") == v.Addr.String()+":2377 reachable ready"
		})
		r.awaitWhole(3)
	}
}

func TestRecoveryFromTheLossOfEveryManager(t *testing.T) {
	t.Parallel()
	r := newDisaster(t, sim.Uniform)
	r.loseEveryManager(1, func([]*agentVM) {})
	r.rebootEachManager()
}

func TestRecoveryFromTheLossOfTwoManagers(t *testing.T) {
	t.Parallel()
	r := newDisaster(t, sim.AutoScaling)
	r.loseTwoManagers(1, r.delayTheWorker)
	r.rebootEachManager()
}
