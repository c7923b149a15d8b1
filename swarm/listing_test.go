package swarm

import (
	"net/http"
	"slices"
	"testing"
)

func TestAListIsWholeOrAnError(t *testing.T) {
	const refused = -1
	for answer, want := range map[string]int{
		`[{"ID": "a"}, {"ID": "b"}]`: 2,
		`[]`:                         0,
		`null`:                       0,
		``:                           refused,
		`[`:                          refused,
		`[{"ID": "a"}`:               refused,
		`[{"ID": "a"},`:              refused,
		`[{"ID": "a"}, {"ID"`:        refused,
		`[{"ID": "a"}}`:              refused,
		`[{"ID": 1}]`:                refused,
		`{"message": "hello"}`:       refused,
		`<html>`:                     refused,
	} {
		t.Run(answer, func(t *testing.T) {
			client, _, engine := connect(t)
			engine.Answer("/nodes", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(answer)) })
			nodes, err := client.Nodes(t.Context())
			if (err != nil) != (want == refused) || len(nodes) != max(want, 0) {
				t.Errorf("got %d nodes, and the error %v", len(nodes), err)
			}
		})
	}
}

func TestEachNodeHasItsOwnResourcesAndPlugins(t *testing.T) {
	client, _, engine := connect(t)
	engine.Answer("/nodes", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`[
			{"Description": {"Resources": {"MemoryBytes": 1}}},
			{"Description": {"Resources": {"MemoryBytes": 2}}},
			{"Description": {"Resources": {"MemoryBytes": 1}, "Engine": {"Plugins": [{"Type": "Log", "Name": "gelf"}]}}},
			{"Description": {"Resources": {"MemoryBytes": 1}}}
		]`))
	})
	nodes, err := client.Nodes(t.Context())
	var got [][2]int64
	for _, node := range nodes {
		got = append(got, [2]int64{node.Resources["memory"], int64(len(node.Plugins))})
	}
	if want := [][2]int64{{1, 0}, {2, 0}, {1, 1}, {1, 0}}; !slices.Equal(got, want) {
		t.Error(got, err)
	}
}
