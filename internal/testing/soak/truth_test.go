package soak

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

const (
	drainTimeout = time.Minute
	// readingLife is how stale the contract lets a cloud reading be.
	readingLife = 31 * time.Second
)

// truth is what the checks know. None of it comes from nodekeeper's own view.
type truth struct {
	writer         *process
	paused         time.Time
	faulted        time.Time // a cloud last failed to answer
	lastRetirement string    // its label
	drainedByHand  map[*sim.Node]bool
	retired        map[*sim.Node]bool
	cascaded       map[*sim.Node]bool
	condemned      map[*sim.Machine]bool
	impersonated   map[string]bool
	drained        map[*sim.Node]time.Time
	demoted        map[*sim.Node]time.Time
	// last holds when each of a node's conditions was last true.
	last map[*sim.Node]*conditions
}

type conditions struct {
	doomed     time.Time // its machine was gone, or going
	ranThrough time.Time // its machine had run for a whole grace
	downLong   time.Time // it had been Down for a whole grace
	heeded     time.Time // it was not labelled to be ignored
	unbraked   time.Time // its group had no mass failure
	spare      time.Time // enough other managers were Reachable
	inService  time.Time // its machine was not on standby
	unwatched  time.Time // for an impostor: the member that it poses as was not there to show it up
}

func newTruth() truth {
	return truth{
		retired: map[*sim.Node]bool{}, cascaded: map[*sim.Node]bool{}, condemned: map[*sim.Machine]bool{}, impersonated: map[string]bool{},
		drainedByHand: map[*sim.Node]bool{}, drained: map[*sim.Node]time.Time{}, demoted: map[*sim.Node]time.Time{}, last: map[*sim.Node]*conditions{},
	}
}

func (s *stage) noteTruth() {
	now := time.Now()
	set := func(field *time.Time, holds bool) {
		if holds {
			*field = now
		}
	}
	reachable := 0
	for node := range s.truth.last {
		if node.Raft == fleet.RaftReachable {
			reachable++
		}
	}
	partitioned := s.partitionedGroups()
	set(&s.truth.faulted, slices.ContainsFunc(s.groups, func(g *sim.Group) bool { return g.Fault != nil }))
	for node, c := range s.truth.last {
		m := node.Machine
		set(&c.doomed, m.Doomed())
		set(&c.ranThrough, m.Power == sim.Running && now.Sub(m.Started) >= failedGrace)
		set(&c.downLong, node.State == fleet.NodeDown && now.Sub(node.DownSince) >= failedGrace)
		set(&c.heeded, !node.Ignored())
		set(&c.unbraked, !partitioned[m.Group])
		set(&c.inService, m.Lifecycle != "Standby")
		set(&c.unwatched, s.hostOf[m].impostor() && !s.trueBearerIsUp(node))
		others := reachable + 1 // the control node
		if node.Raft == fleet.RaftReachable {
			others--
		}
		set(&c.spare, others >= s.Floor)
	}
}

// partitionedGroups finds the groups of which most nodes are cut off, or were until a moment ago.
func (s *stage) partitionedGroups() map[*sim.Group]bool {
	var partitioned map[*sim.Group]bool
	for _, g := range s.groups {
		nodes, suspects, owners := 0, 0, map[string]bool{}
		for _, h := range s.hosts {
			if h.Group != g || h.Gone || h.node.Removed || h.stranger {
				continue
			}
			nodes++
			if s.plainlyCutOff(h) {
				suspects++
				owners[h.node.Labels[fleet.LabelOwner]] = true
			}
		}
		if suspects > 2 && 2*suspects > nodes && len(owners) == 1 && !s.Namesakes {
			if partitioned == nil {
				partitioned = map[*sim.Group]bool{}
			}
			partitioned[g] = true
		}
	}
	return partitioned
}

