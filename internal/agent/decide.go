package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// maxFounderAge keeps the machines of a swarm that has long run from creating another when its secret is emptied.
const maxFounderAge = time.Hour

// republishTime is how long a swarm that was restored has to publish its record, once an operator has emptied the secret.
const republishTime = 3 * time.Minute

// reconnectTime is how long an engine that has just started has to reach one of the managers that it knows.
const reconnectTime = 30 * time.Second

// facts is all that a decision rests on. What could not be read is nil or zero.
type facts struct {
	now      time.Time
	instance string
	engine   swarm.Membership
	alone    bool         // the engine's swarm has no other node, and no service
	record   *join.Record // as just read
	notice   string       // why the machine is about to go, if it is

	retired    bool // the agent remembers that this machine was retired
	joining    bool // an agent on this machine began a join minutes ago, and never saw it end
	joinFailed bool // this process saw that join fail
	revived    bool // this node has led a swarm since the record listed it as removed

	wasManager     bool      // the engine was last seen as a manager, and the agent has not taken it out since
	ofRecordsSwarm bool      // this node was once seen with the managers of the record's swarm
	pendingSince   time.Time // when this process first saw the engine pending

	ofRecordsGeneration bool      // and once with those of the record's generation
	behindSince         time.Time // when this process first saw that a restore has left this node behind

	firstGroup   string       // of managers.groups; "" if this machine cannot be in it
	listing      *fleet.Group // of that group, read after the record; nil until a decision asks for it
	settle       time.Duration
	recordSeen   time.Time // when this process last read a published record
	claimedSince time.Time // when this process first read the claim that the secret holds
}

type action string

const (
	stay        action = "stay"         // all is as it should be
	stayOut     action = "stay out"     // the machine was retired
	warn        action = "warn"         // something is wrong that only an operator can fix
	keepRevived action = "keep revived" // warn, and remember never to leave with this node
	wait        action = "wait"         // look again soon
	list        action = "list"         // read the group, and decide again
	claim       action = "claim"        // write the founder's claim
	create      action = "create"       // create the swarm
	enter       action = "join"         // join as a worker
	abandon     action = "abandon"      // give up the agent's own unfinished join
	rejoin      action = "rejoin"       // leave as a worker, so as to join again
	leave       action = "leave"        // leave by force
	retire      action = "retire"       // leave by force, and stay out
)

type decision struct {
	action action
	reason string
	after  time.Duration // with wait: when the reason ends, if that is known
}

func because(a action, format string, args ...any) decision {
	return decision{action: a, reason: fmt.Sprintf(format, args...)}
}

// decide is the agent's one decision about its membership. It does no I/O and reads no clock.
func decide(f *facts) decision {
	switch {
	case f.engine.State == "":
		return because(wait, "the engine does not say whether it is in a swarm")
	case f.engine.State == swarm.Inactive:
		return decideOutside(f)
	case f.hasUnfinishedJoin():
		return because(abandon, "its join did not finish")
	default:
		return decideInside(f)
	}
}

// hasUnfinishedJoin tells a join from a member that has booted while its managers are away: both are pending.
// An engine in error has no node id even if it holds a manager's data, which a leave would delete. So a note on disk does not count for it.
func (f *facts) hasUnfinishedJoin() bool {
	if f.wasManager {
		return false
	}
	unconnected := f.engine.State == swarm.Pending || f.engine.State == swarm.Errored
	neverAdmitted := f.joining && f.engine.NodeID == "" && f.engine.State == swarm.Pending
	return unconnected && (f.joinFailed || neverAdmitted)
}

