package agent

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
)

// pools are the candidates for a new swarm's overlay networks, best first. Each lies in a block of reserved addresses,
// clear of its start, which networks use first. The one in 172.16.0.0/12 also avoids Docker's first bridges and AWS's default VPC.
var pools = []struct{ block, pool netip.Prefix }{
	{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("10.208.0.0/12")},
	{netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("172.24.0.0/14")},
	{netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("100.112.0.0/12")},
	{netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("198.19.0.0/16")},
}

// addressPool keeps a new swarm's overlays off the machine's network. A container cannot reach a host whose address
// lies in one of its overlays, and only the swarm's creation can set the pool.
func (m *member) addressPool(ctx context.Context) (netip.Prefix, error) {
	if m.AddressPool.IsValid() {
		return m.AddressPool, nil
	}
	networks, err := m.machine.Networks(ctx)
	if err != nil {
		return netip.Prefix{}, err
	}
	own := netip.PrefixFrom(m.machine.Address, m.machine.Address.BitLen())
	return poolClearOf(append([]netip.Prefix{own}, networks...))
}

// poolClearOf avoids the whole block that a network is in. Azure tells a VM only its subnet,
// and the rest of the network, like its peers, is most likely in the same block.
func poolClearOf(networks []netip.Prefix) (netip.Prefix, error) {
	for _, candidate := range pools {
		if !slices.ContainsFunc(networks, candidate.block.Overlaps) {
			return candidate.pool, nil
		}
	}
	return netip.Prefix{}, fmt.Errorf("no address pool is sure to be clear of this machine's networks %v; set join.address_pool", networks)
}
