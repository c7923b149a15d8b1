package azure

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

const (
	autoscaleVersion = "?api-version=2022-10-01"
	readAutoscale    = "Microsoft.Insights/autoscalesettings/read"
)

type autoscaleSetting struct {
	Name       string `json:"name"`
	Properties struct {
		Enabled bool   `json:"enabled"`
		Target  string `json:"targetResourceUri"`
	} `json:"properties"`
}

func (c *client) AutoscaleSettings(ctx context.Context, resourceGroupID string) ([]AutoscaleSetting, error) {
	path := resourceGroupID + "/providers/Microsoft.Insights/autoscalesettings"
	return listResources(ctx, c, path, autoscaleVersion, readAutoscale, func(from *autoscaleSetting) AutoscaleSetting {
		return AutoscaleSetting{Name: from.Name, Enabled: from.Properties.Enabled, Target: from.Properties.Target}
	})
}

// SetCapacity sends the sku alone, and only once: a request that timed out may have been carried out.
func (c *client) SetCapacity(ctx context.Context, set Set, capacity int) error {
	r, err := c.locate(set.ID)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1}), tryTimeout)
	defer cancel()
	sku := &armcompute.SKU{Name: unlessEmpty(set.Size), Tier: unlessEmpty(set.Tier), Capacity: new(int64(capacity))}
	_, err = r.sets.BeginUpdate(ctx, r.group, r.name, armcompute.VirtualMachineScaleSetUpdate{SKU: sku},
		&armcompute.VirtualMachineScaleSetsClientBeginUpdateOptions{IfMatch: unlessEmpty(set.ETag)})
	return translate(err, sets+"/write")
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
