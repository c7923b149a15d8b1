package soak

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

const (
	drainTimeout = time.Minute
	// readingLife is how stale the contract lets a cloud reading be.
	readingLife = 31 * time.Second
	longestRead = 3*time.Minute + readingLife
)

// truth is what the checks know. None of it comes from nodekeeper's own view.
type truth struct {
	writer         request
	writes         map[string]int // by kind
	paused         time.Time
	hindered       map[*sim.Group]time.Time // it was last slow or failing
	stepped        time.Time                // the engine's clock last jumped
	removed        map[*sim.Node]bool       // by nodekeeper
	faulted        time.Time                // a cloud last failed to answer
	lastRetirement string                   // its label
	drainedByHand  map[*sim.Node]bool
	retired        map[*sim.Node]bool
	labelledByHand map[*sim.Node]map[string]string
	promoted       *sim.Node // the last, unless an operator has resumed since
	replicaLost    time.Time // to the world's own doing
	drainer        *process  // the last that drained a node
	drainedAt      time.Time

	condemned    map[*sim.Machine]bool
	impersonated map[string]bool
	drained      map[*sim.Node]time.Time
	demoted      map[*sim.Node]time.Time
	// last holds when each of a node's conditions was last true.
	last map[*sim.Node]*conditions
}

type conditions struct {
	doomed      time.Time // its machine was gone, or going
	running     time.Time // its machine was
	ranThrough  time.Time // its machine had run for a whole grace
	down        time.Time
	downLong    time.Time // it had been Down for a whole grace
	unbraked    time.Time // neither its group nor its zone had a mass failure
	spare       time.Time // enough other managers were Reachable
	replaceable time.Time // so would be, with the candidates
	inService   time.Time // its machine was not on standby
	misadopted  bool
	misdrained  bool      // its operation began while it passed for another
	mistakable  time.Time // nothing told it from the node of another machine
}

