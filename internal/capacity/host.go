package capacity

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// plenty stands for no limit. It is small enough to be added up.
const plenty = 1 << 30

// host is a node, real or imagined, with what its tasks have left of it.
type host struct {
	node  *fleet.Node
	free  []int64        // by kind
	tasks map[string]int // by service id
	ports map[string]bool
	// unseen is set for the first node of a group, of which only the labels are known.
	unseen bool
}

func (s *Swarm) emptyHost(node *fleet.Node) *host {
	return &host{node: node, free: s.amounts(node.Resources), tasks: map[string]int{}, ports: map[string]bool{}}
}

// hostOf counts a task that is stopping too, since it keeps its reservation and its ports until it has stopped.
func (s *Swarm) hostOf(node *fleet.Node) *host {
	h := s.emptyHost(node)
	for _, task := range s.tasksOn[node.ID] {
		if task.State.Finished() {
			continue
		}
		for kind, amount := range s.amounts(task.Reserved) {
			h.free[kind] -= amount
		}
		if of := s.services[task.ServiceID]; of != nil {
			h.occupy(of, 1)
		}
	}
	return h
}

// imagine gives a new node, with the tasks that global services would start on it. With no resources stated, it is as large as need be.
func (s *Swarm) imagine(like *fleet.Node) *host {
	h := s.emptyHost(like)
	if h.unseen = like.Resources == nil; h.unseen {
		for kind := range h.free {
			h.free[kind] = math.MaxInt64
		}
	}
	for _, global := range s.globals {
		if h.slots(global) > 0 {
			h.take(global, 1)
		}
	}
	return h
}

func (h *host) clone() *host {
	return &host{node: h.node, free: slices.Clone(h.free), tasks: maps.Clone(h.tasks), ports: maps.Clone(h.ports), unseen: h.unseen}
}

func (h *host) take(of *service, tasks int) {
	for kind, amount := range of.needs {
		h.free[kind] -= int64(tasks) * amount
	}
	h.occupy(of, tasks)
}

func (h *host) occupy(of *service, tasks int) {
	h.tasks[of.ID] += tasks
	for _, port := range of.Needs.HostPorts {
		h.ports[port] = true
	}
}

// slots counts the tasks of a service that the host could still take, if no others came.
func (h *host) slots(of *service) int {
	if !h.hasResourcesFor(of) || h.portInUse(of) != "" || h.mismatch(of) != "" {
		return 0
	}
	slots := int64(plenty)
	for kind, amount := range of.needs {
		if amount > 0 {
			slots = min(slots, h.free[kind]/amount)
		}
	}
	if most := of.Needs.MaxPerNode; most > 0 {
		slots = min(slots, int64(max(most-h.tasks[of.ID], 0)))
	}
	if len(of.Needs.HostPorts) > 0 {
		slots = min(slots, 1)
	}
	return int(slots)
}

// hasResourcesFor asks for every kind, even one that the task does not reserve: Swarm passes over an overbooked node.
func (h *host) hasResourcesFor(of *service) bool {
	for kind, amount := range of.needs {
		if h.free[kind] < amount {
			return false
		}
	}
	return true
}

func (h *host) portInUse(of *service) string {
	for _, port := range of.Needs.HostPorts {
		if h.ports[port] {
			return port
		}
	}
	return ""
}

// mismatch names what the node would lack for a service even if it were empty, its size apart, or gives "".
func (h *host) mismatch(of *service) string {
	for i := range of.constraints {
		if !of.constraints[i].Fits(h.node) {
			return of.constraints[i].Text
		}
	}
	if h.unseen {
		return ""
	}
	if wanted := of.Needs.Platforms; len(wanted) > 0 && !slices.ContainsFunc(wanted, h.isPlatform) {
		return "a platform that its image has"
	}
	for _, plugin := range of.Needs.Plugins {
		if !slices.Contains(h.node.Plugins, plugin) && !slices.Contains(h.node.Plugins, plugin+":latest") {
			return "the plugin " + plugin
		}
	}
	return ""
}

func (h *host) isPlatform(platform string) bool {
	os, arch, _ := strings.Cut(platform, "/")
	sameOS := os == "" || os == h.node.OS
	sameArch := arch == "" || goArch(arch) == goArch(h.node.Arch)
	return sameOS && sameArch
}

// goArch gives an image's name for an architecture. A node has the kernel's.
func goArch(arch string) string {
	switch arch {
	case "x86_64":
		return "amd64"
	case "aarch64":
		return "arm64"
	default:
		return arch
	}
}
