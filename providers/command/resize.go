package command

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Sizing runs nothing. Whoever sets command.resize says that nothing else sizes the groups.
func (p *Provider) Sizing(context.Context, *fleet.Group, time.Duration) (fleet.Sizing, error) {
	sizing := fleet.Sizing{Maximum: fleet.SizeUnstated}
	if len(p.options.Resize) == 0 {
		sizing.Bar = "no program is set to resize it; set command.resize"
	}
	return sizing, nil
}

// Resize runs the program with the group's name and its new size.
func (p *Provider) Resize(ctx context.Context, group *fleet.Group, from, to int) error {
	if len(p.options.Resize) == 0 {
		return fmt.Errorf("command.resize is not set: %w", fleet.ErrRefused)
	}
	if err := p.checkSize(ctx, group, from); err != nil {
		return err
	}
	_, err := p.run(ctx, "command.resize", p.options.Resize, group.Name, strconv.Itoa(to))
	return err
}

// checkSize lists the machines again. A listing states no size, and a short one would have the cloud delete machines to fit it.
func (p *Provider) checkSize(ctx context.Context, group *fleet.Group, size int) error {
	// This runs beside the listings, so it shares nothing with them.
	listed, err := New(p.options).list(ctx, nil)
	if err != nil {
		return fmt.Errorf("check the size of %s: %w: %w", group.Name, fleet.ErrRefused, err)
	}
	for _, current := range listed.survey.Groups {
		if current.ID == group.ID && current.Size() > size {
			return fmt.Errorf("%s has %d machines, and not %d: %w", group.Name, current.Size(), size, fleet.ErrConflict)
		}
	}
	return nil
}
