package doctor

import (
	"net/netip"
	"testing"
)

func TestAnOverlayInsideTheMachinesNetworkIsReported(t *testing.T) {
	expect(t, []checkCase{
		{"network-overlap", "warning | 10.0.0.0/24 overlaps | network inspect backend", func(s *scene) { s.worker.Addr = netip.MustParseAddr("10.0.0.7") }},
		{"network-overlap", "", func(s *scene) { s.worker.Addr = netip.MustParseAddr("10.0.1.7") }},
	})
}
