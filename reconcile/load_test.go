package reconcile_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// slowTasks delays each list of tasks. As with the real client, one that takes over 30 seconds fails.
func slowTasks(delay time.Duration) func(sim.Call, func() error) error {
	return func(call sim.Call, proceed func() error) error {
		if call.Name != "Tasks" {
			return proceed()
		}
		ctx, cancel := context.WithTimeout(call.Context, 30*time.Second)
		defer cancel()
		if !cloud.Sleep(ctx, delay) {
			return ctx.Err()
		}
		return proceed()
	}
}

func (b *bed) drainOnHook(node *sim.Node) {
	b.AddService("web", nil, node)
	b.Do(func() { node.Machine.Lifecycle = sim.Waiting })
}

func TestATaskListThatHangsDelaysNoOtherRemoval(t *testing.T) {
	// The other node dies at each point of the list's time-out.
	for offset := time.Duration(0); offset < 40*time.Second; offset += 5 * time.Second {
		onBed(t, sim.AutoScaling, func(b *bed) {
			b.group.Hooks = []string{hook}
			b.keeper(b.Control).intercept(slowTasks(time.Hour)).serve(false)
			b.drainOnHook(b.nodes[0])
			wait(20*time.Second + offset)
			b.Kill(b.nodes[1])
			wait(b.settings.Rules[policy.ScaledIn].Grace + 6*time.Second)
			b.expectRemoved(true, b.nodes[1])
			if b.machine(b.nodes[0]).HooksCompleted > 0 {
				b.t.Error("the hook was completed with the node's tasks unread")
			}
		})
	}
}

func TestATaskListThatIsOnlySlowStillEndsADrain(t *testing.T) {
	onBed(t, sim.AutoScaling, func(b *bed) {
		b.group.Hooks, b.settings.DrainTimeout = []string{hook}, time.Hour
		b.keeper(b.Control).intercept(slowTasks(8 * time.Second)).serve(false)
		b.drainOnHook(b.nodes[0])
		wait(3 * time.Minute)
		if b.machine(b.nodes[0]).HooksCompleted == 0 {
			b.t.Error("the hook was not completed")
		}
	})
}

// filterLog notes each filter that tasks are listed by.
type filterLog struct {
	*sim.Link
	filters []fleet.TaskFilter
}

func (l *filterLog) Tasks(ctx context.Context, filter fleet.TaskFilter) ([]fleet.Task, error) {
	l.filters = append(l.filters, filter)
	return l.Link.Tasks(ctx, filter)
}

func TestARemovalAsksOnlyForItsOwnTasks(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		b.AddService("web", nil, b.nodes...)
		b.Kill(b.nodes[0])
		time.Sleep(time.Minute)
		log := &filterLog{Link: b.Connect(b.Control)}
		report, err := b.reconcilerOn(log, log.Link).Pass(b.t.Context(), reconcile.Options{})
		if err != nil || report.Released.Tasks != 1 {
			b.t.Fatalf("%+v, %v", report, err)
		}
		if len(log.filters) != 2 || len(log.filters[0].NodeIDs) != 1 || len(log.filters[1].IDs) != 1 {
			b.t.Errorf("it listed tasks by %+v", log.filters)
		}
	})
}

func (b *bed) reconcilerOn(swarm reconcile.Swarm, link *sim.Link) *reconcile.Reconciler {
	provider := azure.New(link.Azure(), azure.Scope{ResourceGroupID: sim.ResourceGroupID()})
	return reconcile.New(reconcile.Config{Swarm: swarm, Providers: []cloud.Provider{provider}, Settings: b.settings})
}

func TestARemovalIsToldWhileThePassWaitsForAPromotion(t *testing.T) {
	onBed(t, sim.Uniform, func(b *bed) {
		managers := b.managers(2)
		b.settings.ManagerGroups, b.settings.ManagerCount, b.RaftEntry = []string{"agents"}, 3, time.Hour
		b.Kill(managers[0])
		time.Sleep(time.Minute)
		told := make(chan []reconcile.Deed, 10)
		ctx, stop := context.WithTimeout(b.t.Context(), 5*time.Second)
		defer stop()
		b.keeper(b.Control).Run(ctx, reconcile.Service{OnDeeds: func(deeds []reconcile.Deed) { told <- deeds }})
		if len(told) == 0 || !slices.ContainsFunc(<-told, func(deed reconcile.Deed) bool { return deed.Removal }) {
			b.t.Error("the removal was kept until the end of the pass")
		}
	})
}
