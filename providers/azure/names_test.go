package azure

import (
	"strconv"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// A hostname may stand for an instance only if Azure would give that instance that very name.
func FuzzHostname(f *testing.F) {
	for _, hostname := range []string{"swarm-00000A", "SWARM-00zzzz.example", "agents_11", "agents_011", "swarm-master", "swarm-00-001", ""} {
		f.Add("swarm-", hostname)
	}
	f.Fuzz(func(t *testing.T, prefix, hostname string) {
		short := fleet.ShortName(hostname)
		id, named := instanceOfHostname(&Set{ID: SetID("", "agents"), Prefix: prefix}, short)
		if !named {
			return
		}
		number, err := strconv.ParseUint(id, 10, 64)
		if err != nil || short != "agents_"+id && short != strings.ToLower(ComputerName(prefix, number)) {
			t.Errorf("%q was taken for instance %q", hostname, id)
		}
	})
}
