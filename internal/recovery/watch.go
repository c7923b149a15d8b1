package recovery

import (
	"context"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const (
	quickestPoll = 2 * time.Second
	slowestPoll  = 30 * time.Second
	// usualRecovery is how long after recovery.after a swarm should have a leader again.
	usualRecovery = time.Minute
)

// Outcome is what one turn of the watch means for the rest of the agent.
type Outcome struct {
	Decision
	// Again is how soon to look again. It is zero while the swarm seems to have a leader.
	Again time.Duration
	// DueSoon says that the proofs hold, and that only some seconds of waiting are left.
	DueSoon bool
	// NobodyToJoin says that every manager in the caller's join record is gone. Each try would keep the engine busy for 20 s.
	NobodyToJoin bool
}

// Watch is one turn of an agent: it looks for signs of a leader, and without any, takes the step that is due.
// While there are such signs it asks neither the cloud nor the store. With dryRun it only decides.
func (r *Recoverer) Watch(ctx context.Context, engine *swarm.Membership, record *join.Record, dryRun bool) (Outcome, error) {
	job, err := r.Host.Job(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if job == nil && r.seemsLed(ctx, engine, record) {
		r.leaderlessSince, r.goneSince = time.Time{}, nil
		r.reported = nil
		return Outcome{Decision: because(Nothing, "the swarm seems to have a leader")}, nil
	}
	if r.leaderlessSince.IsZero() {
		r.leaderlessSince = r.Now()
	}
	// Each look lists the cloud, so a long outage is looked at less and less often.
	outcome := Outcome{Again: min(max(r.Now().Sub(r.leaderlessSince)/10, quickestPoll), slowestPoll)}
	f, err := r.Look(ctx, engine)
	if err != nil {
		if f.Place.Machine.Group != "" { // a worker has no right to most of what is read
			r.reportTrouble("recovery-error", "cannot tell whether to recover the swarm: "+err.Error())
		}
		return outcome, err
	}
	outcome.Decision = Decide(f)
	if f.Job == nil && f.Place.Unfit != "" {
		return Outcome{Decision: because(Nothing, "%s", f.Place.Unfit)}, nil
	}
	if record != nil && f.Record != nil && f.Record.Generation != record.Generation {
		return Outcome{Decision: because(Wait, "another machine has just recovered the swarm"), Again: time.Second, NobodyToJoin: true}, nil
	}
	outcome.NobodyToJoin = f.allRecordedAreTerminated()
	if outcome.Action == Wait {
		left := f.LeaderlessSince.Add(f.After).Sub(f.Now)
		outcome.Again = min(outcome.Again, max(left, quickestPoll))
		outcome.DueSoon = left < slowestPoll
	}
	if outcome.Action == Blocked && !dryRun {
		r.reportTrouble("recovery-blocked", "cannot recover the swarm: "+outcome.Reason)
	}
	if !outcome.IsStep() || dryRun {
		return outcome, nil
	}
	if err := r.Act(ctx, f, outcome.Decision); err != nil {
		r.reportTrouble("recovery-error", "a step of the recovery failed, and is tried again: "+err.Error())
		return outcome, err
	}
	outcome.Again = time.Second
	return outcome, nil
}

// reportTrouble reports each kind once in an outage, and none in an outage that another machine ends in good time.
func (r *Recoverer) reportTrouble(kind, message string) {
	if r.Now().Sub(r.leaderlessSince) >= r.After+usualRecovery && !slices.Contains(r.reported, kind) {
		r.reported = append(r.reported, kind)
		r.Report(kind, message)
	}
}

// IsStep reports whether there is something for Act to do.
func (d Decision) IsStep() bool {
	return !slices.Contains([]Action{"", Nothing, Wait, Blocked}, d.Action)
}

// seemsLed is a hint, and proves nothing. Only a manager can tell whether there is a leader; others see whether a majority answers.
func (r *Recoverer) seemsLed(ctx context.Context, engine *swarm.Membership, record *join.Record) bool {
	if engine.Manager {
		return engine.ClusterID != ""
	}
	if record == nil || len(record.Voters) == 0 {
		return true // there is nothing to recover by
	}
	var addresses []string
	for _, voter := range record.Voters {
		if !voter.Candidate {
			addresses = append(addresses, voter.Address)
		}
	}
	return 2*len(r.Host.Answering(ctx, addresses)) > len(addresses)
}

func (f *Facts) allRecordedAreTerminated() bool {
	if f.Record == nil {
		return false
	}
	for _, voter := range f.Record.Voters {
		if !f.Fates[voter.Instance].Gone {
			return false
		}
	}
	return len(f.Record.Voters) > 0
}
