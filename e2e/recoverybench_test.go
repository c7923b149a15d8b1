//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// megabytes gives a line of the process's status, such as VmRSS, or VmHWM for its peak.
func (s *service) megabytes(b *testing.B, field string) float64 {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))
	_, value, _ := strings.Cut(string(status), field+":")
	var kilobytes float64
	if _, scanErr := fmt.Sscan(value, &kilobytes); scanErr != nil {
		b.Fatal(err, scanErr)
	}
	return kilobytes * 1024 / 1e6
}

// The time runs from when the last new machine is up, and leaves recovery.after out.
func BenchmarkRecoveryOfEveryManager(b *testing.B) {
	r := newDisaster(b, sim.AutoScaling)
	time.Sleep(time.Minute)
	b.ReportMetric(r.worker.agent.megabytes(b, "VmRSS"), "MB/idle-worker's-agent")
	b.ReportMetric(r.liveManagers()[0].agent.megabytes(b, "VmRSS"), "MB/idle-manager's-agent")
	r.loseEveryManager(1, func(replacements []*agentVM) {
		up := time.Now()
		r.await(recoveryPatience, "there is a leader", func() bool {
			return slices.ContainsFunc(replacements, func(v *agentVM) bool { return v.info("{{.Swarm.Cluster.ID}}") == r.cluster })
		})
		b.ReportMetric((time.Since(up) - recoveryAfter).Seconds(), "s/leader")
	})
}

// The time runs from the loss, and leaves recovery.after out.
func BenchmarkRecoveryOfTwoManagers(b *testing.B) {
	r := newDisaster(b, sim.AutoScaling)
	managers := r.liveManagers()
	r.lose(managers[:2]...)
	lost := time.Now()
	r.await(recoveryPatience, "there is a leader", func() bool { return strings.Contains(managers[2].agent.log(), "forced a new cluster") })
	b.ReportMetric((time.Since(lost) - recoveryAfter).Seconds(), "s/leader")
}

// The memory is the peak of a service that takes backups, less that of one which takes none.
func BenchmarkBackupOfAThousandServices(b *testing.B) {
	r := newRig(b, sim.AutoScaling)
	var creating errgroup.Group
	creating.SetLimit(4)
	for i := range 1000 {
		creating.Go(func() error {
			// No node fits, so each has a task that stays pending.
			_, err := r.first.Try("service", "create", "--detach", "--no-resolve-image", "--name", fmt.Sprint("s", i), "--constraint", "node.labels.none==1", "127.0.0.1:1/none")
			return err
		})
	}
	if err := creating.Wait(); err != nil {
		b.Fatal(err)
	}
	without := r.start(r.first)
	time.Sleep(15 * time.Second)
	usual := without.megabytes(b, "VmHWM")
	without.kill()

	_, settings := backupSettings(b)
	r.env = append(r.env, settings...)
	with := r.start(r.first, "NODEKEEPER_BACKUP_INTERVAL=5s")
	r.Eventually("it has taken three backups", func() bool { return strings.Count(with.log(), "took the backup") >= 3 })
	b.ReportMetric(with.megabytes(b, "VmHWM")-usual, "MB/more-memory")
	with.kill()

	began := time.Now()
	entry := decode[backup.Entry](b, r.run(r.first, 0, "backup", "-o", "json"))
	b.ReportMetric(time.Since(began).Seconds(), "s/backup")
	b.ReportMetric(float64(entry.Bytes)/1e6, "MB/stored")
}
