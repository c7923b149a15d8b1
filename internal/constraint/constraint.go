// Package constraint judges placement constraints as Swarm's scheduler does.
package constraint

import (
	"net/netip"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	keyIP        = "node.ip"
	keyRole      = "node.role"
	nodeLabels   = "node.labels."
	engineLabels = "engine.labels."
)

// Constraint is one expression, such as node.role==manager.
type Constraint struct {
	Text    string
	key     string // lower case; for a label, only the prefix
	label   string
	value   string
	equals  bool
	network netip.Prefix // for node.ip
}

// Set is a service's constraints, all of which must hold.
type Set []Constraint

// Parse reads a service's constraints. One that makes no sense fits no node.
func Parse(expressions []string) Set {
	set := make(Set, len(expressions))
	for i, text := range expressions {
		set[i] = parse(text)
	}
	return set
}

func parse(text string) Constraint {
	key, value, equals := strings.Cut(text, "==")
	if !equals {
		var found bool
		if key, value, found = strings.Cut(text, "!="); !found {
			return Constraint{Text: text}
		}
	}
	key = strings.TrimSpace(key)
	c := Constraint{Text: text, key: strings.ToLower(key), value: strings.TrimSpace(value), equals: equals}
	for _, prefix := range [...]string{nodeLabels, engineLabels} {
		if len(key) >= len(prefix) && strings.EqualFold(key[:len(prefix)], prefix) {
			c.key, c.label = prefix, key[len(prefix):]
		}
	}
	if c.key == keyIP {
		c.network = parseNetwork(c.value)
	}
	return c
}

func parseNetwork(value string) netip.Prefix {
	if addr, err := netip.ParseAddr(value); err == nil {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
	}
	network, _ := netip.ParsePrefix(value) // an invalid one fits no node
	return network.Masked()
}

// Fits reports whether the node meets every constraint.
func (s Set) Fits(node *fleet.Node) bool {
	for i := range s {
		if !s[i].Fits(node) {
			return false
		}
	}
	return true
}

// NodeLabel gives the key of the node label that the constraint tests, or "".
func (c *Constraint) NodeLabel() string {
	if c.key != nodeLabels {
		return ""
	}
	return c.label
}

// Fits reports whether the node meets the constraint.
func (c *Constraint) Fits(node *fleet.Node) bool {
	var actual string
	switch c.key {
	case keyIP:
		return c.network.IsValid() && c.network.Contains(node.Addr) == c.equals
	case "node.id":
		actual = node.ID
	case "node.hostname":
		actual = node.Hostname
	case keyRole:
		actual = string(node.Role)
	case "node.platform.os":
		actual = node.OS
	case "node.platform.arch":
		actual = node.Arch
	case nodeLabels:
		actual = node.Labels[c.label]
	case engineLabels:
		actual = node.EngineLabels[c.label]
	default:
		return false
	}
	if c.label == "" && (c.key == nodeLabels || c.key == engineLabels) {
		return false
	}
	return strings.EqualFold(actual, c.value) == c.equals
}

// Contradiction finds two constraints that no node could ever meet together.
func (s Set) Contradiction() (first, second string, found bool) {
	for i := range s {
		for j := i + 1; j < len(s); j++ {
			if s[i].excludes(&s[j]) || s[j].excludes(&s[i]) {
				return s[i].Text, s[j].Text, true
			}
		}
	}
	return "", "", false
}

func (c *Constraint) excludes(other *Constraint) bool {
	switch {
	case c.key == "" || c.key != other.key || c.label != other.label:
		return false
	case !c.equals:
		return c.key == keyRole && !other.equals &&
			strings.EqualFold(c.value, string(fleet.Worker)) && strings.EqualFold(other.value, string(fleet.Manager))
	case c.key != keyIP:
		return strings.EqualFold(c.value, other.value) != other.equals
	case other.equals:
		return !c.network.Overlaps(other.network)
	default:
		return other.network.Overlaps(c.network) && other.network.Bits() <= c.network.Bits()
	}
}
