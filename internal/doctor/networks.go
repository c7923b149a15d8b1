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
	deadTasks int
}

func (u *usage) downNodes() []*policy.Verdict {
	return slices.SortedFunc(maps.Values(u.down), func(a, b *policy.Verdict) int { return cmp.Compare(a.Node.ID, b.Node.ID) })
}

func (s *Snapshot) usageByNetwork() map[string]*usage {
	down := map[string]*policy.Verdict{}
	for _, v := range s.nodesWhere(func(v *policy.Verdict) bool { return v.Node.State == fleet.NodeDown }) {
		down[v.Node.ID] = v
	}
	usages := map[string]*usage{}
	for _, network := range s.Networks {
		usages[network.ID] = &usage{addresses: map[netip.Addr]bool{}, nodes: map[string]bool{}, down: map[string]*policy.Verdict{}}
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
				u.deadTasks++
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

func heldNetworks(s *Snapshot) []Finding {
	var findings []Finding
	usages := s.usageByNetwork()
	for _, network := range s.Networks {
		if u := usages[network.ID]; len(u.down) > 0 && !network.Ingress {
			fix, caution := s.removal(u.downNodes())
			findings = append(findings, Finding{
				Severity: Warning, Subject: network.Name, Fix: fix,
				Detail: fmt.Sprintf("It cannot be deleted while Down nodes hold it: %s (tasks and attachments: %d).%s", names(u.downNodes()), u.deadTasks, caution),
			})
		}
	}
	return findings
}

func addressPressure(s *Snapshot) []Finding {
	var findings []Finding
	usages := s.usageByNetwork()
	for _, network := range s.Networks {
		u := usages[network.ID]
		// Each node with a task on a network takes one more address for its load balancer. On ingress every node does.
		nodes, down := len(u.nodes), u.downNodes()
		if network.Ingress {
			nodes, down = len(s.Plan.Verdicts), s.nodesWhere(func(v *policy.Verdict) bool { return v.Node.State == fleet.NodeDown })
		}
		used, dead, size := nodes+len(u.addresses), len(down), usableAddresses(network.Subnets)
		if size == 0 || used*100 <= size*pressurePercent {
			continue
		}
		for _, held := range u.addresses {
			if held {
				dead++
			}
		}
		finding := Finding{
			Severity: Warning, Subject: network.Name,
			Detail: fmt.Sprintf("About %d of its %d addresses are in use, and Down nodes hold %d of them.", used, size, dead),
		}
		if used >= size {
			finding.Severity = Error
		}
		var more string
		if finding.Fix, more = s.removal(down); dead == 0 {
			finding.Fix, more = s.docker("network", "create", "--driver", "overlay", network.Name+"-2"), " A subnet cannot grow, so move some services to another network."
		}
		finding.Detail += more
		findings = append(findings, finding)
	}
	return findings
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
