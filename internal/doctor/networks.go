package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

const pressurePercent = 80

// usage is who holds addresses on one network.
type usage struct {
	addresses map[netip.Addr]bool // true if a Down node holds it
	nodes     map[string]bool
	down      map[string]*policy.Verdict
	// Only a plain container's attachment on a Down node keeps a network from being deleted. A service's task does not.
	attached map[string]*policy.Verdict
}

func sorted(nodes map[string]*policy.Verdict) []*policy.Verdict {
	return slices.SortedFunc(maps.Values(nodes), func(a, b *policy.Verdict) int { return cmp.Compare(a.Node.ID, b.Node.ID) })
}

func (s *Snapshot) usageByNetwork() map[string]*usage {
	down := map[string]*policy.Verdict{}
	for _, v := range s.nodesWhere(isDown) {
		down[v.Node.ID] = v
	}
	usages := map[string]*usage{}
	for _, network := range s.Networks {
		usages[network.ID] = &usage{addresses: map[netip.Addr]bool{}, nodes: map[string]bool{}, down: map[string]*policy.Verdict{}, attached: map[string]*policy.Verdict{}}
	}
	for i := range s.Workload.Tasks {
		task := &s.Workload.Tasks[i]
		for _, address := range task.Addresses {
			u, holder := usages[address.NetworkID], down[task.NodeID]
			if u == nil || task.State.Finished() {
				continue
			}
			if u.addresses[address.Addr] = holder != nil; task.NodeID != "" {
				u.nodes[task.NodeID] = true
			}
			if holder != nil {
				u.down[task.NodeID] = holder
			}
			if holder != nil && task.Attachment() {
				u.attached[task.NodeID] = holder
			}
		}
	}
	for i := range s.Workload.Services {
		for _, address := range s.Workload.Services[i].VirtualIPs {
			if u := usages[address.NetworkID]; u != nil {
				u.addresses[address.Addr] = false
			}
		}
	}
	return usages
}

func (u *usage) heldByDownNodes() (count int) {
	for _, held := range u.addresses {
		if held {
			count++
		}
	}
	return count
}

func heldNetworks(s *Snapshot) []Finding {
	var findings []Finding
	usages := s.usageByNetwork()
	for _, network := range s.Networks {
		u := usages[network.ID]
		finding, holders := Finding{Severity: Warning, Subject: network.Name}, sorted(u.attached)
		switch {
		case network.Ingress || len(u.down) == 0:
			continue
		case len(holders) > 0:
			finding.Detail = "It cannot be deleted while containers on Down nodes are attached to it: " + names(holders) + "."
			if len(where(holders, inMaintenance)) == len(holders) {
				finding.Severity = Info
			}
		default:
			finding.Severity, holders = Info, sorted(u.down)
			finding.Detail = fmt.Sprintf("Tasks on Down nodes hold %d of its addresses, though they do not keep it from being deleted: %s.", u.heldByDownNodes(), names(holders))
		}
		var caution string
		finding.Fix, caution = s.removal(holders)
		finding.Detail += caution
		findings = append(findings, finding)
	}
	return findings
}

// demand estimates how many of a network's addresses are in use, and how many of those Down nodes hold.
// Each node with a task on a network takes one more for its load balancer. On ingress every node does.
func (s *Snapshot) demand(network *fleet.Network, u *usage) (used, dead int, down []*policy.Verdict) {
	nodes, down := len(u.nodes), sorted(u.down)
	if network.Ingress {
		nodes, down = len(s.Plan.Verdicts), s.nodesWhere(isDown)
	}
	return nodes + len(u.addresses), len(down) + u.heldByDownNodes(), down
}

