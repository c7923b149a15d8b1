package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// blindPatience is how long a copy that can read no group keeps the lease. Its own role or network may be at fault.
	blindPatience = time.Minute
	// longestBlindPatience bounds the doubling of that, which keeps the lease from going round and round while the cloud itself is down.
	longestBlindPatience = 8 * time.Minute
	// offerTurns is for how many of the other copies' looks at the lease it is left vacant.
	offerTurns = 3
)

// blindness has a copy that cannot read the cloud offer the lease to the others. Its times are on the local clock.
type blindness struct {
	since        time.Time
	patience     time.Duration
	offeredUntil time.Time
}

func (b *blindness) observe(report *Report, owner string, leaseInterval time.Duration) {
	wasRead := func(g GroupReport) bool { return g.Group.Err == nil || g.Group.Missing || len(g.Group.Instances) > 0 }
	if report.DryRun || !needsCloud(report, owner) || slices.ContainsFunc(report.Groups, wasRead) {
		*b = blindness{}
		return
	}
	b.since = cmp.Or(b.since, time.Now())
	b.patience = cmp.Or(b.patience, blindPatience)
	if time.Since(b.since) >= b.patience {
		*b = blindness{patience: min(2*b.patience, longestBlindPatience), offeredUntil: time.Now().Add(offerTurns * leaseInterval)}
	}
}

// needsCloud is true on a copy with no cloud set too, if another copy of its name has adopted nodes.
// It would otherwise keep the lease from the copies that can remove them.
func needsCloud(report *Report, owner string) bool {
	isOwn := func(row NodeReport) bool { return row.Verdict.Node.Labels[fleet.LabelOwner] == owner }
	return len(report.Groups) > 0 || slices.ContainsFunc(report.Nodes, isOwn)
}

func (b *blindness) offersLease() bool { return time.Now().Before(b.offeredUntil) }

// nextLook is when an offer is due to begin or end, or zero.
func (b *blindness) nextLook() time.Time {
	if b.offersLease() {
		return b.offeredUntil
	}
	if due := b.since.Add(b.patience); time.Now().Before(due) {
		return due
	}
	return time.Time{}
}
