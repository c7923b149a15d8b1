package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/claim"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const (
	// inventoryTimeout is short because the answer is complete without its hints.
	inventoryTimeout = 3 * time.Second
	mostGroupsListed = 20
)

// inventory lists a cloud's groups, once. It gives nil where that fails, as it does for a role that may read only its own groups.
func (s *session) inventory(ctx context.Context, provider cloud.Provider) *cloud.Inventory {
	inventory, asked := s.inventories[provider.Name()]
	if lister, can := provider.(cloud.Inventorier); can && !asked {
		ctx, cancel := context.WithTimeout(ctx, inventoryTimeout)
		defer cancel()
		inventory, _ = lister.Inventory(ctx)
		s.inventories[provider.Name()] = inventory
	}
	return inventory
}

// addHints says in a report which groups the user may have meant, or left out.
func (s *session) addHints(ctx context.Context, result *reconcile.Report) {
	var configured, failing []fleet.Group
	for _, row := range result.Groups {
		if configured = append(configured, *row.Group); row.Error != "" {
			failing = append(failing, *row.Group)
		}
	}
	s.hints = s.existingGroups(ctx, failing)
	for i := range result.Nodes {
		if row := &result.Nodes[i]; s.nameUnconfiguredGroup(ctx, row.Verdict, configured) {
			row.Reason = row.Verdict.Reason
		}
	}
}

// existingGroups gives a sentence for each cloud that lacks one of these groups.
func (s *session) existingGroups(ctx context.Context, groups []fleet.Group) (sentences []string) {
	for _, provider := range s.clouds {
		if !slices.ContainsFunc(groups, func(group fleet.Group) bool { return group.Missing && group.Provider == provider.Name() }) {
			continue
		}
		if inventory := s.inventory(ctx, provider); inventory != nil {
			sentences = append(sentences, describeInventory(inventory))
		}
	}
	return sentences
}

func describeInventory(inventory *cloud.Inventory) string {
	if len(inventory.Groups) == 0 {
		return "there are no " + inventory.Title
	}
	var names []string
	for i := range inventory.Groups {
		names = append(names, inventory.Groups[i].Name)
	}
	slices.Sort(names)
	listed := strings.Join(names[:min(len(names), mostGroupsListed)], ", ")
	if more := len(names) - mostGroupsListed; more > 0 {
		listed += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Sprintf("the %s are: %s", inventory.Title, listed)
}

// nameUnconfiguredGroup rewrites the reason of a node that is unmanaged only because its group is not configured, and reports whether it did.
func (s *session) nameUnconfiguredGroup(ctx context.Context, v *policy.Verdict, configured []fleet.Group) bool {
	inNoGroup := v.Class == policy.Unmanaged && v.Group == nil
	labelSaysWhy := v.Node.Adopted() || v.Node.Ignored()
	if !inNoGroup || labelSaysWhy {
		return false
	}
	for _, provider := range s.clouds {
		// AWS knows a group's members by id, so it has nothing to say of a node with no instance.
		if provider.Name() == aws.Name && v.Finding.Match == fleet.NoMatch {
			continue
		}
		for _, group := range cmp.Or(s.inventory(ctx, provider), &cloud.Inventory{}).Groups {
			isConfigured := slices.ContainsFunc(configured, func(other fleet.Group) bool { return other.ID == group.ID })
			if why := whyFrom(v, &group); why != "" && !isConfigured {
				v.Reason = why
				return true
			}
		}
	}
	return false
}

// whyFrom says why a node may be from a group that is not configured, or gives "".
func whyFrom(v *policy.Verdict, group *fleet.Group) string {
	const configure = ", which is not configured; configure that group to have it managed"
	machine := &v.Finding.Machine
	isMember := slices.ContainsFunc(group.Instances, func(member fleet.Instance) bool { return member.ID == machine.ID })
	where := fmt.Sprintf("its instance %s is in the group %q", machine.ID, group.Name)
	switch {
	case isMember && v.Finding.Match >= fleet.ByName:
		return where + configure
	case isMember:
		return where + ", which is not configured. Its name and address do not both match, so configure that group only if the node runs on that instance and does not just connect through it"
	case v.Claim != "": // two sets can share a hostname prefix
		return ""
	case claim.Set(append(slices.Clip(group.Hostnames), group.UsualClaim)).Cover(v.Node):
		return fmt.Sprintf("its hostname fits the group %q%s", group.Name, configure)
	default:
		return ""
	}
}

// noCloudSet names the flag that is missing, if the user gave the others of its cloud.
func (s *session) noCloudSet() error {
	var give string
	switch {
	case s.settings.AWS.Region != "":
		give = "an AWS region is given, but --aws-group or --aws-tag is missing"
	case s.settings.Azure.Subscription != "":
		give = "an Azure subscription is given, but --azure-resource-group is missing"
	case s.settings.File != "":
		give = s.settings.File + " names no group of aws, azure or command"
	default:
		give = "give --aws-group or --aws-tag, or --azure-subscription and --azure-resource-group, or --command, or a settings file"
	}
	return exit(exitUsage, "no cloud is set; %s. On a manager, `%s plan --discover` finds the groups", give, strings.Join(s.program(), " "))
}