// decideInside leaves only on what the record says. Silent managers are no reason: containers outlive their outage.
func decideInside(f *facts) decision {
	if f.record == nil {
		return because(wait, "the secret cannot be read")
	}
	removal := slices.IndexFunc(f.record.Removed, func(r join.Removed) bool { return r.Node != "" && r.Node == f.engine.NodeID })
	hasLeader := f.engine.ClusterID != ""
	aloneInOwnSwarm := hasLeader && f.alone && f.engine.Founder == f.instance
	hasRival := f.record.Founder != "" && f.record.Founder != f.instance
	switch {
	case removal >= 0 && (hasLeader || f.revived):
		// A removed manager has no leader. This one was revived with --force-new-cluster, and may hold the only copy of the swarm.
		return because(keepRevived, "the join record lists this node as removed, but it is a manager of a working swarm")
	case removal >= 0 && f.record.Removed[removal].Rejoin:
		return because(leave, "this node was removed")
	case removal >= 0:
		return because(retire, "this node was retired")
	case aloneInOwnSwarm && hasRival:
		// If the rival is terminated, the others wait for the oldest member, which may be this one. So it must claim again.
		return decideFounder(f)
	case aloneInOwnSwarm && !f.record.Published():
		return because(wait, "this machine created the swarm, and `nodekeeper run` has not written the join record yet")
	case f.engine.NodeID == "":
		return because(warn, "the engine's swarm state is %q, and it has no node; if that lasts, see `docker info`", f.engine.State)
	case !f.record.Published():
		return because(stay, "the secret holds no join record yet")
	default:
		return decideMember(f, aloneInOwnSwarm)
	}
}

// decideMember compares a node that was not removed with the record of a swarm.
func decideMember(f *facts, aloneInOwnSwarm bool) decision {
	switch {
	case f.hasOldRaftAddress():
		return because(warn, "this manager is at %s, but the swarm and its join record know it as %s, so no node can reach it; give the machine that address",
			f.engine.Address, f.engine.RaftAddress)
	case f.isRestoredNode() && !f.wasManager:
		return decideDemoted(f)
	case f.wasLeftByRestore():
		return decideLeftByRestore(f)
	case f.hasLostItsManagers():
		return decideStranded(f)
	case !isOfAnotherSwarm(f.record, &f.engine):
		return because(stay, "this node is in the swarm")
	case aloneInOwnSwarm:
		return because(leave, "the join record is for swarm %s, and the one that this machine created is still empty", f.record.Swarm)
	default:
		return because(warn, "the join record is for swarm %s, which this node does not seem to be in", f.record.Swarm)
	}
}

// hasOldRaftAddress finds a swarm that was restored on another machine: a forced new cluster keeps the old manager's address.
func (f *facts) hasOldRaftAddress() bool {
	if !f.engine.Address.IsValid() || !f.engine.RaftAddress.IsValid() {
		return false
	}
	return f.engine.RaftAddress != f.engine.Address
}

// hasLostItsManagers finds a worker that was off while every manager was replaced. Its engine tries only those that it knew.
func (f *facts) hasLostItsManagers() bool {
	isPendingWorker := f.engine.State == swarm.Pending && !f.wasManager
	return isPendingWorker && f.ofRecordsSwarm && isOfAnotherSwarm(f.record, &f.engine)
}

// decideStranded waits first, in case it is the record that is out of date. A pending engine runs no task, so leaving stops none.
func decideStranded(f *facts) decision {
	if left := reconnectTime - f.now.Sub(f.pendingSince); left > 0 {
		return decision{action: wait, reason: "this node knows none of the record's managers; waiting to see whether one of its own answers", after: left}
	}
	return because(rejoin, "every manager that this node knows has been replaced")
}

// isOfAnotherSwarm goes by the managers' addresses on a worker, which does not know its cluster id.
func isOfAnotherSwarm(record *join.Record, engine *swarm.Membership) bool {
	if engine.ClusterID != "" {
		return engine.ClusterID != record.Swarm
	}
	return len(engine.Managers) > 0 && !record.HasManager(engine.Managers)
}

func decideOutside(f *facts) decision {
	// The record covers a retired machine whose disk, and so whose memory, has been wiped.
	listedAsRetired := f.record != nil && slices.ContainsFunc(f.record.Removed, func(r join.Removed) bool {
		return !r.Rejoin && strings.EqualFold(r.Instance, f.instance)
	})
	switch {
	case f.retired || listedAsRetired:
		return because(stayOut, "this machine was retired; to bring it back, run `docker swarm join` on it")
	case f.wasManager:
		// A forced new cluster that fails, as under autolock, leaves the engine inactive with the swarm's files intact.
		// A join or an init that then fails deletes them, and they may be the last copy.
		return because(warn, "this engine was a manager, and may hold the only copy of the swarm, so the agent leaves it alone; "+
			"restart Docker to get the manager back, or run `docker swarm join` on it if its data is not needed")
	case f.notice != "":
		return because(wait, "this machine does not join while %s", f.notice)
	case f.record == nil:
		return because(wait, "the secret cannot be read")
	case f.record.Published():
		return because(enter, "the engine is in no swarm")
	default:
		return decideFounder(f)
	}
}

