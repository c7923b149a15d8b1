package config

import (
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	envPrefix = "NODEKEEPER_"
	flagGrace = "grace"
	keyURL    = "notify.url"
	keyDryRun = "service.dry_run"
)

// key is one setting: its name, its default, and how its text becomes a field of Settings.
type key struct {
	name     string
	fallback string
	flag     string
	variable string // the tool's or cloud's own variable, which ranks below the file
	list     bool
	program  bool // a list whose items are kept as they are, and which commas do not separate
	apply    func(values []string) error
}

func (k *key) env() string { return envPrefix + strings.ToUpper(strings.ReplaceAll(k.name, ".", "_")) }

func (k key) withFlag(flag string) key { k.flag = flag; return k }

func (k key) orVariable(name string) key { k.variable = name; return k }

// keys lists every setting, bound to the fields of s.
func keys(s *Settings) []key {
	defaults := policy.Defaults()
	s.Policy.Rules = map[policy.Class]policy.Rule{}
	all := []key{
		one("name", defaults.Owner, &s.Policy.Owner, ownerName),
		one(keyHost, "", &s.DockerHost, dockerHost).withFlag("host").orVariable("DOCKER_HOST"),
		one(keyContext, "", &s.DockerContext, anyText).withFlag("context").orVariable("DOCKER_CONTEXT"),
		one("azure.subscription", "", &s.Azure.Subscription, segment).withFlag("azure-subscription").orVariable("AZURE_SUBSCRIPTION_ID"),
		one("azure.resource_group", "", &s.Azure.ResourceGroup, segment).withFlag("azure-resource-group"),
		many("azure.scale_sets", &s.Azure.ScaleSets, scaleSet).withFlag("azure-scale-set"),
		one("azure.cloud", "public", &s.Azure.Cloud, word("public", "usgov", "china")).withFlag("azure-cloud"),
		one("azure.endpoint", "", &s.Azure.Endpoint, link("https")),
		one("azure.metadata_endpoint", "", &s.Azure.MetadataEndpoint, link("http", "https")),
		one("aws.region", "", &s.AWS.Region, region).withFlag("aws-region"),
		many("aws.groups", &s.AWS.Groups, anyText).withFlag("aws-group"),
		{name: "aws.tags", flag: "aws-tag", list: true, apply: func(values []string) (err error) { s.AWS.Tags, err = tags(values); return err }},
		one("aws.lifecycle_hook", "", &s.AWS.LifecycleHook, anyText),
		program("command.list", &s.Command.List).withFlag("command"),
		program("command.delete", &s.Command.Delete),
		program("command.resize", &s.Command.Resize),
		one("command.timeout", "30s", &s.Command.Timeout, span(time.Second)),
		many("claim", &s.Policy.Claims, glob).withFlag("claim"),
	}
	for _, class := range []policy.Class{policy.Overprovisioned, policy.ScaledIn, policy.Replaced, policy.Superseded, policy.Failed, policy.Stopped} {
		all = append(all, ruleKeys(s.Policy.Rules, class, defaults.Rules[class])...)
	}
	all = append(all, capacityKeys(&s.Policy)...)
	return append(all,
		one("policy.brake.nodes", strconv.Itoa(defaults.BrakeNodes), &s.Policy.BrakeNodes, number(0, 1_000_000)),
		one("policy.brake.percent", strconv.Itoa(defaults.BrakePercent), &s.Policy.BrakePercent, percent),
		one("policy.min_managers", strconv.Itoa(defaults.MinManagers), &s.Policy.MinManagers, number(1, 100)),
		many("managers.groups", &s.Policy.ManagerGroups, anyText),
		one("managers.count", strconv.Itoa(defaults.ManagerCount), &s.Policy.ManagerCount, managerCount),
		one("managers.settle", text.Duration(defaults.ManagerSettle), &s.Policy.ManagerSettle, span(0)),
		one("labels.cloud", "true", &s.Policy.CloudLabels, truth),
		many("labels.inherit", &s.Policy.InheritLabels, glob),
		one("drain.enabled", "true", &s.Policy.Drain, truth),
		one("drain.poll", "15s", &s.Service.Poll, span(time.Second)),
		one("drain.timeout", text.Duration(defaults.DrainTimeout), &s.Policy.DrainTimeout, span(time.Second)),
		one("updates.timeout", "0s", &s.Policy.UpdateTimeout, span(0)),
		one("join.secret", "", &s.Join.Secret, secretName),
		one("join.address_pool", "", &s.Join.AddressPool, addressPool),
		one("join.poll", "30s", &s.Join.Poll, span(time.Second)),
		one("backup.store", "", &s.Backup.Store, storeName),
		one("backup.key_file", "", &s.Backup.KeyFile, notAKey(anyText)),
		one("backup.key_secret", "", &s.Backup.KeySecret, notAKey(secretName)),
		one("backup.interval", "1h", &s.Backup.Interval, span(time.Second)),
		one("backup.keep", "7d", &s.Backup.Keep, span(0)),
		one("recovery.auto", "false", &s.Recovery.Auto, truth),
		one("recovery.after", "2m", &s.Recovery.After, span(time.Second)),
		one("service.listen", "127.0.0.1:9477", &s.Service.Listen, listenAddress),
		one("service.resync", "30s", &s.Service.Resync, span(time.Second)),
		one("service.audit", "5m", &s.Service.Audit, span(time.Second)),
		one("service.lease", "30s", &s.Service.Lease, span(time.Second)),
		one(keyDryRun, "false", &s.Service.DryRun, truth),
		one(keyURL, "", &s.Notify.URL, link("http", "https")),
		one("notify.url_file", "", &s.Notify.URLFile, anyText),
		one("notify.format", "json", &s.Notify.Slack, choice([]string{"json", "slack"}, []bool{false, true})),
		one("log.level", "info", &s.LogLevel, choice([]string{"debug", "info", "warn", "warning", "error"},
			[]slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelWarn, slog.LevelError})),
		one("log.format", "text", &s.LogJSON, choice([]string{"text", "json"}, []bool{false, true})),
	)
}

