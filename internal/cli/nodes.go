package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// shortestPrefix keeps a mistyped hostname from passing for the start of some other node's id.
const shortestPrefix = 4

// goesBy reports whether a name on the command line can mean this node.
func goesBy(name, id, hostname string) bool {
	return len(name) >= shortestPrefix && strings.HasPrefix(id, name) ||
		name != "" && (strings.EqualFold(name, hostname) || strings.ToLower(name) == fleet.ShortName(hostname))
}

// resolve gives the id of the one node that each name means.
func (s *session) resolve(ctx context.Context, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	nodes, err := s.swarm.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, name := range names {
		candidates := slices.DeleteFunc(slices.Clone(nodes), func(n fleet.Node) bool { return !goesBy(name, n.ID, n.Hostname) })
		switch {
		case slices.ContainsFunc(candidates, func(n fleet.Node) bool { return n.ID == name }):
			ids = append(ids, name)
		case len(candidates) == 1:
			ids = append(ids, candidates[0].ID)
		case len(candidates) == 0:
			return nil, noSuchNode(name)
		default:
			messages := []string{fmt.Sprintf("%q fits %d nodes, so nothing was changed; name one by its id:", name, len(candidates))}
			for i := range candidates {
				messages = append(messages, fmt.Sprintf("  %s  %s  %s", candidates[i].ID, candidates[i].State, candidates[i].Hostname))
			}
			return nil, &exitError{exitUsage, messages}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}

func noSuchNode(name string) error {
	return exit(exitUsage, "no node matches %q; give a hostname, an id, or at least %d characters of one", name, shortestPrefix)
}
