package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

const (
	tagNull  = "!!null"
	tagMerge = "!!merge"
	// mostEntries bounds the walk through a file whose anchors refer to each other.
	mostEntries = 10_000
)

// given is what a file says of one key.
type given struct {
	values []string
	line   int
	merged bool // it came through <<, and so gives way to the key written out
}

type treeReader struct {
	keys    []key
	given   map[string]given
	entries int
}

// flatten gives a file's values by key. Every key in the file must be known, and there only once.
func flatten(documents []*yaml.Node, keys []key) (map[string]given, error) {
	reader := &treeReader{keys: keys, given: map[string]given{}}
	for _, document := range documents {
		if err := reader.section("", document, false); err != nil {
			return nil, err
		}
	}
	return reader.given, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == tagNull }

func atLine(line int, err error) error {
	if line == 0 || err == nil {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

func (r *treeReader) section(prefix string, node *yaml.Node, merged bool) error {
	if node = resolve(node); isNull(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		if prefix == "" {
			return atLine(node.Line, errors.New("the file must hold keys and values, such as `name: default`"))
		}
		return atLine(node.Line, fmt.Errorf("%s takes keys, not a value: %s", strings.TrimSuffix(prefix, "."), strings.Join(r.namesUnder(prefix), ", ")))
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if r.entries++; r.entries > mostEntries {
			return errors.New("it has too many keys")
		}
		if err := r.entry(prefix, pair[0], resolve(pair[1]), merged); err != nil {
			return err
		}
	}
	return nil
}

func (r *treeReader) entry(prefix string, label, value *yaml.Node, merged bool) error {
	if label.ShortTag() == tagMerge {
		return r.section(prefix, value, true)
	}
	name := prefix + strings.ReplaceAll(strings.ToLower(strings.TrimSpace(label.Value)), "-", "_")
	if len(r.namesUnder(name+".")) > 0 {
		return r.section(name+".", value, merged)
	}
	at := slices.IndexFunc(r.keys, func(k key) bool { return k.name == name })
	if at < 0 {
		return atLine(label.Line, fmt.Errorf("unknown key %q; %s", prefix+label.Value, r.suggest(prefix, name)))
	}
	earlier, twice := r.given[name]
	if twice && earlier.merged == merged {
		return atLine(label.Line, fmt.Errorf("%s is given twice; keep one", name))
	}
	values, err := valuesOf(&r.keys[at], value)
	if err != nil {
		return atLine(label.Line, fmt.Errorf("%s: %w", name, err))
	}
	if !twice || !merged {
		r.given[name] = given{values: values, line: label.Line, merged: merged}
	}
	return nil
}

func valuesOf(k *key, node *yaml.Node) ([]string, error) {
	switch {
	case isNull(node):
		return nil, nil
	case node.Kind == yaml.ScalarNode && k.list:
		return splitList(node.Value), nil
	case node.Kind == yaml.ScalarNode:
		return []string{node.Value}, nil
	case !k.list:
		return nil, errors.New("it takes one value")
	}
	var values []string
	for _, item := range node.Content {
		if item = resolve(item); node.Kind != yaml.SequenceNode || item.Kind != yaml.ScalarNode || isNull(item) {
			return nil, errors.New(`it takes a list of names or "KEY=VALUE" pairs, such as [a, b], with none left blank`)
		}
		values = append(values, item.Value)
	}
	return values, nil
}

func splitList(text string) []string {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	return strings.Split(text, ",")
}

// namesUnder lists the keys and sections right under a prefix.
func (r *treeReader) namesUnder(prefix string) []string {
	var names []string
	for i := range r.keys {
		if rest, under := strings.CutPrefix(r.keys[i].name, prefix); under {
			name, _, _ := strings.Cut(rest, ".")
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

func (r *treeReader) suggest(prefix, name string) string {
	known, typed := r.namesUnder(prefix), strings.TrimPrefix(name, prefix)
	if near := nearest(typed, known); near != "" {
		return fmt.Sprintf("did you mean %q?", prefix+near)
	}
	var elsewhere []string
	for i := range r.keys {
		if before, _, found := strings.Cut(r.keys[i].name+".", "."+typed+"."); found {
			elsewhere = append(elsewhere, before)
		}
	}
	if elsewhere = slices.Compact(elsewhere); len(elsewhere) == 1 {
		return fmt.Sprintf("it belongs under %q, so check its indentation", elsewhere[0])
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// nearest gives the known name that the typed one is a slip away from, or "".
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
