package agent

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func published() *join.Record {
	return &join.Record{Swarm: "ours", Owner: "default", Token: "SWMTKN-1-worker", Managers: []string{"10.0.0.4:2377", "10.0.0.5:2377"}}
}

func worker() swarm.Membership {
	return swarm.Membership{State: swarm.Active, NodeID: "node", Managers: []string{"10.0.0.5:2377"}}
}

func running(id string, age time.Duration) fleet.Instance {
	return fleet.Instance{ID: id, Name: id, State: fleet.Running, Created: noon.Add(-age)}
}

func TestDecide(t *testing.T) {
	type change = func(*facts)
	var (
		outside = func(f *facts) { f.engine = swarm.Membership{State: swarm.Inactive} }
		unread  = func(f *facts) { f.record = nil }
		empty   = func(f *facts) { f.record = &join.Record{} }
		foreign = func(f *facts) { f.record.Swarm, f.record.Managers = "theirs", []string{"10.9.0.4:2377"} }
		manager = func(f *facts) { f.engine.Manager, f.engine.ClusterID = true, "ours" }
		founder = func(f *facts) { manager(f); f.engine.Founder, f.alone = "i-b", true }
		lone    = func(f *facts) { f.engine = worker(); founder(f) }
		pending = func(f *facts) { f.engine.State = swarm.Pending }
		noID    = func(f *facts) { f.engine.NodeID = "" }
		noted   = func(f *facts) { f.joining = true }
		former  = func(f *facts) { f.wasManager = true }
		moved   = func(f *facts) { f.record.Managers, f.ofRecordsSwarm = []string{"10.0.0.9:2377"}, true }
		oldest  = func(f *facts) {
			outside(f)
			empty(f)
			f.firstGroup = "managers"
			f.listing = &fleet.Group{Desired: 2, Instances: []fleet.Instance{running("i-c", time.Minute), running("i-b", 2*time.Minute)}}
		}
	)
	removed := func(node, instance string, rejoin bool) change {
		return func(f *facts) { f.record.Removed = []join.Removed{{Node: node, Instance: instance, Rejoin: rejoin}} }
	}
	claimed := func(by string, age time.Duration) change {
		return func(f *facts) { f.record.Founder, f.claimedSince = by, noon.Add(-age) }
	}
	raftAt := func(address string) change {
		return func(f *facts) {
			f.engine.Address, f.engine.RaftAddress = netip.MustParseAddr("10.0.0.4"), netip.MustParseAddr(address)
		}
	}
	peer := func(edit func(*fleet.Instance)) change { return func(f *facts) { edit(&f.listing.Instances[0]) } }
	self := func(edit func(*fleet.Instance)) change { return func(f *facts) { edit(&f.listing.Instances[1]) } }
	older := peer(func(i *fleet.Instance) { i.Created = noon.Add(-3 * time.Minute) })
	anHourOld := self(func(i *fleet.Instance) { i.Created = noon.Add(-time.Hour) })
	short := func(f *facts) { f.listing.Desired = 3 }

	for _, c := range []struct {
		name    string
		want    action
		changes []change
	}{
		{"a member", stay, nil},
		{"an engine that gives no state", wait, []change{func(f *facts) { f.engine.State = "" }, removed("node", "i-b", true)}},
		{"a member with an unreadable secret", wait, []change{unread}},
		{"a manager goes by the swarm's id, and not by addresses", stay, []change{manager, func(f *facts) { f.record.Managers = []string{"10.9.0.4:2377"} }}},
		{"a member with an empty secret", stay, []change{empty}},
		{"a member that no manager answers", stay, []change{pending}},
		{"a locked manager", warn, []change{func(f *facts) { f.engine = swarm.Membership{State: "locked"} }, noted}},

		{"an engine in error, and a note of a join", warn, []change{func(f *facts) { f.engine = swarm.Membership{State: swarm.Errored} }, noted}},
		{"the secret has just been emptied", wait, []change{oldest, func(f *facts) { f.recordSeen = noon.Add(-time.Minute) }}},
		{"and stays empty", claim, []change{oldest, func(f *facts) { f.recordSeen = noon.Add(-republishTime) }}},
		{"an older machine in a warm pool", claim, []change{oldest, older, peer(func(i *fleet.Instance) { i.Pooled, i.Reserve = true, true }), func(f *facts) { f.listing.Desired = 1 }}},

		{"removed", leave, []change{removed("node", "i-b", true)}},
		{"removed, and booted since", leave, []change{pending, removed("node", "i-b", true)}},
		{"retired", retire, []change{removed("node", "i-b", false)}},
		{"an earlier node of this machine was retired", stay, []change{removed("earlier", "i-b", false)}},
		{"no node id, and an entry with none", warn, []change{pending, noID, removed("", "i-b", true)}},
		{"a removed manager with no leader", leave, []change{func(f *facts) { f.engine.Manager = true }, removed("node", "i-b", true)}},
		{"a removed manager that leads a swarm", keepRevived, []change{manager, removed("node", "i-b", true)}},

		{"a worker under another swarm's record", warn, []change{foreign}},
		{"a manager under another swarm's record", warn, []change{manager, foreign}},
		{"a lone founder under another swarm's record", leave, []change{founder, foreign}},
		{"a founder with a node or a service", warn, []change{founder, foreign, func(f *facts) { f.alone = false }}},
		{"a lone manager of a swarm created elsewhere", warn, []change{founder, foreign, func(f *facts) { f.engine.Founder = "i-c" }}},
		{"a lone founder under its own record", stay, []change{founder}},
		{"a lone founder under its own claim", wait, []change{oldest, lone, claimed("i-b", time.Hour)}},
		{"a lone founder under a member's claim", wait, []change{oldest, lone, claimed("i-c", time.Hour)}},
		{"a lone founder under a void claim", claim, []change{oldest, lone, claimed("i-z", time.Hour)}},

		{"outside", enter, []change{outside}},
		{"outside after a removal", enter, []change{outside, removed("earlier", "i-b", true)}},
		{"outside, and it remembers its retirement", stayOut, []change{outside, func(f *facts) { f.retired = true }}},
		{"outside, retired and reimaged", stayOut, []change{outside, removed("earlier", "i-b", false)}},
		{"outside, and another machine was retired", enter, []change{outside, removed("earlier", "i-c", false)}},
		{"outside with a notice", wait, []change{outside, func(f *facts) { f.notice = "it goes" }}},
		{"its own join timed out", abandon, []change{pending, func(f *facts) { f.joinFailed = true }}},
		{"its own join was cut short by a crash", abandon, []change{pending, noID, noted}},
		{"an old note on a member that has booted", stay, []change{pending, noted}},
		{"somebody else's join", warn, []change{pending, noID}},
		{"its join finished after all", stay, []change{func(f *facts) { f.joinFailed = true }}},

		{"outside, and it was a manager", warn, []change{outside, former}},
		{"the oldest, and it was a manager", warn, []change{oldest, former}},
		{"a failed join beside a manager's data", warn, []change{pending, noID, former, func(f *facts) { f.joinFailed = true }}},
		{"a pending worker whose managers were replaced", rejoin, []change{pending, moved}},
		{"the same, just booted", wait, []change{pending, moved, func(f *facts) { f.pendingSince = noon }}},
		{"the same, and its tasks run", warn, []change{moved}},
		{"the same, and it was a manager", warn, []change{pending, moved, former}},
		{"a pending worker under another swarm's record", warn, []change{pending, foreign}},
		{"a pending worker that knows one of the managers", stay, []change{pending, func(f *facts) { f.ofRecordsSwarm = true }}},
		{"a manager at its raft address", stay, []change{manager, raftAt("10.0.0.4")}},
		{"a manager that was restored at another address", warn, []change{manager, raftAt("10.0.0.5")}},

		{"the oldest", claim, []change{oldest}},
		{"no listing yet", list, []change{oldest, func(f *facts) { f.listing = nil }}},
		{"no managers.groups", wait, []change{oldest, func(f *facts) { f.firstGroup = "" }}},
		{"the oldest, with an unreadable secret", wait, []change{oldest, unread}},
		{"the oldest, with a notice", wait, []change{oldest, func(f *facts) { f.notice = "it goes" }}},
		{"the oldest, retired", stayOut, []change{oldest, func(f *facts) { f.retired = true }}},
		{"the oldest, being terminated", wait, []change{oldest, self(func(i *fleet.Instance) { i.State = fleet.Terminating }), func(f *facts) { f.listing.Desired = 1 }}},
		{"the oldest, an hour old", wait, []change{oldest, anHourOld}},
		{"the group cannot be read", wait, []change{oldest, func(f *facts) { f.listing.Err = errors.New("denied") }}},
		{"the group overprovisions", wait, []change{oldest, func(f *facts) { f.listing.Overprovisions = true }}},
		{"the listing is short", wait, []change{oldest, short}},
		{"the group states no size", wait, []change{oldest, func(f *facts) { f.listing.Desired = fleet.SizeUnstated }}},
		{"a member is not described yet", wait, []change{oldest, peer(func(i *fleet.Instance) { i.State = fleet.CannotTell })}},
		{"no member of the group", wait, []change{oldest, self(func(i *fleet.Instance) { i.ID = "i-d" })}},
		{"another is older", wait, []change{oldest, older}},
		{"an older one is stopped", wait, []change{oldest, older, peer(func(i *fleet.Instance) { i.State = fleet.Stopped })}},
		{"a tie that it wins", claim, []change{oldest, peer(func(i *fleet.Instance) { *i = running("i-c", 2*time.Minute) })}},
		{"a tie that it loses", wait, []change{oldest, peer(func(i *fleet.Instance) { *i = running("i-a", 2*time.Minute) })}},
		{"its claim is new", wait, []change{oldest, claimed("i-b", 29*time.Second)}},
		{"its claim stands", create, []change{oldest, claimed("i-b", 30*time.Second)}},
		{"its claim stands, and an older member has turned up", create, []change{oldest, older, claimed("i-b", time.Minute)}},
		{"its claim stands, but it is an hour old", wait, []change{oldest, anHourOld, claimed("i-b", time.Minute)}},
		{"a member's claim", wait, []change{oldest, claimed("i-c", time.Hour)}},
		{"the claim of a machine that is gone", claim, []change{oldest, claimed("i-z", 90*time.Second)}},
		{"the new claim of an unlisted machine", wait, []change{oldest, claimed("i-z", 89*time.Second)}},
		{"the claim of a machine that a short listing lacks", wait, []change{oldest, short, claimed("i-z", time.Hour)}},
	} {
		f := &facts{now: noon, instance: "i-b", engine: worker(), record: published(), settle: 30 * time.Second}
		for _, apply := range c.changes {
			apply(f)
		}
		if got := decide(f); got.action != c.want {
			t.Errorf("%s: want %q, got %q: %s", c.name, c.want, got.action, got.reason)
		}
	}
}