// plainlyCutOff reports whether a host is, or just was, partitioned, and nothing else is odd about it.
func (s *stage) plainlyCutOff(h *host) bool {
	plain := h.Power == sim.Running && !h.Doomed() && !h.Detached && !h.Unlisted && !h.node.Ignored() && !s.truth.impersonated[h.Hostname] &&
		!h.young && !h.renamed() && time.Since(h.Created) > failedGrace
	return plain && (h.cut && h.node.State == fleet.NodeDown || time.Since(h.healed) < 9*time.Minute && h.node.State == fleet.NodeReady)
}

func (s *stage) wrong(format string, args ...any) {
	s.wrongs = append(s.wrongs, fmt.Sprintf(format, args...))
	s.tell("WRONG: "+format, args...)
}

// judge sees each write just before it takes effect. The stage and the world are both locked.
func (s *stage) judge(w sim.Write) {
	s.noteTruth()
	p := s.truth.writer
	// An operator's pause takes up to a second to reach a busy pass.
	if paused := s.truth.paused; !paused.IsZero() && p.sent.Sub(paused) > 1100*time.Millisecond && !answersTheCloud(w) {
		s.wrong("%s during a pause", w.Call)
	}
	if w.Machine != nil {
		s.tell("%s: %s of %s", p.owner, w.Call, w.Machine.Name)
		s.judgeMachineWrite(p, w)
		return
	}
	s.tell("%s: %s node %.6s on %s", p.owner, verb(w), w.Node.ID, w.Node.Hostname)
	if w.Node == s.world.Control {
		s.wrong("wrote to the control node")
		return
	}
	s.judgeOwnership(p, w)
	if w.Spec == nil {
		s.judgeRemoval(p, w)
	} else {
		s.judgeUpdate(p, w)
	}
}

// answersTheCloud reports whether a write only records what came of a step that was already under way.
func answersTheCloud(w sim.Write) bool {
	return w.Spec != nil && (strings.Contains(w.Spec.Labels[fleet.LabelOp], `"sent"`) || strings.Contains(w.Spec.Labels[fleet.LabelOp], `"refused"`))
}

func verb(w sim.Write) string {
	switch before := w.Node.Spec; {
	case w.Spec == nil:
		return w.Call
	case w.Spec.Role != before.Role:
		return "demotes"
	case w.Spec.Availability == fleet.Drained && before.Availability != fleet.Drained:
		return "drains"
	case w.Spec.Labels[fleet.LabelForeign] != "" && before.Labels[fleet.LabelForeign] == "":
		return "labels as foreign"
	case w.Spec.Labels[fleet.LabelInstance] != before.Labels[fleet.LabelInstance]:
		return "adopts"
	default:
		return "relabels"
	}
}

func recently(t time.Time) bool { return time.Since(t) <= readingLife }

func (s *stage) judgeOwnership(p *process, w sim.Write) {
	node, h := w.Node, s.hostOf[w.Node.Machine]
	switch owner := node.Labels[fleet.LabelOwner]; {
	case s.truth.retired[node] || answersTheCloud(w):
	case owner != "" && owner != p.owner && (w.Spec != nil || !node.Machine.Doomed()):
		s.wrong("%s wrote to %s's node", p.owner, owner)
	case s.truth.last[node].heeded.Before(p.sent.Add(-time.Minute)), w.Spec != nil && node.Ignored():
		s.wrong("wrote to an ignored node")
	case h.stranger && !h.impostor() && verb(w) != "labels as foreign":
		s.wrong("wrote to a stranger")
	case h.impostor() && w.Spec == nil && !node.Adopted() && !recently(s.truth.last[node].unwatched):
		s.wrong("removed an impostor, though the true member was up")
	}
}

// mayGo is the promise: a node whose machine exists goes only if it is superseded, retired, or has been
// Down on a running machine for its whole grace, and not as one of many.
func (s *stage) mayGo(p *process, node *sim.Node) bool {
	c := s.truth.last[node]
	superseded := s.hostOf[node.Machine].node != node
	failed := !c.downLong.Before(p.sent) && recently(c.ranThrough) && recently(c.unbraked)
	return recently(c.doomed) || superseded || s.truth.retired[node] || failed || s.hostOf[node.Machine].impostor() && recently(c.unwatched)
}

