package soak

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// hangs is a delay that no read outlasts.
const hangs = time.Hour

// hinder makes a group slow, hanging or throttled, until the faults are fixed.
func (s *stage) hinder(g *sim.Group, how int) {
	switch how % 4 {
	case 0:
		throttle := sim.Refusal(http.StatusTooManyRequests, "Throttled")
		throttle.RetryAfter, g.Fault = 3*time.Minute, throttle
	case 1:
		s.delays[g] = hangs
	default:
		s.delays[g] = time.Duration(how%4-1) * 20 * time.Second
	}
}

// delayOf says how long a read takes. One call reads all groups on AWS, so there any slow group delays it.
func (s *stage) delayOf(call sim.Call) (delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	onAzure := strings.HasPrefix(call.About, "/")
	for g, slow := range s.delays {
		isListing := call.Name == "SetVMs" && strings.EqualFold(call.About, g.SetID())
		if isListing || !onAzure && g.Kind == sim.AutoScaling && call.Name == "Instances" {
			delay = max(delay, slow)
		}
	}
	return delay
}

// readSlowly takes the answer first and delivers it late, so that it is as old as it can be.
func (s *stage) readSlowly(p *process, call sim.Call, read func() error) error {
	err := read()
	if delay := s.delayOf(call); delay > 0 {
		defer func(began time.Time) {
			if time.Since(began) >= heartbeat {
				s.locked(s.swarmNotices)
			}
		}(time.Now())
		s.locked(func() { s.meddleOnce(p) })
		if !cloud.Sleep(call.Context, delay+jitter(call)) {
			return call.Context.Err()
		}
	}
	return err
}

// meddleOnce changes the world while the first slow answer of a process is on its way.
func (s *stage) meddleOnce(p *process) {
	for _, e := range p.duringSlowRead {
		s.happen(e)
	}
	p.duringSlowRead = nil
}

// checkOthersGoOn destroys a plain worker of a group that nothing hinders, and has the service remove it in time.
func (s *stage) checkOthersGoOn(e event) {
	var h *host
	s.locked(func() {
		if s.service == nil || time.Since(s.service.began) < time.Minute || !s.nothingElseWaits() {
			return
		}
		if h = s.pick(e.Which, s.isUnhindered); h != nil {
			s.tell("%s is scaled in, to see how long its node stays", h.Hostname)
			s.destroy(h)
			s.swarmNotices()
		}
	})
	if h == nil {
		return
	}
	const graceAndBudget = 10*time.Second + 15*time.Second
	time.Sleep(graceAndBudget + 3*time.Microsecond)
	s.locked(func() {
		if len(s.delays) > 0 || recently(s.truth.faulted) {
			s.truth.writes["removes beside a hindered group"]++
		}
		if !h.node.Removed {
			s.tell("the service says:\n%s", describe(s.service.lastReport.Load()))
			s.wrong("node %.6s waited for another group", h.node.ID)
		}
	})
}

// nothingElseWaits reports whether no pause, and no manager's slow exit from raft, could hold up a pass.
func (s *stage) nothingElseWaits() bool {
	serviceIsWell := !s.service.dead.Load() && s.service.manager.InRaft() && time.Since(s.lossyUntil) > 3*time.Minute
	return serviceIsWell && s.truth.paused.IsZero() && !slices.ContainsFunc(s.world.Nodes(), func(node *sim.Node) bool {
		h := s.hostOf[node.Machine]
		return node.InRaft() && h != nil && (h.node != node || !s.up(h) || node.State != fleet.NodeReady)
	})
}

func (s *stage) isUnhindered(h *host) bool {
	if s.mayBeWrongAccount(h.node) || !s.anyLiveHost(func(other *host) bool { return other != h && other.Group == h.Group && s.isPlain(other) }) {
		return false
	}
	for g, at := range s.truth.hindered {
		sharesReads := g == h.Group || g.Kind == sim.AutoScaling && h.onAWS() || g.Prefix == h.Group.Prefix
		if sharesReads && time.Since(at) < 7*time.Minute { // a read's time-out, and the back-off from it
			return false
		}
	}
	return s.isPlainWorkerOfBlue(h)
}

func (s *stage) isPlainWorkerOfBlue(h *host) bool {
	ours := h.node.Labels[fleet.LabelOwner] == blue && h.node.Labels[fleet.LabelInstance] == h.ID && !h.node.Ignored()
	plain := h.node.Labels[fleet.LabelOp] == "" && !s.hasNamesake(h) && !h.renamed() && !h.young && time.Since(h.Created) > 10*time.Minute
	aloneOnMachine := !slices.ContainsFunc(s.world.Nodes(), func(other *sim.Node) bool { return other != h.node && other.Addr == h.node.Addr && h.onAWS() })
	return ours && plain && aloneOnMachine && s.soundWorker(h) && !s.KeepReplaced
}
