package agent

import (
	"context"
	"net/netip"
	"strings"
	"testing"
)

func TestANewSwarmsPoolIsClearOfTheMachinesNetworks(t *testing.T) {
	for _, c := range []struct{ address, networks, want string }{
		{"10.0.0.4", "10.0.0.0/24", "172.24.0.0/14"},
		{"10.0.0.4", "", "172.24.0.0/14"},
		{"172.31.0.4", "172.31.0.0/16", "10.208.0.0/12"},
		{"192.168.0.4", "192.168.0.0/24", "10.208.0.0/12"},
		{"10.0.0.4", "10.0.0.0/16 172.20.0.0/16", "100.112.0.0/12"},
		{"100.64.0.4", "10.0.0.0/16 172.20.0.0/16", "198.19.0.0/16"},
		{"10.0.0.4", "0.0.0.0/0", "set join.address_pool"},
	} {
		machine := &Machine{Address: netip.MustParseAddr(c.address), Networks: func(context.Context) (networks []netip.Prefix, _ error) {
			for network := range strings.FieldsSeq(c.networks) {
				networks = append(networks, netip.MustParsePrefix(network))
			}
			return networks, nil
		}}
		pool, err := newMember(&Agent{}, machine, nil).addressPool(t.Context())
		got := pool.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%s in %s: want %s, got %s", c.address, c.networks, c.want, got)
		}
		chosen := netip.MustParsePrefix("10.77.0.0/16")
		if pool, err := newMember(&Agent{AddressPool: chosen}, machine, nil).addressPool(t.Context()); pool != chosen {
			t.Errorf("with join.address_pool: %s, %v", pool, err)
		}
	}
}
