package recovery

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func voters(names ...string) (list []fleet.Voter) {
	for _, name := range names {
		list = append(list, fleet.Voter{Node: name, Instance: "i-" + name})
	}
	return list
}

func manifestOf(names ...string) *backup.Manifest {
	manifest := &backup.Manifest{Swarm: "ours"}
	for _, voter := range voters(names...) {
		manifest.Nodes = append(manifest.Nodes, backup.Node{Voter: voter, Reachability: "reachable"})
	}
	return manifest
}

// lostAll is a new machine, which has made its statement, long after all three managers were terminated.
func lostAll() *Facts {
	gone := Fate{Gone: true, GoneSince: noon.Add(-time.Hour)}
	return &Facts{
		Order: Order{ByAgent: true, After: 2 * time.Minute}, Now: noon, RecordReadAt: noon, LeaderlessSince: noon.Add(-time.Hour),
		Engine: swarm.Membership{State: swarm.Inactive}, Place: Place{Machine: fleet.Voter{Instance: "i-new"}},
		Swarm: "ours", StoreID: "store", Record: &join.Record{Swarm: "ours", Store: "store", Voters: voters("a", "b", "c")},
		Backup: manifestOf("a", "b", "c"), Fates: map[string]Fate{"i-a": gone, "i-b": gone, "i-c": gone},
		Statements: []statement{{1, digest(voters("a", "b", "c")), "i-new", false}},
	}
}

