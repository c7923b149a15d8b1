package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const largestFile = 1 << 20

// readText reads a file in any encoding that an editor marks, as UTF-8.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // the operator names the file
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, largestFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > largestFile {
		return nil, errors.New("it is larger than 1 MiB")
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	// A no-break space, pasted from a web page, looks like a space and would become part of a name.
	return bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" ")), nil
}

// parseTree gives any of the three formats as YAML nodes. Unlike maps, those keep each value as it was
// typed, each key's line, and a key that is given twice.
func parseTree(path string, data []byte) ([]*yaml.Node, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".toml":
		return parseTOML(data)
	case ".json":
		return parseJSON(data)
	}
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, explainYAML(err, data)
		}
		documents = append(documents, document.Content...)
	}
}

func explainYAML(err error, data []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	indentedWithTab := func(line string) bool {
		return strings.HasPrefix(strings.TrimLeft(line, " "), "\t") && strings.TrimSpace(line) != ""
	}
	if at := slices.IndexFunc(strings.Split(string(data), "\n"), indentedWithTab); at >= 0 {
		return fmt.Errorf("%s; line %d is indented with a tab, and YAML needs spaces", message, at+1)
	}
	return errors.New(message)
}

func parseTOML(data []byte) ([]*yaml.Node, error) {
	var tree map[string]any
	if err := toml.Unmarshal(data, &tree); err != nil {
		if placed, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := placed.Position()
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		return nil, err
	}
	var root yaml.Node
	if err := root.Encode(tree); err != nil {
		return nil, err
	}
	forgetLines(&root)
	return []*yaml.Node{&root}, nil
}

func forgetLines(node *yaml.Node) {
	node.Line = 0
	for _, child := range node.Content {
		forgetLines(child)
	}
}

// parseJSON does not go through the YAML parser, which lacks some of JSON's escapes.
func parseJSON(data []byte) ([]*yaml.Node, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	lineAt := func(offset int64) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
	if err := json.Unmarshal(data, new(any)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d: %w", lineAt(syntax.Offset), err)
		}
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	for line, read := 1, int64(0); ; read = decoder.InputOffset() {
		token, err := decoder.Token()
		if err != nil {
			return open[0].Content, nil //nolint:nilerr // the text is valid, so this is its end
		}
		line += bytes.Count(data[read:decoder.InputOffset()], []byte("\n"))
		node, parent := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: fmt.Sprint(token), Line: line}, open[len(open)-1]
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			node.Kind, open = yaml.MappingNode, append(open, node)
		case json.Delim('['):
			node.Kind, open = yaml.SequenceNode, append(open, node)
		case nil:
			node.Tag = tagNull
		}
		parent.Content = append(parent.Content, node)
	}
}
