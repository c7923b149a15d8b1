package constraint

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

var node = fleet.Node{
	ID: "abc", Hostname: "Web1", Addr: netip.MustParseAddr("10.1.2.3"), OS: "linux", Arch: "x86_64",
	Spec: fleet.Spec{Role: fleet.Worker, Labels: map[string]string{"Zone": "a"}}, EngineLabels: map[string]string{"disk": "ssd"},
}

func TestFits(t *testing.T) {
	for text, want := range map[string]bool{
		"node.id==abc": true, "NODE.HOSTNAME == web1": true, "node.role!=manager": true, "node.role==manager": false,
		"node.platform.os==Linux": true, "node.platform.arch==amd64": false, "engine.labels.disk==SSD": true,
		"node.labels.Zone==A": true, "node.labels.zone==a": false, "node.labels.missing!=a": true, "node.labels.!=a": false,
		"node.ip==10.1.0.0/16": true, "node.ip!=10.1.2.3": false, "node.ip!=nonsense": false, "unknown!=a": false, "nonsense": false,
	} {
		if Parse([]string{text}).Fits(&node) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

var pairs = map[string]bool{
	"node.role==worker,node.role==manager": true, "node.role!=worker,node.role!=manager": true, "node.role==worker,node.role!=manager": false,
	"node.labels.a==x,node.labels.a!=X": true, "node.labels.a==x,node.labels.A==y": false, "node.labels.a!=x,node.labels.a!=y": false,
	"node.ip==10.1.0.0/16,node.ip==10.2.0.0/16": true, "node.ip==10.1.0.0/16,node.ip!=10.0.0.0/8": true, "node.ip==10.0.0.0/8,node.ip!=10.1.0.0/16": false,
}

func TestContradiction(t *testing.T) {
	for pair, want := range pairs {
		if _, _, got := Parse(strings.Split(pair, ",")).Contradiction(); got != want {
			t.Errorf("%s: want %v", pair, want)
		}
	}
}

// No node may fit a pair that is called contradictory.
func FuzzContradiction(f *testing.F) {
	for pair := range pairs {
		first, second, _ := strings.Cut(pair, ",")
		f.Add(first, second, "x")
	}
	f.Fuzz(func(t *testing.T, first, second, value string) {
		set, candidate := Parse([]string{first, second}), node
		candidate.Hostname, candidate.Labels = value, map[string]string{"a": value}
		if _, _, contradictory := set.Contradiction(); contradictory && set.Fits(&candidate) {
			t.Errorf("%+v fits both %q and %q", candidate, first, second)
		}
	})
}
