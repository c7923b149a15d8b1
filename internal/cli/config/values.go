package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

var errEmpty = errors.New("it is empty; give it a value, or leave the key out for the default")

func anyText(value string) (string, error) {
	switch {
	case strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Cf, r) }):
		return "", fmt.Errorf("%q holds an invisible character", value)
	case strings.IndexAny(value, "“”‘’") == 0:
		return "", fmt.Errorf("%s has typographic quotes, which would become part of it; use plain ones", value)
	default:
		return value, nil
	}
}

func ownerName(value string) (string, error) {
	if value == "" {
		return "", errEmpty
	}
	return anyText(value)
}

// segment is a name that goes into an Azure resource id.
func segment(value string) (string, error) {
	if strings.Contains(value, "/") {
		return "", fmt.Errorf("%q holds a slash; give the bare name or id", value)
	}
	return anyText(value)
}

func scaleSet(value string) (string, error) {
	if strings.Contains(value, "/") && !azure.IsSetID(value) {
		return "", fmt.Errorf("%q is neither a name nor the whole resource id of a scale set", value)
	}
	return anyText(value)
}

var regionPattern = regexp.MustCompile(`^([a-z0-9]+(-[a-z0-9]+)+)?$`)

func region(value string) (string, error) {
	if value = strings.ToLower(value); !regionPattern.MatchString(value) {
		return "", fmt.Errorf("%q is not a region; write one like eu-west-1", value)
	}
	return value, nil
}

func dockerHost(value string) (string, error) {
	scheme, _, hasScheme := strings.Cut(value, "://")
	if known := hasScheme && slices.Contains([]string{"unix", "tcp", "ssh", "npipe"}, scheme); value != "" && !known {
		return "", fmt.Errorf("%q must start with unix://, tcp:// or ssh://", value)
	}
	return anyText(value)
}

func glob(value string) (string, error) {
	if _, err := path.Match(value, ""); err != nil {
		return "", fmt.Errorf("%q is not a glob: a [ is not closed, or a \\ ends it", value)
	}
	return anyText(value)
}

func tags(values []string) (map[string]string, error) {
	parsed := map[string]string{}
	for _, pair := range values {
		name, value, found := strings.Cut(pair, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if _, err := anyText(pair); err != nil {
			return nil, err
		}
		if !found || name == "" {
			return nil, fmt.Errorf("%q is not KEY=VALUE", pair)
		}
		if earlier, twice := parsed[name]; twice && earlier != value {
			return nil, fmt.Errorf("a group must have all of the tags, so %q cannot have two values", name)
		}
		parsed[name] = value
	}
	return parsed, nil
}

// link never quotes its value, which may be a secret.
func link(schemes ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		parsed, err := url.Parse(value)
		isLink := err == nil && parsed.Host != "" && slices.Contains(schemes, parsed.Scheme)
		if value != "" && !isLink {
			return "", fmt.Errorf("it is not a URL that starts with %s://", strings.Join(schemes, ":// or "))
		}
		return value, nil
	}
}

func listenAddress(value string) (string, error) {
	_, port, err := net.SplitHostPort(value)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", fmt.Errorf("%q is not HOST:PORT; write one like 127.0.0.1:9477", value)
	}
	return anyText(value)
}

func choice[T any](words []string, meanings []T) func(string) (T, error) {
	return func(value string) (meaning T, err error) {
		at := slices.Index(words, strings.ToLower(value))
		if at < 0 {
			return meaning, fmt.Errorf("%q is not one of %s", value, strings.Join(words, ", "))
		}
		return meanings[at], nil
	}
}

func word(words ...string) func(string) (string, error) { return choice(words, words) }

func truth(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	default:
		return false, fmt.Errorf("%q is neither true nor false", value)
	}
}

func number(least, most int) func(string) (int, error) {
	return func(value string) (int, error) {
		parsed, err := strconv.Atoi(strings.TrimSuffix(value, ".0"))
		if err != nil || parsed < least || parsed > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", value, least, most)
		}
		return parsed, nil
	}
}

func managerCount(value string) (int, error) {
	count, err := number(1, 7)(value)
	if err != nil || count%2 == 0 {
		return 0, fmt.Errorf("%q is not 1, 3, 5 or 7; an even number of managers survives no more losses than the odd number below it", value)
	}
	return count, nil
}

func percent(value string) (int, error) {
	return number(0, 100)(strings.TrimSpace(strings.TrimSuffix(value, "%")))
}

func span(least time.Duration) func(string) (time.Duration, error) {
	return func(value string) (time.Duration, error) {
		if value == "" {
			return 0, errEmpty
		}
		parsed, err := text.ParseDuration(value)
		if err == nil && parsed < least {
			return 0, fmt.Errorf("%q is shorter than the minimum, %s", value, text.Duration(least))
		}
		return parsed, err
	}
}
