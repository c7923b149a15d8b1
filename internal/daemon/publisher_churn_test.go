package daemon

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// churn is a publisher, and one group whose nodes are removed and whose machines then go.
type churn struct {
	*publishing
	t         *testing.T
	publisher *Publisher
	managers  []string
	machines  []fleet.Instance
	unread    bool
	removals  int
	writes    int
}

func inChurn(t *testing.T, test func(c *churn)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		world := sim.New()
		c := &churn{publishing: &publishing{Link: world.Connect(world.Control), token: "first"}, t: t, managers: []string{"10.0.0.4:2377"}}
		c.publisher = NewPublisher("swarm-join", c, c)
		go c.publisher.run(t.Context(), func(Event) {})
		c.turn()
		test(c)
	})
}

func (c *churn) JoinInfo(context.Context) (swarm.JoinInfo, error) {
	return swarm.JoinInfo{ClusterID: "ours", WorkerToken: c.token, Managers: c.managers}, nil
}

func (c *churn) Write(ctx context.Context, value string) error {
	c.writes++
	return c.publishing.Write(ctx, value)
}

// turn reports to the publisher, and gives it two seconds.
func (c *churn) turn() {
	group := &fleet.Group{ID: "g", Name: "workers", Instances: c.machines}
	if c.unread {
		group.Instances, group.Err = nil, errors.New("throttled")
	}
	report := &reconcile.Report{Time: time.Now(), Groups: []reconcile.GroupReport{{ID: group.ID, Name: group.Name, Group: group}}}
	c.publisher.observe("default", &reconcile.Turn{Gate: &gate.Gate{}, Leader: true, Report: report})
	time.Sleep(2 * publishGap)
	synctest.Wait()
}

// remove records the removal of a node whose machine is in that state, and gives the node's id.
func (c *churn) remove(class string, state fleet.MachineState) string {
	c.removals++
	node, machine := fmt.Sprintf("node-%04d", c.removals), fmt.Sprint("i-", c.removals)
	c.machines = append(c.machines, fleet.Instance{ID: machine, State: state})
	removal := store.Removal{ID: node, Group: "workers", Class: class, Time: time.Now(), Labels: fleet.Adoption{Owner: "default", Instance: machine}.Labels()}
	if err := store.Settle(c.t.Context(), c, nil, []store.Removal{removal}, nil, time.Now()); err != nil {
		c.t.Fatal(err)
	}
	return node
}

func (c *churn) wantPublished(what, text string) {
	c.t.Helper()
	if c.turn(); !strings.Contains(c.value, text) {
		c.t.Fatalf("%s, %s, is not in the record: %s", what, text, c.value)
	}
}

func TestADayOfHeavyChurnWritesTheRecordUnder100Times(t *testing.T) {
	inChurn(t, func(c *churn) {
		dice := rand.New(rand.NewPCG(1, 1))
		for minute := 0; minute < 24*60; minute += 2 {
			next := time.Now().Add(2 * time.Minute)
			c.unread = dice.IntN(5) == 0
			c.machines = slices.DeleteFunc(c.machines, func(fleet.Instance) bool { return dice.IntN(10) == 0 })
			c.remove("failed", fleet.Running)
			switch minute % 120 {
			case 10:
				c.managers = []string{c.managers[0], fmt.Sprintf("10.0.%d.5:2377", minute/120)}
				c.wantPublished("a new manager", c.managers[1])
			case 12:
				c.managers = c.managers[1:]
				c.wantPublished("the managers that are left", `["`+c.managers[0]+`"]`)
			case 70:
				c.token = fmt.Sprint("token-", minute)
				c.wantPublished("a new token", c.token)
			default:
				c.turn()
			}
			time.Sleep(time.Until(next))
		}
		t.Logf("%d removals, 24 changes of managers and 12 tokens took %d writes", c.removals, c.writes)
		if c.writes >= 100 {
			t.Error("that is too many")
		}

		c.unread = false
		last := c.remove("failed", fleet.Running)
		time.Sleep(removalGap)
		c.wantPublished("the last removal of the day", last)
		time.Sleep(removalGap)
		c.wantPublished("a lone removal", c.remove("failed", fleet.Running))
	})
}

func TestNeitherAnUnreadGroupNorAnExpiredEntryCausesAWrite(t *testing.T) {
	inChurn(t, func(c *churn) {
		expired := c.remove("failed", fleet.Running)
		c.wantPublished("a lone removal", expired)
		c.machines, c.writes = nil, 0
		if c.turn(); c.writes > 0 {
			t.Error("the record was written only to drop an entry")
		}
		c.token = "second"
		if c.turn(); strings.Contains(c.value, expired) {
			t.Errorf("the next write kept the expired entry: %s", c.value)
		}
		c.writes = 0
		for range 10 {
			c.unread = !c.unread
			c.turn()
		}
		c.remove("leaving", fleet.Terminating)
		if c.turn(); c.writes > 0 {
			t.Errorf("the record was written %d times: %s", c.writes, c.value)
		}
		c.unread = true
		c.wantPublished("a removal while the group is unread", c.remove("leaving", fleet.Running))
	})
}