func TestDecide(t *testing.T) {
	type change = func(*Facts)
	is := func(machine, state string) change {
		return func(f *Facts) { f.Fates[machine] = Fate{Evidence: machine + " is " + state} }
	}
	states := func(machine string, hasData bool) change {
		return func(f *Facts) {
			f.Statements = append(f.Statements, statement{f.nextGeneration(), digest(f.Record.Voters), machine, hasData})
		}
	}
	claimedBy := func(machine string) change {
		return func(f *Facts) {
			f.Claim = &claim{Generation: 1, Machine: fleet.Voter{Instance: machine}}
			states("i-new", false)(f)
		}
	}
	var (
		survivor = func(f *Facts) {
			f.Place.Machine.Instance = "i-c"
			f.Engine = swarm.Membership{State: swarm.Active, NodeID: "c", Manager: true, Peers: []fleet.Voter{{Node: "a"}, {Node: "b"}, {Node: "c"}}}
			f.Folder = fleet.SwarmFolder{ClusterID: "ours", NodeID: "c", HasRaft: true}
			is("i-c", "running")(f)
		}
		ofFive = func(f *Facts) {
			survivor(f)
			f.Record.Voters, f.Backup = voters("a", "b", "c", "d", "e"), manifestOf("a", "b", "c", "d", "e")
			f.Fates["i-e"] = f.Fates["i-a"]
			is("i-d", "running")(f)
		}
		vouched   = func(f *Facts) { f.Order, f.Record, f.Fates = Order{Vouched: true}, nil, nil }
		lookalike = func(f *Facts) {
			f.Fates["i-a"] = Fate{Gone: true, Lookalikes: []fleet.Instance{{ID: "i-twin", Name: "i-twin"}}}
		}
		restoring = func(f *Facts) {
			f.Job = &Job{Node: "a", Backup: "b", ByAgent: true, Machine: f.Place.Machine, Began: noon}
			f.Folder = fleet.SwarmFolder{NodeID: "a", HasRaft: true}
		}
	)
	for _, c := range []struct {
		name    string
		want    Action
		says    string
		changes []change
	}{
		{"all are terminated", Restore, "", nil},
		{"it has not spoken yet", Declare, "", []change{func(f *Facts) { f.Statements = nil }}},
		{"too soon", Wait, "2m", []change{func(f *Facts) { f.LeaderlessSince = noon.Add(-time.Minute) }}},
		{"the record may lag", Wait, "", []change{func(f *Facts) { f.Fates["i-a"] = Fate{Gone: true, GoneSince: noon} }}},
		{"one is stopped", Blocked, "i-c is stopped", []change{is("i-c", "stopped")}},
		{"one was never adopted", Blocked, "no cloud is known", []change{func(f *Facts) { f.Record.Voters[0].Instance = "" }, states("i-new", false)}},
		{"a candidate was never promoted", Restore, "", []change{is("i-c", "running"), states("i-c", false)}},
		{"the backup's own node, now a worker, lets no other go first", Restore, "", []change{func(f *Facts) {
			f.Statements, f.Backup.Node, f.Engine.NodeID = nil, "c", "c"
		}}},
		{"a survivor has spoken", Blocked, "a manager is left", []change{is("i-c", "running"), states("i-c", true)}},
		{"the backup lists others", Blocked, "the newest backup", []change{func(f *Facts) { f.Backup = manifestOf("a", "x", "y") }}},
		{"the engine knows others", Blocked, "this engine", []change{func(f *Facts) { f.Engine.Peers = []fleet.Voter{{Node: "x"}} }}},
		{"a machine may have a disk", Blocked, "i-twin", []change{lookalike}},
		{"it says that it has not", Restore, "", []change{lookalike, states("i-twin", false)}},
		{"it said so of other voters", Blocked, "i-twin", []change{lookalike, func(f *Facts) { f.Statements = append(f.Statements, statement{1, "00", "i-twin", false}) }}},
		{"a record of the last release", Blocked, "does not list", []change{func(f *Facts) { f.Record.Voters = nil }}},
		{"a folder of its own", Blocked, "not the store", []change{func(f *Facts) { f.StoreID = "" }}},
		{"no backup", Blocked, "no backup", []change{func(f *Facts) { f.Backup = nil }}},
		{"an autolocked backup", Blocked, "autolock", []change{func(f *Facts) { f.Backup.Autolock = true }}},
		{"a backup of another swarm", Blocked, "another swarm", []change{func(f *Facts) { f.Backup.Swarm = "theirs" }}},
		{"a worker of another swarm", Blocked, "theirs", []change{func(f *Facts) { f.Folder.ClusterID = "theirs" }}},
		{"a manager's files", Blocked, "only copy", []change{func(f *Facts) { f.Folder.HasRaft = true }}},
		{"not of managers.groups", Blocked, "unfit", []change{func(f *Facts) { f.Place.Unfit = "unfit" }}},
		{"another's claim", Blocked, "claim-1.json", []change{claimedBy("i-rival"), is("i-rival", "stopped")}},
		{"a dead machine's claim", Restore, "", []change{claimedBy("i-a")}},
		{"its own claim", Restore, "", []change{claimedBy("i-new")}},

		{"two of three", Force, "", []change{survivor}},
		{"a leader", Nothing, "", []change{survivor, func(f *Facts) { f.Engine.ClusterID = "ours" }}},
		{"one of two is terminating", Blocked, "i-a is terminating", []change{survivor, is("i-a", "terminating")}},
		{"it was off", Blocked, "may be old", []change{survivor, func(f *Facts) { f.Backup.Nodes[2].Reachability = "unreachable" }}},
		{"it is autolocked", Blocked, "autolock", []change{survivor, func(f *Facts) { f.Folder.Autolock = true }}},
		{"three of five", Declare, "", []change{ofFive}},
		{"the other is silent", Blocked, "i-d", []change{ofFive, states("i-c", true)}},
		{"the other has spoken", Force, "", []change{ofFive, states("i-c", true), states("i-d", true)}},
		{"the other has won", Blocked, "i-d", []change{ofFive, states("i-c", true), func(f *Facts) { f.Record.Generation, f.Record.Voters = 1, voters("d") }}},

		{"an operator's word", Restore, "", []change{vouched}},
		{"on a survivor", Force, "", []change{survivor, vouched}},
		{"a manager answers", Blocked, "still answers", []change{vouched, func(f *Facts) { f.Answering = []string{"a"} }}},
		{"a backup onto a manager", Blocked, "--from", []change{survivor, vouched, func(f *Facts) { f.From = "b" }}},
		{"the word does not cover a claim", Blocked, "claimed", []change{claimedBy("i-rival"), func(f *Facts) { f.Order = Order{Vouched: true} }}},

		{"half of a restore", Discard, "", []change{restoring}},
		{"forced, with no leader", Resume, "", []change{restoring, func(f *Facts) { f.Engine.State = swarm.Active }}},
		{"a survivor, not yet forced", Resume, "", []change{survivor, forcing("a", "b")}},
		{"forced, and joined by other managers", Blocked, "have joined", []change{survivor, forcing("a", "b", "x", "y")}},
		{"forced", Finish, "", []change{restoring, func(f *Facts) { f.Engine.NodeID, f.Engine.ClusterID = "a", "ours" }}},
		{"forced at a mistyped address", Resume, "another address", []change{restoring, func(f *Facts) {
			f.Engine.NodeID, f.Engine.ClusterID, f.Job.ByAgent = "a", "ours", false
			f.Order = Order{Advertise: netip.MustParseAddrPort("10.0.0.9:2377")}
		}}},
		{"an operator is at it", Blocked, "recover", []change{restoring, func(f *Facts) { f.Job.ByAgent = false }}},
		{"the agent is at it", Blocked, "agent", []change{restoring, func(f *Facts) { f.ByAgent = false }}},
		{"the disk was moved", Blocked, "i-old", []change{restoring, func(f *Facts) { f.Job.Machine.Instance = "i-old" }}},
	} {
		f := lostAll()
		for _, change := range c.changes {
			change(f)
		}
		if d := Decide(f); d.Action != c.want || !strings.Contains(d.Reason, c.says) {
			t.Errorf("%s: got %s (%s), want %s (%s)", c.name, d.Action, d.Reason, c.want, c.says)
		}
	}
}

