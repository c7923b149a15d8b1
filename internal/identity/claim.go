package identity

import (
	"path"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Claims are hostname globs by which an operator says that nodes came from the configured groups.
type Claims []string

// Cover reports whether a glob fits the hostname or its first label, in any letter case.
func (c Claims) Cover(node *fleet.Node) bool {
	if node.Hostname == "" {
		return false
	}
	for _, glob := range c {
		// A shell negates a class with !, which path.Match would take for a member of it.
		glob = strings.ReplaceAll(strings.ToLower(glob), "[!", "[^")
		for _, name := range [...]string{node.ShortName(), strings.ToLower(node.Hostname)} {
			if fits, err := path.Match(glob, name); err == nil && fits {
				return true
			}
		}
	}
	return false
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Literal is a glob that fits this text alone.
func Literal(text string) string { return globEscaper.Replace(text) }
