package recovery

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const simulatedAfter = 20 * time.Second

var errFault = errors.New("the call failed, or its answer was lost")

// simulatedAgent runs the real Recoverer on one machine of a world, and stands in for all that it calls.
// It is a coroutine that stops before and after each call, so anything can happen between two, and a crash at any of them.
type simulatedAgent struct {
	w     *world
	m     *machine
	yield func(turnIsOver bool) bool
	next  func() (turnIsOver, running bool)
	stop  func()
	dead  bool
}

func (m *machine) crash() {
	if m.agent != nil {
		m.agent.stop()
		m.agent = nil
	}
}

// run lets a machine's agent make so many calls, or fewer if its turn ends.
func (w *world) run(m *machine, calls int) {
	if m.agent == nil {
		m.agent = &simulatedAgent{w: w, m: m}
		m.agent.next, m.agent.stop = iter.Pull(m.agent.loop)
	}
	for range calls {
		if turnIsOver, _ := m.agent.next(); turnIsOver {
			return
		}
	}
}

func (a *simulatedAgent) loop(yield func(bool) bool) {
	a.yield = yield
	ctx := context.Background()
	r := &Recoverer{
		Order: Order{ByAgent: true, After: simulatedAfter}, Host: a, Backups: simulatedBackups{a}, Store: a, Cloud: a, Record: a.readRecord,
		Report: func(string, string) {}, Now: func() time.Time { return a.w.now },
	}
	for !a.dead {
		engine := a.membership()
		record, _ := a.readRecord(ctx)
		outcome, err := r.Watch(ctx, &engine, record, false)
		if outcome.IsStep() {
			a.w.tell("%s: %s, since %s: %v", a.m.id, outcome.Action, outcome.Reason, err)
			a.w.did[outcome.Action]++
		}
		a.dead = a.dead || !yield(true)
	}
}

func (a *simulatedAgent) call() error {
	if a.dead = a.dead || !a.yield(false); a.dead || a.w.chance(a.w.faults) {
		return errFault
	}
	return nil
}

func (a *simulatedAgent) write(effect func() error) error {
	if err := a.call(); err != nil {
		return err
	}
	err := effect()
	a.w.checkOneSwarm()
	if lost := a.call(); lost != nil {
		return lost
	}
	return err
}

func (a *simulatedAgent) membership() swarm.Membership {
	m := a.m
	engine := swarm.Membership{EngineID: "copied with an image", Hostname: m.id, State: swarm.Inactive}
	if m.inactive {
		return engine
	}
	engine.State, engine.NodeID, engine.Peers, engine.Manager = swarm.Active, m.node, m.peers, m.raft != nil
	if a.w.hasLeader(m) {
		engine.ClusterID = clusterID
	}
	return engine
}

// readRecord may give any version that was current in the last recordLag.
func (a *simulatedAgent) readRecord(context.Context) (*join.Record, error) {
	if err := a.call(); err != nil {
		return nil, err
	}
	asOf := a.w.now
	if a.w.chance(70) {
		asOf = asOf.Add(time.Millisecond - recordLag)
	}
	at := len(a.w.records) - 1
	for at > 1 && a.w.records[at].written.After(asOf) {
		at--
	}
	return new(a.w.records[at].Record), nil
}

func (a *simulatedAgent) DescribeFolder(context.Context) (fleet.SwarmFolder, error) {
	if err := a.call(); err != nil || a.m.node == "" {
		return fleet.SwarmFolder{}, err
	}
	return fleet.SwarmFolder{ClusterID: clusterID, NodeID: a.m.node, HasRaft: a.m.raft != nil}, nil
}

func (a *simulatedAgent) Answering(_ context.Context, addresses []string) (answering []string) {
	for _, m := range a.w.machines {
		if m.runs() && m.side == a.m.side && m.raft != nil && !m.inactive && slices.Contains(addresses, m.address) {
			answering = append(answering, m.address)
		}
	}
	return answering
}

func (a *simulatedAgent) Job(context.Context) (*Job, error) {
	if err := a.call(); err != nil {
		return nil, err
	}
	return a.m.job, nil
}

func (a *simulatedAgent) Begin(_ context.Context, job *Job) error {
	return a.write(func() error {
		if a.m.job != nil {
			return fleet.ErrExists
		}
		a.m.job = new(*job)
		return nil
	})
}

func (a *simulatedAgent) End(context.Context) error {
	return a.write(func() error { a.m.job = nil; return nil })
}

func (a *simulatedAgent) Leave(context.Context) error {
	return a.write(func() error {
		if a.m.raft != nil && !a.m.inactive {
			return errors.New("a manager does not leave without force")
		}
		if !a.m.inactive {
			a.w.wipe(a.m)
		}
		return nil
	})
}

func (a *simulatedAgent) ClearFolder(context.Context) error {
	return a.write(func() error { a.w.wipe(a.m); return nil })
}

