package join

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// firstFormat is a record as it is stored. Agents of every release must read it, so never edit it.
const firstFormat = `{"format":1,"swarm":"ours","owner":"default","token":"SWMTKN-1-worker","managers":["10.0.0.4:2377"],` +
	`"removed":[{"node":"old","instance":"i-1","rejoin":true}]}`

func TestParse(t *testing.T) {
	for value, want := range map[string]string{
		"":                                 `{"format":1}`,
		"\ufeff" + Empty + "\r\n":          `{"format":1}`,
		`{"format": 1, "founder": "i-1"}`:  `{"format":1,"founder":"i-1"}`,
		firstFormat:                        firstFormat,
		`{"later":true,` + firstFormat[1:]: firstFormat,
	} {
		if record, err := Parse(value); err != nil || record.Encode() != want {
			t.Errorf("%q gives %v, %v", value, record, err)
		}
	}
	for value, why := range map[string]string{
		"SWMTKN-1-worker": "not a join record", " ": "not a join record", "{}": "not a join record", "null": "not a join record",
		`{"password": "SWMTKN"}`: "not a join record", `{"format": 2, "managers": {}}`: "upgrade",
		`{"format": 1, "token": "SWMTKN"}`: "lacks", `{"format": 1, "swarm": "ours", "token": "SWMTKN", "managers": []}`: "lacks",
	} {
		if _, err := Parse(value); err == nil || !strings.Contains(err.Error(), why) || strings.Contains(err.Error(), "SWMTKN") {
			t.Errorf("%q gives %v, want an error that says %q and quotes nothing", value, err, why)
		}
	}
}

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ours() *Swarm {
	return &Swarm{
		JoinInfo: swarm.JoinInfo{ClusterID: "ours", WorkerToken: "token", Managers: []string{"10.0.0.4:2377"}}, Owner: "default",
		Nodes: []Node{
			{Node: fleet.Node{ID: "boss", State: fleet.NodeReady, Spec: fleet.Spec{Role: fleet.Manager}}, Instance: "i-boss"},
			{Node: fleet.Node{ID: "demoted", State: fleet.NodeReady, Addr: netip.MustParseAddr("10.0.0.5")}, Instance: "i-demoted"},
			{Node: fleet.Node{ID: "down", State: fleet.NodeDown, Addr: netip.MustParseAddr("10.0.0.6")}, Instance: "i-down"},
		},
		Groups: []Group{{Name: "workers", Machines: map[string]bool{"i-1": true}}},
	}
}

func TestWhatIsOverwritten(t *testing.T) {
	record := func(cluster, owner, token string, managers ...string) Record {
		return Record{Swarm: cluster, Owner: owner, Token: token, Managers: managers}
	}
	for name, c := range map[string]struct {
		current Record
		want    State
	}{
		"empty":                      {Record{}, Unwritten},
		"a manager's claim":          {Record{Founder: "i-boss"}, Unwritten},
		"a worker's claim":           {Record{Founder: "i-demoted"}, Foreign},
		"a stranger's claim":         {Record{Founder: "i-9"}, Foreign},
		"its own":                    {record("ours", "default", "token", "10.0.0.4:2377"), Current},
		"an old token":               {record("ours", "default", "old", "10.0.0.4:2377"), Stale},
		"a manager has gone":         {record("ours", "default", "token", "10.0.0.4:2377", "10.0.0.9:2377"), Stale},
		"its only manager demoted":   {record("ours", "default", "token", "10.0.0.5:2377"), Stale},
		"another cluster":            {record("theirs", "default", "token", "10.0.0.4:2377"), Foreign},
		"another owner":              {record("ours", "other", "token", "10.0.0.4:2377"), Foreign},
		"the original of our backup": {record("ours", "default", "token", "10.0.0.6:2377"), Foreign},
	} {
		state, detail := ours().Judge(&c.current)
		if _, err := ours().Next(&c.current); state != c.want || (err != nil) != (c.want == Foreign) {
			t.Errorf("%s: want %s, got %s (%s) and %v", name, c.want, state, detail, err)
		}
	}
}

func removal(node, instance, class string) store.Removal {
	labels := fleet.Adoption{Owner: "default", Instance: instance}.Labels()
	return store.Removal{ID: node, Group: "workers", Class: class, Time: noon, Labels: labels}
}

