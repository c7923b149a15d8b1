package aws

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	groupsPerCall = 100
	// activityPages bounds the search for a cause, which only names a class.
	activityPages = 10
)

// GroupsNamed makes no call for no names, which AWS would take to mean all groups.
func (c *client) GroupsNamed(ctx context.Context, names []string) ([]Group, error) {
	var groups []Group
	for some := range slices.Chunk(names, groupsPerCall) {
		found, err := c.groups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: some})
		if err != nil {
			return nil, err
		}
		groups = append(groups, found...)
	}
	return groups, nil
}

func (c *client) GroupsTagged(ctx context.Context, tags map[string]string) ([]Group, error) {
	input := &autoscaling.DescribeAutoScalingGroupsInput{}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		input.Filters = append(input.Filters, types.Filter{Name: new("tag:" + key), Values: []string{tags[key]}})
	}
	return c.groups(ctx, input)
}

func (c *client) groups(ctx context.Context, input *autoscaling.DescribeAutoScalingGroupsInput) (groups []Group, err error) {
	input.MaxRecords = sdk.Int32(groupsPerCall)
	err = eachPage(ctx, c, autoscaling.NewDescribeAutoScalingGroupsPaginator(c.scaling, input), "autoscaling:DescribeAutoScalingGroups",
		func(page *autoscaling.DescribeAutoScalingGroupsOutput) listed {
			for i := range page.AutoScalingGroups {
				groups = append(groups, toGroup(&page.AutoScalingGroups[i]))
			}
			return listed{hasResult: page.AutoScalingGroups != nil, nextToken: page.NextToken}
		})
	return groups, err
}

func toGroup(from *types.AutoScalingGroup) Group {
	name, _ := arn.Parse(sdk.ToString(from.AutoScalingGroupARN)) // with no account here, STS is asked
	tags := map[string]string{}
	for _, tag := range from.Tags {
		tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return Group{
		Name: sdk.ToString(from.AutoScalingGroupName), Account: name.AccountID,
		Desired: int(sdk.ToInt32(from.DesiredCapacity)), Minimum: int(sdk.ToInt32(from.MinSize)),
		Subnets: strings.FieldsFunc(sdk.ToString(from.VPCZoneIdentifier), func(r rune) bool { return r == ',' || r == ' ' }),
		Members: toMembers(from.Instances), HasWarmPool: from.WarmPoolConfiguration != nil, Tags: tags,
		Maximum: int(sdk.ToInt32(from.MaxSize)), CountsUnits: countsUnits(from), LaunchSuspended: launchSuspended(from),
	}
}

func toMembers(instances []types.Instance) []Member {
	members := make([]Member, len(instances))
	for i := range instances {
		from := &instances[i]
		weight, _ := strconv.Atoi(sdk.ToString(from.WeightedCapacity)) // none counts as one
		members[i] = Member{
			ID: sdk.ToString(from.InstanceId), Lifecycle: string(from.LifecycleState), Zone: sdk.ToString(from.AvailabilityZone),
			Weight: weight, Protected: sdk.ToBool(from.ProtectedFromScaleIn),
		}
	}
	return members
}

func (c *client) WarmPool(ctx context.Context, group string) (members []Member, err error) {
	err = eachPage(ctx, c, autoscaling.NewDescribeWarmPoolPaginator(c.scaling, &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: &group}),
		"autoscaling:DescribeWarmPool", func(page *autoscaling.DescribeWarmPoolOutput) listed {
			members = append(members, toMembers(page.Instances)...)
			return listed{hasResult: page.Instances != nil, nextToken: page.NextToken}
		})
	return members, err
}

func (c *client) TerminationHooks(ctx context.Context, group string) (map[string]time.Duration, error) {
	output, err := c.scaling.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &group})
	if err := c.answered(err, "autoscaling:DescribeLifecycleHooks"); err != nil {
		return nil, err
	}
	if output.LifecycleHooks == nil {
		return nil, cloud.ErrEmptyAnswer
	}
	timeouts := map[string]time.Duration{}
	for _, hook := range output.LifecycleHooks {
		if sdk.ToString(hook.LifecycleTransition) == "autoscaling:EC2_INSTANCE_TERMINATING" {
			timeouts[sdk.ToString(hook.LifecycleHookName)] = time.Duration(sdk.ToInt32(hook.HeartbeatTimeout)) * time.Second
		}
	}
	return timeouts, nil
}

func (c *client) Activities(ctx context.Context, group string, visit func(Activity) bool) error {
	pages := 0
	return eachPage(ctx, c, autoscaling.NewDescribeScalingActivitiesPaginator(c.scaling, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &group}),
		"autoscaling:DescribeScalingActivities", func(page *autoscaling.DescribeScalingActivitiesOutput) listed {
			for i := range page.Activities {
				if !visit(toActivity(&page.Activities[i])) {
					return listed{hasResult: true, stop: true}
				}
			}
			pages++
			return listed{hasResult: page.Activities != nil, nextToken: page.NextToken, stop: pages == activityPages}
		})
}

func (c *client) Account(ctx context.Context) (string, error) {
	output, err := c.sts.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err := c.answered(err, "sts:GetCallerIdentity"); err != nil {
		return "", err
	}
	if sdk.ToString(output.Account) == "" {
		return "", cloud.ErrEmptyAnswer
	}
	return *output.Account, nil
}

// CompleteHook says CONTINUE: ABANDON would skip the group's other hooks.
func (c *client) CompleteHook(ctx context.Context, group, hook, instance string) error {
	_, err := c.scaling.CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
		AutoScalingGroupName: &group, LifecycleHookName: &hook, InstanceId: &instance, LifecycleActionResult: new("CONTINUE"),
	})
	return c.answered(err, "autoscaling:CompleteLifecycleAction")
}

func (c *client) ExtendHook(ctx context.Context, group, hook, instance string) error {
	_, err := c.scaling.RecordLifecycleActionHeartbeat(ctx, &autoscaling.RecordLifecycleActionHeartbeatInput{
		AutoScalingGroupName: &group, LifecycleHookName: &hook, InstanceId: &instance,
	})
	return c.answered(err, "autoscaling:RecordLifecycleActionHeartbeat")
}

func (c *client) MarkUnhealthy(ctx context.Context, instance string) error {
	_, err := c.scaling.SetInstanceHealth(ctx, &autoscaling.SetInstanceHealthInput{InstanceId: &instance, HealthStatus: new("Unhealthy")}, sendOnce)
	return c.answered(err, "autoscaling:SetInstanceHealth")
}

func (c *client) TerminateAndShrink(ctx context.Context, instance string) error {
	_, err := c.scaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &instance, ShouldDecrementDesiredCapacity: new(true),
	}, sendOnce)
	return c.answered(err, "autoscaling:TerminateInstanceInAutoScalingGroup")
}

// sendOnce turns the SDK's retries off, since a request that timed out may have been carried out.
func sendOnce(options *autoscaling.Options) { options.Retryer = sdk.NopRetryer{} }
