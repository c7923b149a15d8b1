package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

// largestGroup is well above what either cloud allows.
const largestGroup = 100_000

func capacityKeys(s *policy.Settings) []key {
	defaults := policy.Defaults()
	return []key{
		one("policy.sick.action", "keep", &s.PauseSick, choice([]string{"keep", "pause"}, []bool{false, true})),
		one("policy.sick.grace", text.Duration(defaults.SickGrace), &s.SickGrace, span(0)),
		{name: "scale.groups", list: true, apply: func(values []string) (err error) { s.Scale.Groups, err = groupLimits(values); return err }},
		one("scale.out_after", text.Duration(defaults.Scale.OutAfter), &s.Scale.OutAfter, span(0)),
		one("scale.in_after", text.Duration(defaults.Scale.InAfter), &s.Scale.InAfter, span(time.Second)),
		one("scale.boot", text.Duration(defaults.Scale.Boot), &s.Scale.Boot, span(time.Second)),
		one("rebalance.after", text.Duration(defaults.RebalanceAfter), &s.RebalanceAfter, span(0)),
	}
}

func groupLimits(values []string) (all []policy.GroupLimits, err error) {
	for _, value := range values {
		limits, err := oneGroupsLimits(value)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(all, func(other policy.GroupLimits) bool { return other.Name == limits.Name }) {
			return nil, fmt.Errorf("it has %q twice; keep one", limits.Name)
		}
		all = append(all, limits)
	}
	return all, nil
}

// oneGroupsLimits splits at the last equals sign, since a group's name may have one.
func oneGroupsLimits(value string) (limits policy.GroupLimits, err error) {
	if _, err := anyText(value); err != nil {
		return limits, err
	}
	at := strings.LastIndex(value, "=")
	least, greatest, hasBoth := strings.Cut(value[at+1:], ":")
	if limits.Name = strings.TrimSpace(value[:max(at, 0)]); limits.Name == "" || !hasBoth {
		return limits, fmt.Errorf("%q is not GROUP=LEAST:GREATEST; write one like workers=1:20", value)
	}
	if limits.Least, err = number(0, largestGroup)(strings.TrimSpace(least)); err != nil {
		return limits, fmt.Errorf("the least size of %s: %w", limits.Name, err)
	}
	if limits.Greatest, err = number(1, largestGroup)(strings.TrimSpace(greatest)); err != nil {
		return limits, fmt.Errorf("the greatest size of %s: %w", limits.Name, err)
	}
	if limits.Least > limits.Greatest {
		return limits, fmt.Errorf("%q has a least size above its greatest; the least comes first, as in %s=%d:%d", value, limits.Name, limits.Greatest, limits.Least)
	}
	return limits, nil
}

// checkScaledGroups refuses a name that no configured group can have. Where groups are found by a search, only a pass can tell.
func (s *Settings) checkScaledGroups() error {
	searchesAzure := s.Azure.Set() && len(s.Azure.ScaleSets) == 0
	searches := searchesAzure || s.Command.Set() || len(s.AWS.Tags) > 0
	known := slices.Clone(s.AWS.Groups)
	for _, set := range s.Azure.ScaleSets {
		known = append(known, set[strings.LastIndex(set, "/")+1:])
	}
	if searches || len(known) == 0 {
		return nil
	}
	for _, limits := range s.Policy.Scale.Groups {
		isID := strings.HasPrefix(limits.Name, "/") || strings.HasPrefix(limits.Name, "aws:")
		if !isID && !slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, limits.Name) }) {
			return fmt.Errorf("scale.groups names %q, but the configured groups are %s; correct the name, or add it to aws.groups or azure.scale_sets",
				limits.Name, text.FewOf(known))
		}
	}
	return nil
}