func TestWhichRemovalsAreListed(t *testing.T) {
	failed, listed := removal("old", "i-1", "failed"), []Removed{{"old", "i-1", true}}
	successor := func(state fleet.NodeState, joined time.Duration) func(*Swarm) {
		return func(s *Swarm) {
			s.Nodes = append(s.Nodes, Node{Node: fleet.Node{ID: "new", State: state, Joined: noon.Add(joined)}, Instance: "i-1"})
		}
	}
	joinedADayBefore := removal("old", "i-1", "leaving")
	joinedADayBefore.Joined = noon.Add(-24 * time.Hour)
	machineGone := func(s *Swarm) { s.Groups[0].Machines = map[string]bool{} }
	unreadSince := func(since time.Duration) func(*Swarm) {
		return func(s *Swarm) { s.Groups[0] = Group{Name: "workers", UnreadSince: noon.Add(since)} }
	}
	for name, c := range map[string]struct {
		history       []store.Removal
		carried, want []Removed
		change        func(*Swarm)
	}{
		"failed":                           {history: []store.Removal{failed}, carried: listed, want: listed},
		"retired":                          {history: []store.Removal{removal("old", "i-1", "leaving")}, want: []Removed{{"old", "i-1", false}}},
		"retired, and unmanaged":           {history: []store.Removal{{ID: "old", Class: "leaving"}}, want: []Removed{{Node: "old"}}},
		"scaled in":                        {history: []store.Removal{removal("old", "i-1", "scaled-in")}},
		"pruned from the history":          {carried: listed, want: listed},
		"its machine is gone":              {history: []store.Removal{failed}, carried: listed, change: machineGone},
		"pruned, and gone":                 {carried: listed, change: machineGone},
		"its group is unread":              {history: []store.Removal{failed}, want: listed, change: unreadSince(-time.Minute)},
		"expired, and its group is unread": {history: []store.Removal{failed}, change: unreadSince(time.Minute)},
		"listed, and its group is unread":  {history: []store.Removal{failed}, carried: listed, want: listed, change: unreadSince(time.Minute)},
		"gone, and another unread":         {history: []store.Removal{failed}, change: func(s *Swarm) { machineGone(s); s.Groups = append(s.Groups, Group{Name: "other", UnreadSince: noon}) }},
		"it has a new node":                {carried: listed, change: successor(fleet.NodeReady, time.Minute)},
		"its new node is Down":             {history: []store.Removal{failed}, change: successor(fleet.NodeDown, time.Minute)},
		"a newer node had joined by then":  {history: []store.Removal{joinedADayBefore}, change: successor(fleet.NodeDown, -time.Hour)},
		"it has an older node":             {history: []store.Removal{failed}, want: listed, change: successor(fleet.NodeDown, -time.Hour)},
		"a backup brought it back":         {history: []store.Removal{removal("down", "i-1", "failed")}, carried: []Removed{{"boss", "", true}}},
		"retired, and failed later":        {history: []store.Removal{failed, removal("older", "i-1", "leaving")}, want: listed},
	} {
		s := ours()
		if s.History = c.history; c.change != nil {
			c.change(s)
		}
		if diff := cmp.Diff(c.want, s.removed(c.carried)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestARecordFitsKeyVault(t *testing.T) {
	s := ours()
	s.WorkerToken = strings.Repeat("t", 100)
	for n := range mostRemoved {
		s.History = append(s.History, store.Removal{ID: fmt.Sprint("unadopted", n), Class: "leaving"})
	}
	for n := range 1000 {
		instance := fmt.Sprintf("%036d", n)
		s.Groups[0].Machines[instance] = true
		s.History = append(s.History, removal(fmt.Sprintf("%025d", n), instance, "leaving"))
	}
	record, err := s.Next(&Record{})
	if err != nil || len(record.Encode()) > 25_000 || record.Removed[0].Node != s.History[mostRemoved].ID {
		t.Errorf("%v, or the record has %d bytes, or lacks the newest removal", err, len(record.Encode()))
	}
}

func TestWhichChangesAreWorthAWrite(t *testing.T) {
	for name, c := range map[string]struct {
		want   Change
		change func(s *Swarm, current *Record)
	}{
		"none":                     {Nothing, func(*Swarm, *Record) {}},
		"an empty secret":          {Urgent, func(_ *Swarm, r *Record) { *r = Record{} }},
		"a new token":              {Urgent, func(s *Swarm, _ *Record) { s.WorkerToken = "new" }},
		"a new manager":            {Urgent, func(s *Swarm, _ *Record) { s.Managers = []string{"10.0.0.4:2377", "10.0.0.5:2377"} }},
		"a removal":                {NewRemovals, func(s *Swarm, _ *Record) { s.History = []store.Removal{removal("old", "i-1", "failed")} }},
		"a machine has gone":       {Nothing, func(_ *Swarm, r *Record) { r.Removed = []Removed{{"old", "i-gone", false}} }},
		"a machine has rejoined":   {Nothing, func(_ *Swarm, r *Record) { r.Removed = []Removed{{"old", "i-demoted", true}} }},
		"a retired one has":        {Urgent, func(_ *Swarm, r *Record) { r.Removed = []Removed{{"old", "i-demoted", false}} }},
		"a backup restored a node": {Urgent, func(_ *Swarm, r *Record) { r.Removed = []Removed{{"down", "i-down", true}} }},
	} {
		s := ours()
		current := &Record{Swarm: "ours", Owner: "default", Token: "token", Managers: s.Managers}
		c.change(s, current)
		if next, err := s.Next(current); err != nil || s.Change(current, next) != c.want {
			t.Errorf("%s: want %d for %+v (%v)", name, c.want, next, err)
		}
	}
}
