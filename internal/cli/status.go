package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// statusPatience is how long status waits for the clouds. The rest of what it says does not depend on them.
const statusPatience = 15 * time.Second

func statusCommand() *cobra.Command {
	return withSession(withOutputFlag(&cobra.Command{
		Use: "status", Short: "Show the quorum, any problems, and what nodekeeper is doing now", Example: "  nodekeeper status", Args: cobra.NoArgs,
		Long: "Show the quorum, which manager's nodekeeper is active (it holds the lease), any pause, and the nodes\nthat are being drained or repaired. With a cloud set, it also shows the groups that cannot be read\nand the nodes that a safety rule holds back.",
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
		if nodesErr == nil {
			status.Trouble = s.findTrouble(ctx, nodes)
		}
		status.JoinRecord, err = s.joinRecordStatus(ctx, nodes)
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
func (s *session) findTrouble(ctx context.Context, nodes []fleet.Node) report.Trouble {
	managers := fleet.CountManagers(nodes)
	trouble := report.Trouble{Quorum: &report.Quorum{
		Members: managers.Members, Reachable: managers.Reachable, CanLose: managers.LossesTolerated(), AtRisk: managers.AtRisk(s.settings.Policy.WantedManagers()),
	}}
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	err := s.openClouds(ctx)
	if err == nil && len(s.clouds) == 0 {
		err = errors.New("no cloud is set")
	}
	var result *reconcile.Report
	if err == nil {
		result, err = s.dryRun(ctx)
	}
	if err != nil {
		trouble.NotChecked = err.Error()
	} else {
		trouble.Take(result)
	}
	return trouble
}