func (s *stage) judgeRemoval(p *process, w sim.Write) {
	node := w.Node
	switch {
	case node.InRaft():
		s.wrong("removed a node from inside raft")
	case s.truth.retired[node]:
	case w.Force:
		s.wrong("removed a node by force")
	case time.Since(s.truth.demoted[node]) < time.Minute && (node.State == fleet.NodeDown || node.Updated.After(p.sent.Add(s.Skew))):
	case !s.mayGo(p, node):
		s.wrong("removed node %.6s, which may come back", node.ID)
	case node.State != fleet.NodeDown && !node.Updated.After(p.sent.Add(s.Skew)) && (!node.Machine.Doomed() || node.Machine.Lifecycle == sim.Waiting && !node.Machine.Gone):
		s.wrong("removed node %.6s, which is not Down", node.ID)
	}
}

func (s *stage) judgeUpdate(p *process, w sim.Write) {
	node, h := w.Node, s.hostOf[w.Node.Machine]
	// Two hosts under one name are told apart only while the true one is up.
	excused := h.impostor() && !s.trueBearerIsUp(node) || h.node != node || node.Machine.Doomed()
	written := fleet.Node{Spec: *w.Spec}
	switch op, _ := written.Operation(); {
	case op == nil || w.Spec.Labels[fleet.LabelOp] == node.Labels[fleet.LabelOp]:
	case op.Kind == fleet.OpRetire || op.Kind == fleet.OpCascade:
		s.truth.lastRetirement = op.Label()
		// Its disk may have been restored between the order and its first write.
		if s.truth.cascaded[node] && node.Labels[fleet.LabelOp] == "" {
			s.truth.condemned[node.Machine] = true
		}
	case op.Kind == fleet.OpRepair && node.Labels[fleet.LabelOp] == "":
		s.judgeChoiceOfRepair(node, op)
	}
	switch verb(w) {
	case "adopts":
		if w.Spec.Labels[fleet.LabelInstance] != node.Machine.ID && !excused && !h.Gone {
			s.wrong("adopted node %.6s as another machine", node.ID)
		}
	case "drains":
		s.truth.drained[node] = time.Now()
		if !recently(s.truth.last[node].doomed) && !s.truth.retired[node] && !excused && !h.impostor() {
			s.wrong("drained node %.6s, which is not leaving", node.ID)
		}
	case "demotes":
		s.judgeDemotion(p, node)
	}
}

func (s *stage) trueBearerIsUp(impostor *sim.Node) bool {
	for _, h := range s.hosts {
		if !h.Gone && h.Hostname == s.hostOf[impostor.Machine].posesAs && !h.impostor() && !h.young &&
			h.node.State == fleet.NodeReady && !h.node.Removed && h.node.Joined.Before(impostor.Joined) {
			return true
		}
	}
	return false
}

func (s *stage) judgeDemotion(p *process, node *sim.Node) {
	s.truth.demoted[node] = time.Now()
	c := s.truth.last[node]
	leaving := node.Availability == fleet.Drained || recently(c.doomed) || s.hostOf[node.Machine].node != node
	switch {
	case !leaving && !s.mayGo(p, node):
		s.wrong("demoted node %.6s, which may come back", node.ID)
	case !leaving && node.Raft == fleet.RaftReachable:
		s.wrong("demoted a Reachable manager")
	case !leaving && !recently(c.spare):
		s.wrong("demoted a manager that may come back, below the minimum")
	case s.truth.retired[node] && node.Raft == fleet.RaftReachable && !recently(c.doomed) && !recently(c.spare):
		s.wrong("retired a live manager below the minimum")
	case node.Raft == fleet.RaftReachable && !s.hostOf[node.Machine].dying() && s.quorumWouldRestOnTheDying(p, node):
		s.wrong("left the quorum resting on a manager that may die at any moment")
	}
	for other := range s.truth.last {
		if other.InRaft() && other.Role == fleet.Worker {
			s.wrong("demoted two managers at once")
		}
	}
}

