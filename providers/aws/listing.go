package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	// visibilityLag is how long EC2 may deny that a new instance exists.
	visibilityLag = 5 * time.Minute
	parallelReads = 8
)

// listing is one reading of the groups, and of the instances in their VPCs.
type listing struct {
	*Provider
	account   string
	groups    []*listedGroup
	instances map[string]Instance // by id
	// partial says why instances holds only some of the members, and nothing else.
	partial error

	spot    map[string]string // the status of each spot request, by instance id; nil unless they were read
	spotErr error
}

type listedGroup struct {
	Group
	missing bool
	subnets []Subnet
	warm    []Member
	warmErr error
	hook    hookCheck
}

func (g *listedGroup) allMembers() []Member { return slices.Concat(g.Members, g.warm) }

func (l *listing) group(name string) *listedGroup {
	if at := slices.IndexFunc(l.groups, func(g *listedGroup) bool { return g.Name == name }); at >= 0 {
		return l.groups[at]
	}
	return nil
}

func (p *Provider) list(ctx context.Context, adoptedFrom []string, options cloud.ListOptions) (*listing, error) {
	l := &listing{Provider: p, instances: map[string]Instance{}}
	if err := l.findGroups(ctx); err != nil {
		return nil, err
	}
	if err := l.findDeletedGroups(ctx, adoptedFrom); err != nil {
		return nil, err
	}
	if len(l.groups) == 0 {
		l.expect(p.scope.tagged())
	}
	l.readWarmPools(ctx)
	l.checkHooks(ctx, options.Routine)
	if err := l.readInstances(ctx); err != nil {
		return nil, err
	}
	if options.Notices {
		l.spot, l.spotErr = l.readSpot(ctx)
	}
	return l, nil
}

func (l *listing) findGroups(ctx context.Context) (err error) {
	var named, tagged []Group
	if len(l.scope.Names) > 0 {
		if named, err = l.api.GroupsNamed(ctx, l.scope.Names); err != nil {
			return fmt.Errorf("read Auto Scaling groups: %w", err)
		}
	}
	if len(l.scope.Tags) > 0 {
		if tagged, err = l.api.GroupsTagged(ctx, l.scope.Tags); err != nil {
			return fmt.Errorf("find Auto Scaling groups by tag: %w", err)
		}
	}
	for _, name := range l.scope.Names {
		l.expect(name)
	}
	for _, group := range slices.Concat(named, tagged) {
		*l.expect(group.Name) = listedGroup{Group: group}
		l.account = group.Account
	}
	if l.account == "" {
		l.account, err = l.api.Account(ctx)
	}
	return describe(err, "ask which AWS account this is")
}

// expect gives the group of that name, which is missing until it is found.
func (l *listing) expect(name string) *listedGroup {
	if l.group(name) == nil {
		l.groups = append(l.groups, &listedGroup{Group: Group{Name: name}, missing: true})
	}
	return l.group(name)
}

// findDeletedGroups adds the groups that nodes were adopted from when they had the tags, and that exist no more.
// One that exists, but has lost the tags, is no longer configured.
func (l *listing) findDeletedGroups(ctx context.Context, adoptedFrom []string) error {
	var names []string
	for _, id := range adoptedFrom {
		if name := nameOf(id); id == GroupID(l.account, l.scope.Region, name) && l.group(name) == nil {
			names = append(names, name)
		}
	}
	if len(names) == 0 || len(l.scope.Tags) == 0 {
		return nil
	}
	existing, err := l.api.GroupsNamed(ctx, names)
	for _, name := range names {
		if !slices.ContainsFunc(existing, func(group Group) bool { return group.Name == name }) {
			l.expect(name)
		}
	}
	return describe(err, "read Auto Scaling groups")
}

// eachGroup makes a read for each group that passes the test. An error is that group's alone.
func (l *listing) eachGroup(test func(*listedGroup) bool, read func(*listedGroup)) {
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for _, g := range l.groups {
		if !g.missing && test(g) {
			reads.Go(func() error { read(g); return nil })
		}
	}
	_ = reads.Wait()
}

