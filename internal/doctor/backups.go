package doctor

import (
	"time"

	"github.com/nodekeeper/nodekeeper/internal/text"
)

// Backups is how the swarm's backups stand.
type Backups struct {
	Last     time.Time // zero if there is none
	Interval time.Duration
	Autolock bool
	// Err says why the store or the key cannot be read.
	Err error
}

// backupSlack is how long after its interval a backup may take to appear.
const backupSlack = 5 * time.Minute

func backups(s *Snapshot) (findings []Finding) {
	b := s.Backups
	if b.Autolock {
		findings = append(findings, Finding{
			Severity: Warning,
			Subject:  "autolock",
			Detail:   "The swarm is autolocked. Docker cannot force a new cluster under autolock, so neither `recover` nor the agents can use its backups.",
		})
	}
	finding := Finding{Severity: Warning, Subject: "backup.store", Fix: s.OwnCommand("backup")}
	switch age := s.Now.Sub(b.Last); {
	case b.Err != nil:
		finding.Detail = "The backups cannot be read from here: " + b.Err.Error() + ". Check backup.store, the key, and this machine's rights to both."
		finding.Fix = ""
	case b.Last.IsZero():
		finding.Detail = "It holds no backup of this swarm. The service's log says why."
	case age > b.Interval+backupSlack:
		finding.Detail = "The last backup is " + text.RoughDuration(age) + " old, and backup.interval is " + text.Duration(b.Interval) + ". The service's log says why."
	default:
		finding.Severity = Info
		finding.Detail = "The last backup is " + text.RoughDuration(age) + " old."
		finding.Fix = ""
	}
	return append(findings, finding)
}