// quorumWouldRestOnTheDying counts only what the process could have read.
func (s *stage) quorumWouldRestOnTheDying(p *process, demoted *sim.Node) bool {
	seats, left, dying := 1, 1, 0 // the control node
	for node := range s.truth.last {
		if node == demoted || !node.InRaft() {
			continue
		}
		seats++
		switch h := s.hostOf[node.Machine]; {
		case node.Raft != fleet.RaftReachable:
		case h.Deleting && !h.Gone && h.changed.Before(p.began) && h.lagUntil.Before(p.began) && s.truth.faulted.Before(p.began) && node.Labels[fleet.LabelInstance] == h.ID:
			dying++
		default:
			left++
		}
	}
	return dying > 0 && 2*left <= seats
}

func (s *stage) judgeChoiceOfRepair(node *sim.Node, op *fleet.Operation) {
	h := s.hostOf[node.Machine]
	// Names are all that tells machines apart, until one is a minute younger than the node.
	alike := h.impostor() || s.truth.impersonated[h.Hostname] || s.Namesakes || node.Adopted() || s.anyLiveHost(func(other *host) bool {
		return other.ID == op.Instance && other.Created.Add(s.Skew).Sub(node.Joined) <= time.Minute
	})
	if op.Instance != h.ID && !alike && !recently(h.changed) {
		s.wrong("chose another machine than that of node %.6s for repair", node.ID)
	}
}

func (s *stage) judgeMachineWrite(p *process, w sim.Write) {
	h := s.hostOf[w.Machine]
	node := h.node
	switch {
	case !h.Created.Before(p.sent): // it took the name while the request was on its way
	case h.stranger:
		s.wrong("%s of a stranger", w.Call)
	case w.Call == "Delete" && !s.truth.condemned[h.Machine]:
		s.wrong("deleted %s, which nobody retired", h.Name)
	case w.Call == "Delete" && node.InRaft():
		s.wrong("deleted the machine of a manager")
	case w.Call == "Repair":
		s.judgeRepair(h)
	case w.Call == "CompleteHook" && node.State == fleet.NodeReady && !node.Removed && h.alive() && !node.Updated.After(p.sent.Add(s.Skew-readingLife)):
		if drained := s.truth.drained[node]; drained.IsZero() {
			s.wrong("completed the hook of %s, which was never drained", h.Name)
		}
	}
	drained := s.truth.drained[node]
	if w.Call == "CompleteHook" && !node.Removed && node.State == fleet.NodeReady && drained.Before(p.sent) && time.Since(drained) < drainTimeout-time.Second {
		s.judgeEarlyRelease(node)
	}
	if w.Call == "Delete" && node.State == fleet.NodeDown {
		s.truth.drained[node] = time.Now().Add(-drainTimeout) // its tasks have moved, so its drain is over even if it comes back
	}
	if w.Call != "ExtendHook" {
		h.changed = time.Now()
	}
}

// The label that comes before a repair restarts nothing in truth, so the same grace applies.
func (s *stage) judgeRepair(h *host) {
	c := s.truth.last[h.node]
	if h.repairs++; h.repairs > 1 {
		s.wrong("repaired %s twice", h.Name)
	} else if !h.node.Removed && (!recently(c.downLong) || !recently(c.ranThrough) || !recently(c.unbraked) || h.node.InRaft()) {
		s.wrong("repaired %s, which has not failed", h.Name)
	}
	if !recently(c.inService) {
		s.wrong("repaired %s, which is on standby", h.Name)
	}
	if s.anyLiveHost(func(other *host) bool {
		return other != h && other.Group == h.Group && !other.Detached && other.repairs > 0 && !other.Doomed() &&
			!other.node.Removed && other.node.State != fleet.NodeReady && other.node.Labels[fleet.LabelOp] != ""
	}) {
		s.wrong("repaired %s while another repair in its group had not helped", h.Name)
	}
}

func (s *stage) judgeEarlyRelease(node *sim.Node) {
	if node.InRaft() {
		s.wrong("let a manager go before it had left raft")
	}
	for _, task := range s.world.Tasks {
		if task.NodeID == node.ID && task.Desired.Finished() && !task.State.Finished() {
			s.wrong("let a machine go before its tasks had stopped")
		}
	}
}
