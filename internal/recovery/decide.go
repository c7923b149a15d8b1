package recovery

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// jobPatience is how long an operator's `recover` leaves an unfinished recovery to the agent that began it.
const jobPatience = 5 * time.Minute

// Action is what to do next.
type Action string

// The actions.
const (
	Nothing Action = "nothing" // the swarm has a leader
	Wait    Action = "wait"    // only time is lacking
	Blocked Action = "blocked" // a proof is lacking

	Declare Action = "declare" // tell the other machines that this one can never lead the old swarm
	Force   Action = "force"   // force a new cluster from this manager's own data
	Restore Action = "restore" // restore a backup onto this engine

	Resume  Action = "resume"  // force the new cluster of an interrupted recovery
	Finish  Action = "finish"  // take the steps that follow the forced new cluster
	Discard Action = "discard" // clear away a recovery that was interrupted before it had a swarm
)

// Decision is an action, and why.
type Decision struct {
	Action Action
	Reason string
}

func because(action Action, format string, args ...any) Decision {
	return Decision{Action: action, Reason: fmt.Sprintf(format, args...)}
}

// Decide is the one decision about a recovery. It does no I/O and reads no clock.
func Decide(f *Facts) Decision {
	switch {
	case f.Job != nil:
		return decideUnfinished(f)
	case f.hasLeader():
		return because(Nothing, "the swarm has a leader")
	}
	if why := whyNotThisEngine(f); why != "" {
		return because(Blocked, "%s", why)
	}
	if f.Vouched {
		return decideOnOperatorsWord(f)
	}
	return decideOnProof(f)
}

func decideUnfinished(f *Facts) Decision {
	job := f.Job
	holdsItsData := f.Folder.HasRaft && f.Folder.NodeID == job.Node
	switch {
	case f.ByAgent && !job.ByAgent:
		return because(Blocked, "`nodekeeper recover` has not finished on this engine; if it was interrupted, run it again")
	case !f.ByAgent && job.ByAgent && f.Now.Sub(job.Began) < jobPatience:
		return because(Blocked, "the agent is recovering the swarm on this engine; see its log")
	case f.ByAgent && job.Machine.Instance != f.Place.Machine.Instance:
		return because(Blocked, "this disk holds an unfinished recovery of machine %s, whose claim may have been taken over; replace this machine", job.Machine.Instance)
	case f.hasLeader() && f.Engine.NodeID == job.Node && f.correctsAddress():
		return because(Resume, "the unfinished recovery was given another address")
	case f.hasLeader() && f.Engine.NodeID == job.Node:
		return because(Finish, "the new cluster has a leader, and the steps after that are not done")
	case !holdsItsData:
		return because(Discard, "a recovery was interrupted before it had changed this engine's swarm")
	case job.restores() && f.Engine.State == swarm.Inactive:
		return because(Discard, "a restore was interrupted, and its files may not be whole")
	case f.othersHaveJoined():
		return because(Blocked, "other managers have joined the new cluster, and may lead it; if they are gone too, remove the container nodekeeper-recovery to begin afresh")
	case f.whyManagersMayLead() != "":
		return because(Blocked, "%s. To give this recovery up, remove the container nodekeeper-recovery", f.whyManagersMayLead())
	default:
		return because(Resume, "a recovery was interrupted before its new cluster had a leader")
	}
}

// correctsAddress lets an operator mend a mistyped --advertise-addr. The engine takes any address, and only the step after that fails.
func (f *Facts) correctsAddress() bool {
	return !f.ByAgent && f.Advertise.IsValid() && f.Advertise != f.Job.Advertise
}

// whyNotThisEngine keeps a recovery from destroying what an engine holds.
func whyNotThisEngine(f *Facts) string {
	switch {
	case f.Engine.State == swarm.Locked, f.Folder.Autolock:
		return autolockRefusal
	case f.Folder.ClusterID != "" && f.Swarm != "" && f.Folder.ClusterID != f.Swarm:
		return fmt.Sprintf("this engine is in swarm %s, and not in %s", f.Folder.ClusterID, f.Swarm)
	case f.Backup != nil && f.Backup.Swarm != f.Swarm:
		return fmt.Sprintf("the backup is of another swarm, %s, and not of %s", f.Backup.Swarm, f.Swarm)
	case f.Engine.Manager && !f.Folder.HasRaft:
		return "this engine is becoming a manager, or ceasing to be one"
	case f.Folder.HasRaft && !f.Engine.Manager:
		return "this engine holds a manager's data, which may be the only copy, but its manager is not running; restart Docker, and see `docker info`"
	case f.Folder.HasRaft && f.From != "":
		return "this engine is a manager, and a restore would replace its data; leave out --from to recover from that data, or use an engine that is no manager"
	default:
		return ""
	}
}

const autolockRefusal = "the swarm is autolocked, and Docker cannot force a new cluster under autolock; bring a majority of its managers back, and unlock them"

func decideRestore(f *Facts, why string) Decision {
	switch {
	case f.Backup == nil:
		return because(Blocked, "backup.store holds no backup of the swarm")
	case f.Backup.Autolock:
		return because(Blocked, autolockRefusal)
	default:
		return because(Restore, "%s", why)
	}
}

