package daemon

import (
	"net/http"
	"runtime"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

var removable = []policy.Class{policy.Overprovisioned, policy.Replaced, policy.ScaledIn, policy.Superseded, policy.Failed, policy.Stopped, policy.Leaving}

// Metrics is fed from the service's turns.
type Metrics struct {
	mu       sync.Mutex // so that no scrape sees half a turn
	registry *prometheus.Registry
	groups   *groupMetrics
	scaling  *scalingMetrics

	nodes, held, troubles             *prometheus.GaugeVec
	managers, lossesTolerated, alerts *prometheus.GaugeVec
	lastBackup, backupFailing         *prometheus.GaugeVec
	removals, requests                *prometheus.CounterVec
	webhookDropped                    *prometheus.CounterVec // it has a series only if a webhook is set
	leader, paused                    prometheus.Gauge
	rollbacks                         prometheus.Counter
	passDuration, removalDelay        prometheus.Histogram
}

// NewMetrics registers the metrics of that version of nodekeeper.
func NewMetrics(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: []float64{.05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}})
	}
	gauges("nodekeeper_build_info", "Always 1; the labels give the versions.", "version", "go_version").WithLabelValues(version, runtime.Version()).Set(1)
	return &Metrics{
		registry:        registry,
		nodes:           gauges("nodekeeper_nodes", "Nodes in the swarm at the last pass.", "group", "class"),
		held:            gauges("nodekeeper_held_nodes", "Nodes that a safety rule holds.", "rule"),
		troubles:        gauges("nodekeeper_troubles", "Warnings and errors in the list of trouble, by the check of doctor that found them.", "kind"),
		managers:        gauges("nodekeeper_managers", "Members of raft, as this copy last counted them.", "state"),
		lossesTolerated: gauges("nodekeeper_manager_losses_tolerated", "How many more managers can be lost before the quorum is; -1 once it has been."),
		alerts:          gauges("nodekeeper_alerts", "Problems that last until a person acts.", "kind"),
		lastBackup:      gauges("nodekeeper_backup_last_success_timestamp_seconds", "When the newest backup was taken, or 0 if there is none."),
		backupFailing:   gauges("nodekeeper_backup_failing", "1 if the last attempt at a backup failed."),
		groups: &groupMetrics{
			reading:           gauges("nodekeeper_cloud_group_reading_seconds", "For how long a slow read of the group has been under way, or 0.", "group", "provider", "id"),
			readable:          gauges("nodekeeper_cloud_group_readable", "1 if the last read of the group succeeded.", "group", "provider", "id"),
			lastSuccess:       gauges("nodekeeper_cloud_group_last_success_timestamp_seconds", "When the group was last read in full.", "group", "provider", "id"),
			readableByName:    gauges("nodekeeper_group_readable", "1 if the last read of every group of this name succeeded.", "group"),
			lastSuccessByName: gauges("nodekeeper_last_success_timestamp_seconds", "When the group was last read in full; the oldest, if several have this name.", "group"),
		},
		scaling: &scalingMetrics{
			pending:  gauges("nodekeeper_pending_tasks", "Tasks that wait for a node.", "service"),
			booting:  gauges("nodekeeper_booting_machines", "Machines of a scaled group that have yet to become an adopted node.", "group"),
			unneeded: gauges("nodekeeper_unneeded_nodes", "Nodes of a scaled group that are waiting to be scaled in.", "group"),
			blocked:  gauges("nodekeeper_scaling_blocked", "1 if a group of scale.groups is not scaled, or does not grow after a failure.", "group"),
			events:   counters("nodekeeper_scalings_total", "Times that this copy has grown or shrunk a group, or failed to.", "group", "event"),
		},
		removals:     counters("nodekeeper_removals_total", "Nodes that this copy has removed.", "group", "class"),
		requests:     counters("nodekeeper_cloud_requests_total", "Requests to a cloud.", "provider", "result"),
		leader:       gauges("nodekeeper_leader", "1 if this copy holds the lease.").WithLabelValues(),
		paused:       gauges("nodekeeper_paused", "1 while a pause is in force.").WithLabelValues(),
		rollbacks:    counters("nodekeeper_rollbacks_total", "Stalled updates that this copy has rolled back.").WithLabelValues(),
		passDuration: seconds("nodekeeper_pass_duration_seconds", "How long a pass took."),
		removalDelay: seconds("nodekeeper_removal_delay_seconds", "How long after its due time a node was removed."),

		webhookDropped: counters("nodekeeper_webhook_dropped_total", "Messages that this copy gave up delivering to the webhook."),
	}
}

