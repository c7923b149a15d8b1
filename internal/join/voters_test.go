package join

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// withVoters is a record of a swarm that has backups, as it is stored. Never edit it.
const withVoters = `{"format":1,"swarm":"ours","owner":"default","token":"t","managers":["10.0.0.4:2377"],"generation":2,"store":"S",` +
	`"voters":[{"node":"a","address":"10.0.0.4:2377","hostname":"h","joined":"2026-01-01T12:00:00Z","instance":"i-1","vm":"v","group":"g","candidate":true}],"restored":"a"}`

func TestARecordWithVotersIsReadWhole(t *testing.T) {
	if record, err := Parse(withVoters); err != nil || record.Encode() != withVoters {
		t.Errorf("got %+v, %v", record, err)
	}
}

func TestOnlyAHigherGenerationOverwritesOtherManagers(t *testing.T) {
	for _, c := range []struct {
		own     int
		manager string
		why     string
	}{{2, "10.9.9.9:2377", "<nil>"}, {1, "10.9.9.9:2377", "restored backup"}, {1, "10.0.0.4:2377", "<nil>"}, {0, "10.0.0.4:2377", "recovered elsewhere"}} {
		s := ours()
		s.Generation = c.own
		next, err := s.Next(&Record{Swarm: "ours", Owner: "default", Token: "old", Managers: []string{c.manager}, Generation: 1})
		if !strings.Contains(fmt.Sprint(err), c.why) || err == nil && next.Generation != c.own {
			t.Errorf("%+v gives %+v, %v", c, next, err)
		}
	}
}

func TestTheVotersAreAllThatMayEnterRaft(t *testing.T) {
	s, manager := ours(), fleet.Spec{Role: fleet.Manager}
	s.Nodes = append(s.Nodes, Node{Node: fleet.Node{ID: "dead"}, MachineIsGone: true})
	s.Raft = &Raft{Candidate: "candidate", Nodes: []fleet.Node{
		{ID: "member", Spec: manager, Raft: fleet.RaftUnreachable}, {ID: "demoted", Raft: fleet.RaftReachable},
		{ID: "candidate"}, {ID: "promoted", Spec: manager}, {ID: "dead", Spec: manager}, {ID: "worker"},
	}}
	current := &Record{Swarm: "ours", Owner: "default", Token: "token", Managers: s.Managers, Store: "known"}
	next, err := s.Next(current)
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, voter := range next.Voters {
		got += fmt.Sprint(voter.Node, "=", voter.Candidate, " ")
	}
	if got != "candidate=true demoted=false member=false promoted=true " || next.Store != "known" || s.Change(current, next) != Urgent {
		t.Errorf("the voters are %s in %+v", got, next)
	}
	if stored, _ := Parse(next.Encode()); s.Change(stored, next) != Nothing {
		t.Error("the record that was read back would be written again")
	}
}

func TestACandidateIsNoManagerThatAWorkerShares(t *testing.T) {
	dead := fleet.Voter{Node: "dead", Address: "10.0.0.1:2377"}
	for _, candidate := range []bool{false, true} {
		record := &Record{Voters: []fleet.Voter{{Node: "restored", Address: "10.0.0.9:2377"}, {Node: dead.Node, Address: dead.Address, Candidate: candidate}}}
		if shares := record.SharesManager([]fleet.Voter{dead}); shares == candidate {
			t.Errorf("candidate: %v, shared: %v", candidate, shares)
		}
	}
}

func TestRemovalsMakeWayForTheVoters(t *testing.T) {
	s, current := ours(), &Record{}
	for i := range mostRemoved {
		instance := fmt.Sprintf("%036d", i)
		s.Groups[0].Machines[instance] = true
		current.Removed = append(current.Removed, Removed{Node: fmt.Sprintf("%025d", i), Instance: instance})
	}
	s.Raft = &Raft{}
	for range 8 {
		spec := fleet.Spec{}.WithLabels(fleet.Adoption{Owner: "default", Group: strings.Repeat("g", 700)}.Labels())
		s.Raft.Nodes = append(s.Raft.Nodes, fleet.Node{Spec: spec, Raft: fleet.RaftReachable})
	}
	if next, err := s.Next(current); err != nil || len(next.Encode()) > mostBytes || len(next.Voters) != 8 || len(next.Removed) < 150 {
		t.Errorf("%d bytes hold %d voters and %d removals: %v", len(next.Encode()), len(next.Voters), len(next.Removed), err)
	}
}
