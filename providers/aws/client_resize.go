package aws

import (
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

func (c *client) Scalers(ctx context.Context, group string) (scalers []string, err error) {
	policies := autoscaling.NewDescribePoliciesPaginator(c.scaling, &autoscaling.DescribePoliciesInput{AutoScalingGroupName: &group})
	err = eachPage(ctx, c, policies, "autoscaling:DescribePolicies", func(page *autoscaling.DescribePoliciesOutput) listed {
		for i := range page.ScalingPolicies {
			if policy := &page.ScalingPolicies[i]; policy.Enabled == nil || *policy.Enabled {
				scalers = append(scalers, "the policy "+sdk.ToString(policy.PolicyName))
			}
		}
		return listed{hasResult: page.ScalingPolicies != nil, nextToken: page.NextToken}
	})
	if err != nil {
		return nil, err
	}
	schedules := autoscaling.NewDescribeScheduledActionsPaginator(c.scaling, &autoscaling.DescribeScheduledActionsInput{AutoScalingGroupName: &group})
	err = eachPage(ctx, c, schedules, "autoscaling:DescribeScheduledActions", func(page *autoscaling.DescribeScheduledActionsOutput) listed {
		for i := range page.ScheduledUpdateGroupActions {
			scalers = append(scalers, "the scheduled action "+sdk.ToString(page.ScheduledUpdateGroupActions[i].ScheduledActionName))
		}
		return listed{hasResult: page.ScheduledUpdateGroupActions != nil, nextToken: page.NextToken}
	})
	return scalers, err
}

func (c *client) SetDesired(ctx context.Context, group string, size int) error {
	_, err := c.scaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{
		AutoScalingGroupName: &group, DesiredCapacity: new(int32(size)), //nolint:gosec // the settings bound it
	}, sendOnce)
	return c.answered(err, "autoscaling:SetDesiredCapacity")
}

func countsUnits(group *types.AutoScalingGroup) bool {
	if unit := sdk.ToString(group.DesiredCapacityType); unit != "" && unit != "units" {
		return true
	}
	if group.MixedInstancesPolicy == nil || group.MixedInstancesPolicy.LaunchTemplate == nil {
		return false
	}
	return slices.ContainsFunc(group.MixedInstancesPolicy.LaunchTemplate.Overrides, func(override types.LaunchTemplateOverrides) bool {
		weight := sdk.ToString(override.WeightedCapacity)
		return weight != "" && weight != "1"
	})
}

func launchSuspended(group *types.AutoScalingGroup) bool {
	return slices.ContainsFunc(group.SuspendedProcesses, func(process types.SuspendedProcess) bool { return sdk.ToString(process.ProcessName) == "Launch" })
}

func toActivity(from *types.Activity) Activity {
	activity := Activity{Description: sdk.ToString(from.Description), Cause: sdk.ToString(from.Cause), Started: sdk.ToTime(from.StartTime)}
	if from.StatusCode == types.ScalingActivityStatusCodeFailed || from.StatusCode == types.ScalingActivityStatusCodeCancelled {
		activity.Failure = sdk.ToString(from.StatusMessage)
	}
	return activity
}
