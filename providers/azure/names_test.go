package azure

import (
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/claim"
)

func TestWhichHostnamesAreAUniformSets(t *testing.T) {
	globs := claim.Set(hostnamesOf(&Set{ID: SetID("", "agents"), Prefix: "swarm-"}))
	for hostname, want := range map[string]bool{
		"swarm-00000A": true, "SWARM-00zzzz.example": true, "agents_11": true,
		"swarm-master": false, "swarm-00-001": false, "swarm-0000001": false, "agents_db": false, "": false,
	} {
		if got := globs.Cover(&fleet.Node{Hostname: hostname}); got != want {
			t.Errorf("%q: got %v", hostname, got)
		}
	}
}

// A prefix is text, whatever it would mean in a glob.
func FuzzPrefix(f *testing.F) {
	for _, prefix := range []string{"swarm-", "*", "[a-z]", `\`, "?"} {
		f.Add(prefix)
	}
	f.Fuzz(func(t *testing.T, prefix string) {
		const other = "x000001"
		globs := claim.Set(hostnamesOf(&Set{ID: SetID("", "agents"), Prefix: prefix}))
		if globs.Cover(&fleet.Node{Hostname: other}) && prefix != "x" && prefix != "X" {
			t.Errorf("the prefix %q fits %s", prefix, other)
		}
	})
}
