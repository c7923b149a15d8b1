package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

const providerName = cloud.AWS

// Scope says which groups are nodekeeper's: those named, and those that have all of the tags.
type Scope struct {
	Region string
	Names  []string
	Tags   map[string]string
	Hook   string
	Claims identity.Claims `json:"-"` // a replay brings its own
}

// Provider answers for the groups of one Scope. One survey runs at a time, though its reads may outlast it.
type Provider struct {
	api   API
	scope Scope

	rounds cloud.Rounds
	// One call reads many groups, and EC2 is read for all of them, so that much is one source.
	account cloud.Source[*reading]
	poll    cloud.Source[map[string]string] // lifecycle states, by instance id
	spot    cloud.Source[map[string]string] // spot requests' statuses, likewise
	groups  map[string]*groupSources        // by name
	// hookChecks spreads the routine reads of many groups' hooks over time.
	hookChecks *rate.Limiter
	// vpcListing backs off apart from the rest, which goes on without it during a zone's outage.
	vpcListing cloud.Backoff
}

// groupSources is what takes a call for each group.
type groupSources struct {
	hooks    cloud.Source[map[string]time.Duration]
	warmPool cloud.Source[warmPool]
	causes   cloud.Source[causes]
}

type warmPool struct {
	members []Member
	beside  map[string]string // the group's own members at the time
}

// New makes a provider.
func New(api API, scope Scope) *Provider {
	const hookChecksAtOnce = 10
	return &Provider{api: api, scope: scope, hookChecks: rate.NewLimiter(1, hookChecksAtOnce)}
}

// Name is the provider's name in reports.
func (*Provider) Name() string { return providerName }

// Survey reads every group, and gives a finding for each node. The clock is the engine's.
func (p *Provider) Survey(ctx context.Context, nodes []fleet.Node, clock func() time.Time) fleet.Survey {
	return p.SurveyGroups(ctx, fleet.SurveyRequest{Nodes: nodes, Clock: clock, All: true})
}

// Departing lists the instances of one surveyed group that are on their way out. It is cheaper than a survey.
func (p *Provider) Departing(ctx context.Context, group string) ([]fleet.Instance, error) {
	name := nameOf(group)
	groups, err := p.api.GroupsNamed(ctx, []string{name})
	if err != nil {
		return nil, fmt.Errorf("poll Auto Scaling group %q: %w", name, err)
	}
	var departing []fleet.Instance
	l := &listing{}
	if sources := p.groups[name]; sources != nil {
		l.takeHooks(sources, p.scope.Hook)
	}
	for _, g := range groups {
		for _, member := range g.Members {
			if terminating(member.Lifecycle) {
				departing = append(departing, fleet.Instance{ID: member.ID, State: fleet.Terminating, AwaitsHook: l.hooked && waiting(member.Lifecycle)})
			}
		}
	}
	return departing, nil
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

// ExtendHook keeps a waiting instance waiting.
func (p *Provider) ExtendHook(ctx context.Context, instance fleet.Instance) error {
	err := p.api.ExtendHook(ctx, nameOf(instance.Group), p.scope.Hook, instance.ID)
	return describe(unlessAnswered(err), "send a heartbeat for lifecycle hook %q of %s", p.scope.Hook, instance.ID)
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

// Probe tries each kind of read that a survey may need.
func (p *Provider) Probe(ctx context.Context) []fleet.Probe {
	s := p.read(ctx, p.rounds.Begin(fleet.SurveyRequest{Clock: time.Now, All: true}))
	var probes []fleet.Probe
	var subnets []string
	for _, l := range s.listings {
		probes = append(probes, fleet.Probe{Read: "read Auto Scaling group " + l.Name, Err: s.errOf(l)})
		if !l.known {
			continue
		}
		subnets = append(subnets, l.Subnets...)
		err := p.api.Activities(ctx, l.Name, func(Activity) bool { return false })
		probes = append(probes, fleet.Probe{Read: "read the activities of " + l.Name, Err: err})
		if p.scope.Hook != "" {
			probes = append(probes, fleet.Probe{Read: fmt.Sprintf("find lifecycle hook %s of %s", p.scope.Hook, l.Name), Err: l.hookErr})
		}
	}
	if len(subnets) > 0 {
		_, err := p.api.Subnets(ctx, subnets)
		probes = append(probes, fleet.Probe{Read: "read the groups' subnets", Err: err})
	}

	// The id need not exist: the permission is checked all the same.
	_, err := p.api.InstancesByID(ctx, []string{"i-00000000000000000"})
	return append(probes, fleet.Probe{Read: "read EC2 instances", Err: err})
}

// GroupID is the value of fleet.LabelGroup for a group.
func GroupID(account, region, name string) string {
	return providerName + ":" + account + ":" + region + ":" + name
}

func splitGroupID(id string) (account, region, name string, ok bool) {
	const fields = 4
	parts := strings.SplitN(id, ":", fields)
	if len(parts) != fields || parts[0] != providerName || parts[3] == "" {
		return "", "", "", false
	}
	return parts[1], parts[2], parts[3], true
}

func nameOf(groupID string) string {
	_, _, name, _ := splitGroupID(groupID)
	return name
}

func (s *Scope) tagList() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s.Tags)) {
		pairs = append(pairs, key+"="+s.Tags[key])
	}
	return strings.Join(pairs, ",")
}
