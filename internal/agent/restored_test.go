package agent

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

func recovered(node, address string) *join.Record {
	record := published()
	record.Generation, record.Managers, record.Voters = 1, []string{address}, []fleet.Voter{{Node: node, Address: address}}
	return record
}

func TestAWorkerJoinsAgainOnlyIfARestoreHasLeftItBehind(t *testing.T) {
	const known, other = "10.0.0.5:2377", "10.0.0.9:2377"
	ofAnotherSwarm, sameGeneration := recovered("boss", other), recovered("boss", other)
	ofAnotherSwarm.Swarm, sameGeneration.Generation = "theirs", 0
	for name, c := range map[string]struct {
		records []*join.Record
		joins   string
	}{
		"restored at another address":        {[]*join.Record{recovered("boss", other)}, other},
		"another node has the known address": {[]*join.Record{recovered("new", known)}, known},
		"forced on a manager that it knows":  {[]*join.Record{recovered("boss", known)}, ""},
		"and that one is replaced later":     {[]*join.Record{recovered("boss", known), recovered("new", other)}, ""},
		"the same generation":                {[]*join.Record{sameGeneration}, ""},
		"another swarm":                      {[]*join.Record{ofAnotherSwarm}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			onBench(t, func(b *bench) {
				b.engine = worker()
				b.engine.Peers = []fleet.Voter{{Node: "boss", Address: known}}
				b.restart()
				b.after(time.Minute)
				for _, record := range c.records {
					b.set(func() { b.secret = record.Encode() })
					b.restart()
					b.after(leastRejoinDelay - time.Second)
				}
				if c.joins == "" {
					b.after(time.Hour)
					return
				}
				b.after(rejoinDelay("i-b")-leastRejoinDelay+2500*time.Millisecond, "leave force=false", "join "+c.joins)
			})
		})
	}
}

func TestWorkersLeaveAtDifferentTimesWithinHalfAMinute(t *testing.T) {
	seconds := map[time.Duration]bool{}
	for i := range 200 {
		delay := rejoinDelay(fmt.Sprintf("i-%017x", i))
		if seconds[delay.Truncate(time.Second)] = true; delay > 30*time.Second {
			t.Fatalf("machine %d waits for %s", i, delay)
		}
	}
	if len(seconds) < 20 {
		t.Errorf("they leave in only %d different seconds", len(seconds))
	}
}

func TestTheRestoredNodeLeavesOnlyOnceItIsOutOfRaft(t *testing.T) {
	for _, c := range []struct {
		manager bool
		voter   string
		want    action
	}{{true, "node", stay}, {true, "other", stay}, {false, "node", wait}, {false, "other", rejoin}} {
		f := &facts{engine: worker(), record: recovered(c.voter, "10.0.0.5:2377"), wasManager: c.manager}
		f.record.Restored = "node"
		if d := decide(f); d.action != c.want {
			t.Errorf("%+v: got %s: %s", c, d.action, d.reason)
		}
	}
}

func TestNothingIsJoinedWhileARecoveryIsUnfinished(t *testing.T) {
	onBench(t, func(b *bench) {
		b.engine, b.mark = swarm.Membership{State: swarm.Inactive}, "{}"
		b.restart()
		b.after(time.Hour)
		b.set(func() { b.mark = "" })
		b.after(time.Minute, "join 10.0.0.4:2377")
	})
}
