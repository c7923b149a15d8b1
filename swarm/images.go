package swarm

import (
	"context"
	"errors"
	"maps"
	"slices"
)

var errNoImageConfig = errors.New("the engine gives no configuration for it")

// ImageVolumes lists the paths that an image declares as volumes. It asks no registry, so the image must be on this engine.
func (c *Client) ImageVolumes(ctx context.Context, image string) (paths []string, err error) {
	err = c.call(ctx, "inspect image "+image, func(ctx context.Context) error {
		inspected, err := c.docker.ImageInspect(ctx, image)
		if err != nil {
			return err
		}
		if inspected.Config == nil {
			return errNoImageConfig
		}
		paths = slices.Sorted(maps.Keys(inspected.Config.Volumes))
		return nil
	})
	return paths, err
}
