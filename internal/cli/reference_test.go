package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const repository = "../../"

// TestReference generates docs/reference.md, and fails if the file differs.
func TestReference(t *testing.T) {
	r := &reference{t: t}
	r.say("# Reference\n\nThis page is generated from the code by `make docs`. Do not edit it.")
	r.say("[Commands](#commands) · [Settings](#settings) · [JSON](#json) · [Events](#events) · [Checks](#checks) · [Metrics](#metrics) · " +
		"[Alerts](#alerts) · [Permissions](#permissions) · [Templates](#templates)")
	r.commands()
	r.settings()
	r.documents()
	r.events()
	r.checks()
	r.metrics()
	r.alerts()
	r.permissions()
	r.templates()

	const path = "docs/reference.md"
	got := strings.TrimPrefix(r.page.String(), "\n")
	if *update {
		if err := os.WriteFile(repository+path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(r.read(path), got); diff != "" {
		t.Errorf("%s is stale; run `make docs` (-the file +the code):\n%s", path, diff)
	}
}

type reference struct {
	t    *testing.T
	page strings.Builder
}

func (r *reference) say(paragraph string) { r.page.WriteString("\n" + paragraph + "\n") }

func (r *reference) table(headings ...string) {
	r.page.WriteString("\n")
	r.row(headings...)
	r.page.WriteString(strings.Repeat("|---", len(headings)) + "|\n")
}

func (r *reference) row(cells ...string) {
	r.page.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}

func (r *reference) read(path string) string {
	content, err := os.ReadFile(repository + path)
	if err != nil {
		r.t.Fatal(err)
	}
	return string(content)
}

func (r *reference) decode(path string, unmarshal func([]byte, any) error, into any) {
	if err := unmarshal([]byte(r.read(path)), into); err != nil {
		r.t.Fatalf("%s: %v", path, err)
	}
}

// find gives the matches in a source file. There must be one for each marker, so that a declaration of another shape is not left out.
func (r *reference) find(path, marker, pattern string) [][]string {
	source := r.read(path)
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(source, -1)
	if want := strings.Count(source, marker); want == 0 || len(matches) != want {
		r.t.Fatalf("%s has %s %d times, and %d of those fit %s", path, marker, want, len(matches), pattern)
	}
	return matches
}

func asCode(words ...string) string {
	if strings.Join(words, "") == "" {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}

func asBlock(lines string) string { return "```\n" + strings.TrimRight(lines, "\n") + "\n```" }

func (r *reference) commands() {
	root, cloudFlags := newRoot(), pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddCloudFlags(cloudFlags)
	r.say("## Commands\n\n" + root.Long)
	r.say("Every command takes these flags:\n\n" + asBlock(root.PersistentFlags().FlagUsages()))
	r.say("These are the cloud flags:\n\n" + asBlock(cloudFlags.FlagUsages()))
	r.subcommands(root, cloudFlags)
}

func (r *reference) subcommands(parent *cobra.Command, cloudFlags *pflag.FlagSet) {
	for _, command := range parent.Commands() {
		if command.Hidden {
			continue
		}
		r.say("### " + asCode(strings.TrimPrefix(parent.CommandPath()+" "+command.Use, "nodekeeper ")))
		if command.Long == "" {
			r.say(command.Short + ".")
		} else {
			r.say(command.Long)
		}
		if command.Flags().Lookup("aws-region") != nil {
			r.say("It takes the cloud flags.")
		}
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if cloudFlags.Lookup(flag.Name) == nil {
				own.AddFlag(flag)
			}
		})
		r.say(asBlock(command.Example + "\n\n" + own.FlagUsages()))
		r.subcommands(command, cloudFlags)
	}
}

func (r *reference) settings() {
	r.say("## Settings\n\nA flag overrides a `NODEKEEPER_` variable, which overrides the settings file, which overrides any other variable.")
	r.table("Key", "Default", "Meaning", "Flag", "Variable")
	for _, setting := range config.Describe() {
		if setting.Meaning == "" {
			r.t.Errorf("%s has no meaning in config/describe.go", setting.Key)
		}
		if setting.Flag != "" {
			setting.Flag = "--" + setting.Flag
		}
		r.row(asCode(setting.Key), asCode(setting.Default), setting.Meaning, asCode(setting.Flag), asCode(setting.Variables...))
	}
}

func (r *reference) documents() {
	r.say("## JSON\n\nA field with `?` is left out when it is empty. Later versions may add fields.")
	for _, document := range []struct {
		title string
		value any
	}{
		{"The report of `plan`, `cleanup` and the other commands that decide about nodes", reconcile.Report{}},
		{"The result of `status`", report.Status{}},
		{"The result of `doctor`", doctor.Result{}},
		{"An entry of `history`", store.Removal{}},
		{"An entry of `events`", store.Event{}},
		{"An event in the webhook", daemon.Event{}},
	} {
		r.say(document.title + ":")
		r.table("Object", "Fields")
		r.fields("", reflect.TypeOf(document.value))
	}
}

// fields gives a row to an object, and one to each object in it. The paths are those of jq.
func (r *reference) fields(path string, object reflect.Type) {
	var names []string
	inner := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(object) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		switch kind := field.Type; kind.Kind() {
		case reflect.Slice:
			inner[name+"[]"] = kind.Elem()
		case reflect.Pointer:
			inner[name] = kind.Elem()
		default:
			inner[name] = kind
		}
		if strings.Contains(options, "omit") {
			name += "?"
		}
		names = append(names, name)
	}
	if len(names) > 0 { // a time has none
		r.row(asCode("."+strings.TrimSuffix(path, ".")), asCode(names...))
	}
	for _, name := range slices.Sorted(maps.Keys(inner)) {
		if inner[name].Kind() == reflect.Struct {
			r.fields(path+name+".", inner[name])
		}
	}
}

