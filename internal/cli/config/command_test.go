package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCommandIsOneProgramOrAListOfWords(t *testing.T) {
	for _, c := range []struct {
		name, content string
		want          []string
	}{
		{"unset.yaml", "", nil},
		{"blank.yaml", "command: {list: ''}", nil},
		{"empty-list.yaml", "command: {list: []}", nil},
		{"null.yaml", "command: {list: }", nil},
		{"path.yaml", "command: {list: '/opt/my tools/a,b'}", []string{"/opt/my tools/a,b"}},
		{"words.yaml", `command: {list: [jq, ' a, b ', '', "x\ny", 1.10, 007]}`, []string{"jq", " a, b ", "", "x\ny", "1.10", "007"}},
		{"words.json", `{"command": {"list": ["jq", "a,b", ""]}}`, []string{"jq", "a,b", ""}},
		{"words.toml", "command.list = ['jq', 'a,b', '']", []string{"jq", "a,b", ""}},
	} {
		got := mustLoad(t, c.name, c.content).Command
		if !slices.Equal(got.List, c.want) || got.Set() != (c.want != nil) || got.Timeout != 30*time.Second {
			t.Errorf("%s gives %#v", c.name, got)
		}
	}
}

func TestCommandFromAFlagOrAVariableIsNeverSplit(t *testing.T) {
	t.Setenv("NODEKEEPER_COMMAND_DELETE", "/opt/my tools/delete,now")
	got := mustLoad(t, "a.yaml", "command: {list: [other, argument], timeout: 2s}", "--command", "/opt/my tools/list,all").Command
	want := Command{List: []string{"/opt/my tools/list,all"}, Delete: []string{"/opt/my tools/delete,now"}, Timeout: 2 * time.Second}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%#v", got)
	}
}

func TestBadCommandsAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		"command: {list: ['', a]}":        "names no program",
		"command: {list: [a, [b]]}":       "a list of a program and its arguments",
		"command: {list: [a, ~]}":         "a list of a program and its arguments",
		"command: {list: {a: b}}":         "a list of a program and its arguments",
		"command: {list: “a”}":            "typographic quotes",
		`command: {list: [a, "\0"]}`:      "NUL",
		"command: a":                      "command takes keys, not a value: list, delete, resize, timeout",
		"command: {delete: a}":            "command.list is missing",
		"command: {list: a, timeout: 0s}": "shorter than the minimum",
	} {
		if _, err := load(t, "a.yaml", content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", content, err, want)
		}
	}
	if _, err := load(t, "a.yaml", "", "--command", ""); err == nil || !strings.Contains(err.Error(), "empty") {
		t.Errorf("an empty flag gives %v", err)
	}
}

func TestCommandIsShownAndCopiedWordForWord(t *testing.T) {
	s, err := load(t, "a.yaml", "command: {list: [jq, 'a, b'], delete: 'hcloud server delete'}\nnotify: {url_file: }")
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"command.list": "jq 'a, b'", "command.delete": "'hcloud server delete'"} {
		if got := s.originOf(key).Value; got != want {
			t.Errorf("%s is shown as %s", key, got)
		}
	}
	want := map[string]any{"command.list": []string{"jq", "a, b"}, "command.delete": []string{"hcloud server delete"}, "notify.url_file": ""}
	if got := s.Chosen(); !reflect.DeepEqual(got, want) {
		t.Errorf("%#v is copied", got)
	}
}
