package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	// zoneTimeout keeps a zone that is down from making the other zones' readings too old to act on.
	zoneTimeout = 10 * time.Second
	subnetLife  = 5 * time.Minute
)

// readInstances lists the groups' VPCs. If that fails as it may in a zone's outage, it reads the members zone by zone.
func (l *listing) readInstances(ctx context.Context) error {
	err := l.memory.vpcListing.Do("", func() error { return l.listVPCs(ctx) })
	if err == nil {
		return nil
	}
	clear(l.instances)
	if answer, answered := errors.AsType[*cloud.Error](err); answered && answer.Result != cloud.Failed { // more calls would not help
		return err
	}
	if l.readMembersByZone(ctx); len(l.instances) == 0 {
		return err
	}
	l.partial = fmt.Errorf("%w; until that ends, its adopted, live nodes are still drained, and no node is removed", err)
	return nil
}

func (l *listing) listVPCs(ctx context.Context) error {
	if err := l.findSubnetsOfMembers(ctx); err != nil {
		return err
	}
	if err := l.readSubnets(ctx); err != nil {
		return err
	}
	for _, vpc := range l.vpcs() {
		if err := l.keep(l.api.InstancesInVPC(ctx, vpc)); err != nil {
			return err
		}
	}
	// A terminated member has left its VPC, and a live one may be in another.
	return l.readUnlistedMembers(ctx, l.groups)
}

func (l *listing) keep(instances []Instance, err error) error {
	for _, instance := range instances {
		l.instances[instance.ID] = instance
	}
	return describe(err, "read EC2 instances")
}

// unlistedMembers gives the members that EC2 has not shown.
func (l *listing) unlistedMembers(groups []*listedGroup) (members []Member) {
	for _, g := range groups {
		members = append(members, slices.DeleteFunc(g.allMembers(), func(m Member) bool { return l.instances[m.ID].ID != "" })...)
	}
	return members
}

func (l *listing) readUnlistedMembers(ctx context.Context, groups []*listedGroup) error {
	var ids []string
	for _, member := range l.unlistedMembers(groups) {
		ids = append(ids, member.ID)
	}
	if len(ids) == 0 {
		return nil
	}
	return l.keep(l.api.InstancesByID(ctx, ids))
}

func (l *listing) readMembersByZone(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, zoneTimeout)
	defer cancel()
	zones := map[string][]string{}
	for _, member := range l.unlistedMembers(l.groups) {
		zones[member.Zone] = append(zones[member.Zone], member.ID)
	}
	var reads sync.WaitGroup
	var mu sync.Mutex
	for _, ids := range zones {
		reads.Go(func() {
			instances, err := l.api.InstancesOfZone(ctx, ids)
			mu.Lock()
			defer mu.Unlock()
			_ = l.keep(instances, err) // the members of a zone that fails stay unseen
		})
	}
	reads.Wait()
}

// findSubnetsOfMembers gives a group that is defined by zones the subnets that its members are in.
func (l *listing) findSubnetsOfMembers(ctx context.Context) error {
	byZones := slices.DeleteFunc(slices.Clone(l.groups), func(g *listedGroup) bool { return len(g.Subnets) > 0 })
	err := l.readUnlistedMembers(ctx, byZones)
	for _, g := range byZones {
		for _, member := range g.Members {
			if subnet := l.instances[member.ID].Subnet; subnet != "" && !slices.Contains(g.Subnets, subnet) {
				g.Subnets = append(g.Subnets, subnet)
			}
		}
	}
	return err
}

// readSubnets asks only for those that are not remembered from an earlier listing.
func (l *listing) readSubnets(ctx context.Context) error {
	if time.Since(l.memory.subnetsAt) > subnetLife {
		l.memory.subnets, l.memory.subnetsAt = map[string]Subnet{}, time.Now()
	}
	known := l.memory.subnets
	var unread []string
	for _, g := range l.groups {
		unread = append(unread, slices.DeleteFunc(slices.Clone(g.Subnets), func(id string) bool { return known[id].ID != "" })...)
	}
	if len(unread) > 0 {
		subnets, err := l.api.Subnets(ctx, slices.Compact(slices.Sorted(slices.Values(unread))))
		if err != nil {
			return fmt.Errorf("read the groups' subnets: %w", err)
		}
		for _, subnet := range subnets {
			known[subnet.ID] = subnet
		}
	}
	for _, g := range l.groups {
		for _, id := range g.Subnets {
			if subnet, exists := known[id]; exists {
				g.subnets = append(g.subnets, subnet)
			}
		}
	}
	return nil
}

func (l *listing) vpcs() (vpcs []string) {
	for _, g := range l.groups {
		for _, subnet := range g.subnets {
			vpcs = append(vpcs, subnet.VPC)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(vpcs)))
}
