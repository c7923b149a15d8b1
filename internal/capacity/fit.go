package capacity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Swarm spreads tasks and does not pack them, and takes services in no fixed order. So it is not enough that some
// placement exists: two small tasks can each land on a node that a large one needed whole. A service fits here only if
// enough slots are left for it after all other waiting tasks have been put wherever they do it the most harm.

// Misfits gives, by service id, why the replicas on some nodes might find no place once those nodes and the leaving ones are drained.
// A service that is left out fits, in whatever order Swarm takes the tasks. Each of added is a new node that takes tasks too.
func (s *Swarm) Misfits(drained []*fleet.Node, added ...*fleet.Node) map[string]string {
	moving, gone := Demand{}, map[string]bool{}
	demand := maps.Clone(s.pending)
	for i, node := range slices.Concat(drained, s.leaving) {
		if gone[node.ID] {
			continue
		}
		gone[node.ID] = true
		for id, tasks := range s.Replicas(node) {
			demand[id] += tasks
			if i < len(drained) {
				moving[id] += tasks
			}
		}
	}
	misfits := map[string]string{}
	if len(moving) == 0 {
		return misfits
	}
	hosts := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return gone[h.node.ID] })
	for _, like := range added {
		hosts = append(hosts, s.imagine(like))
	}
	for id := range moving {
		if why := s.whyUnsure(s.services[id], demand, hosts); why != "" {
			misfits[id] = why
		}
	}
	return misfits
}

// opening is a host with room for so many tasks of one service.
type opening struct {
	*host
	slots int
}

func (s *Swarm) whyUnsure(of *service, demand Demand, hosts []*host) string {
	wanted := demand[of.ID]
	rivals := maps.Clone(demand)
	delete(rivals, of.ID)
	ample := wanted + s.harmByCount(of, rivals)
	var openings []opening
	slots := 0
	for _, h := range hosts {
		if here := h.slots(of); here > 0 {
			openings = append(openings, opening{h, here})
			slots += here
		}
		if slots >= ample {
			return ""
		}
	}
	if slots == 0 {
		return "it lacks " + s.lacks(of, hosts)
	}
	if slots < wanted {
		return "the other nodes have room for only " + count(slots, "task") + " of it"
	}
	maps.DeleteFunc(rivals, func(id string, _ int) bool {
		return !slices.ContainsFunc(openings, func(o opening) bool { return o.host.slots(s.services[id]) > 0 })
	})
	if slots-min(s.harmByCount(of, rivals), s.harmByAmount(of, rivals, openings)) < wanted {
		return "tasks of other services could take its room first"
	}
	return ""
}

// harmByCount bounds the slots that rivals can take from a service: each task takes at most as many as it is times larger.
func (s *Swarm) harmByCount(of *service, rivals Demand) (harm int) {
	for id, tasks := range rivals {
		rival, each := s.services[id], int64(0)
		for kind, amount := range of.needs {
			if amount > 0 {
				each = max(each, (rival.needs[kind]+amount-1)/amount)
			}
		}
		if sharePort(of, rival) {
			each = max(each, 1)
		}
		harm += tasks * int(min(each, plenty))
	}
	return harm
}

// harmByAmount is another bound, which is lower where the rivals are small: together they reserve only so much.
func (s *Swarm) harmByAmount(of *service, rivals Demand, openings []opening) (harm int) {
	reserved := make([]float64, len(s.kinds))
	for id, tasks := range rivals {
		for kind, amount := range s.services[id].needs {
			reserved[kind] += float64(tasks) * float64(amount)
		}
		if sharePort(of, s.services[id]) {
			harm += tasks
		}
	}
	for kind, amount := range of.needs {
		if amount > 0 {
			harm += slotsLostTo(reserved[kind], kind, amount, openings)
		}
	}
	return harm
}

// slotsLostTo counts the slots that rivals could spoil with so much of one resource, if they went for the cheapest first.
// A host's first slot is lost once its slack is used up, and each further one with the amount that a task needs.
func slotsLostTo(reserved float64, kind int, amount int64, openings []opening) (lost int) {
	type lot struct {
		price float64
		slots int
	}
	var lots []lot
	for _, o := range openings {
		need := float64(amount)
		first := float64(o.free[kind]-int64(o.slots)*amount) + 1
		switch {
		case first > reserved:
		case first <= need:
			lots = append(lots, lot{first, 1}, lot{need, o.slots - 1})
		default: // the later slots are cheaper than the first, but come only with it, so none costs less than the average
			lots = append(lots, lot{(first + float64(o.slots-1)*need) / float64(o.slots), o.slots})
		}
	}
	slices.SortFunc(lots, func(a, b lot) int { return cmp.Compare(a.price, b.price) })
	for _, l := range lots {
		const rounding = 1e-6 // errs towards one slot more
		taken := int(min(float64(l.slots), max(reserved/l.price+rounding, 0)))
		lost += taken
		reserved -= float64(taken) * l.price
	}
	return lost
}

func sharePort(a, b *service) bool {
	return slices.ContainsFunc(a.Needs.HostPorts, func(port string) bool { return slices.Contains(b.Needs.HostPorts, port) })
}
