package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func retireCommand() *cobra.Command {
	var (
		order reconcile.Retirement
		yes   bool
		wait  = span(15 * time.Minute)
	)
	command := withOutputFlag(&cobra.Command{
		Use: "retire NODE...", Short: "Drain, demote and remove nodes, and with --cascade delete their VMs", Args: cobra.MinimumNArgs(1),
		Long: `Drain, demote and remove nodes. A NODE is an id, an id prefix or a hostname.
The VM is left alone unless --cascade is given. To call it off while it drains, make the node active.
It exits 3, and changes nothing, if a service would lose a task or its data.`,
		Example: `  nodekeeper retire agents000003 --dry-run
  nodekeeper retire agents000003 --cascade --yes --wait 10m`,
	})
	command.Flags().BoolVar(&order.Cascade, "cascade", false, "delete the VM too, and lower its group's size")
	command.Flags().BoolVar(&order.Replace, "replace", false, "add a VM to its group, wait for the new node, and then do as --cascade does")
	command.Flags().BoolVar(&order.Force, "force", false, "go on even if a task would fit nowhere or not be replaced, or its data would be deleted")
	command.Flags().BoolVar(&order.DryRun, flagDryRun, false, "show what would be done")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	command.Flags().Var(&wait, "wait", "wait this long for it to finish, then exit 3; a later cleanup, or the service, does the rest")
	return withSession(command, optionalCloud, func(ctx context.Context, s *session, names []string) (err error) {
		if err := s.needCloud(); err != nil && (order.Cascade || order.Replace) {
			return err
		}
		if order.Replace && len(names) > 1 {
			return exit(exitUsage, "--replace takes one node at a time")
		}
		if order.NodeIDs, err = s.resolve(ctx, names); err != nil {
			return err
		}
		order.Wait = time.Duration(wait)
		carryOut := func(r *reconcile.Reconciler, dryRun bool) (*reconcile.Report, error) {
			order := order
			order.DryRun = dryRun
			return r.Retire(ctx, order)
		}
		return s.runOrder(ctx, operatorOrder{dryRun: order.DryRun, agreed: yes, question: "This cannot be undone. Go on?", carryOut: carryOut, describe: describeRetirement})
	})
}

func describeRetirement(out *report.Printer, result *reconcile.Report) {
	for i := range result.Nodes {
		n := &result.Nodes[i]
		steps := "drained"
		if n.Verdict.Node.InRaft() {
			steps += ", demoted"
		}
		machine := "Its machine is left alone."
		switch {
		case n.Operation.Purpose == fleet.Replace:
			machine = fmt.Sprintf("First %s gets a new machine, and then %s is DELETED.", n.Group, n.Instance)
		case n.Operation.Kind == fleet.OpCascade:
			machine = fmt.Sprintf("Its machine %s is DELETED, and %s shrinks by one.", n.Instance, n.Group)
		case n.Verdict.Finding.Machine.State.Departed():
			machine = "Its machine is gone already."
		}
		out.Say("%s (%s, %s %s) would be %s and removed. %s", n.Verdict.Node.DisplayName(), n.ID, n.State, n.Role, steps, machine)
		out.Fates(n.Tasks)
	}
	out.Warnings(result)
}

func (s *session) printOrder(result *reconcile.Report) {
	s.out.Nodes(result.Nodes, result.Time)
	s.out.Warnings(result)
	s.out.Summary(result)
}

func releaseCommand() *cobra.Command {
	var dryRun, force bool
	command := withOutputFlag(&cobra.Command{
		Use: "release [NODE...]", Short: "Remove nodekeeper's labels from nodes, and undo its drains",
		Long: `Remove nodekeeper's labels from the named nodes, or from all nodes if none is named, and end any drain,
retirement or repair of them. Nodes of a nodekeeper with another name are left alone.
Stop the service first, or it labels the nodes again.
A node keeps its labels if taking them off would evict a task, unless --force is given.`,
		Example: `  nodekeeper release agents000003
  nodekeeper release`,
	})
	command.Flags().BoolVar(&dryRun, flagDryRun, false, "show what would be done")
	command.Flags().BoolVar(&force, "force", false, "release a node even if that evicts a task")
	return withSession(command, noCloud, func(ctx context.Context, s *session, names []string) error {
		ids, err := s.resolve(ctx, names)
		if err != nil {
			return err
		}
		result, err := s.reconcile(func(r *reconcile.Reconciler) (*reconcile.Report, error) {
			if force {
				return r.ForceRelease(ctx, ids, dryRun)
			}
			return r.Release(ctx, ids, dryRun)
		})
		if err != nil {
			return err
		}
		if len(result.Nodes) < max(len(ids), 1) {
			result.Warnings = append(result.Warnings, fmt.Sprintf("nodes that have no labels of the nodekeeper named %q were left as they are", s.settings.Policy.Owner))
		}
		if slices.ContainsFunc(result.Nodes, func(n reconcile.NodeReport) bool { return n.Action == policy.Hold }) {
			result.Errors = append(result.Errors, "some nodes are held, and keep their labels; --force releases them all the same")
		}
		return s.conclude(result, func() { s.printOrder(result) })
	})
}
