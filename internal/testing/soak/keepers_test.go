package soak

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// Two keepers are set up for the same groups, and race for their nodes.
const blue, green = "blue", "green"

var (
	keepers      = []string{blue, green}
	errCrashed   = errors.New("the process is dead")
	errLostReply = errors.New("the connection was reset")
)

// process is one running nodekeeper.
type process struct {
	*reconcile.Reconciler
	owner          string
	manager        *sim.Node // the one that it runs on
	began          time.Time
	dead           atomic.Bool
	lastReport     atomic.Pointer[reconcile.Report]
	duringSlowRead []event
	ctx            context.Context
	signal         func()
	// order is the node that an operator told this process to retire, if any.
	order   *sim.Node
	cascade bool
	// readNode and listed are when it last began to read each node, and all of them.
	readNode map[string]time.Time
	listed   time.Time
	// accepted holds the ids of the machines whose delete or repair a cloud took from it, and that it has yet to record.
	accepted map[string]bool
}

// request is one call of a process.
type request struct {
	*process
	// sent is when a write set out, or the read that came just before it to guard it.
	// Whatever happens after that, only the engine can guard against.
	sent time.Time
}

func (p *process) send(call sim.Call) request {
	sent := time.Now()
	switch read, wasRead := p.readNode[call.About]; {
	case call.Name == "Node":
		p.readNode[call.About] = sent
	case call.Name == "Nodes":
		p.listed = sent
		clear(p.readNode)
	case call.Name == "RemoveNode" && wasRead:
		sent = read
	case call.Name == "CompleteHook" && sent.Sub(p.listed) < guardLife:
		sent = p.listed
	}
	return request{p, sent}
}

// guardLife is for how long a listing of the nodes may guard the release of a hook.
const guardLife = 5 * time.Second

// jitter parts the requests that set out together, in the same way on each replay.
func jitter(call sim.Call) time.Duration {
	return time.Duration(crc32.ChecksumIEEE([]byte(call.Name+call.About))%50_000) * time.Nanosecond
}

// spawn starts a process. Each of its requests takes a moment of the fake clock, and each process's moment
// differs, so that processes take turns in an order that a replay repeats.
func (s *stage) spawn(owner string, local int, latency time.Duration, around func(p *process, call sim.Call, proceed func() error) error) *process {
	p := &process{owner: owner, began: time.Now(), readNode: map[string]time.Time{}, accepted: map[string]bool{}}
	p.ctx, p.signal = context.WithCancel(s.ctx)
	s.locked(func() { p.manager = s.liveManager(local) })
	link := s.world.Connect(p.manager)
	link.Intercept = func(call sim.Call, proceed func() error) error {
		var sent request
		serial := func() error { return s.serve(p, sent, call, proceed) }
		if call.Cloud && !call.Write { // these run in parallel, and change nothing
			return s.readSlowly(p, call, serial)
		}
		time.Sleep(latency + jitter(call))
		s.mu.Lock()
		sent = p.send(call)
		if call.Name == "Services" || call.Name == "Tasks" {
			s.workloadRead = time.Now()
		}
		s.mu.Unlock()
		if time.Sleep(time.Nanosecond); around == nil {
			return serial()
		}
		return around(p, call, serial)
	}
	settings := policy.Defaults()
	settings.Owner, settings.MinManagers, settings.DrainTimeout = owner, s.Floor, drainTimeout
	settings.Rules[policy.Failed] = policy.Rule{Action: map[bool]policy.Action{true: policy.Repair, false: policy.Remove}[s.Repair], Grace: failedGrace}
	settings.Claims = s.claims()
	if s.Promote {
		settings.ManagerGroups, settings.ManagerCount = []string{s.groups[0].Name}, s.managerCount()
	}
	if s.KeepReplaced {
		settings.Rules[policy.Replaced] = policy.Rule{Action: policy.None}
	}
	p.Reconciler = reconcile.New(reconcile.Config{Swarm: link, Providers: s.providers(link), Settings: settings, Identity: owner, Parallel: s.Parallel})
	return p
}

