package gate

import (
	"context"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

// Records gives a raft store whose writes go through the gate.
func (g *Gate) Records(records store.Records, w Write) store.Records {
	return gatedRecords{records, g, w}
}

// gatedRecords does not embed the store, so that a new kind of write cannot compile without being gated.
type gatedRecords struct {
	records store.Records
	gate    *Gate
	write   Write
}

func (r gatedRecords) Records(ctx context.Context, prefix string) ([]fleet.Record, error) {
	return r.records.Records(ctx, prefix)
}

func (r gatedRecords) CreateRecord(ctx context.Context, record fleet.Record) (id string, err error) {
	err = r.do(ctx, func(ctx context.Context) (err error) {
		id, err = r.records.CreateRecord(ctx, record)
		return err
	})
	return id, err
}

func (r gatedRecords) RelabelRecord(ctx context.Context, record fleet.Record) error {
	return r.do(ctx, func(ctx context.Context) error { return r.records.RelabelRecord(ctx, record) })
}

func (r gatedRecords) DeleteRecord(ctx context.Context, id string) error {
	return r.do(ctx, func(ctx context.Context) error { return r.records.DeleteRecord(ctx, id) })
}

// do keeps to the caller's own deadline too: the lease must learn in time that a renewal hangs.
func (r gatedRecords) do(ctx context.Context, write func(context.Context) error) error {
	return r.gate.Do(ctx, r.write, func(passed context.Context) error {
		if deadline, has := ctx.Deadline(); has {
			var cancel context.CancelFunc
			passed, cancel = context.WithDeadline(passed, deadline)
			defer cancel()
		}
		return write(passed)
	})
}
