package soak

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// calmDown ends every fault, gives both keepers time, and checks that all the work gets done, and then stops.
func (s *stage) calmDown() {
	s.stopService(false)
	s.locked(func() {
		s.happen(event{Kind: "mend"})
		s.happen(event{Kind: "resume"})
		s.world.Tasks = slices.DeleteFunc(s.world.Tasks, func(task *fleet.Task) bool { return task.ServiceID != s.world.Services[0].ID })
		for _, h := range s.hosts {
			if h.broken, h.cut, h.mute = false, false, false; h.Power != sim.Running && !h.Gone {
				s.world.Start(h.Machine)
			}
		}
	})
	// The last ones are for managers whose hooks timed out: each leaves raft slowly, which restarts its grace, and then another is promoted.
	for _, minutes := range []int{2, 2, 25, 25, 121, 25, 3, 3, 3, 3, 1} {
		wait := time.Duration(minutes) * time.Minute
		s.pass(wait)
		s.locked(s.rejoinTheRemoved)
		s.locked(s.allowPromotions)
		if wait > time.Hour {
			s.locked(s.spareTheQuorum)
		}
		s.last = describe(s.cleanup(blue, nil)) + describe(s.cleanup(green, nil))
	}
	if s.quorumExcused && !s.world.HasQuorum() { // nothing can be done, or read
		return
	}
	s.locked(s.checkNothingIsLeft)
	s.locked(s.checkAllIsPutBack)
	s.locked(s.checkHistory)
	told := len(s.story)
	if s.cleanup(blue, nil); len(s.story) > told+1 {
		s.wrong("a further pass wrote again")
	}
}

func (s *stage) rejoinTheRemoved() {
	for _, h := range s.hosts {
		if !h.Doomed() && h.node.Removed && !h.stranger {
			s.join(h)
		}
	}
}

// spareTheQuorum calls off each termination that has waited all this time because the quorum rests on it.
func (s *stage) spareTheQuorum() {
	for _, h := range s.hosts {
		if !h.Gone && h.node.InRaft() && h.Lifecycle != "Terminating:Proceed" {
			h.Deleting, h.Lifecycle = false, ""
			if h.Spot != "" {
				h.Spot = "fulfilled"
			}
		}
	}
}

func (s *stage) checkNothingIsLeft() {
	if !s.world.HasQuorum() {
		s.wrong("the swarm has lost its quorum")
	}
	if s.world.Evictions > 0 {
		s.wrong("a write evicted a task")
	}
	for _, node := range s.world.Nodes() {
		if node == s.world.Control || node.Ignored() {
			continue
		}
		if h := s.hostOf[node.Machine]; (h.Gone || h.node != node) && !h.stranger && !s.mayStay(node) {
			s.wrong("dead node %.6s on %s was left behind", node.ID, node.Hostname)
		}
		if h := s.hostOf[node.Machine]; h.node == node && !node.Adopted() && !s.truth.retired[node] && s.isPlainlyItsOwn(h) {
			s.wrong("node %.6s was not adopted", node.ID)
		}
		if node.Availability != fleet.Active && node.State == fleet.NodeReady && !s.truth.retired[node] && !s.truth.drainedByHand[node] {
			s.wrong("node %.6s stays drained", node.ID)
		}
	}
}

func (s *stage) anyLiveHost(test func(*host) bool) bool {
	return slices.ContainsFunc(s.hosts, func(h *host) bool { return !h.Gone && !h.stranger && test(h) })
}

func describe(report *reconcile.Report) (text string) {
	for _, row := range cmp.Or(report, &reconcile.Report{}).Nodes {
		if row.Class != policy.Unmanaged && (row.Class != policy.Healthy || row.Action == policy.Hold) {
			text += fmt.Sprintf("node %.6s on %s is %s: %s\n", row.ID, row.Hostname, row.Class, row.Reason)
		}
	}
	return text
}
