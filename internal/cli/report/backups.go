package report

import (
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// BackupStatus says how recent the swarm's backups are.
type BackupStatus struct {
	Store string        `json:"store"`
	Last  *backup.Entry `json:"last"`
}

// Size is a number of bytes, for people.
func Size(bytes int64) string {
	if bytes < 1e6 {
		return fmt.Sprintf("%d kB", (bytes+999)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}

// Backups prints a list of backups. No name is cut short, since `recover --from` takes it.
func (p *Printer) Backups(entries []backup.Entry, now time.Time) {
	if len(entries) == 0 {
		p.Say("The store holds no backup.")
		return
	}
	rows := make([]row, len(entries))
	for i, entry := range entries {
		rows[i] = row{cells: []string{entry.Name, text.RoughDuration(now.Sub(entry.Taken)), Size(entry.Bytes)}}
	}
	p.table([]string{"NAME", "AGE", "SIZE"}, rows)
}

func (p *Printer) backupStatus(status *BackupStatus, now time.Time) {
	switch {
	case status == nil:
	case status.Last == nil:
		p.Say("Last backup: %s holds none of this swarm.", status.Store)
	default:
		p.Say("Last backup: %s, in %s.", when(status.Last.Taken, now), status.Store)
	}
}
