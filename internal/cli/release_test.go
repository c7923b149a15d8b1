package cli

import (
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestReleaseEvictsATaskOnlyByForce(t *testing.T) {
	s := newShell(t, 2)
	s.run(0, "cleanup")
	busy, idle := s.nodes[0], s.nodes[1]
	s.AddService("db", []string{"node.labels." + fleet.LabelOwner + "==default"}, busy)

	if out := s.run(0, "release "+idle.ID); !strings.Contains(out, "service db is placed by nodekeeper's labels") {
		t.Errorf("it gives no warning:\n%s", out)
	}
	if out := s.run(1, "release"); !strings.Contains(out, "would evict") || s.Look(busy).Labels[fleet.LabelOwner] == "" {
		t.Errorf("it does not refuse:\n%s", out)
	}
	if out := s.run(0, "release --force"); !strings.Contains(out, "service db") || s.Look(busy).Labels[fleet.LabelOwner] != "" {
		t.Errorf("it does not release the node with a warning:\n%s", out)
	}
}
