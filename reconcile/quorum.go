package reconcile

import (
	"cmp"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

const (
	// quorumPatience is how long trouble must last to count, so that an election or a hand-over is none.
	quorumPatience = 30 * time.Second
	// countGap is how often at most a standby lists the nodes to count the managers.
	countGap = 5 * time.Second
)

// Quorum is what one copy, a standby too, knows of the managers. While the swarm cannot be read, it is what was last known.
type Quorum struct {
	fleet.Managers
	// AtRisk and Lost have each lasted 30 seconds. See fleet.Managers.AtRisk; Lost is a swarm with no leader.
	AtRisk, Lost bool
}

// quorumWatch follows the count of the managers from turn to turn. Its times are on the local clock.
type quorumWatch struct {
	Quorum
	riskSince  time.Time
	countedAt  time.Time
	countIsDue bool // something may have changed since
}

func (w *quorumWatch) count(managers fleet.Managers, settings policy.Settings) {
	w.Managers, w.countedAt, w.countIsDue = managers, time.Now(), false
	w.riskSince, w.AtRisk = lasting(w.riskSince, managers.AtRisk(settings.WantedManagers()))
}

func lasting(since time.Time, holds bool) (began time.Time, longEnough bool) {
	if !holds {
		return time.Time{}, false
	}
	began = cmp.Or(since, time.Now())
	return began, time.Since(began) >= quorumPatience
}

// nextLook is when a turn could next change what is known, or zero. After an error, the loop retries anyway.
func (w *quorumWatch) nextLook() (next time.Time) {
	if !w.riskSince.IsZero() && !w.AtRisk {
		next = w.riskSince.Add(quorumPatience)
	}
	if w.countIsDue {
		next = w.countedAt.Add(countGap)
	}
	return next
}
