package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

const (
	tagNull  = "!!null"
	tagMerge = "!!merge"
)

// decoder is how viper reads a settings file. Viper's own decoders would change what a file means without a word:
// `name: 1.10` would become 1.1, a section given twice would be refused or lose its first half,
// and a section beside `<<` would replace the inherited one whole, and so turn its `keep` back into `remove`.
type decoder struct {
	path, format string
	keys         []key
	visited      int
	// What a section inherits through `<<` gives way to what is written out.
	written, inherited map[string]any
}

// Decoder makes it a viper.DecoderRegistry.
func (d *decoder) Decoder(format string) (viper.Decoder, error) {
	d.format = format
	return d, nil
}

// Decode gives each value under its key's full name. Every key in the file must be known, and there only once.
func (d *decoder) Decode(data []byte, settings map[string]any) error {
	documents, err := parse(d.format, data)
	if err != nil {
		return err
	}
	d.written, d.inherited = map[string]any{}, map[string]any{}
	for _, document := range documents {
		if err := d.readSection("", document, d.written); err != nil {
			return err
		}
	}
	maps.Copy(settings, d.inherited)
	maps.Copy(settings, d.written)
	// An empty value leaves the choice to Docker's or the cloud's own variable, as in the documented defaults.
	for _, k := range d.keys {
		if value, _ := settings[k.name].(sourcedValue); k.variable != "" && strings.Join(value.items, "") == "" {
			delete(settings, k.name)
		}
	}
	return nil
}

func (d *decoder) readSection(prefix string, section *yaml.Node, into map[string]any) error {
	switch section = followAlias(section); {
	case isNull(section):
		return nil
	case section.Kind != yaml.MappingNode && prefix == "":
		return d.errorAt(section, "the file must hold keys and values, such as `name: default`")
	case section.Kind != yaml.MappingNode:
		return d.errorAt(section, "%s takes keys, not a value: %s", strings.TrimSuffix(prefix, "."), strings.Join(namesUnder(d.keys, prefix), ", "))
	}
	for pair := range slices.Chunk(section.Content, 2) {
		if d.visited++; d.visited > mostKeys {
			return errTooManyKeys
		}
		if err := d.readKey(prefix, pair[0], followAlias(pair[1]), into); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) readKey(prefix string, label, value *yaml.Node, into map[string]any) error {
	if label.ShortTag() == tagMerge {
		if value.Kind == yaml.SequenceNode {
			return d.errorAt(label, "`<<` takes one section, not a list; write the keys of the others out")
		}
		return d.readSection(prefix, value, d.inherited)
	}
	name := prefix + strings.ReplaceAll(strings.ToLower(strings.TrimSpace(label.Value)), "-", "_")
	if len(namesUnder(d.keys, name+".")) > 0 {
		return d.readSection(name+".", value, into)
	}
	at := slices.IndexFunc(d.keys, func(k key) bool { return k.name == name })
	if at < 0 {
		return d.errorAt(label, "unknown key %.100q; %s", prefix+label.Value, suggest(d.keys, prefix, name))
	}
	if into[name] != nil {
		return d.errorAt(label, "%s is given twice; keep one", name)
	}
	items, err := itemsOf(&d.keys[at], value)
	if err != nil {
		return d.errorAt(label, "%s: %v", name, err)
	}
	source := d.path
	if d.knowsLines() {
		source += fmt.Sprintf(", line %d", label.Line)
	}
	into[name] = sourcedValue{items, source}
	return nil
}

// knowsLines is false for JSON and TOML, whose nodes are made from rewritten text.
func (d *decoder) knowsLines() bool { return d.format == "yaml" }

func (d *decoder) errorAt(node *yaml.Node, format string, args ...any) error {
	if d.knowsLines() {
		format = fmt.Sprintf("line %d: %s", node.Line, format)
	}
	return fmt.Errorf(format, args...)
}

var (
	errNotAList    = errors.New(`it takes a list of names or "KEY=VALUE" pairs, such as [a, b], with none left blank`)
	errNotAProgram = errors.New(`it takes a program, or a list of a program and its arguments, such as [list-servers, "--all"]`)
)

func itemsOf(k *key, value *yaml.Node) ([]string, error) {
	switch {
	case isNull(value):
		return nil, nil
	case value.Kind == yaml.ScalarNode:
		return k.split(value.Value), nil
	case k.program:
		return scalarsOf(value, errNotAProgram)
	case k.list:
		items, err := scalarsOf(value, errNotAList)
		return trimEach(items), err
	default:
		return nil, errors.New("it takes one value")
	}
}

// scalarsOf gives the items of a flat list as they were typed, and the refusal for anything else.
func scalarsOf(list *yaml.Node, refusal error) ([]string, error) {
	if list.Kind == yaml.MappingNode && len(list.Content) > 0 {
		return nil, refusal
	}
	var items []string
	for _, item := range list.Content {
		if item = followAlias(item); item.Kind != yaml.ScalarNode || isNull(item) {
			return nil, refusal
		}
		items = append(items, item.Value)
	}
	return items, nil
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == tagNull }
