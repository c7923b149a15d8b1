package config

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
)

// Each of these would mean something else, or be refused, if it were decoded into a map.
func TestFilesKeepTheirMeaning(t *testing.T) {
	const keptFor2h = "policy: {failed: {action: keep, grace: 2h}}"
	for _, c := range []struct{ name, content, plain string }{
		{"number.yaml", "name: 1.10\nclaim: [007, 2026-01-02, 1e3]", "name: '1.10'\nclaim: ['007', '2026-01-02', '1e3']"},
		{"octal.yaml", "policy: {brake: {percent: 010}}", "policy: {brake: {percent: 10}}"},
		{"two-sections.yaml", "policy: {failed: {action: keep}}\npolicy: {failed: {grace: 2h}}", keptFor2h},
		{"two-documents.yaml", "policy: {failed: {action: keep}}\n---\npolicy: {failed: {grace: 2h}}", keptFor2h},
		{"deep-merge.yaml", "policy: {failed: {grace: 2h}, <<: {failed: {Action: keep, grace: 1m}}}", keptFor2h},
		{"anchor.yaml", "policy: {stopped: &a {action: keep, grace: 24h}, failed: {<<: *a, grace: 2h}}", keptFor2h},
		{"two-sections.json", `{"policy": {"failed": {"action": "keep"}}, "policy": {"failed": {"grace": "2h"}}}`, keptFor2h},
		{"escapes.json", "\t{\"name\"\n:\t" + `"a\/\ud840\udc00 \"\\ #: b", "claim": [1.10, "null"], "log": null}`, `{name: 'a/𠀀 "\ #: b', claim: ['1.10', 'null']}`},
		{"brackets.toml", "# " + strings.Repeat("[a.", 50) + "\nname = '" + strings.Repeat("[a.", 50) + "'", "name: '" + strings.Repeat("[a.", 50) + "'"},
	} {
		if got, want := fmt.Sprint(mustLoad(t, c.name, c.content)), fmt.Sprint(mustLoad(t, "plain.yaml", c.plain)); got != want {
			t.Errorf("%s gives\n%s, not\n%s", c.name, got, want)
		}
	}
}

func TestTagKeysKeepTheirCaseAndDots(t *testing.T) {
	for name, content := range map[string]string{
		"a.yaml": "aws: {tags: [k8s.io/Role=Web, Team=a, team=b]}",
		"a.json": `{"aws": {"tags": ["k8s.io/Role=Web", "Team=a", "team=b"]}}`,
		"a.toml": "aws.tags = ['k8s.io/Role=Web', 'Team=a', 'team=b']",
	} {
		if got := mustLoad(t, name, content).AWS.Tags; !maps.Equal(got, map[string]string{"k8s.io/Role": "Web", "Team": "a", "team": "b"}) {
			t.Errorf("%s gives %v", name, got)
		}
	}
}

func TestKeyGivenTwiceIsRefusedInEveryFormat(t *testing.T) {
	for name, content := range map[string]string{"a.yaml": "name: a\nname: b", "a.json": `{"name": "a", "name": "b"}`, "a.toml": "name = 'a'\nName = 'b'"} {
		if _, err := load(t, name, content); err == nil || !strings.Contains(err.Error(), "name is given twice") {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestOriginsNameTheLayerThatWon(t *testing.T) {
	t.Setenv("DOCKER_HOST", "tcp://variable:2376")
	t.Setenv("NODEKEEPER_AWS_REGION", "us-east-1")
	t.Setenv("NODEKEEPER_LOG_LEVEL", "warn")
	s, err := load(t, "a.yaml", "docker: {host: ''}\nname: blue\nlog: {level: debug}", "--aws-region", "eu-west-1", "--claim", "a")
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, origin := range s.Origins {
		got[origin.Key] = origin.Value + " from " + origin.Source
	}
	for name, want := range map[string]string{
		"aws.region": "eu-west-1 from --aws-region", "claim": "[a] from --claim", "log.level": "warn from NODEKEEPER_LOG_LEVEL",
		"name": "blue from " + s.File + ", line 2", "docker.host": "tcp://variable:2376 from DOCKER_HOST", "aws.groups": "[] from default",
	} {
		if got[name] != want {
			t.Errorf("%s is %s, not %s", name, got[name], want)
		}
	}
}

func TestDeepFilesAreRefused(t *testing.T) {
	// Just past the limit, just short of the parsers' own limits, and past those.
	for _, depth := range []int{mostLevels + 1, 9000, 150_000} {
		nested := func(opening, inner, closing string) string {
			return strings.Repeat(opening, depth) + inner + strings.Repeat(closing, depth)
		}
		var indented strings.Builder
		for level := range min(depth, 1000) {
			indented.WriteString(strings.Repeat(" ", level) + "a:\n")
		}
		for name, content := range map[string]string{
			"dotted.yaml": "? " + nested("a.", "a", "") + "\n: 1", "lists.yaml": "claim: " + nested("[", "a", "]"), "maps.yaml": nested("{a: ", "1", "}"),
			"dashes.yaml": nested("- ", "a", ""), "indented.yaml": indented.String(), "merges.yaml": nested("{<<: ", "{name: a}", "}"),
			"dotted.json": `{"` + nested("a.", "a", "") + `": 1}`, "lists.json": nested("[", "1", "]"), "maps.json": nested(`{"a":`, "1", "}"),
			"dotted.toml": nested("a.", "a = 1", ""), "table.toml": "[" + nested("a.", "a]", ""), "tables.toml": "[[" + nested("a.", "a]]", ""),
			"lists.toml": "a = " + nested("[", "1", "]"), "maps.toml": "a = " + nested("{a=", "1", "}"), "inline.toml": "a = {" + nested("a.", "a = 1}", ""),
		} {
			if _, err := load(t, name, content); !errors.Is(err, errTooDeep) {
				t.Errorf("%s, %d levels deep, gives %.200v", name, depth, err)
			}
		}
	}
}

func TestFilesThatMultiplyAreRefused(t *testing.T) {
	lists, merges, wide := "claim:\n- &a0 [x]\n", "log: &a0 {}\n", ""
	for level := range 30 {
		lists += fmt.Sprintf("- &a%d [*a%d, *a%[2]d, *a%[2]d]\n", level+1, level)
		merges += fmt.Sprintf("log: &a%d {<<: *a%d, <<: *a%[2]d, <<: *a%[2]d}\n", level+1, level)
	}
	for table := range mostKeys + 1 {
		wide += fmt.Sprintf("[a%d]\n", table)
	}
	for _, c := range []struct{ name, content, want string }{
		{"lists.yaml", lists, "takes a list of names"}, {"merges.yaml", merges, "too many keys"}, {"wide.toml", wide, "too many keys"},
	} {
		if _, err := load(t, c.name, c.content); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gives %v", c.name, err)
		}
	}
}