func addressPressure(s *Snapshot) []Finding {
	var findings []Finding
	usages := s.usageByNetwork()
	for i := range s.Networks {
		network := &s.Networks[i]
		size := usableAddresses(network.Subnets)
		isTight := func(used int) bool { return used*100 > size*pressurePercent }
		used, dead, down := s.demand(network, usages[network.ID])
		if size == 0 || !isTight(used) {
			continue
		}
		finding := Finding{
			Severity: Warning, Subject: network.Name,
			Detail: fmt.Sprintf("About %d of its %d addresses are in use, and Down nodes hold %d of them.", used, size, dead),
		}
		if used >= size {
			finding.Severity = Error
		}
		var more string
		switch removalFreesSome := used >= size && used-dead < size; {
		case removalFreesSome || !isTight(used-dead):
			finding.Fix, more = s.removal(down)
		case network.Ingress:
			finding.Fix, more = s.enlargeIngress(network)
		default:
			finding.Fix = s.showNetwork(network)
			more = " A subnet cannot grow. Create a larger network, add it to every service on this one, and only then take this one off them."
		}
		finding.Detail += more
		findings = append(findings, finding)
	}
	return findings
}

func (s *Snapshot) showNetwork(network *fleet.Network) string {
	return s.docker("network", "inspect", network.Name)
}

func uses(service *fleet.Service, network *fleet.Network) bool {
	publishes := network.Ingress && len(service.Details.Ports) > 0
	return publishes || slices.Contains(service.Details.NetworkIDs, network.ID)
}

// unallocated finds what Swarm has given no addresses: networks, and the tasks that stay new. Swarm reports neither.
func unallocated(s *Snapshot) []Finding {
	var findings []Finding
	for i := range s.Networks {
		network := &s.Networks[i]
		if !network.Unallocated || s.Now.Sub(network.Created) <= placingTime {
			continue
		}
		finding := Finding{
			Severity: Warning, Subject: network.Name, Fix: s.docker("network", "rm", network.ID),
			Detail: "Swarm never set this network up, most likely because its subnet overlaps another's, so no task can use it. Remove it, and create it with a free subnet.",
		}
		if users := where(s.services(), func(service *fleet.Service) bool { return uses(service, network) }); len(users) > 0 {
			finding.Detail += " First take it off these services: " + fewOf(serviceNames(users)) + "."
			finding.Fix = s.showNetwork(network)
		}
		findings = append(findings, finding)
	}
	tasks, usages := s.tasksByService(), s.usageByNetwork()
	for _, service := range s.services() {
		stuck := slices.ContainsFunc(tasks[service.ID], func(task *fleet.Task) bool {
			return task.State == fleet.TaskNew && task.Desired.Wanted() && s.Now.Sub(task.Created) > placingTime
		})
		if stuck {
			cause, fix := s.whyNoAddress(service, usages)
			findings = append(findings, Finding{Severity: Error, Subject: service.Name, Detail: "A task is stuck in the state new, because " + cause + ".", Fix: fix})
		}
	}
	return findings
}

// whyNoAddress leaves any change to the network's own finding.
func (s *Snapshot) whyNoAddress(service *fleet.Service, usages map[string]*usage) (cause, fix string) {
	for i := range s.Networks {
		network := &s.Networks[i]
		if !uses(service, network) {
			continue
		}
		if network.Unallocated {
			return "network " + network.Name + " was never set up", s.showNetwork(network)
		}
		// A first task on a node needs two addresses, its own and the load balancer's.
		used, _, _ := s.demand(network, usages[network.ID])
		if size := usableAddresses(network.Subnets); size > 0 && used+1 >= size {
			return "network " + network.Name + " has run out of addresses", s.showNetwork(network)
		}
	}
	return "Swarm has found it no address or published port; the engine's log on the leader says which", s.showTasks(service)
}

// usableAddresses leaves out each subnet's own address, its gateway and its broadcast address. IPv6 never runs out.
func usableAddresses(subnets []netip.Prefix) int {
	const reserved = 3
	total := 0
	for _, subnet := range subnets {
		if subnet.Addr().Is4() {
			total += max(1<<(subnet.Addr().BitLen()-subnet.Bits())-reserved, 0)
		}
	}
	return total
}
