package daemon

import "time"

// ObserveBackups takes in the time of the newest backup, which is zero if there is none, and whether the last attempt failed.
func (m *Metrics) ObserveBackups(last time.Time, failing bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastBackup.WithLabelValues().Set(float64(max(last.Unix(), 0)))
	m.backupFailing.WithLabelValues().Set(oneIf(failing))
}

// forgetBackups is for a standby, whose old values would set off an alert.
func (m *Metrics) forgetBackups() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastBackup.Reset()
	m.backupFailing.Reset()
}
