package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/nodekeeper/nodekeeper/internal/cloud/azure"
)

const (
	flagConfig  = "config"
	envConfig   = envPrefix + "CONFIG"
	defaultFile = "/etc/nodekeeper/nodekeeper.yaml"
)

// Load gives the settings in force: flags, then NODEKEEPER_ variables, then the file, then the defaults.
func Load(flags *pflag.FlagSet) (*Settings, error) {
	s := &Settings{}
	all := keys(s)
	if err := checkVariables(all); err != nil {
		return nil, err
	}
	inFile, err := s.readFile(flags, all)
	if err != nil {
		return nil, err
	}
	layers := viper.New()
	var problems []error
	for i := range all {
		k := &all[i]
		source, err := s.stack(layers, k, flags, inFile)
		values := trimmed(k, layers.Get(k.name), strings.HasPrefix(source, "--"))
		if err == nil && k.list && slices.Contains(values, "") {
			err = errors.New("one of its names is empty")
		}
		if err == nil {
			err = k.apply(values)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s (%s): %w", k.name, source, err))
		}
		s.Origins = append(s.Origins, Origin{Key: k.name, Value: shown(k, values), Source: source})
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return s, s.checkTogether()
}

// Variables gives, as NAME=value, the environment variables that chose a setting, but for the webhook's secret URL.
func (s *Settings) Variables() []string {
	var variables []string
	if named := os.Getenv(envConfig); named != "" && named == s.File {
		variables = append(variables, envConfig+"="+named)
	}
	for _, origin := range s.Origins {
		if value := os.Getenv(origin.Source); value != "" && origin.Key != keyURL {
			variables = append(variables, origin.Source+"="+value)
		}
	}
	return variables
}

// stack gives viper each layer that sets the key, and names the one that wins.
func (s *Settings) stack(layers *viper.Viper, k *key, flags *pflag.FlagSet, inFile map[string]given) (source string, err error) {
	source = "default"
	layers.SetDefault(k.name, k.fallback)
	if value := os.Getenv(k.variable); value != "" {
		layers.SetDefault(k.name, value)
		source = k.variable
	}
	// An empty value leaves the choice to the variable, as in the documented defaults.
	if entry, set := inFile[k.name]; set && (k.variable == "" || strings.Join(entry.values, "") != "") {
		if err = layers.MergeConfigMap(map[string]any{k.name: append([]string{}, entry.values...)}); entry.line > 0 {
			source = fmt.Sprintf("%s, line %d", s.File, entry.line)
		} else {
			source = s.File
		}
	}
	if os.Getenv(k.env()) != "" {
		source, err = k.env(), errors.Join(err, layers.BindEnv(k.name, k.env()))
	}
	if flag := flags.Lookup(k.flag); flag != nil && flag.Changed {
		source, err = "--"+k.flag, errors.Join(err, layers.BindPFlag(k.name, flag))
		// An unset shell variable must not turn one named set into all of them, or one swarm into another.
		if strings.TrimSpace(flag.Value.String()) == "" {
			err = errors.New("it is empty")
		}
	}
	return source, err
}

// trimmed gives a key's values. In a flag or a variable, commas separate those of a list.
func trimmed(k *key, value any, fromFlag bool) []string {
	values, isList := value.([]string)
	switch text, _ := value.(string); {
	case isList && fromFlag:
		values = strings.Split(strings.Join(values, ","), ",")
	case isList:
	case k.list:
		values = splitList(text)
	default:
		values = []string{text}
	}
	values = slices.Clone(values)
	for i := range values {
		values[i] = strings.TrimSpace(values[i])
	}
	return values
}

func shown(k *key, values []string) string {
	switch value := strings.Join(values, ", "); {
	case k.name == keyURL && value != "":
		return "(secret)"
	case k.list:
		return "[" + value + "]"
	default:
		return value
	}
}

// checkVariables refuses a mistyped variable, which would otherwise leave a default in force unnoticed.
func checkVariables(all []key) error {
	known := []string{envConfig}
	for i := range all {
		known = append(known, all[i].env())
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, envPrefix) && !slices.Contains(known, name) {
			if near := nearest(name, known); near != "" {
				return fmt.Errorf("unknown variable %s; did you mean %s?", name, near)
			}
			return fmt.Errorf("unknown variable %s; each setting's is its key in capitals, such as %sPOLICY_FAILED_GRACE", name, envPrefix)
		}
	}
	return nil
}

func (s *Settings) readFile(flags *pflag.FlagSet, all []key) (map[string]given, error) {
	named, _ := flags.GetString(flagConfig) // a command without the flag has the other ways
	if named == "" && flags.Changed(flagConfig) {
		return nil, errors.New("--config is empty; name a file")
	}
	named = cmp.Or(named, os.Getenv(envConfig))
	path := cmp.Or(named, defaultFile)
	data, err := readText(path)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return map[string]given{}, nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("settings file %s: %w", path, err)
	}
	s.File = path
	inFile, err := parseFile(path, data, all)
	if err != nil {
		return nil, fmt.Errorf("settings file %s: %w", path, err)
	}
	return inFile, nil
}

func parseFile(path string, data []byte, all []key) (map[string]given, error) {
	documents, err := parseTree(path, data)
	if err != nil {
		return nil, err
	}
	return flatten(documents, all)
}

func (s *Settings) checkTogether() error {
	bareName := len(s.Azure.ScaleSets) == 0 || slices.ContainsFunc(s.Azure.ScaleSets, func(set string) bool { return !azure.IsSetID(set) })
	switch {
	case s.Azure.Set() && bareName && s.Azure.ResourceGroup == "":
		return errors.New("azure.resource_group is missing; give it, or --azure-resource-group, or name the scale sets by their resource ids")
	case s.Azure.Set() && bareName && s.Azure.Subscription == "":
		return errors.New("azure.subscription is missing; give it, or --azure-subscription, or AZURE_SUBSCRIPTION_ID")
	case s.Notify.URL != "" && s.Notify.URLFile != "":
		return errors.New("notify.url and notify.url_file are both set; keep one")
	default:
		return nil
	}
}

// WebhookURL gives the webhook's URL, from its file if it has one, or "".
func (n *Notify) WebhookURL() (string, error) {
	if n.URLFile == "" {
		return n.URL, nil
	}
	data, err := readText(n.URLFile)
	address := strings.TrimSpace(string(data))
	if err == nil && address == "" {
		err = errors.New("it is empty")
	}
	if err == nil {
		address, err = link("http", "https")(address)
	}
	if err != nil {
		return "", fmt.Errorf("notify.url_file %s: %w", n.URLFile, err)
	}
	return address, nil
}