func (l *listing) readWarmPools(ctx context.Context) {
	l.eachGroup(func(g *listedGroup) bool { return g.HasWarmPool }, func(g *listedGroup) {
		warm, err := l.api.WarmPool(ctx, g.Name)
		g.warmErr = describe(err, "read the warm pool of %q", g.Name)
		// One that the group lists too was moving between the two.
		g.warm = slices.DeleteFunc(warm, func(w Member) bool {
			return slices.ContainsFunc(g.Members, func(m Member) bool { return m.ID == w.ID })
		})
	})
}

// Survey gives the groups, and the other instances of their VPCs.
func (l *listing) Survey() (survey fleet.Survey) {
	isMember, spotErr := make(map[string]bool, len(l.instances)), l.spotErr
	for _, g := range l.groups {
		group := l.describeGroup(g)
		for i := range group.Instances {
			isMember[group.Instances[i].ID] = true
		}
		if spotErr != nil && len(l.spotMembers(g)) > 0 {
			group.Warning, spotErr = joinWarnings(group.Warning, spotErr), nil // once is enough
		}
		survey.Groups = append(survey.Groups, group)
	}
	for id, instance := range l.instances {
		if !isMember[id] {
			survey.Others = append(survey.Others, describeInstance(id, &instance, &Member{}))
		}
	}
	slices.SortFunc(survey.Others, func(a, b fleet.Instance) int { return cmp.Compare(a.ID, b.ID) })
	return survey
}

func joinWarnings(warning string, err error) string {
	if warning == "" {
		return err.Error()
	}
	return warning + "; " + err.Error()
}

func (l *listing) describeGroup(g *listedGroup) fleet.Group {
	group := unreadGroup(GroupID(l.account, l.scope.Region, g.Name))
	if g.missing {
		group.Missing = l.partial == nil
		group.Err = fmt.Errorf("no Auto Scaling group %q in %s of account %s; check its name, the region and the account", g.Name, l.scope.Region, l.account)
		if g.Name == l.scope.tagged() {
			group.Err = fmt.Errorf("no Auto Scaling group in %s has the %s; check them, the region and the account", l.scope.Region, g.Name)
		}
		return group
	}
	group.Err = cmp.Or(g.warmErr, l.partial)
	group.Desired = g.Desired
	group.Minimum = g.Minimum
	group.Labels = cloud.LabelsOf(g.Tags)
	group.Hostnames = hostnames
	group.HostnamesAreCloudWide = true
	group.RebalancesZones = true
	group.UsualClaim = "EC2AMAZ-*"
	group.GivesNotice = g.hook.exists
	group.HookTimeout = g.hook.timeout
	if l.isPolled(g) {
		group.MinPoll = time.Second
	}
	if g.hook.err != nil {
		group.Warning = g.hook.err.Error()
	}
	for _, subnet := range g.subnets {
		group.Subnets = append(group.Subnets, subnet.Ranges...)
	}
	for _, member := range g.allMembers() {
		group.Instances = append(group.Instances, l.describeMember(g, &member, l.instances[member.ID]))
	}
	return group
}

func (l *listing) describeMember(g *listedGroup, member *Member, described Instance) fleet.Instance {
	instance := describeInstance(member.ID, &described, member)
	running := described.State == "running"
	instance.Group = GroupID(l.account, l.scope.Region, g.Name)
	instance.AwaitsHook = g.hook.exists && waiting(member.Lifecycle)
	instance.HookToCome = g.hook.exists && member.Lifecycle == "Terminating" && running
	if running && interrupted(l.spot[member.ID]) {
		instance.Notice = fleet.NoticeSpot
	} else if instance.AwaitsHook {
		instance.Notice = staysAfterHook[member.Lifecycle]
	}
	return instance
}