// liveManager gives one of the groups' managers for an odd number, if one is alive, and otherwise the control node.
func (s *stage) liveManager(which int) *sim.Node {
	live := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool {
		return h.Gone || !h.alive() || h.node.Raft != fleet.RaftReachable || h.node.Role != fleet.Manager
	})
	if which%2 == 0 || len(live) == 0 {
		return s.world.Control
	}
	s.tell("(on the manager %s)", live[which/2%len(live)].Hostname)
	return live[which/2%len(live)].node
}

// serve carries out one call, unless its process has died, alone or with its manager.
func (s *stage) serve(p *process, sent request, call sim.Call, proceed func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.hostOf[p.manager.Machine]; h != nil && (h.Gone || h.node != p.manager || !h.alive()) {
		p.dead.Store(true)
	}
	if p.dead.Load() {
		return errCrashed
	}
	if s.endLags(); !call.Write {
		return proceed()
	}
	if _, limited := call.Context.Deadline(); !limited || !gate.Passed(call.Context) {
		s.wrong("%s did not come through the gate", call.Name)
	}
	if err := call.Context.Err(); err != nil {
		return err
	}
	s.truth.writer = sent
	s.noteTruth()
	err := proceed()
	s.noteTruth()
	if errors.Is(err, sim.ErrCostsQuorum) {
		s.wrong("asked for a demotion that would cost the quorum")
	}
	if err != nil || !time.Now().Before(s.lossyUntil) {
		return err
	}
	if s.lossyWrites++; s.lossyWrites%2 == 0 {
		return nil
	}
	s.truth.writes["loses the reply to "+call.Name]++
	return errLostReply
}

func (s *stage) claims() (claims []string) {
	for _, g := range s.groups {
		if suffix := map[sim.Kind]string{sim.Flexible: "X?????", sim.AutoScaling: "-host-*"}[g.Kind]; s.Claim && suffix != "" {
			claims = append(claims, g.Prefix+suffix)
		}
	}
	return claims
}

func (s *stage) providers(link *sim.Link) []cloud.Provider {
	azureScope := azure.Scope{ResourceGroupID: sim.ResourceGroupID()}
	awsScope := aws.Scope{Region: sim.Region, Hook: hook}
	for _, g := range s.groups {
		if g.Kind == sim.AutoScaling {
			awsScope.Names = append(awsScope.Names, g.Name)
		} else {
			azureScope.SetIDs = append(azureScope.SetIDs, g.SetID())
		}
	}
	hasAzure, hasAWS := len(azureScope.SetIDs) > 0, len(awsScope.Names) > 0
	if s.Discover {
		azureScope.SetIDs, awsScope.Names, awsScope.Tags = nil, nil, map[string]string{"Swarm": "prod"}
	}
	var providers []cloud.Provider
	if hasAzure {
		providers = append(providers, azure.New(link.Azure(), azureScope))
	}
	if hasAWS {
		providers = append(providers, aws.New(link.AWS(), awsScope))
	}
	return providers
}

// cleanup runs one pass, to which the visit, if any, happens.
func (s *stage) cleanup(owner string, v *visit) *reconcile.Report {
	s.locked(func() { s.tell("%s runs cleanup", owner) })
	p := s.spawn(owner, cmp.Or(v, &visit{}).Local, time.Duration(1009+s.nestings*6)*time.Microsecond, s.befall(v))
	if v != nil {
		p.duringSlowRead = v.Meddles
	}
	defer s.noticeDeathsMeanwhile()()
	report, _ := p.Pass(p.ctx, reconcile.Options{})
	return report
}

// noticeDeathsMeanwhile has the swarm go on seeing that machines have gone while a command waits for a slow cloud.
func (s *stage) noticeDeathsMeanwhile() (stop func()) {
	const interval = 3*heartbeat + 11*time.Microsecond
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(interval):
			}
			s.locked(func() {
				for _, node := range s.world.Nodes() {
					if h := s.hostOf[node.Machine]; h != nil && h.Gone {
						s.world.SetState(node, fleet.NodeDown)
					}
				}
			})
		}
	}()
	return func() { close(done) }
}

