package azure

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// Inventory lists every set of the resource groups that the named sets are in. With none named, it has nothing to add.
func (p *Provider) Inventory(ctx context.Context) (*cloud.Inventory, error) {
	var sets []Set
	var resourceGroups []string
	for _, id := range p.scope.SetIDs {
		if group := resourceGroupOf(id); !containsFold(resourceGroups, group) {
			some, err := p.api.Sets(ctx, group)
			if err != nil {
				return nil, fmt.Errorf("list scale sets of resource group %q: %w", nameOf(group), err)
			}
			sets, resourceGroups = append(sets, some...), append(resourceGroups, group)
		}
	}
	inventory := &cloud.Inventory{Title: "scale sets in " + strings.Join(resourceGroups, " and ")}
	var ids []string
	var unconfigured []*listing
	for _, set := range sets {
		ids, inventory.Names = append(ids, set.ID), append(inventory.Names, p.scope.settingFor(set.ID))
		if !containsFold(p.scope.SetIDs, set.ID) {
			unconfigured = append(unconfigured, &listing{Set: set, known: true})
		}
	}
	slices.Sort(inventory.Names)
	inventory.LacksConfigured = slices.ContainsFunc(p.scope.SetIDs, func(id string) bool { return !containsFold(ids, id) })
	inventory.Locate = func(node *fleet.Node, _ *fleet.Instance) string {
		var fitting []string
		for _, l := range unconfigured {
			if l.givesName(node) {
				fitting = append(fitting, fmt.Sprintf("%q", p.scope.settingFor(l.ID)))
			}
		}
		if len(fitting) == 0 {
			return ""
		}
		return "its hostname fits the scale set " + strings.Join(fitting, " or ")
	}
	return inventory, nil
}

// settingFor gives a set's bare name where that is enough to configure it, and else its id.
func (s *Scope) settingFor(setID string) string {
	if strings.EqualFold(resourceGroupOf(setID), s.ResourceGroupID) {
		return nameOf(setID)
	}
	return setID
}

func containsFold(ids []string, id string) bool {
	return slices.ContainsFunc(ids, func(other string) bool { return strings.EqualFold(other, id) })
}
