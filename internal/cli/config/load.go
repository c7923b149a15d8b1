package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

const (
	flagConfig  = "config"
	envConfig   = envPrefix + "CONFIG"
	defaultFile = "/etc/nodekeeper/nodekeeper.yaml"
)

// sourcedValue is a key's value as text, and where it came from. Viper cannot say which layer a value is from,
// so the defaults and the file's values are stored in this form.
type sourcedValue struct {
	items  []string // one, unless the key is a list or a program
	source string
}

// Load gives the settings in force, in viper's order: flags, then NODEKEEPER_ variables, then the file, then the defaults.
func Load(flags *pflag.FlagSet) (*Settings, error) {
	return loadOver(flags, func(all []key) (*viper.Viper, string, error) { return readFile(flags, all) })
}

func loadOver(flags *pflag.FlagSet, readFile func([]key) (*viper.Viper, string, error)) (s *Settings, err error) {
	defer func() { err = withoutURLPaths(err) }()
	s = &Settings{}
	all := keys(s)
	if err := checkVariables(all); err != nil {
		return nil, err
	}
	layers, path, err := readFile(all)
	if err != nil {
		return nil, err
	}
	s.File = path
	var problems []error
	for i := range all {
		k := &all[i]
		flag := flags.Lookup(k.flag)
		if err := k.bind(layers, flag); err != nil {
			return nil, err
		}
		value := k.lookUp(layers, flag)
		if err := k.set(value); err != nil {
			problems = append(problems, fmt.Errorf("%s (%s): %w", k.name, value.source, err))
		}
		inFile := path != "" && strings.HasPrefix(value.source, path)
		s.Origins = append(s.Origins, Origin{Key: k.name, Value: shown(k, value.items), Source: value.source, items: value.items, chosen: inFile || value.source == k.env()})
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	err = errors.Join(s.chooseEngine(), s.checkTogether(), s.checkScaledGroups(), s.checkBackup())
	s.resolveDefaultContext()
	return s, err
}

// bind tells viper the key's default, its variable, and its flag if this command has one.
func (k *key) bind(layers *viper.Viper, flag *pflag.Flag) error {
	layers.SetDefault(k.name, sourcedValue{k.split(k.fallback), "default"})
	if text := os.Getenv(k.variable); text != "" {
		layers.SetDefault(k.name, sourcedValue{k.split(text), k.variable})
	}
	if err := layers.BindEnv(k.name, k.env()); err != nil || flag == nil {
		return err
	}
	return layers.BindPFlag(k.name, flag)
}

// lookUp gives the value that viper chose.
func (k *key) lookUp(layers *viper.Viper, flag *pflag.Flag) sourcedValue {
	switch value := layers.Get(k.name).(type) {
	case sourcedValue:
		return value
	case []string: // a flag that can be repeated
		return sourcedValue{splitAtCommas(strings.Join(value, ",")), "--" + k.flag}
	default:
		source := k.env()
		if flag != nil && flag.Changed {
			source = "--" + k.flag
		}
		return sourcedValue{k.split(layers.GetString(k.name)), source}
	}
}

// set checks the value, and stores it in the key's field of Settings.
func (k *key) set(value sourcedValue) error {
	switch hasEmpty := slices.Contains(value.items, ""); {
	case hasEmpty && k.list:
		return errors.New("one of its names is empty")
	case hasEmpty && value.source == "--"+k.flag:
		// An unset shell variable must not turn one swarm into another.
		return errors.New("it is empty")
	default:
		return k.apply(value.items)
	}
}

// split gives the items in one piece of text. Commas separate those of a list.
func (k *key) split(text string) []string {
	switch text = strings.TrimSpace(text); {
	case !k.list:
		return []string{text}
	case text == "":
		return nil
	default:
		return splitAtCommas(text)
	}
}

func splitAtCommas(text string) []string { return trimEach(strings.Split(text, ",")) }

func trimEach(items []string) []string {
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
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

// Chosen gives, by key, the values in force that the settings file or a NODEKEEPER_ variable set, but for the webhook's secret URL.
func (s *Settings) Chosen() map[string]any {
	values := map[string]any{}
	for _, k := range keys(&Settings{}) {
		switch origin := s.originOf(k.name); {
		case !origin.chosen, k.name == keyURL:
		case k.list, k.program:
			values[k.name] = origin.items
		default:
			values[k.name] = strings.Join(origin.items, "") // a key that was left blank has no item
		}
	}
	return values
}

func shown(k *key, values []string) string {
	switch value := strings.Join(values, ", "); {
	case k.name == keyURL && value != "":
		return "(secret)"
	case k.list:
		return "[" + value + "]"
	case k.program && !isUnset(values):
		return text.ShellCommand(values...) // the quotes show where each word ends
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

func (s *Settings) checkTogether() error {
	hasBareName := slices.ContainsFunc(s.Azure.ScaleSets, func(set string) bool { return !azure.IsSetID(set) })
	needsResourceGroup := s.Azure.Set() && (hasBareName || len(s.Azure.ScaleSets) == 0)
	switch {
	case needsResourceGroup && s.Azure.ResourceGroup == "":
		return errors.New("azure.resource_group is missing; give it, or --azure-resource-group, or name the scale sets by their resource ids")
	case needsResourceGroup && s.Azure.Subscription == "":
		return errors.New("azure.subscription is missing; give it, or --azure-subscription, or AZURE_SUBSCRIPTION_ID")
	case len(s.Command.Delete) > 0 && !s.Command.Set():
		return errors.New("command.delete is set, but command.list is missing; give it, or --command")
	case len(s.Command.Resize) > 0 && !s.Command.Set():
		return errors.New("command.resize is set, but command.list is missing; give it, or --command")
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
		return "", withoutURLPaths(fmt.Errorf("notify.url_file %s: %w", n.URLFile, err))
	}
	return address, nil
}

// urlPath leaves out the patterns that the messages give, whose hosts have capitals.
var urlPath = regexp.MustCompile(`(https?://[^/\sA-Z]+)/[^\s"]*[^\s":]`)

// withoutURLPaths keeps a webhook's secret out of the log, where it was put under the wrong key.
func withoutURLPaths(err error) error {
	if err == nil || !urlPath.MatchString(err.Error()) {
		return err
	}
	return errors.New(urlPath.ReplaceAllString(err.Error(), "$1/…"))
}
