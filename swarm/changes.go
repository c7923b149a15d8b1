package swarm

import (
	"context"
	"fmt"
	"strings"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
)

// WatchObjects calls changed for each event of a service, a secret, a swarm's network, or a config that is not nodekeeper's own.
// It returns when the stream ends, by which time events have been lost.
func (c *Client) WatchObjects(ctx context.Context, changed func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// As in Watch, this waits for the API version to be negotiated.
	if err := c.docker.NewVersionError(ctx, "1.30", "following a swarm's events"); err != nil {
		return fmt.Errorf("follow the engine's events: %w", c.explain(err))
	}
	wanted := filters.NewArgs(filters.Arg("scope", "swarm"))
	for _, kind := range []events.Type{events.ServiceEventType, events.SecretEventType, events.ConfigEventType, events.NetworkEventType} {
		wanted.Add("type", string(kind))
	}
	messages, failure := c.docker.Events(ctx, events.ListOptions{Filters: wanted})
	for {
		select {
		case message := <-messages:
			isOwn := message.Type == events.ConfigEventType && strings.HasPrefix(message.Actor.Attributes["name"], "nodekeeper.")
			if !isOwn {
				changed()
			}
		case err := <-failure:
			return fmt.Errorf("follow the engine's events: %w", c.explain(err))
		}
	}
}