func (a *simulatedAgent) ForceNewCluster(context.Context, netip.AddrPort) error {
	return a.write(func() error {
		m := a.m
		if m.raft == nil {
			return fleet.ErrNotManager
		}
		if m.isCopy && !m.isWhole {
			a.w.fail("%s starts a swarm from half of a backup", m.id)
		}
		forced := &raft{members: []fleet.Voter{m.voter()}, generation: m.raft.generation}
		for _, member := range m.raft.members {
			if member.Node != m.node && !m.isCopy {
				forced.dropped = append(forced.dropped, member)
			}
		}
		// Docker deletes the data of each of those that reaches the new cluster.
		for _, other := range a.w.where(func(other *machine) bool { return other.raft == m.raft && (other == m || hasNode(m.peers, other.node)) }) {
			if !other.isCopy && !other.saved {
				a.w.fail("%s forces a new cluster, and the store does not have the data of %s", m.id, other.id)
			}
		}
		a.w.rafts = append(a.w.rafts, forced)
		*m.disk = disk{node: m.node, raft: forced, peers: peersOf(forced), job: m.job}
		a.w.tell("%s forces a new cluster", m.id)
		return nil
	})
}

func (a *simulatedAgent) Settle(_ context.Context, job *Job) error {
	return a.write(func() error {
		if !a.w.hasLeader(a.m) {
			return fleet.ErrNoQuorum
		}
		a.m.raft.settled, a.m.raft.generation = true, job.Generation
		return nil
	})
}

func (a *simulatedAgent) Locate(context.Context) (Place, error) {
	if err := a.call(); err != nil {
		return Place{}, err
	}
	place := Place{Machine: fleet.Voter{Instance: a.m.id, Address: a.m.address, Group: "managers"}}
	if a.m.state == fleet.Terminating {
		place.Unfit = "it is terminating"
	}
	return place, nil
}

func (a *simulatedAgent) Prove(_ context.Context, asked []fleet.Voter) (map[string]Fate, error) {
	if err := a.call(); err != nil {
		return nil, err
	}
	isAsked := func(m *machine) bool {
		return slices.ContainsFunc(asked, func(v fleet.Voter) bool { return v.Instance == m.id })
	}
	fates := map[string]Fate{}
	for _, m := range a.w.machines {
		if !isAsked(m) {
			continue
		}
		cannotTell := a.w.chance(a.w.faults)
		fate := Fate{Gone: m.state == fleet.Gone && !cannotTell, Evidence: m.id}
		for _, other := range a.w.where(func(other *machine) bool { return other.address == m.address && other != a.m && !isAsked(other) }) {
			fate.Lookalikes = append(fate.Lookalikes, fleet.Instance{ID: other.id, Name: other.id})
		}
		fates[m.id] = fate
	}
	return fates, nil
}

func (a *simulatedAgent) List(_ context.Context, prefix string) (objects []fleet.Object, err error) {
	if err := a.call(); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(a.w.objects)) {
		if strings.HasPrefix(name, prefix) {
			objects = append(objects, fleet.Object{Name: name})
		}
	}
	return objects, nil
}

func (a *simulatedAgent) Open(_ context.Context, name string) (io.ReadCloser, error) {
	if err := a.call(); err != nil {
		return nil, err
	}
	data, found := a.w.objects[name]
	if !found {
		return nil, fleet.ErrNotFound
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (a *simulatedAgent) Create(_ context.Context, name string, body io.ReadSeeker) error {
	return a.write(func() (err error) {
		if _, taken := a.w.objects[name]; taken {
			return fleet.ErrExists
		}
		a.w.objects[name], err = io.ReadAll(body)
		a.w.tell("%s creates %s", a.m.id, name)
		return err
	})
}

func (a *simulatedAgent) Delete(_ context.Context, name string) error {
	a.w.fail("%s deletes %s", a.m.id, name)
	return nil
}

type simulatedBackups struct{ a *simulatedAgent }

func (b simulatedBackups) Describe(context.Context, string, string) (*backup.Manifest, error) {
	if err := b.a.call(); err != nil {
		return nil, err
	}
	return new(b.a.w.backups[len(b.a.w.backups)-1]), nil
}

func (b simulatedBackups) Open(ctx context.Context, swarm, name string) (*Copy, error) {
	manifest, err := b.Describe(ctx, swarm, name)
	if err != nil {
		return nil, err
	}
	a := b.a
	extract := func(context.Context) error {
		err := a.write(func() error {
			a.w.wipe(a.m)
			a.m.node, a.m.raft, a.m.isCopy = manifest.Node, &raft{}, true
			return nil
		})
		if err != nil {
			return err
		}
		return a.write(func() error { a.m.isWhole = true; return nil })
	}
	return &Copy{Name: "backup", Manifest: *manifest, Extract: extract, Close: func() {}}, nil
}

func (b simulatedBackups) SaveSurvivor(context.Context) (string, error) {
	return "saved", b.a.write(func() error { b.a.m.saved = true; return nil })
}
