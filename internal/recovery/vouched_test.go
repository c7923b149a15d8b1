package recovery

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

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
