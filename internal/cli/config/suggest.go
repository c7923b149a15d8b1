package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// namesUnder lists the keys and sections right under a prefix.
func namesUnder(all []key, prefix string) []string {
	var names []string
	for i := range all {
		if rest, under := strings.CutPrefix(all[i].name, prefix); under {
			name, _, _ := strings.Cut(rest, ".")
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

// suggest says what an unknown key may have been meant as.
func suggest(all []key, prefix, name string) string {
	known, typed := namesUnder(all, prefix), strings.TrimPrefix(name, prefix)
	if near := nearest(typed, known); near != "" {
		return fmt.Sprintf("did you mean %q?", prefix+near)
	}
	var elsewhere []string
	for i := range all {
		if before, _, found := strings.Cut(all[i].name+".", "."+typed+"."); found {
			elsewhere = append(elsewhere, before)
		}
	}
	if elsewhere = slices.Compact(elsewhere); len(elsewhere) == 1 {
		return fmt.Sprintf("it belongs under %q, so check its indentation", elsewhere[0])
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// nearest gives the known name that the typed one is a typo of, or "".
func nearest(typed string, known []string) string {
	const farthest, longestName = 2, 100
	best, bestDistance := "", farthest+1
	for _, name := range known {
		if distance := levenshtein.ComputeDistance(typed[:min(len(typed), longestName)], name); distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	return best
}
