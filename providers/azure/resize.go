package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// Sizing reads whether anything else sets a set's capacity. A launch that fails shows in the listing, as a VM that has failed.
func (p *Provider) Sizing(ctx context.Context, group *fleet.Group, _ time.Duration) (fleet.Sizing, error) {
	sizing := fleet.Sizing{Maximum: fleet.SizeUnstated}
	if group.Desired == fleet.SizeUnstated {
		sizing.Bar = "it has no VM profile, so Azure cannot add a VM to it"
		return sizing, nil
	}
	settings, err := p.api.AutoscaleSettings(ctx, resourceGroupOf(group.ID))
	if err != nil {
		return sizing, fmt.Errorf("read the autoscale settings beside %s: %w", group.Name, err)
	}
	for _, setting := range settings {
		if setting.Enabled && strings.EqualFold(setting.Target, group.ID) {
			sizing.Bar = "Azure scales it too, by the autoscale setting " + setting.Name + "; disable that, or take the set out of scale.groups"
		}
	}
	return sizing, nil
}

// Resize reads the capacity last of all, and sends its tag back. A lower one would have Azure pick a VM to delete.
func (p *Provider) Resize(ctx context.Context, group *fleet.Group, from, to int) error {
	set, err := p.api.Set(ctx, group.ID)
	if err != nil {
		return fmt.Errorf("read %s before it is resized: %w: %w", group.Name, fleet.ErrRefused, err)
	}
	changed := fmt.Errorf("the capacity of %s: %w", group.Name, fleet.ErrConflict)
	if set.Capacity != from {
		return changed
	}
	err = p.api.SetCapacity(ctx, set, to)
	if answer, answered := errors.AsType[*cloud.Error](err); answered && answer.Status == http.StatusPreconditionFailed {
		return changed
	}
	if err != nil {
		return fmt.Errorf("set the capacity of %s to %d: %w", group.Name, to, err)
	}
	return nil
}
