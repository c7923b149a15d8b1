package recovery

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/join"
)

const clusterID = "cluster"

// world is the truth of one simulated history: machines, their disks, and each raft that has ever had the cluster id.
type world struct {
	*rand.Rand
	now      time.Time
	machines []*machine
	rafts    []*raft
	records  []recordVersion
	objects  map[string][]byte
	backups  []backup.Manifest // oldest first
	// faults is the chance, in percent, that a call fails or loses its answer.
	faults int

	story  []string
	broken string // the first check that failed
	did    map[Action]int
}

type recordVersion struct {
	join.Record
	written time.Time
}

// raft is one line of the swarm's history. A forced new cluster starts another.
type raft struct {
	members    []fleet.Voter
	dropped    []fleet.Voter // managers that a forced new cluster took out of raft, and that still have the role
	candidate  *machine      // the join record lists it, and its promotion may follow at any time
	generation int
	settled    bool
}

type machine struct {
	id, address string
	state       fleet.MachineState
	side        int // of a partition
	*disk
	agent *simulatedAgent
}

type disk struct {
	node     string
	raft     *raft         // whose data it holds, if any
	isCopy   bool          // that data is a backup's
	isWhole  bool          // of a copy
	saved    bool          // the store has that data
	inactive bool          // the engine is in no swarm
	peers    []fleet.Voter // as the engine last heard
	job      *Job
}

func (m *machine) runs() bool { return m.state == fleet.Running || m.state == fleet.Terminating }

