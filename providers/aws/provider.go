package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// Name is the provider's name in reports.
const Name = "aws"

// Scope says which groups are nodekeeper's: those named, and those that have all of the tags.
type Scope struct {
	Region string
	Names  []string
	Tags   map[string]string
	Hook   string
}

// Provider lists the groups of one Scope.
type Provider struct {
	api    API
	scope  Scope
	memory memory
}

// memory only saves calls. A part is never listed twice at once, so it needs no lock.
type memory struct {
	subnets   map[string]Subnet // by id
	subnetsAt time.Time
	hooks     map[string]hookCheck   // by group name
	causes    map[string]soughtCause // by instance id
	// hookChecks spreads the routine reads of many groups' hooks over time.
	hookChecks *rate.Limiter
	// vpcListing backs off apart from the rest, which goes on without it during a zone's outage.
	vpcListing cloud.Backoff
}

// New makes a provider on an API.
func New(api API, scope Scope) *Provider {
	const hookChecksAtOnce = 10
	return &Provider{api: api, scope: scope, memory: memory{hookChecks: rate.NewLimiter(1, hookChecksAtOnce)}}
}

// Name is the provider's name in reports.
func (*Provider) Name() string { return Name }

// Now is the time on AWS's clock.
func (p *Provider) Now() time.Time { return p.api.Now() }

// Parts gives one part, since one call reads many groups, and EC2 is read for all of them.
func (p *Provider) Parts(adoptedFrom []string) []cloud.Part {
	part := cloud.Part{ID: Name, List: func(ctx context.Context, options cloud.ListOptions) (cloud.Listing, error) {
		return p.list(ctx, adoptedFrom, options)
	}}
	// Until the account has been read, only the nodes' labels give the groups' ids.
	unadopted := slices.Clone(p.scope.Names)
	for _, id := range adoptedFrom {
		region, name, isGroup := splitGroupID(id)
		mayBeInScope := len(p.scope.Tags) > 0 || slices.Contains(p.scope.Names, name)
		if isGroup && region == p.scope.Region && mayBeInScope {
			part.Groups = append(part.Groups, unreadGroup(id))
			unadopted = slices.DeleteFunc(unadopted, func(other string) bool { return other == name })
		}
	}
	if len(p.scope.Tags) > 0 {
		unadopted = append(unadopted, p.scope.tagged())
	}
	for _, name := range unadopted {
		part.Groups = append(part.Groups, unreadGroup(GroupID("", p.scope.Region, name)))
	}
	return []cloud.Part{part}
}

func unreadGroup(id string) fleet.Group {
	return fleet.Group{ID: id, Name: nameOf(id), Provider: Name, Desired: fleet.SizeUnstated, RecordsCauses: true, Lag: visibilityLag}
}

// Delete terminates one instance, and lowers its group's size so that nothing replaces it.
func (p *Provider) Delete(ctx context.Context, instance fleet.Instance) error {
	return describe(p.api.TerminateAndShrink(ctx, instance.ID), "terminate %s", instance.ID)
}

// Repair has the group replace one instance.
func (p *Provider) Repair(ctx context.Context, instance fleet.Instance) error {
	return describe(p.api.MarkUnhealthy(ctx, instance.ID), "mark %s unhealthy", instance.ID)
}

// ReleaseHook lets a waiting instance terminate.
func (p *Provider) ReleaseHook(ctx context.Context, instance fleet.Instance) error {
	err := p.api.CompleteHook(ctx, nameOf(instance.Group), p.scope.Hook, instance.ID)
	return describe(unlessAnswered(err), "complete lifecycle hook %q of %s", p.scope.Hook, instance.ID)
}

// ExtendHook keeps a waiting instance waiting. It fails with fleet.ErrNotFound for one that no longer waits.
func (p *Provider) ExtendHook(ctx context.Context, instance fleet.Instance) error {
	err := p.api.ExtendHook(ctx, nameOf(instance.Group), p.scope.Hook, instance.ID)
	if err != nil && unlessAnswered(err) == nil {
		err = fleet.ErrNotFound
	}
	return describe(err, "send a heartbeat for lifecycle hook %q of %s", p.scope.Hook, instance.ID)
}

// unlessAnswered drops the error for a hook that was completed before, or has timed out.
func unlessAnswered(err error) error {
	if answer, ok := errors.AsType[*cloud.Error](err); ok && strings.Contains(answer.Message, "No active Lifecycle Action") {
		return nil
	}
	return err
}

func describe(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}

// Probe tries the reads that only a Down or a leaving node calls for.
func (p *Provider) Probe(ctx context.Context) (probes []fleet.Probe) {
	for _, name := range slices.Sorted(maps.Keys(p.memory.hooks)) {
		err := p.api.Activities(ctx, name, func(Activity) bool { return false })
		probes = append(probes, fleet.Probe{Read: "read the activities of " + name, Err: err})
		if p.scope.Hook != "" {
			probes = append(probes, fleet.Probe{Read: fmt.Sprintf("find lifecycle hook %s of %s", p.scope.Hook, name), Err: p.memory.hooks[name].err})
		}
	}
	// Neither needs to exist: the permission is checked all the same.
	_, err := p.api.InstancesByID(ctx, []string{"i-00000000000000000"})
	probes = append(probes, fleet.Probe{Read: "read EC2 instances", Err: err})
	_, err = p.api.Interfaces(ctx, "vpc-00000000", []netip.Addr{netip.IPv4Unspecified()})
	return append(probes, fleet.Probe{Read: "read network interfaces", Err: err})
}

// GroupID is the value of fleet.LabelGroup for a group.
func GroupID(account, region, name string) string {
	return Name + ":" + account + ":" + region + ":" + name
}

func splitGroupID(id string) (region, name string, ok bool) {
	const fields = 4
	parts := strings.SplitN(id, ":", fields)
	if len(parts) != fields || parts[0] != Name || parts[3] == "" {
		return "", "", false
	}
	return parts[2], parts[3], true
}

func nameOf(groupID string) string {
	_, name, _ := splitGroupID(groupID)
	return name
}

// tagged is the name of what stands for the tagged groups while none is known.
func (s *Scope) tagged() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s.Tags)) {
		pairs = append(pairs, key+"="+s.Tags[key])
	}
	return "tags " + strings.Join(pairs, ",")
}
