package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// listing is what is known of one group.
type listing struct {
	Group
	known         bool
	missing       bool
	expected      bool // the settings name it, or it is missing and has a live node
	err           error
	subnets       []Subnet // nil until they were read
	subnetsUnread bool

	// These are read apart, and added for each survey.
	hooked      bool
	hookTimeout time.Duration
	hookErr     error
	warm        []Member
	warmPool    cloud.Status
	warmPoolErr error
}

func (l *listing) failure() error { return cmp.Or(l.err, l.warmPoolErr) }

// reading is the groups and their instances, as one read found them. It does not change once that has ended.
type reading struct {
	scope        *Scope
	began        time.Time     // on the engine's clock
	clockStepped time.Time     // when that clock last jumped forward
	skew         time.Duration // from AWS's clock to the engine's

	account  string // empty if it has never been read
	listings []*listing
	byName   map[string]*listing
	untagged *listing // stands for the tagged groups when they could not be listed

	instances map[string]Instance
	// partial says why instances holds only some of the members, and nothing else.
	partial   error
	subnets   map[string]Subnet // by id
	subnetsAt time.Time
}

func (p *Provider) newReading() *reading {
	r := &reading{scope: &p.scope, byName: map[string]*listing{}, instances: map[string]Instance{}, subnets: map[string]Subnet{}}
	for _, name := range p.scope.Names {
		r.add(name).expected = true
	}
	return r
}

func (r *reading) id(l *listing) string { return GroupID(r.account, r.scope.Region, l.Name) }

func (r *reading) add(name string) *listing {
	if r.byName[name] == nil {
		r.byName[name] = &listing{Group: Group{Name: name, Desired: fleet.SizeUnstated}}
		r.listings = append(r.listings, r.byName[name])
	}
	return r.byName[name]
}

// fail gives every group the error, with one more to stand for the tagged groups that may not have been found.
func (r *reading) fail(err error) {
	if len(r.scope.Tags) > 0 {
		r.untagged = r.add("tags " + r.scope.tagList())
	}
	for _, l := range r.listings {
		l.err = err
	}
}

func (p *Provider) readAccount(ctx context.Context, round *cloud.Round, last *reading) (*reading, error) {
	r := p.newReading()
	r.began, r.clockStepped = round.Clock(), round.ClockStepped
	if last != nil && r.began.Sub(last.subnetsAt) < round.Audit {
		r.subnets, r.subnetsAt = maps.Clone(last.subnets), last.subnetsAt
	} else {
		r.subnetsAt = r.began
	}
	if err := r.findGroups(ctx, p.api, round.Nodes); err != nil {
		r.account = cmp.Or(r.account, cmp.Or(last, r).account) // so that the groups keep their ids
		r.fail(err)
		return r, err
	}
	if len(r.listings) == 0 {
		r.fail(fmt.Errorf("no Auto Scaling group in %s has the tags %s; check them, the region and the account", p.scope.Region, p.scope.tagList()))
		return r, nil
	}
	err := p.readInstances(ctx, r, round.Nodes)
	for _, l := range r.listings {
		l.missing, l.err, l.subnetsUnread = !l.known, err, r.partial != nil
	}
	r.skew = round.Clock().Sub(p.api.Now())
	return r, err
}

func (r *reading) findGroups(ctx context.Context, api API, nodes []fleet.Node) (err error) {
	var named, tagged []Group
	if len(r.scope.Names) > 0 {
		if named, err = api.GroupsNamed(ctx, r.scope.Names); err != nil {
			return fmt.Errorf("read Auto Scaling groups: %w", err)
		}
	}
	if len(r.scope.Tags) > 0 {
		if tagged, err = api.GroupsTagged(ctx, r.scope.Tags); err != nil {
			return fmt.Errorf("find Auto Scaling groups by tag: %w", err)
		}
	}
	for _, group := range slices.Concat(named, tagged) {
		l := r.add(group.Name)
		l.Group, l.known, r.account = group, true, group.Account
	}
	if r.account == "" {
		if r.account, err = api.Account(ctx); err != nil {
			return fmt.Errorf("ask which AWS account this is: %w", err)
		}
	}
	return r.findDeletedGroups(ctx, api, nodes)
}

// findDeletedGroups adds the groups that nodes were adopted from under discovery and that exist no more.
// One that exists, but has lost the tags, is no longer configured.
func (r *reading) findDeletedGroups(ctx context.Context, api API, nodes []fleet.Node) error {
	recalled := map[string]bool{}
	for i := range nodes {
		if name, here := r.adoptedHere(&nodes[i]); here && len(r.scope.Tags) > 0 && r.byName[name] == nil {
			recalled[name] = true
		}
	}
	if len(recalled) == 0 {
		return nil
	}
	existing, err := api.GroupsNamed(ctx, slices.Sorted(maps.Keys(recalled)))
	if err != nil {
		return fmt.Errorf("read Auto Scaling groups: %w", err)
	}
	for _, group := range existing {
		delete(recalled, group.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(recalled)) {
		r.add(name)
	}
	return nil
}

// adoptedHere gives the group that a node was adopted from, if that was in this account and region.
// A group of the same name elsewhere proves nothing. With the account unread, every group has an error.
func (r *reading) adoptedHere(node *fleet.Node) (string, bool) {
	adoption, _ := node.Adoption()
	account, region, name, ok := splitGroupID(adoption.Group)
	samePlace := region == r.scope.Region && (account == r.account || r.account == "")
	return name, ok && samePlace && isInstanceID(adoption.Instance)
}

// adoptedFrom gives the configured group that the node was adopted from, or nil.
func (r *reading) adoptedFrom(node *fleet.Node) (fleet.Adoption, *listing) {
	adoption, _ := node.Adoption()
	name, here := r.adoptedHere(node)
	if !here {
		return adoption, nil
	}
	return adoption, cmp.Or(r.byName[name], r.untagged)
}
