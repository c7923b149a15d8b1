package capacity

import (
	"cmp"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Packing is the hopeful answer, where Misfits is the cautious one: it says how few nodes could do.
// If Swarm then places the tasks less well, those that are left are packed again.

// WithoutRoom gives the tasks that are left once the present nodes have taken all that they can.
func (s *Swarm) WithoutRoom(demand Demand) Demand {
	hosts := make([]*host, len(s.hosts))
	for i, h := range s.hosts {
		hosts[i] = h.clone()
	}
	left := Demand{}
	bins := &bins{hosts: hosts}
	for _, of := range s.largestFirst(demand, nil) {
		if tasks := demand[of.ID] - bins.place(of, demand[of.ID]); tasks > 0 {
			left[of.ID] = tasks
		}
	}
	return left
}

// Pack places tasks on up to so many new nodes like this one, by first fit with the largest first.
// It gives the tasks that found a place, and how many nodes they took.
func (s *Swarm) Pack(demand Demand, like *fleet.Node, most int) (placed Demand, nodes int) {
	placed = Demand{}
	bins := &bins{blank: s.imagine(like), most: most}
	for _, of := range s.largestFirst(demand, bins.blank) {
		if bins.blank.slots(of) == 0 {
			continue
		}
		if tasks := bins.place(of, demand[of.ID]); tasks > 0 {
			placed[of.ID] = tasks
		}
	}
	return placed, len(bins.hosts)
}

// largestFirst orders services by the largest share of a node that a task takes. Those of one size are next to each other.
func (s *Swarm) largestFirst(demand Demand, node *host) []*service {
	shares := make(map[*service]float64, len(demand))
	services := make([]*service, 0, len(demand))
	for id := range demand {
		of := s.services[id]
		services = append(services, of)
		for kind, amount := range of.needs {
			if node != nil && node.free[kind] > 0 {
				shares[of] = max(shares[of], float64(amount)/float64(node.free[kind]))
			}
		}
	}
	slices.SortFunc(services, func(a, b *service) int {
		return cmp.Or(cmp.Compare(shares[b], shares[a]), slices.Compare(b.needs, a.needs), cmp.Compare(a.ID, b.ID))
	})
	return services
}

// bins is hosts that are being filled. More are copied from blank, up to most.
type bins struct {
	hosts []*host
	blank *host
	most  int

	// The hosts before tooFull lack the resources for a task of this size, so the next service of that size skips them.
	size    []int64
	tooFull int
}

func (b *bins) place(of *service, tasks int) (placed int) {
	if !slices.Equal(b.size, of.needs) {
		b.size, b.tooFull = of.needs, 0
	}
	for b.tooFull < len(b.hosts) && !b.hosts[b.tooFull].hasResourcesFor(of) {
		b.tooFull++
	}
	for i := b.tooFull; placed < tasks && i < max(len(b.hosts), b.most); i++ {
		if i == len(b.hosts) {
			b.hosts = append(b.hosts, b.blank.clone())
		}
		if here := min(b.hosts[i].slots(of), tasks-placed); here > 0 {
			b.hosts[i].take(of, here)
			placed += here
		}
	}
	return placed
}
