package identity

import (
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestSuggestedClaims(t *testing.T) {
	// A name that ends in "+" is a Ready node's, and "-" stands for no suggestion.
	for hostnames, want := range map[string]string{
		"swarm-worker-3fa9c1 swarm-worker-77b0e2 swarm-worker-abcdef": "swarm-worker-* swarm-worker-* swarm-worker-*",
		"web1 web22 db1":          "web* web* db1",
		"eu-web1 eu-web2 eu-sql1": "eu-web* eu-web* eu-sql1",
		"pool-x7k2p pool-q9z1m":   "pool-* pool-*",
		"prod-web prod-mail":      "prod-web prod-mail",
		"web-1 web-1":             "web-1 web-1",
		"a1 a2":                   "a1 a2",
		"w[x-1 w[x-2":             `w\[x-* w\[x-*`,
		"web-1+":                  "-",
		"prod-db1 prod-db2":       "prod-db* prod-db*",
		"old,vault":               "-",
		"web-1 web-2 web-3+":      "web-1 web-2 -",
		"web-1 web-2 sql-3+":      "web-* web-* -",
	} {
		var nodes []fleet.Node
		findings := map[string]fleet.Finding{}
		for i, name := range strings.Fields(hostnames) {
			node := fleet.Node{ID: string(rune('a' + i)), Hostname: strings.TrimSuffix(name, "+"), State: fleet.NodeDown}
			if node.Hostname != name {
				node.State = fleet.NodeReady
			}
			nodes, findings[node.ID] = append(nodes, node), fleet.Finding{Claim: Literal(node.Hostname)}
		}
		var got []string
		for _, b := range Resolve(nodes, []fleet.Survey{{Findings: findings}}, Clock{}).Bindings {
			switch {
			case b.Claim == "":
				got = append(got, "-")
			case (Claims{b.Claim}).Cover(b.Node):
				got = append(got, b.Claim)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", hostnames, got, want)
		}
	}
}

func TestACloudsPatternIsNotSuggestedIfItFitsALiveNode(t *testing.T) {
	for live, want := range map[string]string{"webserver": "weba1b2c3", "mail": "web??????"} {
		nodes := []fleet.Node{{ID: "a", Hostname: "weba1b2c3", State: fleet.NodeDown}, {ID: "b", Hostname: live, State: fleet.NodeReady}}
		survey := fleet.Survey{Findings: map[string]fleet.Finding{"a": {Claim: "web??????"}}}
		if got := Resolve(nodes, []fleet.Survey{survey}, Clock{}).Bindings[0].Claim; got != want {
			t.Errorf("beside %s: got %q, want %q", live, got, want)
		}
	}
}
