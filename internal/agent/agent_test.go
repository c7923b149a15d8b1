package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// recordPoll is the agents' join.poll. It is long, so that a test can tell a poll from a look at the engine.
const recordPoll = 5 * time.Minute

// bench is one agent's engine, secret, events and log. Each method takes no time.
type bench struct {
	t        *testing.T
	stateDir string
	dryRun   bool
	stop     func()

	mu        sync.Mutex
	engine    swarm.Membership
	secret    string
	events    []Event
	fault     error  // of the engine, the secret and the events
	hanging   string // a manager whose join times out
	mark      string // of an unfinished recovery
	did       []string
	log       strings.Builder
	secretUse int
}

func onBench(t *testing.T, test func(b *bench)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, stateDir: t.TempDir(), engine: swarm.Membership{State: swarm.Inactive}, secret: published().Encode(), stop: func() {}}
		defer func() { b.stop() }()
		test(b)
	})
}

func (b *bench) restart() {
	b.stop()
	machine := &Machine{ID: "i-b", Name: "vm", Secret: benchSecret{b}, Events: b}
	b.stop = start(&Agent{
		Engine: b, StateDir: b.stateDir, DryRun: b.dryRun, Log: slog.New(slog.NewTextHandler(b, nil)),
		Identify: func(context.Context) (*Machine, error) { return machine, b.do(func() {}) },
		RecoveryMark: func(context.Context) (mark string, _ error) {
			b.set(func() { mark = b.mark })
			return mark, nil
		},
	})
}

func start(a *Agent) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	a.OnPulse, a.Poll = func() {}, cmp.Or(a.Poll, recordPoll)
	running.Go(func() { a.Run(ctx) })
	return func() { cancel(); running.Wait() }
}

func (b *bench) do(work func()) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	work()
	return b.fault
}

func (b *bench) set(work func()) { _ = b.do(work) }

// after lets time pass, and checks what the agent did in it.
func (b *bench) after(d time.Duration, want ...string) {
	b.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	b.set(func() {
		if !slices.Equal(b.did, want) {
			b.t.Errorf("want %q, got %q; the log:\n%s", want, b.did, &b.log)
		}
		b.did = nil
	})
}

func (b *bench) logged() (log string) {
	b.set(func() { log = b.log.String() })
	return log
}

func (b *bench) Write(line []byte) (int, error) {
	b.set(func() { b.log.Write(line) })
	return len(line), nil
}

func (b *bench) Membership(context.Context) (m swarm.Membership, err error) {
	err = b.do(func() { m = b.engine })
	return m, err
}

func (b *bench) Events(context.Context) (events []Event, err error) {
	err = b.do(func() { events = slices.Clone(b.events) })
	return events, err
}

func (*bench) Services(context.Context) ([]fleet.Service, error) { return nil, nil }
func (*bench) LocalTasks(context.Context) (int, error)           { return 1, nil }

func (b *bench) Approve(_ context.Context, id string) error {
	return b.do(func() { b.did = append(b.did, "approve "+id) })
}

func (b *bench) Init(context.Context, netip.Addr, netip.Prefix, string) error {
	return b.do(func() { b.did = append(b.did, "init") })
}

func (b *bench) Join(_ context.Context, _ netip.Addr, manager, token string) (err error) {
	b.set(func() {
		b.did, b.engine = append(b.did, "join "+manager), worker()
		b.engine.NodeID = "new"
		if strings.Contains(b.hanging, manager) {
			b.engine, err = swarm.Membership{State: swarm.Pending}, errors.New("timed out with "+token)
		}
	})
	return err
}

func (b *bench) Leave(_ context.Context, force bool) error {
	return b.do(func() {
		b.did, b.engine = append(b.did, fmt.Sprint("leave force=", force)), swarm.Membership{State: swarm.Inactive}
	})
}

type benchSecret struct{ *bench }

func (s benchSecret) Read(context.Context) (value string, err error) {
	err = s.do(func() { value, s.secretUse = s.secret, s.secretUse+1 })
	return value, err
}

func (s benchSecret) Write(_ context.Context, value string) error {
	return s.do(func() { s.did = append(s.did, "write "+value) })
}

func listing(rejoin bool) string {
	record := published()
	record.Removed = []join.Removed{{Node: "node", Instance: "i-b", Rejoin: rejoin}}
	return record.Encode()
}

