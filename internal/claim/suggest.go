package claim

import (
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// shortestStem keeps a suggested glob from being as wide as "a*".
	shortestStem = 3
	// shortestHexID keeps a word such as db1 from passing for a hexadecimal id.
	shortestHexID = 6
)

// Suggest gives, by node id, a claim for each Down node that a claim could get removed. It takes the nodes that nothing ties to a group.
// Nodes with similar names get one glob, and no glob fits another of these nodes: a live one runs elsewhere, and would be removed later.
// A suggestion decides nothing until an operator makes it a claim.
func Suggest(unmatched []*fleet.Node, groups []*fleet.Group) map[string]string {
	var wanted, outsiders []*fleet.Node
	for _, node := range unmatched {
		if mayBeClaimed(node, groups) {
			wanted = append(wanted, node)
		} else {
			outsiders = append(outsiders, node)
		}
	}
	narrow := map[string]bool{}
	isNarrow := func(glob string) bool {
		if _, known := narrow[glob]; !known {
			narrow[glob] = !slices.ContainsFunc(outsiders, Set{glob}.Cover)
		}
		return narrow[glob]
	}
	namesByStem := map[string]map[string]bool{}
	for _, node := range wanted {
		stem := stemOf(node.ShortName())
		if namesByStem[stem] == nil {
			namesByStem[stem] = map[string]bool{}
		}
		namesByStem[stem][node.ShortName()] = true
	}
	claims := map[string]string{}
	for _, node := range wanted {
		usual, stem := usualClaim(node, groups), stemOf(node.ShortName())
		stemIsShared := len(stem) >= shortestStem && len(namesByStem[stem]) > 1
		switch {
		case usual != "" && isNarrow(usual):
			claims[node.ID] = usual
		case usual == "" && stemIsShared && isNarrow(Literal(stem)+"*"):
			claims[node.ID] = Literal(stem) + "*"
		default:
			claims[node.ID] = Literal(node.ShortName())
		}
	}
	return claims
}

func mayBeClaimed(node *fleet.Node, groups []*fleet.Group) bool {
	if node.State != fleet.NodeDown || node.Adopted() || node.Ignored() {
		return false
	}
	if node.Hostname == "" || strings.Contains(node.Hostname, ",") { // in a flag, a comma would make two claims of it
		return false
	}
	return slices.ContainsFunc(groups, func(group *fleet.Group) bool { return mayBeInSubnets(node, group) })
}

// mayBeInSubnets holds for any node while the subnets cannot be read. Once it is claimed, its reason names the right that is lacking.
func mayBeInSubnets(node *fleet.Node, group *fleet.Group) bool {
	return group.InSubnets(node.Address()) || group.NetworkErr != nil
}

func usualClaim(node *fleet.Node, groups []*fleet.Group) string {
	for _, group := range groups {
		if mayBeInSubnets(node, group) && (Set{group.UsualClaim}).Cover(node) {
			return group.UsualClaim
		}
	}
	return ""
}

// stemOf drops the part of a hostname that tells one machine of a group from the next:
// swarm-worker-3fa9c1 gives "swarm-worker-", and worker12 gives "worker". A last part with no digit is a word, and stays.
func stemOf(name string) string {
	const digits = "0123456789"
	start := strings.LastIndexAny(name, "-_") + 1
	last := name[start:]
	if isID := len(last) >= shortestHexID && strings.Trim(last, digits+"abcdef") == ""; start > 0 && isID {
		return name[:start]
	}
	if word := strings.TrimRight(last, digits); start == 0 || !strings.ContainsAny(word, digits) {
		return name[:start] + word
	}
	return name[:start]
}
