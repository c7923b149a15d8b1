package recovery

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// recoverByHand is one run of `nodekeeper recover`, which is killed at the event of that kind, if any.
func (w *world) recoverByHand(t *testing.T, m *machine, order Order, hasRecord bool, killedAt string) Action {
	t.Helper()
	a := &simulatedAgent{w: w, m: m, yield: func(bool) bool { return true }}
	r := &Recoverer{
		Order: order, Host: a, Backups: simulatedBackups{a}, Store: a, Cloud: a, Now: func() time.Time { return w.now },
		Report: func(kind, _ string) { a.dead = a.dead || kind == killedAt },
	}
	if hasRecord {
		r.Record = a.readRecord
	}
	f, err := r.Look(t.Context(), new(a.membership()))
	if err != nil {
		t.Fatal(err)
	}
	d := Decide(f)
	if d.Action != Blocked {
		if err := r.Act(t.Context(), f, d); (err != nil) != a.dead {
			t.Fatalf("%+v: %v", d, err)
		}
	}
	w.now = w.now.Add(time.Minute)
	return d.Action
}

// replaceManagers has the swarm go on with new machines, unknown to its first.
func (w *world) replaceManagers() {
	swarm := w.machines[0].raft
	swarm.members = nil
	for range 3 {
		m := w.launch("")
		*m.disk = disk{node: "new-" + m.id, raft: swarm}
		swarm.members = append(swarm.members, m.voter())
	}
	w.setState(w.machines[1], fleet.Gone)
	w.setState(w.machines[2], fleet.Gone)
	w.publish(swarm)
	w.takeBackup(w.machines[len(w.machines)-1])
	w.now = w.now.Add(time.Minute)
}

func TestWithNoJoinRecordTheBackupNamesTheNewerManagers(t *testing.T) {
	w := newWorld(1, 3)
	w.replaceManagers()
	if action := w.recoverByHand(t, w.machines[0], Order{Vouched: true}, false, ""); action != Blocked {
		t.Error(action)
	}
}

func TestOnlyOneOfTwoSurvivorsIsRecoveredByHand(t *testing.T) {
	for _, hasRecord := range []bool{true, false} {
		w := twoOfFive()
		first := w.recoverByHand(t, w.machines[1], Order{Vouched: true}, hasRecord, "")
		if hasRecord {
			w.publish(w.machines[1].raft)
		} else {
			w.takeBackup(w.machines[1])
		}
		w.now = w.now.Add(time.Minute)
		if second := w.recoverByHand(t, w.machines[0], Order{Vouched: true}, hasRecord, ""); first != Force || second != Blocked {
			t.Error(hasRecord, first, second)
		}
	}
}

func twoOfFive() *world {
	w := newWorld(1, 5)
	for _, m := range w.machines[2:] {
		w.setState(m, fleet.Stopped)
	}
	return w
}

func TestAFailedForceIsResumedBesideAnotherSurvivorOnlyWithAClaim(t *testing.T) {
	for hasClaim, want := range map[bool]Action{true: Resume, false: Blocked} {
		w := twoOfFive()
		w.recoverByHand(t, w.machines[0], Order{Vouched: true}, hasClaim, "recovery-started")
		w.machines[0].inactive = true // as Docker leaves it
		if action := w.recoverByHand(t, w.machines[0], Order{Vouched: true}, hasClaim, ""); action != want {
			t.Errorf("%s, not %s", action, want)
		}
	}
}

func TestAnEngineDoesNotLookForItself(t *testing.T) {
	f := &Facts{
		Record: &join.Record{Managers: []string{"10.0.0.1:2377", "10.0.0.2:2377"}}, Folder: fleet.SwarmFolder{NodeID: "a"},
		Engine: swarm.Membership{NodeID: "a", Manager: true, Address: netip.MustParseAddr("10.0.0.1"), Peers: []fleet.Voter{{Node: "a", Address: "0.0.0.0:2377"}}},
	}
	if others := f.otherManagers(); !slices.Equal(others, []string{"10.0.0.2:2377"}) {
		t.Error(others)
	}
}

func TestARecoveryByHandIsResumedOnlyIfTheSwarmHasNotGoneOn(t *testing.T) {
	for goesOn, want := range map[bool]Action{false: Resume, true: Blocked} {
		w := newWorld(1, 3)
		cutOff := w.machines[0]
		cutOff.side = 1
		w.recoverByHand(t, cutOff, Order{Vouched: true}, true, "recovery-started")
		if goesOn {
			w.replaceManagers()
			cutOff.side = 0
		}
		if action := w.recoverByHand(t, cutOff, Order{}, true, ""); action != want {
			t.Errorf("%s, not %s", action, want)
		}
	}
}

func TestAnOperatorsWordForcesNoSecondSwarm(t *testing.T) {
	addressed := func(names string) (list []fleet.Voter) {
		for name := range strings.FieldsSeq(names) {
			list = append(list, fleet.Voter{Node: name, Address: name})
		}
		return list
	}
	for _, c := range []struct {
		name, peers, recorded, live string
		want                        Action
	}{
		{"no other answers", "a b c", "a b c", "a", Force},
		{"a minority of its peers answers", "a b c d e", "a b c d e", "a b", Force},
		{"a majority does", "a b c", "", "a b", Blocked},
		{"the swarm has gone on without it", "a b c", "d e f", "a d e f", Blocked},
		{"one newer manager is left", "a b c", "d e f", "a d", Blocked},
		{"a peer has recovered the swarm", "a b c d e", "b", "a b", Blocked},
	} {
		for _, record := range []*join.Record{{Voters: addressed(c.recorded)}, {Managers: strings.Fields(c.recorded)}} {
			f := &Facts{
				Order: Order{Vouched: true}, Record: record, Folder: fleet.SwarmFolder{NodeID: "a", HasRaft: true},
				Engine: swarm.Membership{State: swarm.Active, NodeID: "a", Manager: true, Peers: addressed(c.peers)},
			}
			f.Answering = slices.DeleteFunc(f.otherManagers(), func(address string) bool { return !strings.Contains(c.live, address) })
			if got := Decide(f); got.Action != c.want {
				t.Errorf("%s, by the record %+v: %+v", c.name, record, got)
			}
		}
	}
}
