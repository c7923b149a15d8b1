package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	tryTimeout     = 20 * time.Second
	callTimeout    = 30 * time.Second
	listingTimeout = 2 * time.Minute

	sets    = "Microsoft.Compute/virtualMachineScaleSets"
	members = sets + "/virtualMachines"
	vms     = "Microsoft.Compute/virtualMachines"
)

// client is API on the real SDK.
type client struct {
	credential azcore.TokenCredential
	options    *arm.ClientOptions
	plain      *arm.Client
	onRequest  func(string)
	clock      cloud.Clock

	mu            sync.Mutex
	subscriptions map[string]*subscription
}

type subscription struct {
	sets    *armcompute.VirtualMachineScaleSetsClient
	members *armcompute.VirtualMachineScaleSetVMsClient
	vms     *armcompute.VirtualMachinesClient
}

// resource is a parsed id, with the clients for its subscription.
type resource struct {
	*subscription
	group, name string
	groupID     string // spelt as Azure documents it, whatever the id's letter case
	set         string // if it is a member of a Uniform set
}

func (c *client) Now() time.Time { return c.clock.Now() }

func (c *client) locate(id string) (resource, error) {
	parsed, err := arm.ParseResourceID(id)
	if err != nil {
		return resource{}, fmt.Errorf("%q is not an Azure resource id: %w", id, err)
	}
	located := resource{group: parsed.ResourceGroupName, name: parsed.Name}
	located.groupID = ResourceGroupID(parsed.SubscriptionID, parsed.ResourceGroupName)
	if strings.EqualFold(parsed.ResourceType.String(), members) {
		located.set = parsed.Parent.Name
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	key := strings.ToLower(parsed.SubscriptionID)
	if located.subscription = c.subscriptions[key]; located.subscription != nil {
		return located, nil
	}
	factory, err := armcompute.NewClientFactory(parsed.SubscriptionID, c.credential, c.options)
	if err != nil {
		return resource{}, fmt.Errorf("prepare the Azure client: %w", err)
	}
	located.subscription = &subscription{factory.NewVirtualMachineScaleSetsClient(), factory.NewVirtualMachineScaleSetVMsClient(), factory.NewVirtualMachinesClient()}
	if c.subscriptions == nil {
		c.subscriptions = map[string]*subscription{}
	}
	c.subscriptions[key] = located.subscription
	return located, nil
}

func (c *client) Sets(ctx context.Context, resourceGroupID string) ([]Set, error) {
	r, err := c.locate(resourceGroupID)
	if err != nil {
		return nil, err
	}
	return allPages(ctx, r.sets.NewListPager(r.group, nil), sets+"/read", func(page armcompute.VirtualMachineScaleSetsClientListResponse) ([]Set, *string) {
		return convertAll(page.Value, func(set *armcompute.VirtualMachineScaleSet) Set {
			return toSet(SetID(resourceGroupID, deref(set.Name)), set)
		}), page.NextLink
	})
}

func (c *client) Set(ctx context.Context, id string) (Set, error) {
	r, err := c.locate(id)
	if err != nil {
		return Set{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := r.sets.Get(ctx, r.group, r.name, nil)
	if err == nil && response.Properties == nil {
		err = cloud.ErrEmptyAnswer
	}
	return toSet(cmp.Or(deref(response.ID), id), &response.VirtualMachineScaleSet), translate(err, sets+"/read")
}

// Reimage and Delete use the calls for a single VM: the batch ones, given no ids, hit the whole set.
func (c *client) Reimage(ctx context.Context, id string) error {
	return c.write(ctx, id, "/reimage/action", func(ctx context.Context, r resource) (err error) {
		if r.set == "" {
			return fmt.Errorf("%q is in no scale set: %w", r.name, fleet.ErrRefused)
		}
		_, err = r.members.BeginReimage(ctx, r.group, r.set, r.name, nil)
		return err
	})
}

func (c *client) Delete(ctx context.Context, id string) error {
	return c.write(ctx, id, "/delete", func(ctx context.Context, r resource) (err error) {
		if r.set != "" {
			_, err = r.members.BeginDelete(ctx, r.group, r.set, r.name, nil)
		} else {
			_, err = r.vms.BeginDelete(ctx, r.group, r.name, nil)
		}
		return err
	})
}

// write turns the SDK's retries off, since a request that timed out may have been carried out.
func (c *client) write(ctx context.Context, id, action string, request func(context.Context, resource) error) error {
	r, err := c.locate(id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1}), tryTimeout)
	defer cancel()
	if r.set != "" {
		return translate(request(ctx, r), members+action)
	}
	return translate(request(ctx, r), vms+action)
}

// allPages gives every page or nothing: a listing with a page missing would make live VMs look gone.
func allPages[Page, Item any](ctx context.Context, pager *runtime.Pager[Page], permission string, convert func(Page) (items []Item, nextLink *string)) ([]Item, error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	var items []Item
	var paging cloud.Paging
	for pager.More() {
		cloud.CountPage(ctx)
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, translate(err, permission)
		}
		some, nextLink := convert(page)
		if err := paging.Check(some != nil, deref(nextLink)); err != nil {
			return nil, err
		}
		items = append(items, some...)
	}
	return items, nil
}

// translate turns the SDK's errors, which run to many lines, into one that says what to do.
func translate(err error, permission string) error {
	answer, answered := errors.AsType[*azcore.ResponseError](err)
	if !answered {
		if err != nil && strings.Contains(err.Error(), "\n") {
			return errors.New(strings.Join(strings.Fields(err.Error()), " "))
		}
		return err
	}
	var body struct {
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
	}
	if payload, err := runtime.Payload(answer.RawResponse); err == nil {
		_ = json.Unmarshal(payload, &body) // the status and code do without a message
	}
	return &cloud.Error{
		Result: cloud.ResultOf(answer.StatusCode), Status: answer.StatusCode, Code: cmp.Or(answer.ErrorCode, "no error code"),
		Message: body.Error.Message, Permission: permission, RetryAfter: cloud.RetryAfter(answer.RawResponse.Header),
	}
}
