package aws

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// One call reads many groups, and EC2 is read for all of them, so those calls also rest together.
const (
	gateGroups = "call:groups"
	gateEC2    = "call:ec2"
)

// listing is everything that one survey has read about one group.
type listing struct {
	Group
	known   bool
	missing bool
	named   bool // the settings name it
	err     error
	hooked  bool
	hookErr error
	subnets []Subnet // nil until they were read
}

// survey is one reading of the groups, for one list of nodes.
type survey struct {
	provider  *Provider
	nodes     []fleet.Node
	addresses map[string]netip.Addr
	now       time.Time
	readAt    time.Time
	skew      time.Duration // from AWS's clock to the engine's

	account   string // empty if it could not be read
	listings  []*listing
	untagged  *listing // stands for the tagged groups when they could not be listed
	instances map[string]Instance

	index    *identity.Index
	members  map[string][]fleet.Instance // by group name
	departed map[string]fleet.Instance   // going or gone, and in no group any more
	unseen   map[string]Member           // in a group, but not shown by EC2
}

func (s *survey) id(l *listing) string { return GroupID(s.account, s.provider.scope.Region, l.Name) }

func (s *survey) listing(name string) *listing {
	if at := slices.IndexFunc(s.listings, func(l *listing) bool { return l.Name == name }); at >= 0 {
		return s.listings[at]
	}
	return nil
}

func (s *survey) add(name string) *listing {
	if l := s.listing(name); l != nil {
		return l
	}
	s.listings = append(s.listings, &listing{Group: Group{Name: name, Desired: fleet.SizeUnstated}})
	return s.listings[len(s.listings)-1]
}

func (s *survey) readGroups(ctx context.Context) {
	p := s.provider
	for _, name := range p.scope.Names {
		s.add(name).named = true
	}
	err := p.backoff.Do(gateGroups, func() error { return s.findGroups(ctx) })
	if len(p.scope.Tags) > 0 && (err != nil || len(s.listings) == 0) {
		s.untagged = s.add("tags " + p.scope.tagList())
		s.untagged.err = fmt.Errorf("no Auto Scaling group in %s has the tags %s; check them, the region and the account", p.scope.Region, p.scope.tagList())
	}
	for _, l := range s.listings {
		switch {
		case err != nil:
			l.err = err
		case l.known:
			s.readHook(ctx, l)
			s.readWarmPool(ctx, l)
		case l != s.untagged:
			l.missing = true
		}
	}
}

func (s *survey) findGroups(ctx context.Context) error {
	p := s.provider
	var groups []Group
	if len(p.scope.Names) > 0 {
		named, err := p.api.GroupsNamed(ctx, p.scope.Names)
		if err != nil {
			return fmt.Errorf("read Auto Scaling groups: %w", err)
		}
		groups = named
	}
	if len(p.scope.Tags) > 0 {
		tagged, err := p.api.GroupsTagged(ctx, p.scope.Tags)
		if err != nil {
			return fmt.Errorf("find Auto Scaling groups by tag: %w", err)
		}
		groups = append(groups, tagged...)
	}
	for _, group := range groups {
		l := s.add(group.Name)
		l.Group, l.known, s.account = group, true, group.Account
	}
	if s.account == "" {
		var err error
		if s.account, err = p.api.Account(ctx); err != nil {
			return fmt.Errorf("ask which AWS account this is: %w", err)
		}
	}
	return s.findDeletedGroups(ctx)
}

