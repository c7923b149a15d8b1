package azure

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// Record gives a provider of the same sets, under these claims, that keeps Azure's answers on the tape.
func (p *Provider) Record(tape *cloud.Tape, claims identity.Claims) *Provider {
	tape.Begin(p.scope, p.api.Now())
	scope := p.scope
	scope.Claims = claims
	return New(tapedAPI{tape, p.api}, scope)
}

// Replay gives a provider that has only the tape's answers.
func Replay(tape *cloud.Tape, claims identity.Claims) (*Provider, error) {
	var scope Scope
	if err := json.Unmarshal(tape.Scope, &scope); err != nil || len(scope.SetIDs)+len(scope.ResourceGroupID) == 0 {
		return nil, fmt.Errorf("it names no scale set in %.100q", tape.Scope)
	}
	scope.Claims = claims
	return New(tapedAPI{tape: tape}, scope), nil
}

// tapedAPI does not embed the live API, so that a new call cannot compile without being put on the tape.
type tapedAPI struct {
	tape *cloud.Tape
	live API // nil on a replay
}

// callOn ignores the letter case of an id, as Azure does.
func callOn(call, id string) string { return call + " " + strings.ToLower(id) }

func (a tapedAPI) Sets(ctx context.Context, resourceGroupID string) ([]Set, error) {
	return cloud.Ask(a.tape, a.live, callOn("Sets", resourceGroupID), func() ([]Set, error) {
		sets, err := a.live.Sets(ctx, resourceGroupID)
		for i := range sets {
			sets[i].Tags = cloud.LabelTags(sets[i].Tags)
			// A slow survey reads each set again, and a quick one does not. The replay may be either.
			_, _ = cloud.Ask(a.tape, a.live, callOn("Set", sets[i].ID), func() (Set, error) { return sets[i], nil })
		}
		return sets, err
	})
}

func (a tapedAPI) Set(ctx context.Context, id string) (Set, error) {
	return cloud.Ask(a.tape, a.live, callOn("Set", id), func() (Set, error) {
		set, err := a.live.Set(ctx, id)
		set.Tags = cloud.LabelTags(set.Tags)
		return set, err
	})
}

func (a tapedAPI) SetVMs(ctx context.Context, set Set) ([]VM, error) {
	return cloud.Ask(a.tape, a.live, callOn("SetVMs", set.ID), func() ([]VM, error) { return a.live.SetVMs(ctx, set) })
}

func (a tapedAPI) ResourceGroupVMs(ctx context.Context, id string) ([]VM, error) {
	return cloud.Ask(a.tape, a.live, callOn("ResourceGroupVMs", id), func() ([]VM, error) { return a.live.ResourceGroupVMs(ctx, id) })
}

func (a tapedAPI) VM(ctx context.Context, id string) (VM, error) {
	return cloud.Ask(a.tape, a.live, callOn("VM", id), func() (VM, error) { return a.live.VM(ctx, id) })
}

func (a tapedAPI) SetInterfaces(ctx context.Context, setID string) ([]Interface, error) {
	return cloud.Ask(a.tape, a.live, callOn("SetInterfaces", setID), func() ([]Interface, error) { return a.live.SetInterfaces(ctx, setID) })
}

func (a tapedAPI) Interface(ctx context.Context, id string) (Interface, error) {
	return cloud.Ask(a.tape, a.live, callOn("Interface", id), func() (Interface, error) { return a.live.Interface(ctx, id) })
}

func (a tapedAPI) Now() time.Time { return a.tape.Now(a.live) }

func (tapedAPI) Reimage(context.Context, string) error { return cloud.ErrOnlyReads }
func (tapedAPI) Delete(context.Context, string) error  { return cloud.ErrOnlyReads }
