package aws

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// Ids go in filters rather than in the calls' own lists, where one unknown id fails them all.
const (
	valuesPerFilter  = 200
	instancesPerPage = 1000
)

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

func (c *client) Subnets(ctx context.Context, ids []string) ([]Subnet, error) {
	var subnets []Subnet
	for some := range slices.Chunk(ids, valuesPerFilter) {
		err := eachPage(ctx, c, ec2.NewDescribeSubnetsPaginator(c.ec2, &ec2.DescribeSubnetsInput{Filters: filter("subnet-id", some...)}),
			"ec2:DescribeSubnets", func(page *ec2.DescribeSubnetsOutput) listed {
				for i := range page.Subnets {
					subnets = append(subnets, toSubnet(&page.Subnets[i]))
				}
				return listed{hasResult: page.Subnets != nil, nextToken: page.NextToken}
			})
		if err != nil {
			return nil, err
		}
	}
	return subnets, nil
}

func toSubnet(from *types.Subnet) Subnet {
	subnet := Subnet{ID: sdk.ToString(from.SubnetId), VPC: sdk.ToString(from.VpcId), Owner: sdk.ToString(from.OwnerId)}
	blocks := []*string{from.CidrBlock}
	for _, association := range from.Ipv6CidrBlockAssociationSet {
		blocks = append(blocks, association.Ipv6CidrBlock)
	}
	for _, block := range blocks {
		if prefix, err := netip.ParsePrefix(sdk.ToString(block)); err == nil {
			subnet.Ranges = append(subnet.Ranges, prefix)
		}
	}
	return subnet
}

func (c *client) InstancesInVPC(ctx context.Context, vpc string) ([]Instance, error) {
	return c.instances(ctx, "vpc-id", []string{vpc})
}

func (c *client) InstancesByID(ctx context.Context, ids []string) ([]Instance, error) {
	return c.instances(ctx, "instance-id", ids)
}

// InstancesOfZone uses the call's own list of ids. A filter is applied to the whole region, and so fails with any zone.
func (c *client) InstancesOfZone(ctx context.Context, ids []string) ([]Instance, error) {
	instances, err := c.describeInstances(ctx, ids, func(some []string) *ec2.DescribeInstancesInput { return &ec2.DescribeInstancesInput{InstanceIds: some} })
	// The error names the ids that EC2 does not know yet, or no longer.
	if cloud.Code(err) == "InvalidInstanceID.NotFound" {
		if known := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return strings.Contains(err.Error(), id) }); len(known) < len(ids) {
			return c.InstancesOfZone(ctx, known)
		}
	}
	return instances, err
}

func (c *client) instances(ctx context.Context, key string, values []string) ([]Instance, error) {
	return c.describeInstances(ctx, values, func(some []string) *ec2.DescribeInstancesInput {
		return &ec2.DescribeInstancesInput{Filters: filter(key, some...), MaxResults: sdk.Int32(instancesPerPage), IncludeManagedResources: new(true)}
	})
}

func (c *client) describeInstances(ctx context.Context, values []string, input func(some []string) *ec2.DescribeInstancesInput) ([]Instance, error) {
	var instances []Instance
	for some := range slices.Chunk(values, valuesPerFilter) {
		err := eachPage(ctx, c, ec2.NewDescribeInstancesPaginator(c.ec2, input(some)), "ec2:DescribeInstances", func(page *ec2.DescribeInstancesOutput) listed {
			for _, reservation := range page.Reservations {
				for i := range reservation.Instances {
					instances = append(instances, toInstance(&reservation.Instances[i]))
				}
			}
			return listed{hasResult: page.Reservations != nil, nextToken: page.NextToken}
		})
		if err != nil {
			return nil, err
		}
	}
	return instances, nil
}

