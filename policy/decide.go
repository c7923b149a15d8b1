// Package policy decides what to do about each node. It does no I/O, reads no clock, and knows no cloud by name.
//
// Removal cannot be undone, so every rule here prefers leaving a dead node to taking a live one.
package policy

import (
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Snapshot is the swarm, and then the clouds, as they were read.
type Snapshot struct {
	Nodes    []fleet.Node
	LocalID  string
	Surveys  []fleet.Survey
	Workload *fleet.Workload // nil: not read
	Pause    *fleet.Pause    // nil: none in force

	// ContradictedSince holds, by node id, when a service first saw Verdict.Contradicted without a break.
	ContradictedSince map[string]time.Time
	// LockTrouble says why nothing more is to be done under the swarm-wide lock in this pass.
	LockTrouble string
	// MayDemoteLocal is set where no other copy would take over from this one.
	MayDemoteLocal bool
	// Preview is set where nothing will be written, so that an old cloud reading will do.
	Preview bool
}

// judge holds what one decision knows across nodes.
type judge struct {
	Snapshot
	settings Settings
	now      time.Time

	verdicts  []Verdict
	groups    map[string]*fleet.Group
	deleted   map[string]bool
	unread    *fleet.Group // the first group that could not be read
	addresses map[string]netip.Addr
	tenants   map[string][]*Verdict // by instance id: the nodes that match it, or may
	doubts    map[string][]*Verdict // by group id: the Ready nodes that contradict its listing
	strays    map[string][]*Verdict // by group id: the live nodes whose machines are nowhere to be found
	births    map[string][]time.Time
	brakes    map[string]*hold
	repairs   map[string]*Verdict // by group id: the repair under way
	raft      raftView
	work      *workView
}

// Decide gives one verdict for each node. The time is the engine's.
func Decide(snapshot Snapshot, settings Settings, now time.Time) Plan {
	j := newJudge(snapshot, settings, now)
	plan := Plan{Verdicts: j.verdicts, Deleted: j.deleted}
	for i := range j.verdicts {
		v := &j.verdicts[i]
		j.chooseAction(v)
		j.guardStep(v)
		j.warnOfLastFit(v)
		j.warnOfUnansweredHook(v)
		if v.needsWorkload {
			plan.NeedsTasks = append(plan.NeedsTasks, v.Node.ID)
		}
	}
	plan.Unattended = j.unattendedHooks()
	return plan
}

// newJudge classes every node, and gathers what the rules about several nodes need.
func newJudge(snapshot Snapshot, settings Settings, now time.Time) *judge {
	j := &judge{
		Snapshot: snapshot, settings: settings, now: now,
		verdicts: make([]Verdict, len(snapshot.Nodes)), addresses: fleet.Addresses(snapshot.Nodes),
		work: viewWork(snapshot.Workload), births: map[string][]time.Time{},
	}
	j.indexGroups()
	for i := range j.verdicts {
		j.verdicts[i] = Verdict{Node: &snapshot.Nodes[i], Action: None, Finding: settle(&snapshot.Nodes[i], snapshot.Surveys)}
	}
	j.settleMissingGroups()
	j.raft = viewRaft(j.verdicts)
	j.indexTenants()
	j.findDoubts()
	for i := range j.verdicts {
		j.classify(&j.verdicts[i])
	}
	j.setBrakes()
	j.findRepairs()
	return j
}

func (j *judge) chooseAction(v *Verdict) {
	if j.continueOperation(v) || j.markForeign(v) {
		return
	}
	switch v.Class {
	case Healthy:
		j.adopt(v)
	case Leaving:
		j.startLeave(v)
	case Unknown, Unmanaged:
	default:
		j.dispose(v)
	}
}

// hold stops a verdict's step, and reports whether there was an objection to stop it for.
func (j *judge) hold(v *Verdict, objection *hold) bool {
	if objection == nil {
		return false
	}
	v.Step, v.Spec, v.Guard = NoStep, nil, objection.guard
	v.say(Hold, "held: "+objection.why)
	if objection.brief {
		j.watch(v)
	}
	return true
}

// watch marks a verdict that waits for something of which the swarm sends no event.
func (j *judge) watch(v *Verdict) {
	v.Unsettled, v.LookAgain = true, j.now.Add(time.Second)
}

func (j *judge) firstObjection(v *Verdict, guards ...func(*Verdict) *hold) *hold {
	for _, guard := range guards {
		if objection := guard(v); objection != nil {
			return objection
		}
	}
	return nil
}