func ruleKeys(rules map[policy.Class]policy.Rule, class policy.Class, fallback policy.Rule) []key {
	section := "policy." + strings.ReplaceAll(string(class), "-", "_")
	words, actions := []string{"keep", "remove"}, []policy.Action{policy.None, policy.Remove}
	if class == policy.Failed {
		words, actions = append(words, "repair"), append(actions, policy.Repair)
	}
	fallbackWord := "remove"
	if fallback.Action == policy.None {
		fallbackWord = "keep"
	}
	rule := new(policy.Rule)
	pair := []key{
		one(section+".action", fallbackWord, &rule.Action, choice(words, actions)),
		one(section+".grace", text.Duration(fallback.Grace), &rule.Grace, span(0)),
	}
	// --grace is for machines that are gone or have rejoined. It never shortens the wait of one that may come back.
	if class != policy.Failed && class != policy.Stopped {
		pair[1].flag = flagGrace
	}
	for i := range pair {
		apply := pair[i].apply
		pair[i].apply = func(values []string) error {
			err := apply(values)
			rules[class] = *rule
			return err
		}
	}
	return pair
}

func one[T any](name, fallback string, field *T, parse func(string) (T, error)) key {
	return key{name: name, fallback: fallback, apply: func(values []string) (err error) {
		*field, err = parse(strings.Join(values, ""))
		return err
	}}
}

func many(name string, field *[]string, parse func(string) (string, error)) key {
	return key{name: name, list: true, apply: func(values []string) error {
		for _, value := range values {
			parsed, err := parse(value)
			if err != nil {
				return err
			}
			*field = append(*field, parsed)
		}
		return nil
	}}
}

// AddFlags declares the flags that every command has.
func AddFlags(flags *pflag.FlagSet) {
	flags.String(flagConfig, "", "settings `file` (default "+defaultFile+")")
	flags.StringP("host", "H", "", "the manager's unix://, tcp:// or ssh:// `address` (default: DOCKER_HOST, else the local socket)")
	flags.String("context", "", "the manager's docker context, by `name` (default: DOCKER_CONTEXT)")
}

// AddCloudFlags declares the flags of the commands that read a cloud.
func AddCloudFlags(flags *pflag.FlagSet) {
	flags.String("azure-subscription", "", "Azure subscription `id`")
	flags.String("azure-resource-group", "", "Azure resource `group`")
	flags.StringArray("azure-scale-set", nil, "scale set `name` or resource id; repeatable (default: all in the group)")
	flags.String("azure-cloud", "", "Azure `cloud`: public (the default), usgov or china")
	flags.String("aws-region", "", "AWS `region`")
	flags.StringArray("aws-group", nil, "Auto Scaling group `name`; repeatable")
	flags.StringArray("aws-tag", nil, "use the Auto Scaling groups that have the tag `KEY=VALUE`; repeatable")
	flags.String("command", "", "`program` that lists the machines of any other cloud; no shell is used")
	flags.StringArray("claim", nil, "treat old nodes whose hostnames fit this `glob` as members of these groups; repeatable")
	flags.String(flagGrace, "", "`time` to wait before removing a Down node whose VM is gone or has rejoined (default 10s)")
}
