package daemon

import (
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekeeper/nodekeeper/reconcile"
)

// groupKey tells apart the groups that share a name, in different clouds or resource groups.
type groupKey struct{ name, provider, id string }

// groupMetrics says how well each group can be read. The gauges by name take the worst of the groups of that name,
// so that a readable one hides no other. They have no more labels, which would break queries that join on `group`.
type groupMetrics struct {
	readable, lastSuccess, reading    *prometheus.GaugeVec
	readableByName, lastSuccessByName *prometheus.GaugeVec

	readAt map[groupKey]time.Time // zero for a group that has not been read
}

// standBy drops every series, since on a standby they would go stale, and raise alerts.
func (g *groupMetrics) standBy() {
	g.reset()
	for key := range g.readAt {
		g.readAt[key] = time.Time{}
	}
}

func (g *groupMetrics) reset() {
	for _, gauges := range []*prometheus.GaugeVec{g.readable, g.lastSuccess, g.reading, g.readableByName, g.lastSuccessByName} {
		gauges.Reset()
	}
}

// observe sets the gauges, and gives the names that no group has any longer. Under discovery their series would pile up.
func (g *groupMetrics) observe(groups []reconcile.GroupReport) (goneNames []string) {
	g.reset()
	readAt, failedNames, failedProviders := map[groupKey]time.Time{}, map[string]bool{}, map[string]bool{}
	for _, group := range groups {
		key := groupKey{group.Name, group.Provider, group.ID}
		readAt[key] = g.readAt[key]
		if group.ReadAt != nil {
			readAt[key] = *group.ReadAt
		}
		if group.Error != "" {
			failedNames[key.name], failedProviders[key.provider] = true, true
		}
		g.readable.WithLabelValues(key.name, key.provider, key.id).Set(oneIf(group.Error == ""))
		g.reading.WithLabelValues(key.name, key.provider, key.id).Set(float64(group.ReadingSeconds))
		g.readableByName.WithLabelValues(key.name).Set(oneIf(!failedNames[key.name]))
	}
	names := namesOf(g.readAt)
	for key, at := range g.readAt {
		// While a cloud fails, a group may be missing only because it could not be discovered.
		if _, listed := readAt[key]; !listed && failedProviders[key.provider] {
			readAt[key] = at
		}
	}
	g.readAt = readAt
	g.setLastSuccess()
	for key := range readAt {
		delete(names, key.name)
	}
	return slices.Collect(maps.Keys(names))
}

func (g *groupMetrics) setLastSuccess() {
	oldest := map[string]time.Time{}
	for key, at := range g.readAt {
		if at.IsZero() {
			continue
		}
		g.lastSuccess.WithLabelValues(key.name, key.provider, key.id).Set(float64(at.Unix()))
		if other, seen := oldest[key.name]; !seen || at.Before(other) {
			oldest[key.name] = at
			g.lastSuccessByName.WithLabelValues(key.name).Set(float64(at.Unix()))
		}
	}
}

func namesOf(groups map[groupKey]time.Time) map[string]bool {
	names := map[string]bool{}
	for key := range groups {
		names[key.name] = true
	}
	return names
}