// checkClaim stops every machine but one, whether the cloud or an operator says that the managers are gone.
func checkClaim(f *Facts) (d Decision, stopped bool) {
	if f.Record == nil {
		return d, false
	}
	if f.Record.Store != "" && f.Record.Store != f.StoreID {
		return because(Blocked, "backup.store is not the store that the join record names, so a claim there would stop no other machine"), true
	}
	open := f.openClaim()
	if open == nil || f.isSelf(open) {
		return d, false
	}
	if why := f.whyNotGone(open.Machine); why != "" {
		return because(Blocked, "another machine has claimed the recovery, in the object %s: %s", claimName(f.Swarm, open.Generation), why), true
	}
	return awaitRecord(f)
}

// awaitRecord waits until the join record is certain to hold all that the machines wrote before they went. A cloud's secrets lag.
// Otherwise a manager could promote two others and be terminated, and the record would still show it as the only voter.
func awaitRecord(f *Facts) (d Decision, stopped bool) {
	for _, fate := range f.Fates {
		if fate.Gone && f.RecordReadAt.Sub(fate.GoneSince) < recordLag {
			return because(Wait, "the managers are gone; waiting in case the join record is about to change"), true
		}
	}
	return d, false
}

func decideOnProof(f *Facts) Decision {
	switch {
	case f.Place.Unfit != "":
		return because(Blocked, "%s", f.Place.Unfit)
	case f.Record == nil || len(f.Record.Voters) == 0 || f.Record.Store == "":
		return because(Blocked, "the join record does not list the voters and the store, so nothing can prove that the managers are gone; "+
			"if you know that they are, run `nodekeeper recover --managers-are-gone`")
	}
	if d, stopped := checkClaim(f); stopped {
		return d
	}
	if f.owesEarlyStatement() {
		return afterWaiting(f, because(Declare, "so many managers are terminated that the rest are no majority, and this engine holds no manager's data"))
	}
	for _, list := range f.voterLists() {
		if obstacles := f.whyQuorumMayReturn(list.voters); len(obstacles) > 0 {
			return because(Blocked, "the managers that %s lists may yet elect a leader: %s. Terminate those that will not come back", list.source, strings.Join(obstacles, "; "))
		}
	}
	if f.Engine.Manager {
		return decideAsSurvivor(f)
	}
	if others := f.othersLeft(func(s statement) bool { return !s.HasData }); len(others) > 0 {
		return because(Blocked, "a manager is left, and the swarm is recovered there: %s. To restore a backup in its place, terminate it", strings.Join(others, "; "))
	}
	return afterWaiting(f, decideRestore(f, "every manager is terminated"))
}

// decideAsSurvivor needs the word of each other manager that is left. Every list that this one has may be out of date:
// while it was cut off, the others may have demoted the dead ones and gone on with a quorum of their own.
func decideAsSurvivor(f *Facts) Decision {
	othersAreLeft := len(f.othersLeft(func(statement) bool { return false })) > 0
	if othersAreLeft && !f.hasStated(f.Place.Machine.Instance, func(s statement) bool { return s.HasData }) {
		return afterWaiting(f, because(Declare, "so many managers are terminated that this one can never have a leader again"))
	}
	if silent := f.othersLeft(func(statement) bool { return true }); len(silent) > 0 {
		return because(Blocked, "another manager is left, and its agent has not said that it has no leader either: %s. Start it, or terminate it", strings.Join(silent, "; "))
	}
	if f.Backup == nil || !f.Backup.ShowsReachable(f.Engine.NodeID) {
		return because(Blocked, "no backup shows that this manager was Reachable, so its data may be old. "+
			"Terminate it to have the newest backup restored, or run `nodekeeper recover --managers-are-gone` on it")
	}
	return afterWaiting(f, because(Force, "so many managers are terminated that the rest can never be a majority"))
}

// afterWaiting gives the decision once its time has come.
func afterWaiting(f *Facts, d Decision) Decision {
	if d.Action == Blocked {
		return d
	}
	if f.Now.Sub(f.LeaderlessSince) < f.After {
		return because(Wait, "%s; waiting until the swarm has had no leader for %s", d.Reason, text.Duration(f.After))
	}
	if wait, stopped := awaitRecord(f); stopped {
		return wait
	}
	return d
}

// owesEarlyStatement lets a machine with no manager's data speak before the proofs are complete, since they may be waiting for it:
// a replacement often has the address of the machine that it replaces.
func (f *Facts) owesEarlyStatement() bool {
	if f.Engine.Manager || f.hasStated(f.Place.Machine.Instance, func(statement) bool { return true }) {
		return false
	}
	// A restore elsewhere would give two engines this node's id. So it stays in the others' way, and restores the backup itself.
	if f.Backup != nil && f.Engine.NodeID != "" && f.Engine.NodeID == f.Backup.Node {
		return false
	}
	terminated := 0
	for _, voter := range f.Record.Voters {
		if f.Fates[voter.Instance].Gone {
			terminated++
		}
	}
	return leavesNoMajority(terminated, len(f.Record.Voters))
}