func (m *machine) voter() fleet.Voter {
	return fleet.Voter{Node: m.node, Address: m.address, Instance: m.id, Group: "managers"}
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf("%6.0fs ", w.now.Sub(time.Unix(0, 0)).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	if w.broken == "" {
		w.broken = fmt.Sprintf(format, args...)
		w.tell("BROKEN: %s", w.broken)
	}
}

func (w *world) chance(percent int) bool { return w.IntN(100) < percent }

func (w *world) where(test func(*machine) bool) (found []*machine) {
	for _, m := range w.machines {
		if m.state != fleet.Gone && test(m) {
			found = append(found, m)
		}
	}
	return found
}

// any gives nil if no machine passes the test.
func (w *world) any(test func(*machine) bool) *machine {
	if found := w.where(test); len(found) > 0 {
		return found[w.IntN(len(found))]
	}
	return nil
}

func hasNode(voters []fleet.Voter, node string) bool {
	return slices.ContainsFunc(voters, func(v fleet.Voter) bool { return v.Node == node })
}

func (m *machine) isMemberOf(r *raft) bool {
	return m.raft == r && !m.isCopy && hasNode(r.members, m.node)
}

func (w *world) isMajority(r *raft, test func(*machine) bool) bool {
	count := 0
	for _, m := range w.machines {
		if m.state != fleet.Gone && m.isMemberOf(r) && test(m) {
			count++
		}
	}
	return 2*count > len(r.members)
}

// canEverLead counts machines that are stopped, cut off or terminating: each may vote again.
func (w *world) canEverLead(r *raft) bool {
	return w.isMajority(r, func(*machine) bool { return true })
}

func (w *world) hasLeader(m *machine) bool {
	return m.runs() && m.raft != nil && m.isMemberOf(m.raft) && w.isMajority(m.raft, func(other *machine) bool { return other.runs() && other.side == m.side })
}

// checkOneSwarm is the first check. It does not wait for two leaders: that both could be elected is enough.
func (w *world) checkOneSwarm() {
	if alive := slices.DeleteFunc(slices.Clone(w.rafts), func(r *raft) bool { return !w.canEverLead(r) }); len(alive) > 1 {
		w.fail("two swarms have one cluster id: %v and %v", alive[0].members, alive[1].members)
	}
}

// wipe is the second check: nodekeeper deletes no manager's data that it has not saved.
func (w *world) wipe(m *machine) {
	if m.raft != nil && !m.isCopy && !m.saved {
		w.fail("the data of %s was deleted, and the store does not have it", m.id)
	}
	*m.disk = disk{inactive: true, job: m.job}
}

func (w *world) launch(address string) *machine {
	m := &machine{id: fmt.Sprint("m", len(w.machines)), address: address, state: fleet.Running, disk: &disk{inactive: true}}
	if address == "" {
		m.address = fmt.Sprintf("10.0.0.%d:2377", len(w.machines))
	}
	w.machines = append(w.machines, m)
	w.tell("%s is launched at %s", m.id, m.address)
	return m
}

func (w *world) setState(m *machine, state fleet.MachineState) {
	w.tell("%s is %s", m.id, state)
	if m.state = state; !m.runs() {
		m.crash()
	}
}

// replace may give the new machine the old one's address, and even its disk.
func (w *world) replace(m *machine) {
	w.setState(m, fleet.Gone)
	if w.chance(60) {
		w.launch("")
		return
	}
	if next := w.launch(m.address); w.chance(25) {
		w.tell("%s gets the disk of %s", next.id, m.id)
		next.disk, m.disk = m.disk, &disk{}
	}
}

// service gives a machine whose copy of the service can act, or nil.
func (w *world) service() *machine {
	m := w.any(func(m *machine) bool { return m.job == nil && w.hasLeader(m) })
	if m == nil {
		return nil
	}
	for i, member := range m.raft.members { // it adopts a disk that has moved
		if holder := w.any(func(other *machine) bool { return other.node == member.Node && w.hasLeader(other) }); holder != nil {
			m.raft.members[i] = holder.voter()
		}
	}
	return m
}

func (w *world) record() *join.Record { return &w.records[len(w.records)-1].Record }

func (w *world) publish(r *raft) bool {
	if w.record().Generation > r.generation {
		return false
	}
	voters := slices.Clone(r.members)
	for _, voter := range r.dropped {
		if voter.Candidate = true; len(w.where(func(m *machine) bool { return m.address == voter.Address })) > 0 {
			voters = append(voters, voter)
		}
	}
	if r.candidate != nil {
		voters = append(voters, r.candidate.voter())
		voters[len(voters)-1].Candidate = true
	}
	w.records = append(w.records, recordVersion{join.Record{Swarm: clusterID, Generation: r.generation, Store: "store", Voters: voters}, w.now})
	w.tell("the record of generation %d lists %v", r.generation, voters)
	return true
}

func (w *world) takeBackup(from *machine) {
	w.now = w.now.Add(time.Millisecond)
	manifest := backup.Manifest{Swarm: clusterID, Taken: w.now, Node: from.node}
	for _, member := range from.raft.members {
		node := backup.Node{Voter: member, Reachability: "unreachable"}
		if len(w.where(func(m *machine) bool { return m.node == member.Node && w.hasLeader(m) })) > 0 {
			node.Reachability = "reachable"
		}
		manifest.Nodes = append(manifest.Nodes, node)
	}
	w.backups = append(w.backups, manifest)
	w.tell("%s takes a backup", from.id)
}

// spreadPeers tells the nodes that are in touch who the managers are.
func (w *world) spreadPeers(leader *machine) {
	for _, m := range w.where(func(m *machine) bool { return m.runs() && m.side == leader.side && !m.inactive }) {
		if m.raft == nil || m.isMemberOf(leader.raft) {
			m.peers, m.saved = peersOf(leader.raft), false
		}
	}
}

func peersOf(r *raft) (peers []fleet.Voter) {
	for _, member := range r.members {
		peers = append(peers, fleet.Voter{Node: member.Node, Address: member.Address})
	}
	return peers
}

func (w *world) joinAsWorker(leader *machine) {
	if m := w.any(func(m *machine) bool { return m.runs() && m.side == leader.side && m.inactive && m.job == nil }); m != nil {
		*m.disk = disk{node: fmt.Sprint("n", len(w.story)), peers: peersOf(leader.raft)}
		w.tell("%s joins as %s", m.id, m.node)
	}
}

func (w *world) announceCandidate(leader *machine) {
	r := leader.raft
	if r.candidate = w.any(func(m *machine) bool { return m.raft == nil && !m.inactive && m.job == nil }); !w.publish(r) {
		r.candidate = nil
	}
}

// promote is the third check: nobody is promoted before the raft address is corrected and a snapshot is forced.
func (w *world) promote(leader *machine) {
	r := leader.raft
	m := r.candidate
	if m == nil || !m.runs() || m.side != leader.side || m.raft != nil || m.inactive {
		return
	}
	if !r.settled {
		w.fail("%s is promoted before the recovery's last steps", m.id)
	}
	r.candidate = nil
	w.admit(m, leader)
}

func (w *world) admit(m, leader *machine) {
	m.raft = leader.raft
	m.raft.members = append(m.raft.members, m.voter())
	w.tell("%s enters raft", m.id)
	w.spreadPeers(leader)
}

// demote does not wait for the record. A manager that is away keeps its data, and what it knew.
func (w *world) demote(leader *machine) {
	r := leader.raft
	at := w.IntN(len(r.members))
	demoted := r.members[at]
	if demoted.Node == leader.node {
		return
	}
	r.members = slices.Delete(r.members, at, at+1)
	w.tell("%s is demoted", demoted.Node)
	for _, m := range w.where(func(m *machine) bool {
		return m.raft == r && m.node == demoted.Node && m.runs() && m.side == leader.side
	}) {
		m.raft = nil
	}
	w.spreadPeers(leader)
}

// readmit is what Docker does with a dropped manager that reaches the new cluster: it deletes its data, and takes it in again.
func (w *world) readmit(leader *machine) {
	r := leader.raft
	m := w.any(func(m *machine) bool {
		return m.raft != nil && !m.isCopy && hasNode(r.dropped, m.node) && m.runs() && m.side == leader.side
	})
	if m == nil {
		return
	}
	r.dropped = slices.DeleteFunc(r.dropped, func(v fleet.Voter) bool { return v.Node == m.node })
	w.admit(m, leader)
}

func newWorld(seed uint64, managers int) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0), objects: map[string][]byte{"store-id": []byte("store")}, did: map[Action]int{}}
	first := &raft{settled: true}
	w.rafts, w.records = []*raft{first}, []recordVersion{{}}
	for i := range managers {
		m := w.launch("")
		*m.disk = disk{node: fmt.Sprint("first", i), raft: first}
		first.members = append(first.members, m.voter())
	}
	w.spreadPeers(w.machines[0])
	w.publish(first)
	w.takeBackup(w.machines[0])
	w.now = w.now.Add(time.Minute)
	return w
}
