package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const (
	// The costly checks list every task. Their rest grows with that list, which keeps them to a fraction of a percent of a core.
	shortestRest = time.Minute
	restPerTask  = 15 * time.Millisecond
	longestRest  = 15 * time.Minute
	// checkupPoll is how soon the costly checks begin once this copy has the lease, and how soon its faults are stored.
	checkupPoll = 5 * time.Second
	// mostFaults bounds the note of them, which lives in raft.
	mostFaults = 20
)

// Checkup runs doctor's checks in the service: the cheap ones after each pass, and the costly ones beside the loop.
type Checkup struct {
	Swarm    doctor.Swarm
	Settings policy.Settings
	HasCloud bool
	// Faults lets `doctor` and `status` show what only the service knows. It may be nil.
	Faults Note

	last          atomic.Pointer[doctor.Snapshot] // of the last pass; nil unless this copy made it
	notReadySince map[string]time.Time            // only the loop uses it
}

func (c *Checkup) snapshot(now time.Time) *doctor.Snapshot {
	return &doctor.Snapshot{
		Now:      now,
		HasCloud: c.HasCloud,
		Settings: c.Settings,
		Unread:   map[doctor.Input]error{},
		// The service's own flags and variables stay out of a fix, since the page has no login.
		OwnCommand: func(words ...string) string {
			if words[0] == "cleanup" { // without those it could run under another policy, which doctor would go by
				words = []string{"doctor"}
			}
			return "nodekeeper " + text.ShellCommand(words...)
		},
	}
}

// glance brings the list up to date with a turn.
func (d *Daemon) glance(turn *reconcile.Turn) {
	c := &d.Checkup
	if turn.Report == nil {
		c.last.Store(nil)
		if turn.SwarmErr == nil {
			d.trouble.forget()
		}
		d.trouble.interrupt(withoutReport(turn), turn.Ended)
		return
	}
	s := c.snapshot(turn.Report.Time)
	s.Plan, s.Groups = turn.Report.Plan(), turn.Report.Surveyed()
	s.Scaling = turn.Report.Scaling
	if d.Backups != nil {
		s.Backups = d.Backups.forDoctor(turn.Report.Autolock)
	}
	s.Pause, s.LocalID = turn.Report.Pause, turn.Report.LocalID
	s.Faults = append(d.trouble.sideFindings(), faultsOf(turn)...)
	c.notReadySince = stillNotReady(s.Plan.Verdicts, c.notReadySince)
	d.journal.backdateAnnounced(s.Plan.Verdicts, c.notReadySince, s.Now)
	s.NotReadySince = c.notReadySince
	c.last.Store(s)

	// The fixes of the cheap checks must not take a workload that was not read for an empty one.
	unread := *s
	unread.Unread = map[doctor.Input]error{doctor.Services: errNotRead, doctor.Tasks: errNotRead}
	d.trouble.take(doctor.Glance(&unread), s.Now, false)
	d.trouble.resume()
}

var errNotRead = errors.New("a pass does not read it")

func stillNotReady(verdicts []policy.Verdict, before map[string]time.Time) map[string]time.Time {
	since := map[string]time.Time{}
	for i := range verdicts {
		node := verdicts[i].Node
		if node.State == fleet.NodeReady {
			continue
		}
		since[node.ID] = node.Updated
		if earlier, known := before[node.ID]; known {
			since[node.ID] = earlier
		}
	}
	return since
}

// withoutReport gives what a copy can tell that has made no pass.
func withoutReport(turn *reconcile.Turn) []doctor.Finding {
	if errors.Is(turn.SwarmErr, fleet.ErrNoQuorum) {
		// The steps to recover can split a swarm, so they are left to doctor, which asks the cloud which managers are gone.
		return []doctor.Finding{{
			Check:    "quorum",
			Severity: doctor.Error,
			Subject:  "managers",
			Detail: "The swarm has no leader, so nothing else can be checked. Running containers go on, but none is replaced." +
				" An election ends within a minute. If this lasts, start the missing managers, and check port 2377 between them.",
			Fix: "nodekeeper doctor",
		}}
	}
	if errors.Is(turn.SwarmErr, fleet.ErrNotManager) { // a copy on a worker waits for its promotion
		return nil
	}
	if turn.SwarmErr != nil {
		return []doctor.Finding{fault("swarm", "cannot read the swarm: "+turn.SwarmErr.Error(), hasNoEvent)}
	}
	findings := faultsOf(turn)
	if quorum := turn.Quorum; quorum.AtRisk {
		findings = append(findings, doctor.Finding{
			Check:    "quorum",
			Severity: doctor.Error,
			Subject:  "managers",
			Detail:   fmt.Sprintf("Reachable: %d of %d. The swarm can lose %d more and keep its quorum.", quorum.Reachable, quorum.Members, quorum.LossesTolerated()),
			Fix:      "nodekeeper doctor",
		})
	}
	if turn.Pause != nil {
		findings = append(findings, doctor.Finding{Check: "paused", Severity: doctor.Warning, Subject: "nodekeeper", Detail: "It was paused by " + turn.Pause.By + "."})
	}
	return findings
}

