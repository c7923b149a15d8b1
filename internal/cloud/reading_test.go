package cloud

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// canned is a provider of one group, whose listing takes some time on its own clock.
type canned struct {
	now      time.Time
	takes    time.Duration
	group    fleet.Group
	machines map[string]fleet.Instance
}

func (*canned) Name() string          { return "canned" }
func (*canned) Parts([]string) []Part { return nil }
func (c *canned) Now() time.Time      { return c.now }

func (c *canned) Survey() fleet.Survey { return fleet.Survey{Groups: []fleet.Group{c.group}} }

func (c *canned) Machines(context.Context, []fleet.Sought) (map[string]fleet.Instance, error) {
	return c.machines, nil
}

func (*canned) Holders(context.Context, []netip.Addr) (map[netip.Addr]fleet.Holder, error) {
	return map[netip.Addr]fleet.Holder{}, nil
}

// readFor reads the group for one node that was adopted as the machine "own".
func (c *canned) readFor(t *testing.T, state fleet.NodeState) *fleet.Group {
	t.Helper()
	node := fleet.Node{ID: "node", State: state, Spec: fleet.Spec{Labels: fleet.Adoption{Owner: "default", Group: c.group.ID, Instance: "own"}.Labels()}}
	part := &Part{List: func(context.Context, ListOptions) (Listing, error) {
		c.now = c.now.Add(c.takes)
		return c, nil
	}}
	r, err := read(t.Context(), c, part, &Request{Nodes: []fleet.Node{node}, Clock: c.Now}, ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return &r.Groups[0]
}

func member(id string, state fleet.MachineState) fleet.Instance {
	return fleet.Instance{ID: id, Group: "agents", State: state}
}

func TestAMemberThatTheListingLacksStillMakesASurplus(t *testing.T) {
	c := &canned{
		group:    fleet.Group{ID: "agents", Desired: 1, Instances: []fleet.Instance{member("surplus", fleet.Running)}},
		machines: map[string]fleet.Instance{"own": member("own", fleet.Running)},
	}
	if group := c.readFor(t, fleet.NodeReady); !group.Surplus() {
		t.Errorf("a group of one has no surplus with the members %+v", group.Instances)
	}
}

// Its disk may be on a new machine by now, which the listing is too old to show.
func TestAMachineThatWentDuringASlowListingWaitsForTheNext(t *testing.T) {
	for later, want := range map[fleet.MachineState]fleet.MachineState{
		fleet.Gone: fleet.CannotTell, fleet.Terminating: fleet.CannotTell, fleet.Starting: fleet.Starting,
	} {
		c := &canned{
			takes:    2 * slowListing,
			group:    fleet.Group{ID: "agents", Instances: []fleet.Instance{member("own", fleet.Stopped)}},
			machines: map[string]fleet.Instance{"own": member("own", later)},
		}
		if got := c.readFor(t, fleet.NodeDown).Instances[0].State; got != want {
			t.Errorf("a machine that turned out to be %v is %v", later, got)
		}
	}
}