func (s *stage) befall(v *visit) func(*process, sim.Call, func() error) error {
	if v == nil {
		return nil
	}
	var calls atomic.Int64
	return func(p *process, call sim.Call, proceed func() error) error {
		if v.Writes && !call.Write {
			return proceed()
		}
		if int(calls.Add(1))-1 != map[bool]int{true: v.At / 3, false: v.At + 1}[v.Writes] {
			return proceed()
		}
		if !v.After {
			s.interfere(p, v, call, !call.Write)
			return proceed()
		}
		err := proceed()
		s.interfere(p, v, call, true)
		return err
	}
}

// interfere lets time pass only where a process could notice: not between sending a write and its arrival.
func (s *stage) interfere(p *process, v *visit, call sim.Call, mayStall bool) {
	s.locked(func() {
		s.tell("at %s's call %s (after: %v):", p.owner, call.Name, v.After)
		for _, h := range s.hosts {
			if !h.Gone && h.node.ID == call.About {
				s.focus = h
			}
		}
		for _, e := range v.Meddles {
			s.happen(e)
		}
		if v.Signal {
			s.tell("%s is told to stop", p.owner)
			p.signal()
		}
		if h := s.hostOf[p.manager.Machine]; v.Dies && h != nil && !h.Gone && !h.witness && s.member(h) {
			s.truth.writes["loses the local manager"]++
			s.destroy(h)
		}
		if v.Lossy {
			s.tell("writes lose their replies")
			s.lossyUntil = time.Now().Add(time.Second)
		}
		if v.Crash {
			s.tell("%s crashes", p.owner)
			p.dead.Store(true)
		}
	})
	if v.Stall && mayStall {
		s.pass(45 * time.Second)
	}
	if rivalIsQuick := len(s.delays) == 0 && s.RaftExit <= time.Second; v.Rival && (mayStall || rivalIsQuick) {
		s.nestings++
		s.cleanup(keepers[v.At%3/2], nil)
		s.nestings--
	}
}

func (s *stage) retire(e event) {
	var h *host
	cascade, owner := e.How%2 == 0, blue
	s.locked(func() {
		if h = s.pick(e.Which, func(h *host) bool { return !h.node.Removed && s.expendable(h) }); h != nil {
			s.tell("an operator retires node %.6s on %s (cascade: %v)", h.node.ID, h.Hostname, cascade)

		}
	})
	if h != nil {
		order := reconcile.Retirement{NodeIDs: []string{h.node.ID}, Cascade: cascade, Wait: time.Duration(e.How%3) * 2 * time.Second}
		p := s.spawn(owner, cmp.Or(e.Cleanup, &visit{}).Local, 1021*time.Microsecond, s.befall(e.Cleanup))
		p.order, p.cascade = h.node, cascade
		defer s.noticeDeathsMeanwhile()()
		_, _ = p.Retire(p.ctx, order) // a refusal retires nothing, and the checks know that
	}
}

type runningService struct {
	*process
	stop func()
}

func (s *stage) startService(local int) {
	s.locked(func() { s.tell("the service starts") })
	p, done := s.spawn(blue, local, 997*time.Microsecond, nil), make(chan struct{})
	go func() {
		defer close(done)
		p.Run(p.ctx, reconcile.Service{
			Resync: 2 * time.Minute, Audit: 5 * time.Minute, Poll: time.Minute, Lease: 30 * time.Second,
			OnTurn: func(turn reconcile.Turn) { p.lastReport.Store(cmp.Or(turn.Report, p.lastReport.Load())) },
		})
	}()
	s.service = &runningService{p, func() { p.signal(); <-done }}
}

func (s *stage) stopService(crash bool) {
	if s.service == nil {
		return
	}
	s.locked(func() { s.tell("the service stops (crash: %v)", crash) })
	s.service.dead.Store(crash)
	s.service.stop()
	s.service = nil
}