// serviceCheck is doctor's name for the service's own faults.
const serviceCheck = "service"

// These say whether the journal tells the webhook of a fault under a type of its own.
const (
	hasOwnEvent = true
	hasNoEvent  = false
)

func fault(subject, what string, hasEvent bool) doctor.Finding {
	return doctor.Finding{Check: serviceCheck, Severity: doctor.Error, Subject: subject, Detail: "The service reports: " + what + ".", HasEvent: hasEvent}
}

func faultsOf(turn *reconcile.Turn) (faults []doctor.Finding) {
	if turn.LeaseErr != nil {
		faults = append(faults, fault("lease", "cannot use the lease: "+turn.LeaseErr.Error(), hasNoEvent))
	}
	if turn.Report == nil {
		return faults
	}
	for _, failure := range turn.Report.Errors {
		faults = append(faults, fault("nodekeeper", failure, hasNoEvent))
	}
	for i := range turn.Report.Nodes {
		if row := &turn.Report.Nodes[i]; row.Error != "" {
			faults = append(faults, fault(row.Verdict.Node.DisplayName(), fmt.Sprintf("the step %s fails: %s", row.Step, row.Error), hasOwnEvent))
		}
	}
	return faults
}

// startCheckup gives a function that waits for its end.
func (d *Daemon) startCheckup(ctx context.Context) (wait func()) {
	var running sync.WaitGroup
	if d.Checkup.Swarm != nil {
		running.Go(func() { d.examineRepeatedly(ctx) })
	}
	if d.Checkup.Faults != nil && !d.Service.DryRun {
		running.Go(func() { d.storeFaults(ctx) })
	}
	return running.Wait
}

func (d *Daemon) examineRepeatedly(ctx context.Context) {
	for rest := checkupPoll; cloud.Sleep(ctx, rest); {
		rest = d.examine(ctx)
	}
}

// examine runs the costly checks, and says how long to rest.
func (d *Daemon) examine(ctx context.Context) time.Duration {
	last := d.Checkup.last.Load()
	if last == nil {
		return checkupPoll
	}
	s := *last
	s.Now, s.Unread = d.state.now(), maps.Clone(last.Unread)
	s.Read(ctx, d.Checkup.Swarm)
	if ctx.Err() != nil || d.Checkup.last.Load() == nil { // the loop has met the same fault, or another copy has the lease
		return checkupPoll
	}
	d.trouble.take(doctor.ExamineCostly(&s), s.Now, true)
	d.Metrics.ObserveTrouble(d.trouble.current())
	return min(max(time.Duration(len(s.Workload.Tasks))*restPerTask, shortestRest), longestRest)
}

// storeFaults keeps the note of this copy's faults current while it holds the lease.
func (d *Daemon) storeFaults(ctx context.Context) {
	var stored *string // nil unless this copy has written since it got the lease
	for rest := checkupPoll; cloud.Sleep(ctx, rest); {
		rest = checkupPoll
		last := d.Checkup.last.Load()
		if last == nil {
			stored = nil
			continue
		}
		var note string
		if encoded, err := json.Marshal(last.Faults[:min(len(last.Faults), mostFaults)]); err == nil && len(last.Faults) > 0 {
			note = string(encoded)
		}
		if stored != nil && *stored == note {
			continue
		}
		if err := d.Checkup.Faults.Write(ctx, note); err != nil {
			d.Log.DebugContext(ctx, "cannot store the service's faults for doctor; retrying", "reason", err)
			continue
		}
		stored = &note
		if note != "" {
			rest = shortestRest / 2 // an error's text can differ at each attempt
		}
	}
}