// decideFounder picks one founder twice over. Complete listings agree on the oldest member. Should two
// listings differ all the same, both machines write a claim, and only the later one is left after the wait.
func decideFounder(f *facts) decision {
	switch {
	case f.firstGroup == "":
		return because(wait, "the secret holds no join record yet; waiting for a manager to write one")
	case !f.recordSeen.IsZero() && f.now.Sub(f.recordSeen) < republishTime:
		return because(wait, "the secret has just been emptied; waiting for any surviving manager to write a new join record")
	case f.listing == nil:
		return decision{action: list}
	case f.listing.Err != nil:
		return because(wait, "the secret holds no join record, and %s cannot be read to choose a founder", f.firstGroup)
	}
	self, claimant := memberOf(f.listing, f.instance), memberOf(f.listing, f.record.Founder)
	ownClaim := f.record.Founder == f.instance
	claimAge := f.now.Sub(f.claimedSince)
	// A claimant that a listing has merely missed gets time to finish, or a new claim could land on top of its record.
	rivalMayBeCreating := f.record.Founder != "" && !ownClaim && claimAge < 3*f.settle
	switch {
	case f.listing.Overprovisions:
		return because(wait, "%s overprovisions, so its oldest VM may be deleted, and no VM creates the swarm; turn overprovisioning off", f.firstGroup)
	case self == nil || self.Pooled:
		return because(wait, "the secret holds no join record yet; waiting for the oldest member of %s to create the swarm", f.firstGroup)
	case claimant != nil && !ownClaim:
		return because(wait, "waiting for %s, which has claimed the secret, to create the swarm", claimant.Name)
	case !ownClaim && !isComplete(f.listing):
		return because(wait, "the secret holds no join record; waiting until %s lists as many machines as its size", f.firstGroup)
	case !ownClaim && oldestOf(f.listing).ID != self.ID:
		return because(wait, "waiting for %s, the oldest member of %s, to create the swarm", oldestOf(f.listing).Name, f.firstGroup)
	case f.now.Sub(self.Created) >= maxFounderAge:
		return because(wait, "the secret holds no join record, but this machine is over an hour old, so a swarm may exist already; if none does, replace the machines of %s", f.firstGroup)
	case self.State.Departed():
		return because(wait, "this machine would create the swarm, but is being terminated")
	case rivalMayBeCreating:
		return because(wait, "%s, which has claimed the secret, is not in %s; waiting a little longer before ignoring its claim", f.record.Founder, f.firstGroup)
	case !ownClaim:
		return because(claim, "this is the oldest member of %s, and the secret holds no join record", f.firstGroup)
	case claimAge < f.settle:
		return decision{action: wait, reason: "waiting to see whether another machine also claims the secret", after: f.settle - claimAge}
	default:
		return because(create, "no other machine has claimed the secret")
	}
}

// memberOf gives nil for a machine that the listing lacks, or shows as gone.
func memberOf(group *fleet.Group, id string) *fleet.Instance {
	at := slices.IndexFunc(group.Instances, func(i fleet.Instance) bool { return strings.EqualFold(i.ID, id) && i.State != fleet.Gone })
	if at < 0 {
		return nil
	}
	return &group.Instances[at]
}

// isComplete reports whether no member can be missing, and each has an age. Both clouds' listings lag
// behind new machines with no error, so only one that adds up to the group's size shows who is oldest.
func isComplete(group *fleet.Group) bool {
	undescribed := slices.ContainsFunc(group.Instances, func(i fleet.Instance) bool { return i.Created.IsZero() || i.State == fleet.CannotTell })
	return !undescribed && group.Size() == group.Desired
}

// oldestOf leaves out a warm or standby pool, whose machines may stay off for ever.
func oldestOf(group *fleet.Group) fleet.Instance {
	return slices.MinFunc(slices.DeleteFunc(slices.Clone(group.Instances), func(i fleet.Instance) bool { return i.Pooled }), func(a, b fleet.Instance) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
}
