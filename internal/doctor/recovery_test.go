package doctor

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestAdviceToForceANewClusterWarnsOfAutolockAndTheAgent(t *testing.T) {
	for _, other := range []fleet.MachineState{fleet.Gone, fleet.Stopped} {
		s := &newScene(3).Snapshot
		s.Managers = []Manager{
			{KnownManager: fleet.KnownManager{Local: true, Addr: netip.MustParseAddr("10.0.0.4")}},
			{Machine: fleet.Instance{State: other}},
		}
		detail := lostQuorum(s).Detail
		if !strings.Contains(detail, "Do not run it if the swarm uses autolock") || !strings.Contains(detail, "First stop nodekeeper-agent") {
			t.Errorf("with the other manager %s: %s", other, detail)
		}
	}
}
