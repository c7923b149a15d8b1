package swarm

import (
	"context"

	"github.com/docker/docker/api/types/filters"
	types "github.com/docker/docker/api/types/swarm"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Records lists the config objects whose names start with the prefix.
// A list, unlike a read by name, cannot mistake a proxy's 404 for "there is none".
func (c *Client) Records(ctx context.Context, prefix string) (records []fleet.Record, err error) {
	err = c.call(ctx, "read config "+prefix, func(ctx context.Context) error {
		listed, err := c.docker.ConfigList(ctx, types.ConfigListOptions{Filters: filters.NewArgs(filters.Arg("name", prefix))})
		records = convertAll(listed, func(c *types.Config) fleet.Record {
			return fleet.Record{ID: c.ID, Name: c.Spec.Name, Version: c.Version.Index, Labels: c.Spec.Labels, Data: c.Spec.Data, Updated: c.UpdatedAt}
		})
		return err
	})
	return records, err
}

// CreateRecord creates a config object and gives its id. A name that is taken gives fleet.ErrExists.
func (c *Client) CreateRecord(ctx context.Context, record fleet.Record) (id string, err error) {
	err = c.call(ctx, "create config "+record.Name, func(ctx context.Context) error {
		created, err := c.docker.ConfigCreate(ctx, toConfigSpec(&record))
		id = created.ID
		return err
	})
	return id, err
}

// RelabelRecord writes a config object's labels, unless it has changed since the record's version.
func (c *Client) RelabelRecord(ctx context.Context, record fleet.Record) error {
	return c.call(ctx, "update config "+record.Name, func(ctx context.Context) error {
		return c.docker.ConfigUpdate(ctx, record.ID, types.Version{Index: record.Version}, toConfigSpec(&record))
	})
}

// DeleteRecord deletes a config object by its id.
func (c *Client) DeleteRecord(ctx context.Context, id string) error {
	return c.call(ctx, "delete config "+id, func(ctx context.Context) error { return c.docker.ConfigRemove(ctx, id) })
}

func toConfigSpec(record *fleet.Record) types.ConfigSpec {
	return types.ConfigSpec{Annotations: types.Annotations{Name: record.Name, Labels: record.Labels}, Data: record.Data}
}