func TestDecideEvent(t *testing.T) {
	type change = func(*Event, *eventFacts)
	var (
		drained = func(_ *Event, f *eventFacts) { f.tasks = 0 }
		manager = func(_ *Event, f *eventFacts) { f.engine.Manager = true }
		due     = func(e *Event, _ *eventFacts) { e.NotBefore = noon.Add(time.Minute) }
		shared  = func(e *Event, _ *eventFacts) { e.VMs = append(e.VMs, "agents_10") }
		byUser  = func(e *Event, _ *eventFacts) { e.ByUser = true }
		started = func(e *Event, _ *eventFacts) { e.Started, e.NotBefore = true, time.Time{} }
	)
	state := func(s swarm.LocalState) change { return func(_ *Event, f *eventFacts) { f.engine.State = s } }
	for _, c := range []struct {
		name, kind string
		want       action
		changes    []change
	}{
		{"tasks run", terminate, wait, nil},
		{"drained", terminate, approve, []change{drained}},
		{"in no swarm", terminate, approve, []change{drained, state(swarm.Inactive)}},
		{"a drained manager", terminate, wait, []change{drained, manager}},
		{"a locked engine, which may be a manager", terminate, wait, []change{drained, state("locked")}},
		{"an unread engine", terminate, wait, []change{drained, due, state("")}},
		{"drained, but it names another VM too", terminate, stay, []change{drained, shared}},
		{"tasks run a minute before", terminate, leave, []change{due}},
		{"tasks run a minute before, on several VMs", terminate, leave, []change{due, shared}},
		{"tasks run, and it has started", terminate, leave, []change{started}},
		{"tasks run, and it has no time", terminate, wait, []change{func(e *Event, _ *eventFacts) { e.NotBefore = time.Time{} }}},
		{"a manager's tasks run a minute before", terminate, wait, []change{due, manager}},
		{"a worker", preempt, leave, nil},
		{"a manager", preempt, stay, []change{manager}},
		{"no record", preempt, stay, []change{func(_ *Event, f *eventFacts) { f.canRejoin = false }}},
		{"by a user", "Reboot", approve, []change{byUser}},
		{"by a user", "Redeploy", approve, []change{byUser}},
		{"by a user, for several VMs", "Reboot", stay, []change{byUser, shared}},
		{"by a user, started", "Reboot", stay, []change{byUser, started}},
		{"by the platform", "Reboot", stay, []change{drained}},
		{"by a user", "Freeze", stay, []change{byUser, drained}},
	} {
		e := &Event{Type: c.kind, VMs: []string{"Agents_1"}, NotBefore: noon.Add(61 * time.Second)}
		f := &eventFacts{now: noon, vm: "agents_1", engine: worker(), tasks: 2, canRejoin: true}
		for _, apply := range c.changes {
			apply(e, f)
		}
		if got := decideEvent(e, f); got.action != c.want {
			t.Errorf("%s, %s: want %q, got %q: %s", c.kind, c.name, c.want, got.action, got.reason)
		}
	}
}