func TestAnIdleAgentIsQuietAndFindsItsRemovalWithinFiveMinutes(t *testing.T) {
	onBench(t, func(b *bench) {
		b.engine = worker()
		b.restart()
		b.after(time.Minute)
		before := b.logged()
		b.after(time.Hour)
		if b.logged() != before {
			t.Errorf("it logged while nothing changed:\n%s", b.logged())
		}
		b.set(func() {
			if b.secret = listing(true); b.secretUse < 13 || b.secretUse > 16 {
				t.Errorf("it read the secret %d times in an hour", b.secretUse)
			}
		})
		b.after(5*time.Minute+2*time.Second, "leave force=true", "join 10.0.0.4:2377")
	})
}

func TestARetiredMachineStaysOutUntilItIsJoinedByHand(t *testing.T) {
	onBench(t, func(b *bench) {
		b.engine, b.secret = worker(), listing(false)
		b.restart()
		b.after(time.Minute, "leave force=true")
		b.set(func() { b.secret = published().Encode() })
		b.restart()
		b.after(time.Hour)
		b.set(func() { b.engine = worker() })
		b.after(time.Minute)
		b.set(func() { b.engine = swarm.Membership{State: swarm.Inactive} })
		b.after(time.Minute, "join 10.0.0.4:2377")
	})
}

func TestAJoinThatHangsIsAbandonedAlsoAfterARestart(t *testing.T) {
	onBench(t, func(b *bench) {
		b.hanging = "10.0.0.4:2377"
		b.restart()
		b.after(time.Millisecond, "join 10.0.0.4:2377")
		b.restart()
		b.after(time.Minute, "leave force=false", "join 10.0.0.4:2377", "leave force=false", "join 10.0.0.5:2377")
	})
}

func TestAStaleRecordIsAnErrorAfterTenMinutesAndNoTokenIsLogged(t *testing.T) {
	onBench(t, func(b *bench) {
		b.hanging = "10.0.0.4:2377 10.0.0.5:2377"
		b.restart()
		time.Sleep(9 * time.Minute)
		early := b.logged()
		time.Sleep(time.Hour)
		log := b.logged()
		if strings.Contains(early, "level=ERROR") || strings.Count(log, "Starting again") != 1 {
			t.Errorf("want one error, after ten minutes:\n%s", log)
		}
		if strings.Contains(log, "SWMTKN") || strings.Count(log, "\n") > 5 {
			t.Errorf("the log shows the token, or repeats itself:\n%s", log)
		}
	})
}

func TestAPreemptedWorkerLeavesAndJoinsWhenTheEventIsOver(t *testing.T) {
	onBench(t, func(b *bench) {
		b.engine, b.events = worker(), []Event{{ID: "theirs", Type: preempt, VMs: []string{"vm2"}}}
		b.restart()
		b.after(time.Minute)
		b.set(func() { b.events = []Event{{ID: "own", Type: preempt, VMs: []string{"VM"}}} })
		b.after(time.Second, "leave force=false")
		b.restart()
		b.after(time.Hour)
		b.set(func() { b.events = nil })
		b.after(time.Second, "join 10.0.0.4:2377")
	})
}

func TestItOutlivesAnOutageOfEverything(t *testing.T) {
	onBench(t, func(b *bench) {
		outage := func() {
			b.set(func() { b.fault, b.engine = errors.New("down"), swarm.Membership{State: swarm.Inactive} })
		}
		outage()
		b.restart()
		for range 2 {
			b.after(time.Hour)
			b.set(func() { b.fault = nil })
			b.after(time.Minute, "join 10.0.0.4:2377")
			outage()
		}
	})
}

func TestADryRunChangesNothing(t *testing.T) {
	onBench(t, func(b *bench) {
		b.dryRun, b.engine, b.secret = true, worker(), listing(true)
		b.events = []Event{{ID: "own", Type: "Reboot", ByUser: true, VMs: []string{"vm"}}}
		b.restart()
		b.after(time.Hour)
		if strings.Count(b.logged(), "dry run: would leave") != 1 {
			t.Errorf("the log is:\n%s", b.logged())
		}
	})
}

func TestARevivedManagerOutlastsARestartOfItsEngine(t *testing.T) {
	onBench(t, func(b *bench) {
		b.engine, b.secret = swarm.Membership{State: swarm.Active, NodeID: "node", Manager: true, ClusterID: "ours"}, listing(true)
		b.restart()
		b.after(time.Minute)
		b.set(func() { b.engine = swarm.Membership{State: swarm.Pending, NodeID: "node"} })
		b.restart()
		b.after(time.Hour)
	})
}

