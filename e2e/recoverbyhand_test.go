//go:build e2e

package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// recoverOn runs `recover` on a host's own network, with no cloud, and checks its exit code and what it says.
func (r *rig) recoverOn(v *vm, settings []string, code int, says string, flags ...string) {
	r.tb.Helper()
	command := v.Command(r.tb.Context(), binary(r.tb), append([]string{"recover", "--managers-are-gone", "--yes"}, flags...)...)
	command.Env = slices.Concat(settings, []string{"PATH=" + os.Getenv("PATH"), "NODEKEEPER_CONFIG=" + os.DevNull, "DOCKER_HOST=" + v.DockerHost()})
	said, _ := command.CombinedOutput()
	r.tb.Logf("$ nodekeeper recover %s\n%s", strings.Join(flags, " "), said)
	if got := command.ProcessState.ExitCode(); got != code || !strings.Contains(strings.Join(strings.Fields(string(said)), " "), says) {
		r.tb.Fatalf("it exited %d, and should exit %d and say %q", got, code, says)
	}
}

func (r *rig) expectUntouched(v *vm) {
	r.tb.Helper()
	files, _ := filepath.Glob(filepath.Join(v.SwarmFolder(), "*", "*")) // the pattern is well formed
	if state := v.Docker("info", "--format", "{{.Swarm.LocalNodeState}} {{.Containers}} {{.Images}}"); state != "inactive 0 0" || len(files) > 0 {
		r.tb.Fatalf("the engine's state, containers and images are %q, and its folder holds %v", state, files)
	}
}

func TestRecoveryByHandAtAnotherAddress(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.AutoScaling)
	store, settings := backupSettings(t)
	r.env = append(r.env, settings...)
	cluster := r.first.Docker("info", "--format", "{{.Swarm.Cluster.ID}}")
	large := filepath.Join(t.TempDir(), "large") // a log that fits one raft message would hide a stale address
	if err := os.WriteFile(large, make([]byte, 200_000), 0o600); err != nil {
		t.Fatal(err)
	}
	r.first.Docker("config", "create", "large", large)
	r.first.Docker("swarm", "update", "--autolock")
	locked := decode[backup.Entry](t, r.run(r.first, 0, "backup", "-o", "json"))
	r.first.Docker("swarm", "update", "--autolock=false")
	r.Eventually("the key is unlocked", func() bool {
		key, err := os.ReadFile(filepath.Join(r.first.SwarmFolder(), "certificates", "swarm-node.key"))
		return err == nil && !strings.Contains(string(key), "ENCRYPTED")
	})
	r.run(r.first, 0, "backup")
	damaged := decode[backup.Entry](t, r.run(r.first, 0, "backup", "-o", "json"))
	if err := os.Truncate(filepath.Join(store, damaged.Name), damaged.Bytes-1); err != nil {
		t.Fatal(err)
	}
	if left := r.first.Docker("info", "--format", "{{.Containers}} {{.Images}}"); left != "0 0" {
		t.Errorf("the backups left these numbers of containers and images: %s", left)
	}
	if status := r.run(r.first, 0, "status"); !strings.Contains(status, "Last backup: ") {
		t.Error("status does not give the last backup")
	}

	fresh := r.launch()
	r.recoverOn(fresh, settings, 3, "a manager still answers at "+r.first.Addr.String())
	r.destroy(r.first)
	r.recoverOn(fresh, settings, 0, "Nothing was changed", "--dry-run")
	r.recoverOn(fresh, settings, 3, "autolocked", "--from", locked.Name)
	r.recoverOn(fresh, settings, 1, "damaged or cut off", "--from", damaged.Name)
	r.expectUntouched(fresh)

	// With its port taken, the engine fails once the files are in place. The next try must clear them, also after a reboot.
	var squatter net.Listener
	fresh.Within(func() (err error) {
		squatter, err = new(net.ListenConfig).Listen(t.Context(), "tcp", ":2377")
		return err
	})
	r.recoverOn(fresh, settings, 1, "address already in use")
	squatter.Close()
	fresh.PowerOff()
	fresh.Boot()
	r.recoverOn(fresh, settings, 1, "correct the raft address", "--advertise-addr", "10.99.99.99")
	r.run(fresh, 1, "backup") // nothing works on a swarm whose recovery is unfinished
	r.recoverOn(fresh, settings, 0, "Restored swarm "+cluster, "--advertise-addr", fresh.Addr.String())
	if left := fresh.Docker("info", "--format", "{{.Containers}} {{.Images}} {{.Swarm.Cluster.Spec.Raft.SnapshotInterval}}"); left != "0 0 10000" {
		t.Errorf("the containers, the images and the snapshot interval are %s", left)
	}

	r.first = fresh
	second := r.join(fleet.Manager)
	second.Docker("config", "inspect", "large")

	// Now the first restored manager is the survivor of two.
	r.destroy(second)
	r.Eventually("the leader steps down", func() bool { return fresh.Inspect("self", "{{.ID}}") == "" })
	r.recoverOn(fresh, settings, 0, "surviving manager")
	if address := fresh.Inspect("self", "{{.ManagerStatus.Addr}}"); address != fresh.Addr.String()+":2377" {
		t.Errorf("the raft address is %q", address)
	}
}
