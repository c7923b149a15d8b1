package reconcile

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// listingGap is the least time between two listings, so that a burst of events shares them.
const listingGap = time.Second

// cloudView is the last survey of every cloud, and the nodes that it was made for. Its times are local.
type cloudView struct {
	providers []Provider
	surveys   []fleet.Survey
	surveyed  map[string]identity // nil: the survey is out of date
	readAt    time.Time
	listedAt  time.Time            // by a survey or a poll
	polledAt  map[string]time.Time // by group id
}

// identity is all of a node that a finding depends on. State is part of it,
// because the cloud must be read after the swarm has said that a node is Down.
type identity struct {
	state                        fleet.NodeState
	hostname, engineLabel        string
	addr, raftAddr               netip.Addr
	owner, group, instance, name string
}

func identityOf(n *fleet.Node) identity {
	return identity{
		n.State, n.Hostname, n.EngineLabels[fleet.LabelInstance], n.Addr, n.RaftAddr,
		n.Labels[fleet.LabelOwner], n.Labels[fleet.LabelGroup], n.Labels[fleet.LabelInstance], n.Labels[fleet.LabelVM],
	}
}

// covers reports whether the last survey was made for each of these nodes as it is now.
func (c *cloudView) covers(nodes []fleet.Node) bool {
	for i := range nodes {
		if c.surveyed[nodes[i].ID] != identityOf(&nodes[i]) {
			return false
		}
	}
	return c.surveyed != nil
}

func (c *cloudView) outdate() { c.surveyed = nil }

func (c *cloudView) untilNextListing() time.Duration {
	if len(c.providers) == 0 {
		return 0
	}
	return listingGap - time.Since(c.listedAt)
}

func (c *cloudView) survey(ctx context.Context, nodes []fleet.Node, clock func() time.Time) {
	c.surveys = make([]fleet.Survey, len(c.providers))
	var clouds sync.WaitGroup
	for i, provider := range c.providers {
		clouds.Go(func() { c.surveys[i] = provider.Survey(ctx, nodes, clock) })
	}
	clouds.Wait()
	c.surveyed = make(map[string]identity, len(nodes))
	for i := range nodes {
		c.surveyed[nodes[i].ID] = identityOf(&nodes[i])
	}
	c.readAt, c.listedAt, c.polledAt = time.Now(), time.Now(), map[string]time.Time{}
}

func (c *cloudView) groups() []*fleet.Group {
	var groups []*fleet.Group
	for _, survey := range c.surveys {
		for i := range survey.Groups {
			groups = append(groups, &survey.Groups[i])
		}
	}
	return groups
}

// providerOf gives the provider that surveyed a group, or nil.
func (c *cloudView) providerOf(groupID string) Provider {
	for i, survey := range c.surveys {
		if slices.ContainsFunc(survey.Groups, func(g fleet.Group) bool { return g.ID == groupID }) {
			return c.providers[i]
		}
	}
	return nil
}

func (c *cloudView) pollDue(group *fleet.Group, every time.Duration) time.Time {
	if !group.GivesNotice || group.Err != nil {
		return time.Time{}
	}
	last := c.readAt
	if polled, ok := c.polledAt[group.ID]; ok {
		last = polled
	}
	return last.Add(max(every, group.MinPoll, listingGap))
}

// nextPoll is when the next group that gives notice is due to be polled, or zero.
func (c *cloudView) nextPoll(every time.Duration) time.Time {
	var next time.Time
	for _, group := range c.groups() {
		next = earliest(next, c.pollDue(group, every))
	}
	return next
}

// poll asks the groups that are due who is leaving, and outdates the survey if it says otherwise.
func (c *cloudView) poll(ctx context.Context, every time.Duration) {
	for _, group := range c.groups() {
		if due := c.pollDue(group, every); c.surveyed == nil || due.IsZero() || time.Now().Before(due) {
			continue
		}
		departing, err := c.providerOf(group.ID).Departing(ctx, group.ID)
		c.polledAt[group.ID], c.listedAt = time.Now(), time.Now()
		if err != nil || !maps.Equal(notices(departing), notices(group.Instances)) {
			c.outdate() // the survey meets the same error, and reports it
		}
	}
}

// notices says of each departing instance whether it waits for the hook.
func notices(instances []fleet.Instance) map[string]bool {
	waiting := map[string]bool{}
	for i := range instances {
		if instances[i].State.Departed() {
			waiting[instances[i].ID] = instances[i].AwaitsHook
		}
	}
	return waiting
}
