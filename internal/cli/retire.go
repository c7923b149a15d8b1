package cli

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"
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
The VM is left alone unless --cascade is given. To call it off while it drains, make the node active.`,
		Example: `  nodekeeper retire agents000003 --dry-run
  nodekeeper retire agents000003 --cascade --yes --wait 10m`,
	})
	command.Flags().BoolVar(&order.Cascade, "cascade", false, "delete the VM too, and lower its group's size")
	command.Flags().BoolVar(&order.DryRun, flagDryRun, false, "show what would be done")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	command.Flags().Var(&wait, "wait", "wait this long for it to finish, then exit 3; a later cleanup, or the service, does the rest")
	return withSession(command, optionalCloud, func(ctx context.Context, s *session, names []string) (err error) {
		if err := s.needCloud(); err != nil && order.Cascade {
			return err
		}
		if order.NodeIDs, err = s.resolve(ctx, names); err != nil {
			return err
		}
		order.Wait = time.Duration(wait)
		if !yes || order.DryRun {
			if err := s.preview(ctx, order); err != nil || order.DryRun {
				return err
			}
		}
		result, err := s.reconcile(func(r *reconcile.Reconciler) (*reconcile.Report, error) { return r.Retire(ctx, order) })
		if err != nil {
			return err
		}
		return s.conclude(result, func() { s.printOrder(result) })
	})
}

// preview shows what a retirement would do. Unless it is a dry run, it then asks.
func (s *session) preview(ctx context.Context, order reconcile.Retirement) error {
	asking := !order.DryRun
	order.DryRun = true
	result, err := s.reconcile(func(r *reconcile.Reconciler) (*reconcile.Report, error) { return r.Retire(ctx, order) })
	if err != nil {
		return err
	}
	if !asking {
		return s.conclude(result, func() { describeRetirement(s.out, result) })
	}
	describeRetirement(report.NewPrinter(s.command.ErrOrStderr()), result)
	if !report.IsTerminal(s.command.InOrStdin()) {
		return exit(exitUsage, "there is no terminal to ask on, so nothing was changed; add --yes")
	}
	fmt.Fprint(s.command.ErrOrStderr(), "This cannot be undone. Go on? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.command.InOrStdin()).ReadString('\n') // no answer is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return exit(exitFailed, "nothing was changed")
}

func describeRetirement(out *report.Printer, result *reconcile.Report) {
	for i := range result.Nodes {
		n := &result.Nodes[i]
		steps := "drained"
		if n.Verdict.Node.InRaft() {
			steps += ", demoted"
		}
		machine := "Its machine is left alone."
		if n.Operation.Kind == fleet.OpCascade {
			machine = fmt.Sprintf("Its machine %s is DELETED, and %s shrinks by one.", n.Instance, n.Group)
		} else if n.Verdict.Finding.Machine.State.Departed() {
			machine = "Its machine is gone already."
		}
		out.Say("%s (%s, %s %s) would be %s and removed. %s", n.Verdict.Node.DisplayName(), n.ID, n.State, n.Role, steps, machine)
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