func TestOnlyTheCloudsWordByIDMakesAMachineGone(t *testing.T) {
	address := netip.MustParseAddr("10.0.0.4")
	voter := fleet.Voter{Instance: "old", Group: "managers", Hostname: "boss", Address: "10.0.0.4:2377", Joined: noon.Add(-time.Hour)}
	member := func(id string, state fleet.MachineState) fleet.Instance {
		return fleet.Instance{ID: id, Name: id, Group: "managers", State: state, Created: noon.Add(-2 * time.Hour)}
	}
	notFound := func(s *fleet.Survey) { s.Sought["old"] = fleet.Instance{State: fleet.Gone, NotFound: true} }
	listed := func(state fleet.MachineState) func(*fleet.Survey) {
		return func(s *fleet.Survey) { s.Groups[0].Instances = append(s.Groups[0].Instances, member("old", state)) }
	}
	for name, c := range map[string]struct {
		arrange    func(*fleet.Survey)
		gone       bool
		lookalikes []string
	}{
		"terminated":  {func(s *fleet.Survey) { s.Sought["old"] = fleet.Instance{State: fleet.Gone} }, true, nil},
		"not found":   {notFound, true, nil},
		"terminating": {listed(fleet.Terminating), false, nil},
		"stopped":     {listed(fleet.Stopped), false, nil},
		"no answer":   {func(*fleet.Survey) {}, false, nil},
		"unread":      {func(s *fleet.Survey) { notFound(s); s.Groups[0].Err = fleet.ErrRefused }, false, nil},
		"too new":     {func(s *fleet.Survey) { notFound(s); s.Groups[0].Lag = 2 * time.Hour }, false, nil},
		"other group": {func(s *fleet.Survey) { notFound(s); s.Groups[0].ID = "others" }, false, nil},
		"this machine has its address": {func(s *fleet.Survey) {
			notFound(s)
			s.Groups[0].Instances[0].Addresses = []netip.Addr{address}
		}, true, nil},
		"others have its address and its name": {func(s *fleet.Survey) {
			notFound(s)
			first, second := member("first", fleet.Running), member("second", fleet.Stopped)
			first.Addresses, second.Hostnames, second.Group = []netip.Addr{address}, []string{"boss"}, ""
			s.Groups[0].Instances, s.Others = append(s.Groups[0].Instances, first), []fleet.Instance{second}
		}, true, []string{"first", "second"}},
	} {
		survey := fleet.Survey{
			Groups: []fleet.Group{{ID: "managers", Name: "managers", ReadBegan: noon, Instances: []fleet.Instance{member("self", fleet.Running)}}},
			Sought: map[string]fleet.Instance{},
		}
		c.arrange(&survey)
		fate := judge([]fleet.Voter{voter}, placeOf(&survey.Groups[0].Instances[0], &survey.Groups[0]).Machine, []fleet.Survey{survey}, noon)["old"]
		var lookalikes []string
		for _, m := range fate.Lookalikes {
			lookalikes = append(lookalikes, m.ID)
		}
		if slices.Sort(lookalikes); fate.Gone != c.gone || !slices.Equal(lookalikes, c.lookalikes) || fate.Evidence == "" {
			t.Errorf("%s: %+v", name, fate)
		}
	}
}

