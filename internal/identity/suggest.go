package identity

import (
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// shortestStem keeps a suggested glob from being as wide as "a*".
const shortestStem = 3

// shortestHexID keeps a word such as db1 from passing for a hexadecimal id.
const shortestHexID = 6

// tidySuggestedClaims gives Down nodes with similar hostnames one glob, and takes the suggestion from every other node:
// a live node with no machine in a group is not from that group, and a claim could only get it removed later.
// A suggestion decides nothing until an operator makes it a claim.
func (s *Swarm) tidySuggestedClaims() {
	byStem := map[string][]*Binding{}
	var outsiders []string // the hostnames that a glob must not fit
	var live []*fleet.Node // those of them that are not Down
	for i := range s.Bindings {
		b := &s.Bindings[i]
		if b.Node.State != fleet.NodeDown || strings.Contains(b.Node.Hostname, ",") { // in a flag, a comma would make two claims of it
			b.Claim = ""
		}
		if b.Match != fleet.NoMatch {
			continue
		}
		name := b.Node.ShortName()
		mayBeClaimed := !b.Node.Adopted() && !b.Node.Ignored()
		if b.Node.State != fleet.NodeDown {
			live = append(live, b.Node)
		}
		if stem := stemOf(name); mayBeClaimed && b.Claim == Literal(name) {
			byStem[stem] = append(byStem[stem], b)
		} else {
			outsiders = append(outsiders, name)
		}
	}
	s.narrowProvidersClaims(live)
	slices.Sort(outsiders)
	for stem, alike := range byStem {
		at, _ := slices.BinarySearch(outsiders, stem)
		fitsOutsider := at < len(outsiders) && strings.HasPrefix(outsiders[at], stem)
		namesDiffer := slices.ContainsFunc(alike, func(b *Binding) bool { return b.Claim != alike[0].Claim })
		if isNarrow := len(stem) >= shortestStem && !fitsOutsider; isNarrow && namesDiffer {
			for _, b := range alike {
				b.Claim = Literal(stem) + "*"
			}
		}
	}
}

// narrowProvidersClaims puts a node's own name in place of a cloud's usual pattern, where that would also fit a live node with no machine.
func (s *Swarm) narrowProvidersClaims(live []*fleet.Node) {
	tooWide := map[string]bool{}
	for i := range s.Bindings {
		b := &s.Bindings[i]
		if b.Claim == "" || b.Claim == Literal(b.Node.ShortName()) {
			continue
		}
		if _, known := tooWide[b.Claim]; !known {
			tooWide[b.Claim] = slices.ContainsFunc(live, Claims{b.Claim}.Cover)
		}
		if tooWide[b.Claim] {
			b.Claim = Literal(b.Node.ShortName())
		}
	}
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