// Gather makes Metrics a prometheus.Gatherer.
func (m *Metrics) Gather() ([]*dto.MetricFamily, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.registry.Gather()
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler { return promhttp.HandlerFor(m, promhttp.HandlerOpts{}) }

// CountRequest counts one request to a cloud.
func (m *Metrics) CountRequest(provider, result string) {
	m.requests.WithLabelValues(provider, result).Inc()
}

// Observe takes in one turn.
func (m *Metrics) Observe(turn *reconcile.Turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leader.Set(oneIf(turn.Leader))
	if turn.SwarmErr != nil && turn.Leader {
		return
	}
	if turn.SwarmErr == nil {
		m.paused.Set(oneIf(turn.Pause != nil))
	}
	m.nodes.Reset()
	m.held.Reset()
	m.alerts.Reset()
	m.scaling.observe(turn.Report)
	m.observeQuorum(turn.Quorum)
	if turn.Report == nil {
		m.groups.standBy()
		return
	}
	m.passDuration.Observe(turn.Report.Took.Seconds())
	m.observeNodes(turn.Report)
	m.observeGroups(turn.Report)
}

// ObserveTrouble takes in the list of trouble.
func (m *Metrics) ObserveTrouble(list []page.Trouble) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.troubles.Reset()
	for i := range list {
		m.troubles.WithLabelValues(list[i].Check).Inc()
	}
}

func (m *Metrics) observeQuorum(quorum reconcile.Quorum) {
	if quorum.Members > 0 {
		m.managers.WithLabelValues("reachable").Set(float64(quorum.Reachable))
		m.managers.WithLabelValues("unreachable").Set(float64(quorum.Members - quorum.Reachable))
		m.lossesTolerated.WithLabelValues().Set(float64(quorum.LossesTolerated()))
	}
	if quorum.Lost {
		m.lossesTolerated.WithLabelValues().Set(-1)
	} else if quorum.Members == 0 {
		m.lossesTolerated.Reset()
	}
}

func (m *Metrics) observeNodes(report *reconcile.Report) {
	for _, alert := range report.Alerts {
		if alert.Kind != policy.AlertSick { // alerting rules take this metric to be about managers; nodekeeper_nodes has the sick
			m.alerts.WithLabelValues(string(alert.Kind)).Inc()
		}
	}
	for i := range report.Nodes {
		n := &report.Nodes[i]
		if !n.Removed() {
			m.nodes.WithLabelValues(n.Group, string(n.Class)).Inc()
		}
		if n.Action == policy.Hold {
			m.held.WithLabelValues(string(n.Rule)).Inc()
		}
	}
	for _, deed := range report.Deeds {
		switch counter := steps.Of(deed.Step).Counter; {
		case report.DryRun:
		case counter == steps.Removals:
			m.removals.WithLabelValues(deed.Group, string(deed.Class)).Inc()
			m.removalDelay.Observe(deed.Late.Seconds())
		case counter == steps.Rollbacks:
			m.rollbacks.Inc()
		}
	}
}

func (m *Metrics) observeGroups(report *reconcile.Report) {
	for _, name := range m.groups.observe(report.Groups) {
		m.removals.DeletePartialMatch(prometheus.Labels{"group": name})
	}
	for _, group := range report.Groups {
		if group.ReadAt == nil {
			continue
		}
		for _, class := range removable {
			m.removals.WithLabelValues(group.Name, string(class)) // from zero, so that rate() sees the first
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
