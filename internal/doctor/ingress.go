package doctor

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

// enlargeIngress recreates the ingress network, which is the only one that published ports can use.
// Swarm refuses to remove it while any service publishes a port, so the command takes the ports off and puts them back.
func (s *Snapshot) enlargeIngress(ingress *fleet.Network) (fix, advice string) {
	advice = " Published ports cannot use another network, so it must be recreated larger."
	publishers := where(s.services(), func(service *fleet.Service) bool { return uses(service, ingress) })
	if busy := slices.DeleteFunc(slices.Clone(publishers), mayChange); len(busy) > 0 {
		return s.showTasks(busy[0]), advice + " First finish or roll back the updates of " + fewOf(serviceNames(busy)) + "."
	}
	if stateful := s.runningStateful(publishers); len(stateful) > 0 {
		return s.showNetwork(ingress), advice + " That means taking the ports off every service and putting them back, which restarts their tasks." +
			" First check that these can be restarted without losing data: " + fewOf(serviceNames(stateful)) + "." +
			" For " + stateful[0].Name + ", " + s.whyStateful(stateful[0]) + "."
	}
	subnet, found := s.largerSubnet(ingress)
	if !found {
		return s.showNetwork(ingress), advice
	}
	create := []string{"network", "create", "--driver", "overlay", "--ingress", "--subnet", subnet.String()}
	for _, key := range slices.Sorted(maps.Keys(ingress.Options)) {
		if !strings.HasSuffix(key, ".vxlanid_list") { // Swarm picks that one
			create = append(create, "--opt", key+"="+ingress.Options[key])
		}
	}
	var unpublish, publish []string
	for _, service := range publishers {
		var off, on []string
		for _, port := range service.Details.Ports {
			spec := fmt.Sprintf("published=%d,target=%d,protocol=%s", port.Published, port.Target, port.Protocol)
			off, on = append(off, "--publish-rm", spec), append(on, "--publish-add", spec)
		}
		unpublish, publish = append(unpublish, s.update(service, off...)), append(publish, s.update(service, on...))
	}
	// Both steps are refused until the one before has taken effect. The ports are put back even if one never works.
	retried := func(command string) string { return "for try in $(seq 60); do " + command + " && break; sleep 2; done" }
	recreate := []string{retried("echo y | " + s.docker("network", "rm", ingress.ID)), retried(s.docker(append(create, ingress.Name)...))}
	stillThere := []string{s.docker("network", "inspect", "-f", "{{.Name}}", ingress.ID)} // a second paste stops here
	return strings.Join(slices.Concat(stillThere, unpublish, recreate, publish), " && "), advice + fmt.Sprintf(
		" The fix closes every published port for a while, and restarts those services (%d), so pick the time. Check first that your own networks do not use %s.", len(publishers), subnet)
}

// largerSubnet is at least four times the size, and overlaps no network and no node of the swarm.
// It comes from the top of 10.0.0.0/8, since Swarm hands out its own from the bottom.
func (s *Snapshot) largerSubnet(network *fleet.Network) (netip.Prefix, bool) {
	const smallest, largest = 24, 16
	bits := smallest
	for _, subnet := range network.Subnets {
		bits = min(bits, subnet.Bits()-2)
	}
	for second := byte(255); bits >= largest && second > 0; second-- {
		block := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, second}), largest)
		hasNetwork := slices.ContainsFunc(s.Networks, func(n fleet.Network) bool { return slices.ContainsFunc(n.Subnets, block.Overlaps) })
		hasNode := len(s.nodesWhere(func(v *policy.Verdict) bool { return block.Contains(v.Node.Address()) })) > 0
		if !hasNetwork && !hasNode {
			return netip.PrefixFrom(block.Addr(), bits), true
		}
	}
	return netip.Prefix{}, false
}
