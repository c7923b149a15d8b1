package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// statusPatience is how long status waits for the clouds, and again for the tasks. The rest of what it says depends on neither.
const statusPatience = 15 * time.Second

func statusCommand() *cobra.Command {
	return withSession(withOutputFlag(&cobra.Command{
		Use: "status", Short: "Show the quorum, any problems, and what nodekeeper is doing now", Example: "  nodekeeper status", Args: cobra.NoArgs,
		Long: "Show the quorum, the warnings and errors of doctor, which manager's nodekeeper is active (it holds the\nlease), any pause, and the nodes that are being drained or repaired. With a cloud set, it checks more.",
	}), ownCloud, func(ctx context.Context, s *session, _ []string) error {
		engine, err := s.swarm.Engine(ctx)
		if errors.Is(err, fleet.ErrNoQuorum) {
			return fmt.Errorf("%w; `nodekeeper doctor` gives the steps to recover", err)
		}
		if err != nil {
			return err
		}
		leases, leaseErr := store.Leases(ctx, s.swarm)
		pause, pauseErr := store.ReadPause(ctx, s.swarm, engine.Time)
		nodes, nodesErr := s.swarm.Nodes(ctx)
		status := &report.Status{Time: engine.Time.UTC(), Leases: leases, Pause: pause, Operations: []report.Operation{}}
		var plan policy.Plan
		if nodesErr == nil {
			status.Trouble, plan = s.findTrouble(ctx, nodes, engine.Time)
		}
		status.JoinRecord, err = s.joinRecordStatus(ctx, nodes, doctor.DeadRaftAddresses(&plan))
		var backupErr error
		status.Backup, backupErr = s.backupStatus(ctx)
		unread := errors.Join(leaseErr, pauseErr, nodesErr, err, backupErr)
		for i := range nodes {
			op, err := nodes[i].Operation()
			if unread = errors.Join(unread, err); op != nil {
				status.Operations = append(status.Operations, report.Operation{Operation: *op, Hostname: nodes[i].Hostname})
			}
		}
		if unread != nil {
			status.Errors = messagesOf(unread)
		}
		return s.showAfter(unread, status, func() { s.out.Status(status) })
	})
}

// findTrouble never fails. A cloud that cannot be read is trouble to show, and must not change the exit code of a command that needs none.
func (s *session) findTrouble(ctx context.Context, nodes []fleet.Node, now time.Time) (report.Trouble, policy.Plan) {
	managers := fleet.CountManagers(nodes, now)
	trouble := report.Trouble{Quorum: &report.Quorum{
		Members: managers.Members, Reachable: managers.Reachable, Maintained: managers.Maintained,
		CanLose: managers.LossesTolerated(), AtRisk: managers.AtRisk(s.settings.Policy.WantedManagers()),
	}}
	result, err := s.quickDryRun(ctx)
	if err != nil {
		trouble.NotChecked = err.Error()
		return trouble, policy.Plan{}
	}
	trouble.Take(result)
	if len(s.clouds) == 0 {
		trouble.NotChecked = "no cloud is set"
	}
	snapshot := s.newSnapshot()
	snapshot.Now, snapshot.Plan, snapshot.Groups = result.Time, result.Plan(), result.Surveyed()
	snapshot.Pause, snapshot.LocalID = result.Pause, result.LocalID
	snapshot.Scaling = result.Scaling
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	s.readCostlyInputs(ctx, snapshot, result.Autolock)
	trouble.Findings = doctor.Examine(snapshot).Trouble()
	return trouble, snapshot.Plan
}

func (s *session) quickDryRun(ctx context.Context) (*reconcile.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	if err := s.openClouds(ctx); err != nil {
		return nil, err
	}
	return s.dryRun(ctx)
}
