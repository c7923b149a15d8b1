package aws

import (
	"context"
	"slices"
	"testing"
)

// twoVPCs is an account in which a subnet's id starts with the letter of its VPC, and an instance's id is that of its subnet.
type twoVPCs struct{ API }

func (twoVPCs) GroupsTagged(context.Context, map[string]string) ([]Group, error) {
	return []Group{
		{Name: "ours", Subnets: []string{"a2"}}, {Name: "theirs", Subnets: []string{"b1"}}, {Name: "empty, by zones"},
		{Name: "ours, by zones", Members: []Member{{ID: "a3"}}}, {Name: "theirs, by zones", Members: []Member{{ID: "b2"}}},
	}, nil
}

func (twoVPCs) InstancesByID(_ context.Context, ids []string) (instances []Instance, _ error) {
	for _, id := range ids {
		instances = append(instances, Instance{ID: id, Subnet: id})
	}
	return instances, nil
}

func (twoVPCs) Subnets(_ context.Context, ids []string) (subnets []Subnet, _ error) {
	for _, id := range ids {
		subnets = append(subnets, Subnet{ID: id, VPC: id[:1]})
	}
	return subnets, nil
}

func TestDiscoveryStaysInTheInstancesVPC(t *testing.T) {
	if names, err := GroupsBeside(t.Context(), twoVPCs{}, "a1"); err != nil || !slices.Equal(names, []string{"ours", "ours, by zones"}) {
		t.Errorf("got %q, %v", names, err)
	}
}