func (c *client) SpotStatuses(ctx context.Context, ids []string) (map[string]string, error) {
	statuses := map[string]string{}
	for some := range slices.Chunk(ids, valuesPerFilter) {
		pages := ec2.NewDescribeSpotInstanceRequestsPaginator(c.ec2, &ec2.DescribeSpotInstanceRequestsInput{Filters: filter("instance-id", some...)})
		err := eachPage(ctx, c, pages, "ec2:DescribeSpotInstanceRequests", func(page *ec2.DescribeSpotInstanceRequestsOutput) listed {
			for i := range page.SpotInstanceRequests {
				if request := &page.SpotInstanceRequests[i]; request.Status != nil {
					statuses[sdk.ToString(request.InstanceId)] = sdk.ToString(request.Status.Code)
				}
			}
			return listed{hasResult: page.SpotInstanceRequests != nil, nextToken: page.NextToken}
		})
		if err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

// toInstance takes the time of creation from the primary interface: LaunchTime moves with each start.
func toInstance(from *types.Instance) Instance {
	instance := Instance{
		ID: sdk.ToString(from.InstanceId), State: "unstated", DNSName: sdk.ToString(from.PrivateDnsName), Launched: sdk.ToTime(from.LaunchTime),
		Subnet: sdk.ToString(from.SubnetId), Type: string(from.InstanceType), Spot: from.InstanceLifecycle == types.InstanceLifecycleTypeSpot,
	}
	if from.Placement != nil {
		instance.Zone = sdk.ToString(from.Placement.AvailabilityZone)
	}
	if from.State != nil {
		instance.State = string(from.State.Name)
	}
	if from.StateReason != nil {
		instance.StateReason = sdk.ToString(from.StateReason.Code)
	}
	addresses := []*string{from.PrivateIpAddress}
	for i := range from.NetworkInterfaces {
		nic := &from.NetworkInterfaces[i]
		if at := nic.Attachment; at != nil && isPrimary(at.DeviceIndex, at.NetworkCardIndex) {
			instance.Created = sdk.ToTime(at.AttachTime)
		}
		for _, address := range nic.PrivateIpAddresses {
			addresses = append(addresses, address.PrivateIpAddress)
		}
		for _, address := range nic.Ipv6Addresses {
			addresses = append(addresses, address.Ipv6Address)
		}
	}
	instance.Addresses = parseAddresses(addresses)
	return instance
}

func isPrimary(device, card *int32) bool { return sdk.ToInt32(device) == 0 && sdk.ToInt32(card) == 0 }

func parseAddresses(texts []*string) (addresses []netip.Addr) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(sdk.ToString(text)); err == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (c *client) Interfaces(ctx context.Context, vpc string, addresses []netip.Addr) ([]Interface, error) {
	byFilter := map[string][]string{}
	for _, address := range addresses {
		name := "addresses.private-ip-address"
		if address.Is6() {
			name = "ipv6-addresses.ipv6-address"
		}
		byFilter[name] = append(byFilter[name], address.String())
	}
	var interfaces []Interface
	for name, values := range byFilter {
		for some := range slices.Chunk(values, valuesPerFilter-1) { // the VPC is a value too
			pages := ec2.NewDescribeNetworkInterfacesPaginator(c.ec2, &ec2.DescribeNetworkInterfacesInput{
				Filters:    append(filter(name, some...), filter("vpc-id", vpc)...),
				MaxResults: sdk.Int32(instancesPerPage),
				// An account can hide the interfaces of the resources that AWS manages, whose addresses would then look free.
				IncludeManagedResources: new(true),
			})
			err := eachPage(ctx, c, pages, "ec2:DescribeNetworkInterfaces", func(page *ec2.DescribeNetworkInterfacesOutput) listed {
				for i := range page.NetworkInterfaces {
					interfaces = append(interfaces, toInterface(&page.NetworkInterfaces[i]))
				}
				return listed{hasResult: page.NetworkInterfaces != nil, nextToken: page.NextToken}
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return interfaces, nil
}

func toInterface(from *types.NetworkInterface) Interface {
	addresses := []*string{from.PrivateIpAddress}
	for _, address := range from.PrivateIpAddresses {
		addresses = append(addresses, address.PrivateIpAddress)
	}
	for _, address := range from.Ipv6Addresses {
		addresses = append(addresses, address.Ipv6Address)
	}
	nic := Interface{Addresses: parseAddresses(addresses), Description: sdk.ToString(from.Description)}
	if at := from.Attachment; at != nil {
		nic.Instance = sdk.ToString(at.InstanceId)
		if isPrimary(at.DeviceIndex, at.NetworkCardIndex) {
			nic.Created = sdk.ToTime(at.AttachTime)
		}
	}
	return nic
}
