package claim

import (
	"cmp"
	"net/netip"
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
		var nodes []*fleet.Node
		for i, name := range strings.Fields(hostnames) {
			node := &fleet.Node{ID: string(rune('a' + i)), Hostname: strings.TrimSuffix(name, "+"), State: fleet.NodeDown, Addr: inside}
			if node.Hostname != name {
				node.State = fleet.NodeReady
			}
			nodes = append(nodes, node)
		}
		var got []string
		claims := Suggest(nodes, groups)
		for _, node := range nodes {
			if claim := claims[node.ID]; claim == "" || (Set{claim}).Cover(node) {
				got = append(got, cmp.Or(claim, "-"))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", hostnames, got, want)
		}
	}
}

var (
	inside = netip.MustParseAddr("10.1.0.4")
	groups = []*fleet.Group{{Subnets: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}, UsualClaim: "web??????"}}
)

func TestACloudsPatternIsNotSuggestedIfItFitsALiveNode(t *testing.T) {
	for live, want := range map[string]string{"webserver": "weba1b2c3", "mail": "web??????"} {
		nodes := []*fleet.Node{{ID: "a", Hostname: "weba1b2c3", State: fleet.NodeDown, Addr: inside}, {ID: "b", Hostname: live, State: fleet.NodeReady}}
		if got := Suggest(nodes, groups)["a"]; got != want {
			t.Errorf("beside %s: got %q, want %q", live, got, want)
		}
	}
}

func TestNoClaimIsSuggestedWhereItCouldProveNothing(t *testing.T) {
	outside := &fleet.Node{ID: "a", Hostname: "web-1", State: fleet.NodeDown, Addr: netip.MustParseAddr("192.168.0.1")}
	if claims := Suggest([]*fleet.Node{outside}, groups); len(claims) > 0 {
		t.Errorf("got %v", claims)
	}
}
