package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const (
	// inventoryTimeout is short because the answer is complete without its hints.
	inventoryTimeout = 3 * time.Second
	mostGroupsListed = 20
)

// inventory lists a cloud's groups, once. It gives nil where that fails, as it does for a role that may read only its own groups.
func (s *session) inventory(ctx context.Context, of prober) *cloud.Inventory {
	inventory, asked := s.inventories[of.Name()]
	if !asked {
		ctx, cancel := context.WithTimeout(ctx, inventoryTimeout)
		defer cancel()
		inventory, _ = openers[of.Name()].inventory(ctx, of)
		s.inventories[of.Name()] = inventory
	}
	return inventory
}

// addHints says in a report which groups the user may have meant, or left out.
func (s *session) addHints(ctx context.Context, result *reconcile.Report) {
	if slices.ContainsFunc(result.Groups, func(row reconcile.GroupReport) bool { return row.Error != "" && row.Group.Missing }) {
		s.hints = s.existingGroups(ctx)
	}
	for i := range result.Nodes {
		if row := &result.Nodes[i]; s.nameUnconfiguredGroup(ctx, row.Verdict) {
			row.Reason = row.Verdict.Reason
		}
	}
}

// existingGroups gives a sentence for each cloud that lacks a group that the settings name.
func (s *session) existingGroups(ctx context.Context) (sentences []string) {
	for _, c := range s.clouds {
		switch inventory := s.inventory(ctx, c); {
		case inventory == nil || !inventory.LacksConfigured:
		case len(inventory.Names) == 0:
			sentences = append(sentences, "there are no "+inventory.Title)
		default:
			listed := strings.Join(inventory.Names[:min(len(inventory.Names), mostGroupsListed)], ", ")
			if more := len(inventory.Names) - mostGroupsListed; more > 0 {
				listed += fmt.Sprintf(" and %d more", more)
			}
			sentences = append(sentences, fmt.Sprintf("the %s are: %s", inventory.Title, listed))
		}
	}
	return sentences
}

// nameUnconfiguredGroup rewrites the reason of a node that is unmanaged only because its group is not configured, and reports whether it did.
func (s *session) nameUnconfiguredGroup(ctx context.Context, v *policy.Verdict) bool {
	inNoGroup := v.Class == policy.Unmanaged && v.Group == nil
	labelSaysWhy := v.Node.Adopted() || v.Node.Ignored()
	mayBeFromConfigured := v.Finding.Claim != "" // two sets can share a hostname prefix
	if !inNoGroup || labelSaysWhy || mayBeFromConfigured {
		return false
	}
	for _, c := range s.clouds {
		// AWS knows a group's members by id, so it has nothing to say of a node with no instance.
		if c.Name() == cloud.AWS && v.Finding.Match == fleet.NoMatch {
			continue
		}
		inventory := s.inventory(ctx, c)
		if inventory == nil {
			continue
		}
		if where := inventory.Locate(v.Node, &v.Finding.Machine); where != "" {
			v.Reason = where + ", which is not configured; configure that group to have it managed"
			if v.Finding.Match == fleet.ByAddress {
				v.Reason = where + ", which is not configured. Only the address matches, so configure that group only if the node runs on that instance and does not just connect through it"
			}
			return true
		}
	}
	return false
}

// noCloudSet names the flag that is missing, if the user gave the others of its cloud.
func (s *session) noCloudSet() error {
	var give string
	switch {
	case s.settings.AWS.Region != "":
		give = "an AWS region is given, but --aws-group or --aws-tag is missing"
	case s.settings.Azure.Subscription != "":
		give = "an Azure subscription is given, but --azure-resource-group is missing"
	default:
		give = "give --aws-group or --aws-tag, or --azure-subscription and --azure-resource-group, or a settings file"
	}
	return exit(exitUsage, "no cloud is set; %s. On a manager, `%s plan --discover` finds the groups", give, strings.Join(s.program(), " "))
}
