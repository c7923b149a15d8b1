package doctor

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestWhatDoctorSaysOfBackups(t *testing.T) {
	at := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for want, b := range map[string]Backups{
		"info The last backup is":                 {Last: at.Add(-time.Hour)},
		"warning The last backup is":              {Last: at.Add(-2 * time.Hour)},
		"warning It holds no backup":              {},
		"warning The backups cannot be read":      {Last: at, Err: errors.New("denied")},
		"warning The swarm is autolocked. Docker": {Last: at, Autolock: true},
	} {
		b.Interval = time.Hour
		first := backups(&Snapshot{Now: at, Backups: &b, OwnCommand: func(...string) string { return "" }})[0]
		if got := string(first.Severity) + " " + first.Detail; !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
