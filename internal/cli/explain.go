package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

type explainedNode struct {
	reconcile.NodeReport
	Match    string   `json:"match"`
	Evidence string   `json:"evidence"`
	Rules    []string `json:"rules"`
}

type explanation struct {
	Nodes    []explainedNode         `json:"nodes"`
	Groups   []reconcile.GroupReport `json:"groups"`
	Removals []store.Removal         `json:"removals"`
}

func explainCommand() *cobra.Command {
	return withSession(withDiscoverFlag(withFromFlag(withOutputFlag(&cobra.Command{
		Use: "explain NODE", Short: "Show why one node is kept or removed", Args: cobra.ExactArgs(1),
		Long: "Show what the swarm and the cloud say about a node, and each rule that applied to it.\nFor a node that has been removed, show when, why and by whom.\nNODE is an id, an id prefix or a hostname.",
		Example: `  nodekeeper explain agents000002
  nodekeeper explain x7k2 -o json
  nodekeeper explain agents000002 --from plan.json`,
	}))), optionalCloud, func(ctx context.Context, s *session, args []string) error {
		result, err := s.dryRun(ctx)
		if err != nil {
			return err
		}
		found := explanation{Nodes: []explainedNode{}, Groups: result.Groups}
		for i := range result.Nodes {
			if n := &result.Nodes[i]; goesBy(args[0], n.ID, n.Hostname) {
				found.Nodes = append(found.Nodes, explainedNode{*n, n.Verdict.Finding.Match.String(), n.Verdict.Finding.Evidence, append([]string{}, n.Verdict.Rules...)})
			}
		}
		found.Removals, err = s.history(ctx, args)
		switch {
		case len(found.Nodes) > 0 && s.needCloud() != nil:
			return s.needCloud()
		case len(found.Nodes)+len(found.Removals) == 0 && err == nil:
			return noSuchNode(args[0])
		}
		var failures []string
		if len(found.Nodes) > 0 {
			failures = result.Failures()
		}
		s.sayFirst(failures)
		if err := s.show(found, func() {
			for i := range found.Nodes {
				s.out.Explain(&found.Nodes[i].NodeReport, result.Time)
			}
			for i := range found.Removals {
				s.out.ExplainRemoval(&found.Removals[i], result.Time)
			}
		}); err != nil {
			return err
		}
		if len(failures) > 0 {
			return &exitError{code: exitFailed}
		}
		return err
	})
}

// history gives the removals of the node that is named, or of all if none is.
func (s *session) history(ctx context.Context, names []string) (removals []store.Removal, err error) {
	if s.saved != nil {
		removals = append([]store.Removal{}, s.saved.History...)
	} else {
		removals, err = store.History(ctx, s.swarm)
	}
	return slices.DeleteFunc(removals, func(r store.Removal) bool { return len(names) > 0 && !goesBy(names[0], r.ID, r.Hostname) }), err
}

func historyCommand() *cobra.Command {
	return withSession(withSinceFlag(withOutputFlag(&cobra.Command{
		Use: "history [NODE]", Short: "List the nodes that were removed: when, why and by whom", Args: cobra.MaximumNArgs(1),
		Example: `  nodekeeper history --since 2d
  nodekeeper history agents000002 -o json    # with the node's labels`,
	})), noCloud, func(ctx context.Context, s *session, args []string) error {
		start, err := s.since(ctx)
		if err != nil {
			return err
		}
		removals, readErr := s.history(ctx, args)
		if readErr != nil && len(removals) == 0 {
			return readErr
		}
		removals = slices.DeleteFunc(removals, func(r store.Removal) bool { return r.Time.Before(start) })
		return s.showAfter(readErr, map[string][]store.Removal{"removals": removals}, func() {
			if len(removals) == 0 {
				s.out.Say("No removal is on record%s.", report.Since(start))
			} else {
				s.out.History(removals)
			}
		})
	})
}
