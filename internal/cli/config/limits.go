package config

import (
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"go.yaml.in/yaml/v3"
)

const (
	// mostLevels is far above the three levels of policy.failed.action.
	mostLevels = 20
	// mostKeys counts a key each time an alias leads to it, so it also ends anchors that multiply or refer to themselves.
	mostKeys = 10_000
)

var (
	errTooDeep     = fmt.Errorf("it is nested more than %d levels deep, and no setting is; check that it is the right file", mostLevels)
	errTooManyKeys = fmt.Errorf("it has too many keys: over %d, counting those that aliases repeat", mostKeys)
)

// isParsersDepthLimit goes by the text, because no parser has an error type for its own, much higher, limit.
func isParsersDepthLimit(err error) bool {
	message := fmt.Sprint(err)
	return strings.Contains(message, "exceeded max depth") || strings.Contains(message, "nested more than the maximum")
}

func isTooDeep(document *yaml.Node) bool { return levels(document) > mostLevels }

// levels counts each part of a dotted key as one. It follows no alias, so its time is linear in the file's size.
func levels(node *yaml.Node) int {
	deepest := 0
	for i, child := range node.Content {
		own := 1
		if isValue := node.Kind == yaml.MappingNode && i%2 == 1; isValue {
			own += strings.Count(node.Content[i-1].Value, ".")
		}
		deepest = max(deepest, own+levels(child))
	}
	return deepest
}

// checkTOMLLimits runs before the file is decoded, which takes time and memory quadratic in its depth and its keys.
// It leaves a syntax error to the decoder, which gives the line.
func checkTOMLLimits(data []byte) error {
	var parser unstable.Parser
	parser.Reset(data)
	for keys := 0; parser.NextExpression(); {
		if tomlLevels(parser.Expression(), &keys) > mostLevels {
			return errTooDeep
		}
		if keys > mostKeys {
			return errTooManyKeys
		}
	}
	return nil
}

// tomlLevels also adds the keys that it meets to the count.
func tomlLevels(node *unstable.Node, keys *int) int {
	own, deepest := 0, 0
	if node.Kind == unstable.Array {
		own++
	}
	for children := node.Children(); children.Next(); {
		if children.Node().Kind == unstable.Key {
			own++
			*keys++
		}
		deepest = max(deepest, tomlLevels(children.Node(), keys))
	}
	return own + deepest
}
