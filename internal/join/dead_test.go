package join

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
)

func TestADeadAddressIsNeverPublished(t *testing.T) {
	s := ours()
	published, err := s.Next(&Record{})
	if err != nil {
		t.Fatal(err)
	}
	s.Dead = []netip.Addr{netip.MustParseAddr("10.0.0.4")}
	if _, err := s.Next(published); !errors.Is(err, ErrDeadAddress) {
		t.Errorf("with no other manager it gives %v", err)
	}
	if state, _ := s.Judge(published); state != Stale {
		t.Errorf("a record of that address is %s", state)
	}
	s.Managers = append(s.Managers, "10.0.0.5:2377")
	if next, err := s.Next(&Record{}); err != nil || !slices.Equal(next.Managers, []string{"10.0.0.5:2377"}) {
		t.Errorf("with another manager it gives %+v, %v", next, err)
	}
}
