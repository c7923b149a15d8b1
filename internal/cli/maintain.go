package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func maintainCommand() *cobra.Command {
	var (
		order     reconcile.Maintenance
		length    span
		done, yes bool
		wait      = span(15 * time.Minute)
	)
	command := withOutputFlag(&cobra.Command{
		Use: "maintain NODE", Short: "Drain a node for a while, so that it can be patched or rebooted", Args: cobra.ExactArgs(1),
		Long: `Drain a node, and return once its tasks have moved. Until the time is up, it may be Down without
being called failed. Then the service, or a cleanup, makes it available again once it is Ready.`,
		Example: `  nodekeeper maintain agents000003 --for 1h
  nodekeeper maintain agents000003 --done`,
	})
	command.Flags().Var(&length, "for", "how long it may take; given again, it counts from now")
	command.Flags().BoolVar(&done, "done", false, "end it now")
	command.Flags().BoolVar(&order.Force, "force", false, "go on even if a task would fit nowhere, or would not be replaced")
	command.Flags().BoolVar(&order.DryRun, flagDryRun, false, "show what would be done")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	command.Flags().Var(&wait, "wait", "wait this long for the drain, then exit 3")
	return withSession(command, optionalCloud, func(ctx context.Context, s *session, names []string) error {
		if done == (length > 0) {
			return exit(exitUsage, "give either --for, with a time such as 1h, or --done")
		}
		ids, err := s.resolve(ctx, names)
		if err != nil {
			return err
		}
		order.NodeID, order.For, order.Wait = ids[0], time.Duration(length), time.Duration(wait)
		carryOut := func(r *reconcile.Reconciler, dryRun bool) (*reconcile.Report, error) {
			order := order
			order.DryRun = dryRun
			return r.Maintain(ctx, order)
		}
		return s.runOrder(ctx, operatorOrder{dryRun: order.DryRun, agreed: yes || done, question: "Go on?", carryOut: carryOut, describe: describeMaintenance})
	})
}

func describeMaintenance(out *report.Printer, result *reconcile.Report) {
	for i := range result.Nodes {
		n := &result.Nodes[i]
		out.Say("%s (%s, %s %s) would be in maintenance until %s.", n.Verdict.Node.DisplayName(), n.ID, n.State, n.Role, n.Operation.Deadline.UTC().Format(time.RFC3339))
		out.Fates(n.Tasks)
	}
	out.Warnings(result)
}
