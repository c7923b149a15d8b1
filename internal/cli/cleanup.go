package cli

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// planGCPercent lets the heap grow by a third between collections, where Go would let it double.
// A plan ends by holding every node, machine and verdict at once, so that sets its peak.
const planGCPercent = 35

func planCommand() *cobra.Command {
	var path string
	command := withFromFlag(withOutputFlag(&cobra.Command{
		Use: "plan", Short: "Show why each node is Down, and what cleanup would do", Args: cobra.NoArgs,
		Example: `  nodekeeper plan --discover
  nodekeeper plan --aws-region eu-west-1 --aws-group workers
  nodekeeper plan --azure-subscription "$SUBSCRIPTION" --azure-resource-group swarm
  nodekeeper plan -o json | jq '.nodes[] | select(.action == "remove")'
  nodekeeper plan --save plan.json
  nodekeeper plan --from plan.json --claim 'web-*'`,
	}))
	command.Flags().StringVar(&path, flagSave, "", "also save what was read, and the policy settings, to this `file`")
	return withSession(withDiscoverFlag(command), requiredCloud, func(ctx context.Context, s *session, _ []string) error {
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(planGCPercent)
		}
		judge := s.dryRun
		if command.Flags().Changed(flagSave) {
			judge = func(ctx context.Context) (*reconcile.Report, error) { return s.save(ctx, path) }
		}
		result, err := judge(ctx)
		if err != nil {
			return err
		}
		return s.conclude(result, func() {
			s.out.Pass(result)
			if path != "" {
				s.out.Say("The plan is saved in %s. It has names, addresses and node labels, so read it before you share it.", path)
			}
			s.suggestNext(result)
		})
	})
}

func cleanupCommand() *cobra.Command {
	var (
		options     reconcile.Options
		wait        span
		maxRemovals uint16
		strict      bool
	)
	command := withOutputFlag(&cobra.Command{
		Use: "cleanup", Short: "Remove the dead nodes and label the live ones, then exit", Args: cobra.NoArgs,
		Long: "Remove the dead nodes, and label each live node with its VM's id (this is called adopting it).\nThen exit. A removal cannot be undone, so run plan first.",
		Example: `  nodekeeper cleanup --aws-region eu-west-1 --aws-group workers
  nodekeeper cleanup --wait 2m --max-removals 10 --strict    # in a pipeline, after a scale event`,
	})
	command.Flags().BoolVar(&options.DryRun, flagDryRun, false, "write nothing, and do not wait")
	command.Flags().Var(&wait, "wait", "wait up to this long for a scale event to finish; exit 3 if it has not")
	command.Flags().Uint16Var(&maxRemovals, "max-removals", 0, "write nothing, and exit 3, if more than `N` removals are due")
	command.Flags().BoolVar(&strict, "strict", false, "exit 3 if a node that is not Ready is left in the swarm")
	return withSession(command, requiredCloud, func(ctx context.Context, s *session, _ []string) error {
		if command.Flags().Changed("max-removals") {
			options.MaxRemovals = new(int(maxRemovals))
		}
		result, err := s.reconcile(func(r *reconcile.Reconciler) (*reconcile.Report, error) {
			if wait > 0 {
				return r.Settle(ctx, options, time.Duration(wait))
			}
			return r.Pass(ctx, options)
		})
		if err != nil {
			return err
		}
		if err := s.conclude(result, func() { s.out.Pass(result) }); err != nil || !strict {
			return err
		}
		return checkStrictly(result)
	})
}

// conclude prints a report, and gives the exit that it calls for.
func (s *session) conclude(result *reconcile.Report, forPeople func()) error {
	if !result.DryRun {
		s.record(s.command.Context(), daemon.EventsOf(result, s.identity())...)
	}
	const mostShown = 10
	failures := result.Failures()
	failed := len(failures) > 0
	if more := len(failures) - mostShown; more > 0 {
		failures = append(failures[:mostShown], fmt.Sprintf("and %d more", more))
	}
	s.sayFirst(failures)
	switch err := s.show(result, forPeople); {
	case err != nil:
		return err
	case result.Refused != "":
		return exit(exitUnmet, "--max-removals stopped the writes: %s", result.Refused)
	case s.command.Context().Err() != nil:
		return exit(exitFailed, "interrupted; a later cleanup, or the service, does the rest")
	case failed:
		return &exitError{code: exitFailed}
	case result.Awaited != "":
		return exit(exitUnmet, "--wait ran out: %s. A later cleanup, or the service, does the rest", result.Awaited)
	default:
		return nil
	}
}

func checkStrictly(result *reconcile.Report) error {
	staying := slices.DeleteFunc(slices.Clone(result.Nodes), func(n reconcile.NodeReport) bool {
		wouldBeRemoved := result.DryRun && n.Action == policy.Remove
		return n.State == fleet.NodeReady || n.Removed() || wouldBeRemoved
	})
	if len(staying) == 0 {
		return nil
	}
	return exit(exitUnmet, "--strict: not Ready, and still in the swarm: %s, such as %s", report.Count(len(staying), "node"), staying[0].Verdict.Node.DisplayName())
}

// suggestNext ends a plan with the command to paste.
func (s *session) suggestNext(result *reconcile.Report) {
	var claims []string
	var soon bool
	for i := range result.Nodes {
		n := &result.Nodes[i]
		if n.Claim != "" && n.State == fleet.NodeDown && !slices.Contains(claims, n.Claim) {
			claims = append(claims, n.Claim)
		}
		graceEndsSoon := n.Action == policy.Wait && n.Due != nil && n.Due.Sub(result.Time) < time.Minute
		soon = soon || n.Action == policy.Drain || graceEndsSoon
	}
	suggest := func(why string, words ...string) {
		s.out.Heading("%s", why)
		s.out.Command(s.ownCommand(words...))
	}
	switch {
	case s.saved != nil: // the swarm may be another by now, or somebody else's
		s.out.Say("This is the swarm as it was saved, at %s.", result.Time.UTC().Format(time.RFC3339))
	case len(result.Failures()) > 0:
		suggest("To find out what cannot be read:", "config", "check", "--live")
	case s.discovered != nil: // the cleanup command comes last
		if soon {
			s.cleanupFlags = []string{"--wait", "2m"}
		}
	case soon:
		suggest("To do this, and wait for the steps that are due soon:", "cleanup", "--wait", "2m")
	case len(result.Deeds) > 0:
		suggest("To do this:", "cleanup")
	}
	if len(claims) > 0 {
		words := []string{"plan"}
		for _, claim := range slices.Concat(s.settings.Policy.Claims, claims) { // the flag replaces the claims in force
			words = append(words, "--claim", claim)
		}
		suggest("If the unmanaged Down nodes came from these groups, see what claiming them would do:", words...)
	}
}
