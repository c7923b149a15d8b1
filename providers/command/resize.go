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

// Resize runs the program with the group's name and its new size. A listing states no size, so there is none to compare.
func (p *Provider) Resize(ctx context.Context, group *fleet.Group, _, to int) error {
	if len(p.options.Resize) == 0 {
		return fmt.Errorf("command.resize is not set: %w", fleet.ErrRefused)
	}
	_, err := p.run(ctx, "command.resize", p.options.Resize, group.Name, strconv.Itoa(to))
	return err
}
