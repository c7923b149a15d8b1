package backup

import (
	"context"
	"io"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
)

// Gated gives a store whose writes go through the gate.
func Gated(store Store, g *gate.Gate, kind gate.Kind) Store {
	return gated{store, g, gate.Write{Kind: kind}}
}

// gated does not embed the store, so that a new kind of write cannot compile without being gated.
type gated struct {
	store Store
	gate  *gate.Gate
	write gate.Write
}

func (g gated) List(ctx context.Context, prefix string) ([]fleet.Object, error) {
	return g.store.List(ctx, prefix)
}

func (g gated) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	return g.store.Open(ctx, name)
}

func (g gated) Create(ctx context.Context, name string, body io.ReadSeeker) error {
	return g.gate.Do(ctx, g.write, func(ctx context.Context) error { return g.store.Create(ctx, name, body) })
}

func (g gated) Delete(ctx context.Context, name string) error {
	return g.gate.Do(ctx, g.write, func(ctx context.Context) error { return g.store.Delete(ctx, name) })
}