func TestARestoredSwarmKeepsNoOrderAndNoDeadMachinesName(t *testing.T) {
	op := fleet.Operation{Kind: fleet.OpCascade, Phase: fleet.PhaseCommitted, Node: "a", Instance: "i-a", Started: noon, Deadline: noon, Before: fleet.Active}
	node := &fleet.Node{ID: "a", Spec: fleet.Spec{Role: fleet.Worker, Availability: fleet.Drained}.
		WithLabels(fleet.Adoption{Owner: "default", Group: "managers", Instance: "i-a"}.Labels()).
		WithLabels(map[string]string{fleet.LabelOp: op.Label(), "rack": "r7"})}
	for name, c := range map[string]struct {
		job                       Job
		instance, restored, leave string
	}{
		"another node":          {Job{Node: "b"}, "i-a", "", ""},
		"on a known machine":    {Job{Node: "a", Machine: fleet.Voter{Instance: "i-new", Group: "managers"}}, "i-new", "true", ""},
		"on an unknown machine": {Job{Node: "a"}, "", "true", "true"},
	} {
		spec := restoredSpec(node, &c.job, "default", noon)
		got := []string{spec.Labels[fleet.LabelInstance], spec.Labels[fleet.LabelRestored], spec.Labels[fleet.LabelIgnore], spec.Labels[fleet.LabelOp], spec.Labels["rack"]}
		if !slices.Equal(got, []string{c.instance, c.restored, c.leave, "", "r7"}) || spec.Availability != fleet.Active || (spec.Role == fleet.Manager) != (c.restored != "") {
			t.Errorf("%s: %+v", name, spec)
		}
	}
}

func TestTheRestoredNodeGoesOnlyFromASoundRaftOfThree(t *testing.T) {
	for name, c := range map[string]struct {
		change func(nodes []fleet.Node)
		spare  bool
	}{
		"two others":           {func([]fleet.Node) {}, true},
		"one other":            {func(n []fleet.Node) { n[2] = fleet.Node{} }, false},
		"one is Unreachable":   {func(n []fleet.Node) { n[2].Raft = fleet.RaftUnreachable }, false},
		"one is being demoted": {func(n []fleet.Node) { n[2].Role = fleet.Worker }, false},
		"one is leaving":       {func(n []fleet.Node) { n[2].Labels = map[string]string{fleet.LabelOp: "{}"} }, false},
		"a fourth is joining":  {func(n []fleet.Node) { n[3].Role, n[3].State = fleet.Manager, fleet.NodeReady }, false},
		"it is ignored":        {func(n []fleet.Node) { n[0].Labels[fleet.LabelIgnore] = "true" }, false},
		"it is not restored":   {func(n []fleet.Node) { n[0].Labels = nil }, false},
	} {
		nodes := make([]fleet.Node, 4)
		for i, id := range []string{"a", "b", "c"} {
			nodes[i] = fleet.Node{ID: id, Spec: fleet.Spec{Role: fleet.Manager}, Raft: fleet.RaftReachable, State: fleet.NodeReady}
		}
		nodes[0].Labels = map[string]string{fleet.LabelRestored: "true"}
		c.change(nodes)
		if _, spare := canSpareRestored(nodes, "a"); spare != c.spare {
			t.Errorf("%s: got %t", name, spare)
		}
	}
}

func TestWorkersAreAwaitedOnlyWhileRaftHasOneMember(t *testing.T) {
	node := func(role fleet.Role, state fleet.NodeState, raft fleet.RaftState) fleet.Node {
		return fleet.Node{Spec: fleet.Spec{Role: role}, State: state, Raft: raft, Addr: netip.MustParseAddr("10.0.0.5"), Updated: noon}
	}
	leader := node(fleet.Manager, fleet.NodeReady, fleet.RaftReachable)
	nodes := []fleet.Node{
		leader, node(fleet.Manager, fleet.NodeUnknown, fleet.NotInRaft),
		node(fleet.Worker, fleet.NodeUnknown, fleet.NotInRaft), node(fleet.Worker, fleet.NodeReady, fleet.NotInRaft), node(fleet.Worker, fleet.NodeDown, fleet.NotInRaft),
	}
	if addresses, since := workersToAwait(nodes); !slices.Equal(addresses, []string{"10.0.0.5:7946"}) || !since.Equal(noon) {
		t.Errorf("it awaits %v since %v", addresses, since)
	}
	if addresses, _ := workersToAwait(append(nodes, leader)); len(addresses) > 0 {
		t.Errorf("with two members it awaits %v", addresses)
	}
}

// forcing is a survivor's unfinished recovery, which began while it knew these other managers.
func forcing(peers ...string) func(*Facts) {
	return func(f *Facts) {
		f.Job = &Job{Node: f.Folder.NodeID, Machine: f.Place.Machine, ByAgent: true, Peers: voters(peers...)}
	}
}