func TestTheNoteOfAnOldJoinAbandonsNothing(t *testing.T) {
	onBench(t, func(b *bench) {
		b.hanging = "10.0.0.4:2377"
		b.restart()
		b.after(time.Millisecond, "join 10.0.0.4:2377")
		b.stop()
		time.Sleep(time.Hour)
		b.restart()
		b.after(time.Hour)
	})
}

func TestARetirementIsRememberedByAMachineThatHadLeftAlready(t *testing.T) {
	onBench(t, func(b *bench) {
		b.secret = listing(false)
		b.restart()
		b.after(time.Minute)
		b.set(func() { b.secret = published().Encode() })
		b.restart()
		b.after(time.Hour)
	})
}

func manager() swarm.Membership {
	return swarm.Membership{State: swarm.Active, NodeID: "node", Manager: true, ClusterID: "ours"}
}

func (b *bench) become(engine swarm.Membership) { b.set(func() { b.engine = engine }) }

func TestAnInactiveEngineThatWasAManagerIsLeftAlone(t *testing.T) {
	for name, before := range map[string]swarm.Membership{"a manager": manager(), "a locked one": {State: swarm.Locked}} {
		t.Run(name, func(t *testing.T) {
			onBench(t, func(b *bench) {
				b.engine = worker()
				b.restart()
				b.after(time.Minute)
				b.become(before)
				b.after(enginePoll)
				b.become(swarm.Membership{State: swarm.Inactive})
				b.after(time.Hour)
				b.restart()
				b.after(time.Hour)
				if log := b.logged(); !strings.Contains(log, "only copy") || strings.Contains(log, "level=ERROR") {
					t.Errorf("the log is:\n%s", log)
				}
				b.become(swarm.Membership{State: swarm.Inactive, EngineID: "after Docker's folder was wiped"})
				b.after(recordPoll, "join 10.0.0.4:2377")
			})
		})
	}
}

func TestAManagerThatWasDemotedOrTakenOutByTheAgentJoinsAgain(t *testing.T) {
	onBench(t, func(b *bench) {
		b.engine = manager()
		b.restart()
		b.after(time.Minute)
		b.become(worker())
		b.after(time.Minute)
		b.become(swarm.Membership{State: swarm.Inactive})
		b.after(time.Minute, "join 10.0.0.4:2377")

		b.set(func() { b.secret = listing(true) })
		b.become(swarm.Membership{State: swarm.Pending, NodeID: "node", Manager: true})
		b.after(time.Minute, "leave force=true", "join 10.0.0.4:2377")
	})
}

func TestAWorkerThatWasOffWhileEveryManagerWasReplaced(t *testing.T) {
	for cluster, want := range map[string][]string{"ours": {"leave force=false", "join 10.0.0.9:2377"}, "theirs": nil} {
		t.Run(cluster, func(t *testing.T) {
			onBench(t, func(b *bench) {
				b.engine = worker()
				b.restart()
				b.after(time.Minute)
				b.stop()
				record := published()
				record.Swarm, record.Managers = cluster, []string{"10.0.0.9:2377"}
				b.secret, b.engine.State = record.Encode(), swarm.Pending
				b.restart()
				b.after(reconnectTime - time.Second)
				b.after(time.Hour, want...)
			})
		})
	}
}

func TestAwaitJoined(t *testing.T) {
	foreign := worker()
	foreign.Managers = []string{"10.9.0.4:2377"}
	for why, c := range map[string]struct {
		engine swarm.Membership
		secret string
	}{
		"<nil>":              {worker(), published().Encode()},
		`state is "pending"`: {swarm.Membership{State: swarm.Pending}, published().Encode()},
		"no join record":     {manager(), `{"format": 1, "founder": "i-b"}`},
		"not in swarm ours":  {foreign, published().Encode()},
	} {
		onBench(t, func(b *bench) {
			b.secret = c.secret
			time.AfterFunc(time.Minute, func() { b.become(c.engine) })
			ctx, cancel := context.WithTimeout(b.t.Context(), 2*time.Minute)
			defer cancel()
			began := time.Now()
			a := &Agent{Engine: b, OnPulse: func() {}, Identify: func(context.Context) (*Machine, error) { return &Machine{Secret: benchSecret{b}}, nil }}
			if err := a.AwaitJoined(ctx); !strings.Contains(fmt.Sprint(err), why) || time.Since(began) < time.Minute {
				t.Errorf("want %s after a minute, got %v after %s", why, err, time.Since(began))
			}
			b.after(0)
		})
	}
}
