// Package claim is about the hostname globs by which an operator says that old nodes came from the configured groups.
package claim

import (
	"path"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Set is some globs.
type Set []string

// Cover reports whether a glob fits the hostname or its first label, in any letter case.
func (s Set) Cover(node *fleet.Node) bool {
	if node.Hostname == "" {
		return false
	}
	for _, glob := range s {
		// A shell negates a class with !, which path.Match would take for a member of it.
		glob = strings.ReplaceAll(strings.ToLower(glob), "[!", "[^")
		if fits(glob, node.ShortName()) || strings.Contains(node.Hostname, ".") && fits(glob, strings.ToLower(node.Hostname)) {
			return true
		}
	}
	return false
}

func fits(glob, name string) bool {
	matched, err := path.Match(glob, name)
	return err == nil && matched
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Literal is a glob that fits this text alone.
func Literal(text string) string { return globEscaper.Replace(text) }
