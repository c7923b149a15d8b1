package aws

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Sizing reads a group's greatest size, and whether anything else sets its size.
func (p *Provider) Sizing(ctx context.Context, group *fleet.Group, shortFor time.Duration) (fleet.Sizing, error) {
	described, err := p.readGroup(ctx, group.Name)
	if err != nil {
		return fleet.Sizing{}, err
	}
	scalers, err := p.api.Scalers(ctx, group.Name)
	if err != nil {
		return fleet.Sizing{}, describe(err, "read the scaling policies and schedules of %s", group.Name)
	}
	sizing := fleet.Sizing{Maximum: described.Maximum}
	switch {
	case len(scalers) > 0:
		sizing.Bar = "AWS scales it too, by " + strings.Join(scalers, ", ") + "; delete that, or take the group out of scale.groups"
	case described.CountsUnits:
		sizing.Bar = "its size counts weights, CPUs or memory, and not instances"
	case described.LaunchSuspended:
		sizing.Bar = "its Launch process is suspended; resume that"
	case shortFor > 0:
		sizing.LaunchFailure = p.lastLaunchFailure(ctx, group.Name, shortFor)
	}
	return sizing, nil
}

// lastLaunchFailure looks in the activities, since a launch that fails does not fail the call that asked for it.
func (p *Provider) lastLaunchFailure(ctx context.Context, group string, within time.Duration) (words string) {
	const clockSlack = 5 * time.Second
	since := p.Now().Add(-within - clockSlack)
	_ = p.api.Activities(ctx, group, func(activity Activity) bool { // after an error, the wait just runs out
		if activity.Started.Before(since) {
			return false
		}
		if strings.HasPrefix(activity.Description, "Launching") {
			words = activity.Failure
		}
		return words == ""
	})
	return words
}

// Resize reads the size last of all, since AWS has no conditional write. A lower one would have AWS pick an instance to end.
func (p *Provider) Resize(ctx context.Context, group *fleet.Group, from, to int) error {
	described, err := p.readGroup(ctx, group.Name)
	if err != nil {
		return fmt.Errorf("%w: %w", fleet.ErrRefused, err)
	}
	if described.Desired != from {
		return fmt.Errorf("the size of %s: %w", group.Name, fleet.ErrConflict)
	}
	return describe(p.api.SetDesired(ctx, group.Name, to), "set the size of %s to %d", group.Name, to)
}

func (p *Provider) readGroup(ctx context.Context, name string) (*Group, error) {
	groups, err := p.api.GroupsNamed(ctx, []string{name})
	if err == nil && len(groups) != 1 {
		err = fleet.ErrNotFound
	}
	if err != nil {
		return nil, describe(err, "read the group %s", name)
	}
	return &groups[0], nil
}
