package aws

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// Record gives a provider of the same groups, under these claims, that keeps AWS's answers on the tape.
func (p *Provider) Record(tape *cloud.Tape, claims identity.Claims) *Provider {
	tape.Begin(p.scope, p.api.Now())
	scope := p.scope
	scope.Claims = claims
	return New(tapedAPI{tape, p.api}, scope)
}

// Replay gives a provider that has only the tape's answers.
func Replay(tape *cloud.Tape, claims identity.Claims) (*Provider, error) {
	var scope Scope
	if err := json.Unmarshal(tape.Scope, &scope); err != nil || len(scope.Names)+len(scope.Tags) == 0 {
		return nil, fmt.Errorf("it names no Auto Scaling group in %.100q", tape.Scope)
	}
	scope.Claims = claims
	return New(tapedAPI{tape: tape}, scope), nil
}

// tapedAPI does not embed the live API, so that a new call cannot compile without being put on the tape.
type tapedAPI struct {
	tape *cloud.Tape
	live API // nil on a replay
}

func callOn(call string, ids []string) string {
	return fmt.Sprint(call, " ", slices.Sorted(slices.Values(ids)))
}

func withLabelTags(groups []Group, err error) ([]Group, error) {
	for i := range groups {
		groups[i].Tags = cloud.LabelTags(groups[i].Tags)
	}
	return groups, err
}

func (a tapedAPI) GroupsNamed(ctx context.Context, names []string) ([]Group, error) {
	return cloud.Ask(a.tape, a.live, callOn("GroupsNamed", names), func() ([]Group, error) { return withLabelTags(a.live.GroupsNamed(ctx, names)) })
}

func (a tapedAPI) GroupsTagged(ctx context.Context, tags map[string]string) ([]Group, error) {
	return cloud.Ask(a.tape, a.live, "GroupsTagged", func() ([]Group, error) { return withLabelTags(a.live.GroupsTagged(ctx, tags)) })
}

func (a tapedAPI) WarmPool(ctx context.Context, group string) ([]Member, error) {
	return cloud.Ask(a.tape, a.live, "WarmPool "+group, func() ([]Member, error) { return a.live.WarmPool(ctx, group) })
}

func (a tapedAPI) TerminationHooks(ctx context.Context, group string) (map[string]time.Duration, error) {
	return cloud.Ask(a.tape, a.live, "TerminationHooks "+group, func() (map[string]time.Duration, error) { return a.live.TerminationHooks(ctx, group) })
}

// Activities keeps those that were visited.
func (a tapedAPI) Activities(ctx context.Context, group string, visit func(Activity) bool) error {
	wasLive := false
	activities, err := cloud.Ask(a.tape, a.live, "Activities "+group, func() (visited []Activity, err error) {
		wasLive = true
		err = a.live.Activities(ctx, group, func(activity Activity) bool {
			visited = append(visited, activity)
			return visit(activity)
		})
		return visited, err
	})
	for _, activity := range activities {
		if wasLive || !visit(activity) {
			break
		}
	}
	return err
}

func (a tapedAPI) Subnets(ctx context.Context, ids []string) ([]Subnet, error) {
	return cloud.Ask(a.tape, a.live, callOn("Subnets", ids), func() ([]Subnet, error) { return a.live.Subnets(ctx, ids) })
}

func (a tapedAPI) InstancesInVPC(ctx context.Context, vpc string) ([]Instance, error) {
	return cloud.Ask(a.tape, a.live, "InstancesInVPC "+vpc, func() ([]Instance, error) { return a.live.InstancesInVPC(ctx, vpc) })
}

func (a tapedAPI) InstancesByID(ctx context.Context, ids []string) ([]Instance, error) {
	return cloud.Ask(a.tape, a.live, callOn("InstancesByID", ids), func() ([]Instance, error) { return a.live.InstancesByID(ctx, ids) })
}

func (a tapedAPI) InstancesOfZone(ctx context.Context, ids []string) ([]Instance, error) {
	return cloud.Ask(a.tape, a.live, callOn("InstancesOfZone", ids), func() ([]Instance, error) { return a.live.InstancesOfZone(ctx, ids) })
}

func (a tapedAPI) SpotStatuses(ctx context.Context, ids []string) (map[string]string, error) {
	return cloud.Ask(a.tape, a.live, callOn("SpotStatuses", ids), func() (map[string]string, error) { return a.live.SpotStatuses(ctx, ids) })
}

func (a tapedAPI) Account(ctx context.Context) (string, error) {
	return cloud.Ask(a.tape, a.live, "Account", func() (string, error) { return a.live.Account(ctx) })
}

func (a tapedAPI) Now() time.Time { return a.tape.Now(a.live) }

func (tapedAPI) CompleteHook(context.Context, string, string, string) error {
	return cloud.ErrOnlyReads
}
func (tapedAPI) ExtendHook(context.Context, string, string, string) error { return cloud.ErrOnlyReads }
func (tapedAPI) MarkUnhealthy(context.Context, string) error              { return cloud.ErrOnlyReads }
func (tapedAPI) TerminateAndShrink(context.Context, string) error         { return cloud.ErrOnlyReads }
