package azure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// discovery is the last list of the resource group's sets.
type discovery struct {
	sets  []Set
	round uint64
	ended time.Time
}

func (d *discovery) ids() (ids []string) {
	for i := range d.sets {
		ids = append(ids, d.sets[i].ID)
	}
	return ids
}

// discover notes the sets of the resource group. Its own listing has no set, unless there is none to be found.
func (p *Provider) discover(ctx context.Context, mayBeEmpty bool, round uint64) (*listing, error) {
	group := nameOf(p.scope.ResourceGroupID)
	sets, err := p.api.Sets(ctx, p.scope.ResourceGroupID)
	if err != nil {
		return nil, fmt.Errorf("list scale sets of resource group %q: %w", group, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.discovered = discovery{sets: sets, round: round, ended: time.Now()}
	ids := p.discovered.ids()
	maps.DeleteFunc(p.last, func(id string, _ *listing) bool { return !containsFold(ids, id) })
	if len(sets) > 0 || mayBeEmpty {
		return &listing{}, nil
	}
	missing := fmt.Errorf("resource group %q shows no scale set; check its name, and that the role may read scale sets", group)
	return &listing{Set: Set{ID: SetID(p.scope.ResourceGroupID, "*")}, missing: missing}, nil
}

// readSet saves a call for a set at rest that has only just been discovered.
// Its VMs are checked against its capacity, so the two must be read together.
func (p *Provider) readSet(ctx context.Context, id string, options cloud.ListOptions) (Set, error) {
	p.mu.Lock()
	found := p.discovered
	p.mu.Unlock()
	justFound := found.round == options.Round && time.Since(found.ended) < time.Second
	at := slices.IndexFunc(found.sets, func(set Set) bool { return set.Succeeded && strings.EqualFold(set.ID, id) })
	if justFound && at >= 0 {
		return found.sets[at], nil
	}
	return p.api.Set(ctx, id)
}
