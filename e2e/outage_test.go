//go:build e2e

package e2e

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// lifetime is when one container ran.
type lifetime struct {
	service    string
	start, end time.Time
}

// lifetimesOn is the last look at a machine, so a container that still runs ends now.
func (r *rig) lifetimesOn(v *vm) (lifetimes []lifetime) {
	for id := range strings.FieldsSeq(v.Docker("ps", "-aq")) {
		container := decode[struct {
			Config struct{ Labels map[string]string }
			State  struct {
				Running               bool
				StartedAt, FinishedAt time.Time
			}
		}](r.tb, v.Docker("inspect", "--format", "{{json .}}", id))
		if container.State.Running {
			container.State.FinishedAt = time.Now()
		}
		if state := container.State; !state.StartedAt.IsZero() {
			lifetimes = append(lifetimes, lifetime{container.Config.Labels["com.docker.swarm.service.name"], state.StartedAt, state.FinishedAt})
		}
	}
	return lifetimes
}

// downtime is how long no container ran, from the first start to the last.
func downtime(lifetimes []lifetime) (total time.Duration) {
	slices.SortFunc(lifetimes, func(a, b lifetime) int { return a.start.Compare(b.start) })
	var covered time.Time
	for _, l := range lifetimes {
		total += max(l.start.Sub(cmp.Or(covered, l.start)), 0)
		if l.end.After(covered) {
			covered = l.end
		}
	}
	return total
}

func TestFourOfSixWorkersLeaveWithNoOutage(t *testing.T) {
	t.Parallel()
	r := newHookedRig(t)
	var workers []*vm
	join := func(count int) {
		for range count {
			workers = append(workers, r.join(fleet.Worker))
			workers[len(workers)-1].LoadImage()
		}
	}
	join(4) // every replica starts on a worker that will leave
	r.first.CreateService("web", "--replicas", "3", "--constraint", "node.role==worker")
	r.first.CreateService("single", "--constraint", "node.role==worker", "--update-order", "start-first", "--label", fleet.LabelMove+"=update")
	allRun := func() bool { return len(r.first.RunningOn("web")) == 3 && len(r.first.RunningOn("single")) == 1 }
	r.Eventually("both services run", allRun)
	join(2)
	r.start(r.first)
	r.awaitAdoption(r.first, workers...)

	r.world.Do(func() {
		for _, v := range workers[:4] {
			v.machine.Lifecycle = sim.Waiting
		}
	})
	var lifetimes []lifetime
	r.takeOnceReleased(func(v *vm) { lifetimes = append(lifetimes, r.lifetimesOn(v)...) }, workers[:4]...)
	r.Eventually("both services run again", allRun)
	lifetimes = slices.Concat(lifetimes, r.lifetimesOn(workers[4]), r.lifetimesOn(workers[5]))
	for service, containers := range map[string]int{"web": 6, "single": 2} {
		own := slices.DeleteFunc(slices.Clone(lifetimes), func(l lifetime) bool { return l.service != service })
		if down := downtime(own); down > 0 || len(own) != containers {
			t.Errorf("%s had no replica for %s, and ran %d containers where one move of each takes %d", service, down, len(own), containers)
		}
	}
}