func (r *reference) events() {
	r.say("## Events\n\nThese are the events of steps. [The others](running.md#the-webhook) mark the start and the end of a problem.")
	r.table("Type", "Step", "Message", "Sent to the webhook")
	for _, step := range steps.All {
		if step.Event != "" {
			r.row(asCode(step.Event), asCode(string(step.Step)), step.Did+" …", map[bool]string{true: "Yes", false: "No"}[step.Notify])
		}
	}
}

func (r *reference) checks() {
	r.say("## Checks\n\nThese are the values of `check` in a finding of `doctor`, and of `kind` in `nodekeeper_troubles`.")
	r.table("Check", "Reads")
	for _, match := range r.find("internal/doctor/doctor.go", `", []Input{`, `\{"([\w-]+)", \[\]Input\{([^}]*)\}`) {
		r.row(asCode(match[1]), strings.ToLower(match[2]))
	}
}

// metrics reads the source, since a registry shows only the metrics that have a series.
func (r *reference) metrics() {
	r.say("## Metrics")
	r.table("Metric", "Type", "Labels", "Meaning")
	kinds := map[string]string{"gauges": "gauge", "counters": "counter", "seconds": "histogram"}
	for _, match := range r.find("internal/daemon/metrics.go", `"nodekeeper_`, `(gauges|counters|seconds)\("(nodekeeper_\w+)", "([^"]+)"([^)]*)\)`) {
		labels := regexp.MustCompile(`\w+`).FindAllString(match[4], -1)
		r.row(asCode(match[2]), kinds[match[1]], asCode(labels...), match[3])
	}
}

func (r *reference) alerts() {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, For          string
				Labels, Annotations map[string]string
			}
		}
	}
	r.decode("deploy/monitoring/alerts.yml", yaml.Unmarshal, &file)
	r.say("## Alerts")
	r.table("Alert", "Severity", "After", "Summary", "What to do")
	placeholder := regexp.MustCompile(`\{\{ with .*\{\{ end \}\}|\{\{ \$(?:labels\.)?(\w+) \}\}`)
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			summary := placeholder.ReplaceAllStringFunc(rule.Annotations["summary"], func(one string) string {
				return strings.ToUpper(placeholder.FindStringSubmatch(one)[1])
			})
			r.row(asCode(rule.Alert), rule.Labels["severity"], rule.For, summary, rule.Annotations["action"])
		}
	}
}

func (r *reference) permissions() {
	var clouds map[string]map[string][]string
	r.decode("deploy/permissions.json", json.Unmarshal, &clouds)
	r.say("## Permissions\n\nThe templates always grant `read`, and the rest by their switches; `scale` includes `cascade`. [Security](security.md#cloud-permissions) gives their scope.")
	r.table("Cloud", "Switch", "Actions")
	for _, cloud := range slices.Sorted(maps.Keys(clouds)) {
		for _, switches := range slices.Sorted(maps.Keys(clouds[cloud])) {
			r.row(cloud, asCode(strings.Split(switches, "_")...), asCode(clouds[cloud][switches]...))
		}
	}
}

func (r *reference) templates() {
	r.say("## Templates")
	for _, module := range []struct{ cloud, folder string }{{"AWS", "deploy/terraform/aws"}, {"Azure", "deploy/terraform/azure"}} {
		r.say("### Terraform for " + module.cloud)
		r.table("Variable", "Default", "Meaning")
		for _, match := range r.find(module.folder+"/variables.tf", `variable "`, `variable "(\w+)" \{\n  description = "(.*)"\n((?:  .*\n|\n)*)\}`) {
			fallback := "Required"
			if set := regexp.MustCompile(`(?m)^  default += (.*)`).FindStringSubmatch(match[3]); set != nil {
				fallback = asCode(set[1])
			}
			r.row(asCode(match[1]), fallback, strings.ReplaceAll(match[2], `\"`, `"`))
		}
		r.table("Output", "Meaning")
		for _, match := range r.find(module.folder+"/outputs.tf", `output "`, `output "(\w+)" \{\n  description = "(.*)"`) {
			r.row(asCode(match[1]), match[2])
		}
	}
	r.armTemplate()
}

func (r *reference) armTemplate() {
	var template struct {
		Parameters map[string]struct {
			DefaultValue json.RawMessage
			Metadata     struct{ Description string }
		}
	}
	const path = "deploy/arm/azuredeploy.json"
	r.decode(path, json.Unmarshal, &template)
	r.say("### ARM")
	r.table("Parameter", "Default", "Meaning")
	// The file's order is kept, since a description may refer to the one before it.
	source := r.read(path)
	place := func(name string) int { return strings.Index(source, "\n    \""+name+"\": {") }
	for _, name := range slices.SortedFunc(maps.Keys(template.Parameters), func(a, b string) int { return place(a) - place(b) }) {
		parameter, fallback := template.Parameters[name], "Required"
		if parameter.DefaultValue != nil {
			fallback = fmt.Sprintf("`%s`", parameter.DefaultValue)
		}
		r.row(asCode(name), fallback, parameter.Metadata.Description)
	}
}
