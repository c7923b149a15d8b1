package daemon

import "github.com/prometheus/client_golang/prometheus"

var (
	lastBackup    = prometheus.NewDesc("nodekeeper_backup_last_success_timestamp_seconds", "When the newest backup was taken, or 0 if there is none.", nil, nil)
	backupFailing = prometheus.NewDesc("nodekeeper_backup_failing", "1 if the last attempt at a backup failed.", nil, nil)
)

// backupMetrics has series only on the lease holder, so that a standby's old values set off no alert.
type backupMetrics struct{ backups *Backups }

func (m backupMetrics) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- lastBackup
	descriptions <- backupFailing
}

func (m backupMetrics) Collect(metrics chan<- prometheus.Metric) {
	state := m.backups.state.Load()
	if state == nil {
		return
	}
	metrics <- prometheus.MustNewConstMetric(lastBackup, prometheus.GaugeValue, float64(max(state.last.Unix(), 0)))
	metrics <- prometheus.MustNewConstMetric(backupFailing, prometheus.GaugeValue, oneIf(state.err != nil))
}
