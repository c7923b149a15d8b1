package aws

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

func allGroups(ctx context.Context, api API) ([]Group, error) {
	groups, err := api.GroupsTagged(ctx, nil) // every group has all of no tags
	return groups, describe(err, "list the Auto Scaling groups")
}

// Inventory lists every group of the region.
func (p *Provider) Inventory(ctx context.Context) (*cloud.Inventory, error) {
	groups, err := allGroups(ctx, p.api)
	if err != nil {
		return nil, err
	}
	inventory := &cloud.Inventory{Title: "Auto Scaling groups in " + p.scope.Region}
	for _, group := range groups {
		listed := fleet.Group{ID: GroupID(group.Account, p.scope.Region, group.Name), Name: group.Name}
		for _, member := range group.Members {
			listed.Instances = append(listed.Instances, fleet.Instance{ID: member.ID})
		}
		inventory.Groups = append(inventory.Groups, listed)
	}
	return inventory, nil
}

// GroupsBeside names the groups that can launch instances in the VPC of this one. The others are left out because
// two VPCs can use the same addresses, and so the same hostnames: a stranger's instance would match one of our nodes.
func GroupsBeside(ctx context.Context, api API, instanceID string) ([]string, error) {
	groups, err := allGroups(ctx, api)
	if err != nil {
		return nil, err
	}
	// A group that is defined by zones names no subnet, so one of its members stands for it.
	ids := []string{instanceID}
	for _, group := range groups {
		if len(group.Subnets) == 0 && len(group.Members) > 0 {
			ids = append(ids, group.Members[0].ID)
		}
	}
	instances, err := api.InstancesByID(ctx, ids)
	if err != nil {
		return nil, describe(err, "read EC2 instances")
	}
	subnetOf := map[string]string{}
	for _, instance := range instances {
		subnetOf[instance.ID] = instance.Subnet
	}
	if subnetOf[instanceID] == "" {
		return nil, fmt.Errorf("EC2 does not show this instance, %s; check that the credentials are for its account", instanceID)
	}
	subnetIDs := []string{subnetOf[instanceID]}
	for i := range groups {
		if group := &groups[i]; len(group.Subnets) == 0 && len(group.Members) > 0 {
			group.Subnets = []string{subnetOf[group.Members[0].ID]}
		}
		subnetIDs = append(subnetIDs, groups[i].Subnets...)
	}
	slices.Sort(subnetIDs)
	subnets, err := api.Subnets(ctx, slices.DeleteFunc(slices.Compact(subnetIDs), func(id string) bool { return id == "" }))
	if err != nil {
		return nil, describe(err, "read the groups' subnets")
	}
	vpcOf := map[string]string{}
	for _, subnet := range subnets {
		vpcOf[subnet.ID] = subnet.VPC
	}
	var names []string
	for _, group := range groups {
		if slices.ContainsFunc(group.Subnets, func(id string) bool { return vpcOf[id] == vpcOf[subnetOf[instanceID]] }) {
			names = append(names, group.Name)
		}
	}
	return names, nil
}