// findDeletedGroups adds the groups that nodes were adopted from under discovery and that exist no more.
// One that exists, but has lost the tags, is no longer configured.
func (s *survey) findDeletedGroups(ctx context.Context) error {
	p := s.provider
	recalled := map[string]bool{}
	for i := range s.nodes {
		if name, here := s.adoptedHere(&s.nodes[i]); here && len(p.scope.Tags) > 0 && s.listing(name) == nil {
			recalled[name] = true
		}
	}
	if len(recalled) == 0 {
		return nil
	}
	existing, err := p.api.GroupsNamed(ctx, slices.Sorted(maps.Keys(recalled)))
	if err != nil {
		return fmt.Errorf("read Auto Scaling groups: %w", err)
	}
	for _, group := range existing {
		delete(recalled, group.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(recalled)) {
		s.add(name)
	}
	return nil
}

// adoptedHere gives the group that a node was adopted from, if that was in this account and region.
// A group of the same name elsewhere proves nothing. With the account unread, every group has an error.
func (s *survey) adoptedHere(node *fleet.Node) (string, bool) {
	adoption, _ := node.Adoption()
	account, region, name, ok := splitGroupID(adoption.Group)
	return name, ok && isInstanceID(adoption.Instance) && region == s.provider.scope.Region && (account == s.account || s.account == "")
}

func (s *survey) readWarmPool(ctx context.Context, l *listing) {
	if !l.HasWarmPool {
		return
	}
	l.err = s.provider.backoff.Do(s.id(l), func() error {
		warm, err := s.provider.api.WarmPool(ctx, l.Name)
		l.Members = slices.Concat(l.Members, warm)
		return describe(err, "read the warm pool of %q", l.Name)
	})
}

// readHook checks that the hook exists, since AWS answers a wrong name as it does a hook that was completed.
func (s *survey) readHook(ctx context.Context, l *listing) {
	p := s.provider
	if p.scope.Hook == "" {
		return
	}
	l.hooked = true // if it cannot be checked, trust the settings
	l.hookErr = p.backoff.Do(s.id(l)+":hook", func() error {
		hooks, err := p.api.TerminationHooks(ctx, l.Name)
		if err == nil {
			l.hooked = slices.Contains(hooks, p.scope.Hook)
		}
		return describe(err, "read the lifecycle hooks of %q", l.Name)
	})
	if !l.hooked {
		l.hookErr = fmt.Errorf("group %q has no termination hook named %q, so its instances get no time to drain", l.Name, p.scope.Hook)
	}
}

func (s *survey) readInstances(ctx context.Context) {
	s.instances = map[string]Instance{}
	if !slices.ContainsFunc(s.listings, func(l *listing) bool { return l.err == nil }) {
		return
	}
	err := s.provider.backoff.Do(gateEC2, func() error {
		if err := s.findSubnetsOfMembers(ctx); err != nil {
			return err
		}
		vpcs, err := s.readSubnets(ctx)
		if err != nil {
			return err
		}
		for _, vpc := range vpcs {
			if err := s.keep(s.provider.api.InstancesInVPC(ctx, vpc)); err != nil {
				return err
			}
		}
		// A terminated instance has left its VPC, and a member may be in another.
		if ids := s.unlistedIDs(); len(ids) > 0 {
			return s.keep(s.provider.api.InstancesByID(ctx, ids))
		}
		return nil
	})
	if err == nil {
		return
	}
	clear(s.instances)
	for _, l := range s.listings {
		if l.err == nil {
			l.err = err
		}
	}
}

func (s *survey) keep(instances []Instance, err error) error {
	for _, instance := range instances {
		s.instances[instance.ID] = instance
	}
	return describe(err, "read EC2 instances")
}

// findSubnetsOfMembers gives a group that is defined by zones the subnets that its members are in.
func (s *survey) findSubnetsOfMembers(ctx context.Context) error {
	var ids []string
	for _, l := range s.listings {
		for _, member := range l.Members {
			if len(l.Subnets) == 0 {
				ids = append(ids, member.ID)
			}
		}
	}
	if len(ids) == 0 {
		return nil
	}
	err := s.keep(s.provider.api.InstancesByID(ctx, ids))
	for _, l := range s.listings {
		if len(l.Subnets) > 0 {
			continue
		}
		for _, member := range l.Members {
			if subnet := s.instances[member.ID].Subnet; subnet != "" {
				l.Subnets = append(l.Subnets, subnet)
			}
		}
	}
	return err
}

func (s *survey) readSubnets(ctx context.Context) (vpcs []string, err error) {
	var ids []string
	for _, l := range s.listings {
		ids = append(ids, l.Subnets...)
	}
	if len(ids) == 0 {
		return nil, nil
	}
	subnets, err := s.provider.api.Subnets(ctx, slices.Compact(slices.Sorted(slices.Values(ids))))
	if err != nil {
		return nil, fmt.Errorf("read the groups' subnets: %w", err)
	}
	for _, subnet := range subnets {
		vpcs = append(vpcs, subnet.VPC)
		for _, l := range s.listings {
			if slices.Contains(l.Subnets, subnet.ID) {
				l.subnets = append(l.subnets, subnet)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(vpcs))), nil
}

func (s *survey) unlistedIDs() []string {
	wanted := map[string]bool{}
	want := func(id string) {
		if _, listed := s.instances[id]; !listed && isInstanceID(id) {
			wanted[id] = true
		}
	}
	for _, l := range s.listings {
		for _, member := range l.Members {
			want(member.ID)
		}
	}
	for i := range s.nodes {
		if adoption, from := s.adoptedFrom(&s.nodes[i]); from != nil {
			want(adoption.Instance)
		} else {
			want(s.nodes[i].ShortName())
			want(identity.EngineLabel(&s.nodes[i]))
		}
	}
	return slices.Sorted(maps.Keys(wanted))
}

func (s *survey) group(l *listing) fleet.Group {
	p := s.provider
	group := fleet.Group{
		ID: s.id(l), Name: l.Name, Provider: providerName, Desired: l.Desired, Minimum: l.Minimum, Instances: s.members[l.Name],
		GivesNotice: l.hooked, ReadAt: s.readAt, Err: l.err, RetryIn: p.backoff.Remaining(gateGroups, gateEC2, s.id(l)),
	}
	if l.hookErr != nil {
		group.Warning = l.hookErr.Error()
	}
	if l.missing && l.err == nil {
		group.Missing = true
		group.Err = fmt.Errorf("no Auto Scaling group %q in %s of account %s; check its name, the region and the account", l.Name, p.scope.Region, s.account)
	}
	return group
}
