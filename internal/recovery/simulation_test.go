package recovery

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

var (
	firstSeed = flag.Uint64("recovery.seed", 1, "the seed of the first history")
	histories = flag.Int("recovery.histories", 1000, "how many histories to check")
)

func always(*machine) bool { return true }

// serviceEvents happen only while some copy of the service can act. Each may be the last before the managers are lost.
var serviceEvents = []func(w *world, leader *machine){
	func(w *world, leader *machine) { w.publish(leader.raft) },
	(*world).takeBackup,
	(*world).joinAsWorker,
	(*world).demote,
	(*world).readmit,
	(*world).announceCandidate,
	(*world).promote,
	(*world).growQuickly,
	(*world).shrinkBehindAPartition,
}

// growQuickly promotes within the time for which the record may lag, and may then lose the machine that did it.
func (w *world) growQuickly(leader *machine) {
	for i := 0; i < 2 && w.hasLeader(leader); i++ {
		w.joinAsWorker(leader)
		w.announceCandidate(leader)
		w.promote(leader)
	}
	if w.chance(30) {
		w.replace(leader)
	}
}

// shrinkBehindAPartition leaves one manager, the record and the backups with a list of voters of which most are gone.
func (w *world) shrinkBehindAPartition(leader *machine) {
	if away := w.any(func(m *machine) bool { return m.raft == leader.raft && m != leader }); away != nil {
		away.side = 1 - leader.side
		w.tell("%s is cut off", away.id)
	}
	for i := 0; i < 8 && w.hasLeader(leader); i++ {
		w.demote(leader)
	}
	for _, m := range w.where(func(m *machine) bool { return m.raft == nil && !m.inactive }) {
		w.replace(m)
	}
}

var machineEvents = []func(w *world, m *machine){
	func(w *world, m *machine) { w.setState(m, fleet.Stopped) },
	func(w *world, m *machine) { w.setState(m, fleet.Running) },
	func(w *world, m *machine) { w.setState(m, fleet.Running) },
	func(w *world, m *machine) { w.setState(m, fleet.Terminating) },
	func(w *world, m *machine) { m.side = 1 - m.side; w.tell("%s is on side %d", m.id, m.side) },
	func(_ *world, m *machine) { m.crash() },
	(*world).replace,
	func(w *world, _ *machine) { w.loseManagers(50 + w.IntN(70)) },
}

func (w *world) loseManagers(percent int) {
	for _, m := range w.where(func(m *machine) bool { return m.raft != nil && w.chance(percent) }) {
		w.replace(m)
	}
}

func (w *world) step() {
	switch roll := w.IntN(100); {
	case roll < 4:
		machineEvents[w.IntN(len(machineEvents))](w, w.any(always))
	case roll < 20:
		if leader := w.service(); leader != nil {
			serviceEvents[w.IntN(len(serviceEvents))](w, leader)
		}
	case roll < 40:
		w.now = w.now.Add(time.Duration(w.IntN(12_000)) * time.Millisecond)
	default:
		if m := w.any((*machine).runs); m != nil {
			w.run(m, 1+w.IntN(30))
			if m.job != nil && w.chance(15) { // the steps of a recovery are few, and a crash among them matters most
				m.crash()
			}
		}
	}
}

// calm ends every fault, and reports whether the swarm then comes back.
func (w *world) calm() bool {
	w.faults = 0
	for _, m := range w.where(always) {
		if m.side = 0; m.state == fleet.Terminating {
			w.setState(m, fleet.Gone)
			w.launch("")
		} else {
			m.state = fleet.Running
		}
	}
	for range 8 {
		if w.service() != nil {
			return true
		}
		for _, m := range w.where(always) {
			w.run(m, 100)
		}
		w.now = w.now.Add(simulatedAfter)
	}
	return false
}

func (w *world) end(t *testing.T, seed uint64) {
	t.Helper()
	for _, m := range w.machines {
		m.crash()
	}
	if w.broken != "" {
		t.Fatalf("with -recovery.seed %d: %s\n%s", seed, w.broken, strings.Join(w.story, "\n"))
	}
}

func TestHistories(t *testing.T) {
	steps, helped := map[Action]int{}, 0
	for seed := *firstSeed; seed < *firstSeed+uint64(*histories); seed++ {
		w := newWorld(seed, []int{1, 3, 3, 5, 7}[seed%5])
		w.launch("")
		w.faults = w.IntN(4)
		for i, disaster := 0, w.IntN(120); i < 300 && w.broken == ""; i++ {
			if w.step(); i == disaster {
				w.loseManagers(50 + w.IntN(70))
			}
		}
		// The last check: the swarm comes back, at the latest once an operator has replaced the machines that are in the way.
		if !w.calm() {
			helped++
			for _, m := range w.where(always) {
				w.setState(m, fleet.Gone)
			}
			if w.launch(""); !w.calm() {
				w.fail("the swarm did not come back")
			}
		}
		w.end(t, seed)
		for action, count := range w.did {
			steps[action] += count
		}
	}
	t.Logf("%d histories from seed %d took the steps %v; %d needed an operator to terminate machines", *histories, *firstSeed, steps, helped)
	for _, action := range []Action{Declare, Force, Restore, Resume, Finish, Discard} {
		if steps[action] == 0 && *histories >= 1000 {
			t.Errorf("no history took the step %q", action)
		}
	}
}

// Whatever majority is terminated, and at whichever call the agents then crash, the swarm comes back with no help.
func TestACrashAtEveryCallIsFinishedByTheNextTry(t *testing.T) {
	for _, c := range []struct{ managers, lost int }{{1, 1}, {3, 2}, {3, 3}, {5, 3}, {5, 5}} {
		for _, reusesAddresses := range []bool{false, true} {
			for crashAt, recovered := 0, false; !recovered; crashAt++ {
				w := newWorld(uint64(crashAt), c.managers)
				for _, m := range w.where(always)[:c.lost] {
					if w.setState(m, fleet.Gone); reusesAddresses {
						w.launch(m.address)
					} else {
						w.launch("")
					}
				}
				for range crashAt {
					for _, m := range w.where(always) {
						w.run(m, 1)
					}
					w.now = w.now.Add(time.Second)
				}
				recovered = w.service() != nil
				for _, m := range w.machines {
					m.crash()
				}
				if !w.calm() || crashAt > 1000 {
					w.fail("%+v: the swarm did not come back after a crash at call %d", c, crashAt)
				}
				if restored := w.did[Restore] > 0; restored != (c.lost == c.managers) {
					w.fail("%+v: the steps were %v", c, w.did)
				}
				w.end(t, uint64(crashAt))
			}
		}
	}
}
