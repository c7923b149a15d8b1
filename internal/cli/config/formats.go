package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
)

// parse gives the documents of any format as YAML nodes. Unlike maps, those keep each value as it was typed,
// and a key that is given twice.
func parse(format string, data []byte) ([]*yaml.Node, error) {
	parsers := map[string]func([]byte) ([]*yaml.Node, error){"yaml": parseYAML, "json": parseJSON, "toml": parseTOML}
	documents, err := parsers[format](data)
	if isParsersDepthLimit(err) || slices.ContainsFunc(documents, isTooDeep) {
		return nil, errTooDeep
	}
	return documents, err
}

func parseYAML(data []byte) ([]*yaml.Node, error) {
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
	if err := checkTOMLLimits(data); err != nil {
		return nil, err
	}
	var tree map[string]any
	if err := toml.Unmarshal(data, &tree); err != nil {
		if placed, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := placed.Position()
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		return nil, err
	}
	root := new(yaml.Node)
	return []*yaml.Node{root}, root.Encode(tree)
}

// parseJSON leaves the work to the YAML parser. JSON is YAML but for some white space and some escapes, which it rewrites.
func parseJSON(data []byte) ([]*yaml.Node, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return nil, explainJSON(syntax, data[:syntax.Offset])
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return nil, err
	}
	return parseYAML(jsonString.ReplaceAllFunc(compact.Bytes(), asYAMLString))
}

// These are how the text ends at which the JSON parser stops.
var (
	endsInComment   = regexp.MustCompile(`[/#]$`)
	endsInLastComma = regexp.MustCompile(`,\s*[}\]]$`)
)

// explainJSON is given the text up to the first character that is wrong.
func explainJSON(err error, read []byte) error {
	line := 1 + bytes.Count(read, []byte("\n"))
	switch {
	case strings.HasPrefix(err.Error(), "unexpected end"): // the text is cut short, so no character is wrong
		return fmt.Errorf("line %d: %w", line, err)
	case endsInComment.Match(read):
		return fmt.Errorf("line %d: JSON allows no comment; take it out, or write the file in YAML", line)
	case endsInLastComma.Match(read):
		return fmt.Errorf("line %d: JSON allows no comma after the last item; take it out", line)
	default:
		return fmt.Errorf("line %d: %w", line, err)
	}
}

// jsonString is a string, and the colon after it if it is a key.
var jsonString = regexp.MustCompile(`"(\\.|[^"\\])*":?`)

func asYAMLString(match []byte) []byte {
	quoted, isKey := bytes.CutSuffix(match, []byte(":"))
	var text string
	_ = json.Unmarshal(quoted, &text) // the whole file is valid
	if isKey {
		return fmt.Appendf(nil, "? %q: ", text) // without the question mark, YAML limits a key's length
	}
	return fmt.Appendf(nil, "%q", text)
}
