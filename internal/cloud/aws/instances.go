package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// zoneTimeout keeps a zone that is down from making the other zones' readings too old to act on.
const zoneTimeout = 10 * time.Second

// readInstances lists the groups' VPCs. If that fails as it may in a zone's outage, it reads the members zone by zone.
func (p *Provider) readInstances(ctx context.Context, r *reading, nodes []fleet.Node) error {
	err := p.vpcListing.Do("", func() error { return r.listVPCs(ctx, p.api, nodes) })
	if err == nil {
		return nil
	}
	clear(r.instances)
	if answer, answered := errors.AsType[*cloud.Error](err); answered && answer.Result != cloud.Failed { // more calls would not help
		return err
	}
	if r.readMembersByZone(ctx, p.api); len(r.instances) == 0 {
		return err
	}
	r.partial = fmt.Errorf("%w; until that ends, its adopted, live nodes are still drained, and no node is removed", err)
	return nil
}

func (r *reading) listVPCs(ctx context.Context, api API, nodes []fleet.Node) error {
	if err := r.findSubnetsOfMembers(ctx, api); err != nil {
		return err
	}
	vpcs, err := r.readSubnets(ctx, api)
	if err != nil {
		return err
	}
	for _, vpc := range vpcs {
		if err := r.keep(api.InstancesInVPC(ctx, vpc)); err != nil {
			return err
		}
	}
	// A terminated instance has left its VPC, and a member may be in another.
	if ids := r.unlistedIDs(nodes); len(ids) > 0 {
		return r.keep(api.InstancesByID(ctx, ids))
	}
	return nil
}

func (r *reading) keep(instances []Instance, err error) error {
	for _, instance := range instances {
		r.instances[instance.ID] = instance
	}
	return describe(err, "read EC2 instances")
}

func (r *reading) readMembersByZone(ctx context.Context, api API) {
	ctx, cancel := context.WithTimeout(ctx, zoneTimeout)
	defer cancel()
	zones := map[string][]string{}
	for _, l := range r.listings {
		for _, member := range l.Members {
			zones[member.Zone] = append(zones[member.Zone], member.ID)
		}
	}
	var reads sync.WaitGroup
	var mu sync.Mutex
	for _, ids := range zones {
		reads.Go(func() {
			instances, err := api.InstancesOfZone(ctx, ids)
			mu.Lock()
			defer mu.Unlock()
			_ = r.keep(instances, err) // the members of a zone that fails stay unseen
		})
	}
	reads.Wait()
}

// findSubnetsOfMembers gives a group that is defined by zones the subnets that its members are in.
func (r *reading) findSubnetsOfMembers(ctx context.Context, api API) error {
	byZones := slices.DeleteFunc(slices.Clone(r.listings), func(l *listing) bool { return len(l.Subnets) > 0 })
	var ids []string
	for _, l := range byZones {
		for _, member := range l.Members {
			ids = append(ids, member.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	err := r.keep(api.InstancesByID(ctx, ids))
	for _, l := range byZones {
		for _, member := range l.Members {
			if subnet := r.instances[member.ID].Subnet; subnet != "" && !slices.Contains(l.Subnets, subnet) {
				l.Subnets = append(l.Subnets, subnet)
			}
		}
	}
	return err
}

// readSubnets asks only for those that are not remembered from an earlier reading.
func (r *reading) readSubnets(ctx context.Context, api API) (vpcs []string, err error) {
	var unread []string
	for _, l := range r.listings {
		unread = append(unread, slices.DeleteFunc(slices.Clone(l.Subnets), func(id string) bool { return r.subnets[id].ID != "" })...)
	}
	if len(unread) > 0 {
		subnets, err := api.Subnets(ctx, slices.Compact(slices.Sorted(slices.Values(unread))))
		if err != nil {
			return nil, fmt.Errorf("read the groups' subnets: %w", err)
		}
		for _, subnet := range subnets {
			r.subnets[subnet.ID] = subnet
		}
	}
	for _, l := range r.listings {
		for _, id := range l.Subnets {
			if subnet, exists := r.subnets[id]; exists {
				l.subnets, vpcs = append(l.subnets, subnet), append(vpcs, subnet.VPC)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(vpcs))), nil
}

func (r *reading) unlistedIDs(nodes []fleet.Node) []string {
	wanted := map[string]bool{}
	want := func(id string) {
		if _, listed := r.instances[id]; !listed && isInstanceID(id) {
			wanted[id] = true
		}
	}
	for _, l := range r.listings {
		for _, member := range l.Members {
			want(member.ID)
		}
	}
	for i := range nodes {
		if adoption, from := r.adoptedFrom(&nodes[i]); from != nil {
			want(adoption.Instance)
		} else {
			want(nodes[i].ShortName())
			want(identity.EngineLabel(&nodes[i]))
		}
	}
	return slices.Sorted(maps.Keys(wanted))
}
