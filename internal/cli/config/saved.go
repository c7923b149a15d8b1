package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

// decides reports whether a key bears on a verdict, once the clouds have been read. None of these is a secret.
func decides(name string) bool {
	section, _, _ := strings.Cut(name, ".")
	return slices.Contains([]string{"name", "claim", "policy", "managers", "labels", "drain", "updates", "scale", "rebalance"}, section)
}

// Deciding gives, as text by key, the settings that bear on a verdict.
func (s *Settings) Deciding() map[string][]string {
	deciding := map[string][]string{}
	for _, origin := range s.Origins {
		if decides(origin.Key) {
			deciding[origin.Key] = append([]string{}, origin.items...)
		}
	}
	return deciding
}

// LoadSaved is Load with the Deciding settings of a saved plan in place of the file. This machine's own file is not read.
func LoadSaved(flags *pflag.FlagSet, saved map[string][]string) (*Settings, error) {
	return loadOver(flags, func(all []key) (*viper.Viper, string, error) {
		layers, sections := viper.New(), map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(saved)) {
			if !slices.ContainsFunc(all, func(k key) bool { return k.name == name && decides(name) }) {
				return nil, "", fmt.Errorf("it has the unknown setting %.80q; replay it with the nodekeeper that saved it", name)
			}
			sections[name] = sourcedValue{saved[name], "the saved plan"}
		}
		return layers, "", layers.MergeConfigMap(sections)
	})
}