func newTruth() truth {
	return truth{
		labelledByHand: map[*sim.Node]map[string]string{},
		retired:        map[*sim.Node]bool{}, writes: map[string]int{}, hindered: map[*sim.Group]time.Time{}, removed: map[*sim.Node]bool{}, condemned: map[*sim.Machine]bool{}, impersonated: map[string]bool{},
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
	reachable, candidates := 0, 0
	for node := range s.truth.last {
		if isWorker := node.Role == fleet.Worker && node.State == fleet.NodeReady; s.Promote && isWorker && node.Machine.Group == s.groups[0] {
			candidates++
		}
		if node.Raft == fleet.RaftReachable {
			reachable++
		}
	}
	partitioned := s.partitionedAreas()
	for _, g := range s.groups {
		if g.Fault != nil || g.Hidden || s.delays[g] > 0 {
			s.truth.faulted, s.truth.hindered[g] = now, now
		}
	}
	for node, c := range s.truth.last {
		m := node.Machine
		set(&c.doomed, m.Doomed())
		set(&c.running, m.Power == sim.Running)
		set(&c.ranThrough, m.Power == sim.Running && now.Sub(m.Started) >= failedGrace)
		set(&c.downLong, node.State == fleet.NodeDown && now.Sub(node.DownSince) >= failedGrace)
		set(&c.down, node.State == fleet.NodeDown)
		set(&c.unbraked, !partitioned[area{m.Group, ""}] && !partitioned[area{m.Group, m.Zone}])
		set(&c.inService, m.Lifecycle != "Standby")
		set(&c.mistakable, s.fitsAnotherMachine(node))
		others := reachable + 1 // the control node
		if node.Raft == fleet.RaftReachable {
			others--
		}
		set(&c.spare, others >= s.Floor)
		set(&c.replaceable, others+candidates >= s.Floor)
	}
}

// area is a group, or with a zone the part of it that is there.
type area struct {
	group *sim.Group
	zone  string
}

// partitionedAreas finds where two or more nodes are cut off, or were until a moment ago, and are over 30% of a group or all of it in a zone.
func (s *stage) partitionedAreas() map[area]bool {
	if !slices.ContainsFunc(s.hosts, func(h *host) bool { return h.cut || !h.healed.IsZero() }) {
		return nil
	}
	nodes, suspects := map[area]int{}, map[area]int{}
	for _, h := range s.hosts {
		if h.Gone || h.node.Removed || h.stranger {
			continue
		}
		for _, a := range slices.Compact([]area{{h.Group, ""}, {h.Group, h.Zone}}) {
			if nodes[a]++; s.plainlyCutOff(h) {
				suspects[a]++
			}
		}
	}
	partitioned := map[area]bool{}
	for a, count := range suspects {
		tooMany := count == nodes[a] || a.zone == "" && 100*count > 30*nodes[a]
		partitioned[a] = count >= 2 && tooMany
	}
	return partitioned
}

// plainlyCutOff reports whether a host is, or just was, partitioned, and nothing else is odd about it.
func (s *stage) plainlyCutOff(h *host) bool {
	plain := h.Power == sim.Running && !h.Doomed() && !h.Detached && !h.Unlisted && !h.node.Ignored() && !s.truth.impersonated[h.Hostname] &&
		!h.young && !h.renamed() && !h.behindBalancer() && time.Since(h.Created) > failedGrace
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
	s.truth.writes[verb(w)]++
	onlyRecords := s.recordsAnswer(p, w)
	s.noteOrder(p, w)
	// An operator's pause takes up to a second to reach a busy pass.
	pausable := w.Call != "ExtendHook" && !onlyRecords
	if paused := s.truth.paused; pausable && !paused.IsZero() && p.sent.Sub(paused) > 1100*time.Millisecond &&
		!changedAfterRead.when(w.Machine == p.manager.Machine && p.manager.Role == fleet.Worker && paused.After(p.listed)) { // it can read nothing more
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
		s.noteUndo(w)
	}
}

func operationOf(spec fleet.Spec) *fleet.Operation {
	op, _ := (&fleet.Node{Spec: spec}).Operation()
	return op
}

// recordsAnswer reports whether a write changes nothing but to note how a cloud answered this very process.
// It is wrong if the note is untrue.
func (s *stage) recordsAnswer(p request, w sim.Write) bool {
	if w.Spec == nil || !reflect.DeepEqual(*w.Spec, w.Node.WithLabels(map[string]string{fleet.LabelOp: w.Spec.Labels[fleet.LabelOp]})) {
		return false
	}
	before, after := operationOf(w.Node.Spec), operationOf(*w.Spec)
	if before == nil || after == nil || before.Phase != fleet.PhaseCommitted {
		return false
	}
	answer := map[bool]fleet.Phase{true: fleet.PhaseSent, false: fleet.PhaseRefused}[p.accepted[before.Instance]]
	if after.Phase == fleet.PhaseRefused && answer == fleet.PhaseSent {
		s.wrong("recorded as refused a request that the cloud took")
	}
	delete(p.accepted, before.Instance)
	return after.Phase == answer
}

// noteOrder counts a node as retired from the first write of the process that was told to retire it. An order that was refused writes nothing.
func (s *stage) noteOrder(p request, w sim.Write) {
	if w.Spec == nil || w.Node != p.order {
		return
	}
	s.truth.retired[w.Node] = true
	s.truth.condemned[w.Node.Machine] = s.truth.condemned[w.Node.Machine] || p.cascade
	p.order = nil
}

// noteUndo ends a retirement when its label is taken off.
func (s *stage) noteUndo(w sim.Write) {
	if before := operationOf(w.Node.Spec); before != nil && operationOf(*w.Spec) == nil {
		delete(s.truth.retired, w.Node)
		// A copied label was no order about this machine. After a committed one, the delete may be on its way.
		if before.Node == w.Node.ID && before.Phase != fleet.PhaseCommitted {
			delete(s.truth.condemned, w.Node.Machine)
		}
	}
}

func verb(w sim.Write) string {
	if w.Spec == nil {
		return w.Call
	}
	switch before := w.Node.Spec; {
	case w.Spec.Role == fleet.Manager && before.Role == fleet.Worker:
		return "promotes"
	case w.Spec.Availability == fleet.Paused && before.Availability != fleet.Paused:
		return "pauses"
	case w.Spec.Role != before.Role:
		return "demotes"
	case w.Spec.Availability == fleet.Drained && before.Availability != fleet.Drained:
		return "drains"
	case w.Spec.Labels[fleet.LabelInstance] != before.Labels[fleet.LabelInstance]:
		return "adopts"
	case w.Spec.Labels[fleet.LabelWritten] != before.Labels[fleet.LabelWritten]:
		return "labels"
	default:
		return "relabels"
	}
}

func recently(t time.Time) bool { return time.Since(t) <= readingLife }

func (s *stage) judgeOwnership(p request, w sim.Write) {
	node, h := w.Node, s.hostOf[w.Node.Machine]
	switch owner := node.Labels[fleet.LabelOwner]; {
	case s.truth.retired[node]:
	case owner != "" && owner != p.owner && !s.labelledSinceListing(p, w):
		s.wrong("%s wrote to %s's node", p.owner, owner)
	case node.Ignored() && !s.labelledSinceListing(p, w):
		s.wrong("wrote to an ignored node")
	case h.stranger && !h.Gone && !s.passesForAnother(node):
		s.wrong("wrote to a stranger")
	}
}

// labelledSinceListing excuses only a removal, since an update names the version that it read.
func (s *stage) labelledSinceListing(p request, w sim.Write) bool {
	return changedAfterRead.when(w.Spec == nil && time.Since(w.Node.Updated.Add(-s.Skew)) <= readingLife && !w.Node.Updated.Before(p.listed.Add(s.Skew)))
}

// mayGo is the promise: a node whose machine exists goes only if it is superseded, retired, or has been
// Down on a running machine for its whole grace, and not as one of many.
func (s *stage) mayGo(p request, node *sim.Node) bool {
	c := s.truth.last[node]
	superseded := s.hostOf[node.Machine].node != node
	if recently(c.doomed) || superseded || s.truth.retired[node] {
		return true
	}
	failed := !c.downLong.Before(p.sent) && recently(c.ranThrough) || s.graceSeemsOver(p, node)
	return failed && s.unbraked(node) || s.passesForAnother(node) || s.lagSeemsOver(p, node)
}

func (s *stage) unbraked(node *sim.Node) bool { return recently(s.truth.last[node].unbraked) }

func (s *stage) judgeRemoval(p request, w sim.Write) {
	node := w.Node
	s.truth.removed[node] = true
	switch h := s.hostOf[node.Machine]; {
	case node.InRaft():
		s.wrong("removed a node from inside raft")
	case s.truth.retired[node]:
	case s.KeepReplaced && h.unhealthy && h.node == node && h.changed.Before(p.began) && !s.isMistakable(node) && (!node.Adopted() || node.Labels[fleet.LabelInstance] == h.ID):
		s.wrong("removed node %.6s, though replaced nodes are to be kept", node.ID)
	case w.Force:
		s.wrong("removed a node by force")
	case time.Since(s.truth.demoted[node]) < time.Minute && (node.State == fleet.NodeDown || node.Updated.After(p.sent.Add(s.Skew))):
	case !s.mayGo(p, node):
		s.wrong("removed node %.6s, which may come back", node.ID)
	case node.State != fleet.NodeDown && !node.Updated.After(p.sent.Add(s.Skew)) && (!node.Machine.Doomed() || node.Machine.Lifecycle == sim.Waiting && !node.Machine.Gone):
		s.wrong("removed node %.6s, which is not Down", node.ID)
	}
}

func (s *stage) judgeUpdate(p request, w sim.Write) {
	node, h := w.Node, s.hostOf[w.Node.Machine]

	if c := s.truth.last[node]; node.Labels[fleet.LabelOp] == "" {
		c.misdrained = recently(c.mistakable)
	}
	written := fleet.Node{Spec: *w.Spec}
	switch op, _ := written.Operation(); {
	case op == nil || w.Spec.Labels[fleet.LabelOp] == node.Labels[fleet.LabelOp]:
	case op.Kind == fleet.OpRetire || op.Kind == fleet.OpCascade:
		s.truth.lastRetirement = op.Label()

	case op.Kind == fleet.OpRepair && node.Labels[fleet.LabelOp] == "":
		s.judgeChoiceOfRepair(node, op)
	}
	s.judgeLabels(w)
	switch verb(w) {
	case "promotes":
		s.judgePromotion(p, node)
	case "pauses":
		if !s.seemsToLeave(node) {
			s.wrong("paused node %.6s, which is not leaving", node.ID)
		}
	case "adopts":
		asAnother := w.Spec.Labels[fleet.LabelInstance] != node.Machine.ID
		looksAlike := slices.ContainsFunc(s.hosts, func(other *host) bool {
			return other.ID == w.Spec.Labels[fleet.LabelInstance] && (other.Hostname == node.Hostname || other.Addr == node.Address())
		})
		if asAnother && (!looksAlike || !s.isMistakable(node)) {
			s.wrong("adopted node %.6s as another machine", node.ID)
		}
		s.truth.last[node].misadopted = asAnother
	case "drains":
		s.judgeWave(p, node)
		if s.truth.drained[node] = time.Now(); operationOf(node.Spec) != nil { // its time has run since it was paused
			s.truth.drained[node] = operationOf(node.Spec).Started.Add(-s.Skew)
		}
		if h.Spot == sim.Interrupted {
			s.truth.writes["drains a spot instance"]++
		}
		if !s.seemsToLeave(node) {
			s.wrong("drained node %.6s, which is not leaving", node.ID)
		}
	case "demotes":
		s.judgeDemotion(p, node)
	}
}

func (s *stage) isMistakable(node *sim.Node) bool {
	h := s.hostOf[node.Machine]
	return deathUnnoticed.when(node.State == fleet.NodeReady && (h.node != node || h.Gone)) || s.passesForAnother(node)
}

// passesForAnother reports whether a node could just now not be told from that of another machine, or was adopted or drained when it could not.
func (s *stage) passesForAnother(node *sim.Node) bool {
	c := s.truth.last[node]
	return indistinguishable.when(recently(c.mistakable) || c.misadopted || c.misdrained && node.Labels[fleet.LabelOp] != "")
}

// fitsAnotherMachine reports whether two of a node's name, address and time agree with a member that is not its own and has no live node.
func (s *stage) fitsAnotherMachine(node *sim.Node) bool {
	if node.Removed || node.Adopted() || s.showsItsMachine(node) {
		return false
	}
	for _, h := range s.hosts {
		name, address := h.Hostname == node.Hostname, h.Addr == node.Addr
		if !name && !address || h.Machine == node.Machine || h.stranger || h.Gone {
			continue
		}
		joined := node.Joined.Add(-s.Skew)
		inTime := joined.Sub(h.Created) < 31*time.Minute || joined.Sub(h.Started).Abs() < 31*time.Minute || joined.Sub(h.Stopped).Abs() < 31*time.Minute
		ownIsUp := h.node != nil && !h.node.Removed && h.node.State == fleet.NodeReady
		opposed := ownIsUp && (h.node.Labels[fleet.LabelInstance] == h.ID || !h.node.Adopted() && s.showsItsMachine(h.node))
		if s.seemsOlder(h, node) && (name && address || inTime) && !opposed {
			return true
		}
	}
	return false
}

// showsItsMachine reports whether the cloud lists a node's own machine, with the node's name and address, and as older than it.
func (s *stage) showsItsMachine(node *sim.Node) bool {
	h := s.hostOf[node.Machine]
	if h == nil || h.node != node || h.stranger || h.Gone || h.Unlisted {
		return false
	}
	return h.bears(node.Hostname) && s.cloudShowsAddress(h) && h.Created.Add(s.Skew).Before(node.Joined.Add(time.Second))
}

func (s *stage) seemsToLeave(node *sim.Node) bool {
	doomed := s.truth.last[node].doomed
	readSlowly := time.Since(doomed) < longestRead && slices.ContainsFunc(s.groups, func(g *sim.Group) bool {
		sharesReads := g == node.Machine.Group || g.Kind == sim.AutoScaling && s.hostOf[node.Machine].onAWS()
		return sharesReads && time.Since(s.truth.hindered[g]) < longestRead
	})
	leaves := recently(doomed) || s.truth.retired[node]
	return leaves || s.isMistakable(node) || noticeWithdrawn.when(readSlowly)
}

func (s *stage) judgeDemotion(p request, node *sim.Node) {
	s.truth.demoted[node] = time.Now()
	c := s.truth.last[node]
	leaving := node.Availability == fleet.Drained || recently(c.doomed) || s.hostOf[node.Machine].node != node
	switch {
	case !leaving && !s.mayGo(p, node):
		s.wrong("demoted node %.6s, which may come back", node.ID)
	case !leaving && node.Raft == fleet.RaftReachable:
		s.wrong("demoted a Reachable manager")
	case !leaving && !recently(c.replaceable):
		s.wrong("demoted a manager that may come back, below the minimum")
	case s.truth.retired[node] && node.Raft == fleet.RaftReachable && !recently(c.doomed) && !recently(c.spare):
		s.wrong("retired a live manager below the minimum")
	case s.truth.retired[node] && node.Raft == fleet.RaftReachable && !recently(c.doomed) && s.anotherManagerIsAway(p, node):
		s.wrong("retired a live manager while another was away")
	case node.Raft == fleet.RaftReachable && !s.hostOf[node.Machine].dying() && s.quorumWouldRestOnTheDying(p, node):
		s.wrong("left the quorum resting on a manager that may die at any moment")
	}
	s.judgeRaftAfterDemotion(node)
}

func (s *stage) judgeRaftAfterDemotion(node *sim.Node) {
	for other := range s.truth.last {
		if other.InRaft() && other.Role == fleet.Worker {
			s.wrong("demoted two managers at once")
		}
	}
	s.quorumExcused = s.quorumExcused || deathUnnoticed.when(s.quorumRestsOnUnseenDeath(node))
}

// quorumRestsOnUnseenDeath reports whether a demotion costs the quorum only because of a manager whose death neither raft nor a cloud can show yet.
func (s *stage) quorumRestsOnUnseenDeath(demoted *sim.Node) bool {
	seats, alive, unseen := 1, 1, 0 // the control node
	for node := range s.truth.last {
		if node == demoted || !node.InRaft() {
			continue
		}
		seats++
		switch h := s.hostOf[node.Machine]; {
		case node.Raft != fleet.RaftReachable:
		case h.alive() && h.node == node:
			alive++
		case !h.Gone && h.Power == sim.Running, h.Gone && !node.Adopted() && !s.addressCanProve(node):
			unseen++
		}
	}
	return 2*alive <= seats && 2*(alive+unseen) > seats
}

func (s *stage) anotherManagerIsAway(p request, node *sim.Node) bool {
	for other := range s.truth.last {
		if other != node && other.InRaft() && other.State == fleet.NodeDown && other.Updated.Before(p.listed.Add(s.Skew)) {
			return true
		}
	}
	return false
}

func isUnderRepair(node *sim.Node) bool {
	op := operationOf(node.Spec)
	return op != nil && op.Kind == fleet.OpRepair
}

// quorumWouldRestOnTheDying counts only what the process could have read.
func (s *stage) quorumWouldRestOnTheDying(p request, demoted *sim.Node) bool {
	seats, left, dying := 1, 1, 0 // the control node
	for node := range s.truth.last {
		if node == demoted || !node.InRaft() {
			continue
		}
		seats++
		switch h := s.hostOf[node.Machine]; {
		case node.Raft != fleet.RaftReachable:
		case node == p.manager: // no other copy runs, so its own manager must go last
			left++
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
	if op.Instance != h.ID && !changedAfterRead.when(h.young && time.Since(h.Created) <= readingLife) && !s.passesForAnother(node) {
		s.wrong("chose another machine than that of node %.6s for repair", node.ID)
	}
}

func (s *stage) judgeMachineWrite(p request, w sim.Write) {
	h := s.hostOf[w.Machine]
	node := h.node
	switch {
	case nameTakenInFlight.when(!h.Created.Before(p.sent)):
	case h.stranger:
		s.wrong("%s of a stranger", w.Call)
	case w.Call == "Delete" && !s.truth.condemned[h.Machine]:
		s.wrong("deleted %s, which nobody retired", h.Name)
	case w.Call == "Delete" && node.InRaft():
		s.wrong("deleted the machine of a manager")
	case w.Call == "Repair":
		s.judgeRepair(p, h)
	case w.Call == "CompleteHook" && node.State == fleet.NodeReady && !node.Removed && h.alive() && !node.Updated.After(p.sent.Add(s.Skew-readingLife)):
		if drained := s.truth.drained[node]; drained.IsZero() {
			s.wrong("completed the hook of %s, which was never drained", h.Name)
		}
	}
	if w.Call == "CompleteHook" {
		s.judgeEarlyRelease(p, node)
	}
	if w.Call == "Delete" || w.Call == "Repair" {
		p.accepted[h.ID] = true
	}
	if w.Call != "ExtendHook" {
		h.changed = time.Now()
	}
}

// The label that comes before a repair restarts nothing in truth, so the same grace applies.
func (s *stage) judgeRepair(p request, h *host) {
	c := s.truth.last[h.node]
	failed := recently(c.downLong) && recently(c.ranThrough) || s.graceSeemsOver(p, h.node)
	if h.repairs++; h.repairs > 1 {
		s.wrong("repaired %s twice", h.Name)
	} else if !h.node.Removed && (!failed || !s.unbraked(h.node) || h.node.InRaft()) {
		s.wrong("repaired %s, which has not failed", h.Name)
	}
	if h.node.State == fleet.NodeReady { // it came back while the request was on its way, so a later failure is a new one
		h.repairs = 0
	}
	if !recently(c.inService) {
		s.wrong("repaired %s, which is on standby", h.Name)
	}
	if s.anyLiveHost(func(other *host) bool {
		return other != h && other.Group == h.Group && !other.Detached && other.repairs > 0 && !other.Doomed() &&
			!other.node.Removed && other.node.State != fleet.NodeReady && isUnderRepair(other.node)
	}) {
		s.wrong("repaired %s while another repair in its group had not helped", h.Name)
	}
}

func (s *stage) judgeEarlyRelease(p request, node *sim.Node) {
	drained := s.truth.drained[node]
	early := drained.Before(p.sent) && time.Since(drained) < drainTimeout-time.Second
	if !early || node.Removed || node.State != fleet.NodeReady {
		return
	}
	if node.InRaft() {
		s.wrong("let a manager go before it had left raft")
	}
	for _, task := range s.world.Tasks {
		stopping := task.NodeID == node.ID && task.Desired.Finished() && !task.State.Finished()
		// A copy that has demoted its own manager can read nothing more.
		if stopping && !changedAfterRead.when(p.manager == node && s.truth.last[node].down.After(p.listed)) {
			s.wrong("let a machine go before its tasks had stopped")
		}
	}
}
