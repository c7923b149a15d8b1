package daemon

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// scalingMetrics says which tasks wait for a node, and what is being done about it.
type scalingMetrics struct {
	pending, booting, unneeded, blocked *prometheus.GaugeVec
	events                              *prometheus.CounterVec
}

// observe takes nil on a standby, whose gauges would go stale.
func (s *scalingMetrics) observe(report *reconcile.Report) {
	for _, gauges := range []*prometheus.GaugeVec{s.pending, s.booting, s.unneeded, s.blocked} {
		gauges.Reset()
	}
	if report == nil {
		return
	}
	for _, pending := range report.Pending {
		s.pending.WithLabelValues(pending.Service).Set(float64(pending.Tasks))
	}
	for _, group := range report.Groups {
		if scaling := group.Scaling; scaling != nil {
			s.booting.WithLabelValues(group.Name).Add(float64(scaling.Booting))
			s.blocked.WithLabelValues(group.Name).Set(oneIf(scaling.Barred+scaling.Stalled != ""))
			s.unneeded.WithLabelValues(group.Name).Add(0)
		}
	}
	for i := range report.Nodes {
		if row := &report.Nodes[i]; row.UnneededSince != nil {
			s.unneeded.WithLabelValues(row.Group).Inc()
		}
	}
	for _, deed := range report.Deeds {
		if step := steps.Of(deed.Step); step.Counter == steps.Scalings && !report.DryRun {
			s.events.WithLabelValues(deed.Group, step.Event).Inc()
		}
	}
}
