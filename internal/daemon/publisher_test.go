package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/reconcile"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// publishing is a publisher's swarm and secret, and what it has announced.
type publishing struct {
	*sim.Link

	mu           sync.Mutex
	token, value string
	fault        error
	reads        int
	events       []string
}

func (p *publishing) do(work func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	work()
	return p.fault
}

func (p *publishing) JoinInfo(context.Context) (info swarm.JoinInfo, _ error) {
	_ = p.do(func() {
		info = swarm.JoinInfo{ClusterID: "ours", WorkerToken: p.token, Managers: []string{"10.0.0.4:2377"}}
	})
	return info, nil
}

func (p *publishing) Read(context.Context) (value string, err error) {
	err = p.do(func() { value, p.reads = p.value, p.reads+1 })
	return value, err
}

func (p *publishing) Write(_ context.Context, value string) error {
	return p.do(func() { p.value = value })
}

func TestThePublisherWritesOnlyAChangeAndOnlyUnderTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := sim.New()
		p := &publishing{Link: world.Connect(world.Control), token: "first"}
		publisher := NewPublisher("swarm-join", p, p)
		var trouble troubleList
		go publisher.run(t.Context(), func(e Event) {
			if trouble.noteSideEvent(&e) {
				_ = p.do(func() { p.events = append(p.events, e.Type) })
			}
		})
		// Each stage makes a change, and then has a turn every second for two minutes.
		stage := func(name string, turn reconcile.Turn, change func(), want ...string) {
			var before string
			_ = p.do(func() { change(); p.events, p.reads, before = nil, 0, p.value })
			for range 120 {
				publisher.observe("default", &turn)
				time.Sleep(time.Second)
			}
			_ = p.do(func() {
				if wrote := p.value != before; !slices.Equal(p.events, want) || wrote != slices.Contains(want, "join-record-written") {
					t.Errorf("%s: want %v, got %v, and the secret holds %s", name, want, p.events, p.value)
				}
				if p.reads > 15 {
					t.Errorf("%s: the secret was read %d times", name, p.reads)
				}
			})
		}
		leading := reconcile.Turn{Gate: &gate.Gate{}, Leader: true, Report: &reconcile.Report{}}
		const written, started, ended = "join-record-written", "join-record-error-started", "join-record-error-ended"

		stage("a standby", reconcile.Turn{}, func() {})
		stage("a dry run", reconcile.Turn{Report: &reconcile.Report{DryRun: true}}, func() {})
		stage("paused", reconcile.Turn{Gate: &gate.Gate{}, Leader: true, Pause: &fleet.Pause{}, Report: &reconcile.Report{}}, func() {}, written)
		stage("no change", leading, func() {})
		stage("a new token", leading, func() { p.token = "second" }, written)
		stage("unreadable", leading, func() { p.token, p.fault = "third", errors.New("denied") }, started)
		stage("readable again", leading, func() { p.fault = nil }, written, ended)
		stage("a stranger's claim", leading, func() { p.value = `{"format":1,"founder":"i-9"}` }, started)
		stage("reset", leading, func() { p.value = join.Empty }, written, ended)
	})
}
