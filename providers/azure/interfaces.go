package azure

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	rules "github.com/nodekeeper/nodekeeper/internal/cloud/azure"
)

// The network SDK would add tens of megabytes for these two reads, so they go through the plain pipeline.
const (
	networkAPIVersion = "2018-10-01"
	readSetInterfaces = "Microsoft.Compute/virtualMachineScaleSets/networkInterfaces/read"
	readInterface     = "Microsoft.Network/networkInterfaces/read"
)

type networkInterface struct {
	Properties struct {
		VirtualMachine struct {
			ID string `json:"id"`
		} `json:"virtualMachine"`
		IPConfigurations []struct {
			Properties struct {
				Address netip.Addr `json:"privateIPAddress"`
			} `json:"properties"`
		} `json:"ipConfigurations"`
	} `json:"properties"`
}

type interfacePage struct {
	Value    []*networkInterface `json:"value"`
	NextLink string              `json:"nextLink"`
}

func toInterface(from *networkInterface) rules.Interface {
	nic := rules.Interface{VM: from.Properties.VirtualMachine.ID}
	for _, configuration := range from.Properties.IPConfigurations {
		if address := configuration.Properties.Address; address.IsValid() {
			nic.Addresses = append(nic.Addresses, address)
		}
	}
	return nic
}

func (c *client) SetInterfaces(ctx context.Context, setID string) ([]rules.Interface, error) {
	pager := runtime.NewPager(runtime.PagingHandler[interfacePage]{
		More: func(page interfacePage) bool { return page.NextLink != "" },
		Fetcher: func(ctx context.Context, last *interfacePage) (page interfacePage, err error) {
			address := runtime.JoinPaths(c.network.Endpoint(), setID, "networkInterfaces")
			if last != nil {
				address = last.NextLink
			}
			err = c.readNetwork(ctx, address, &page)
			return page, err
		},
	})
	// These are the network provider's pages, and are not charged to the set's budget.
	return allPages(cloud.Uncounted(ctx), pager, readSetInterfaces, func(page interfacePage) ([]rules.Interface, *string) {
		return convertAll(page.Value, toInterface), &page.NextLink
	})
}

func (c *client) Interface(ctx context.Context, id string) (rules.Interface, error) {
	if _, err := arm.ParseResourceID(id); err != nil {
		return rules.Interface{}, fmt.Errorf("%q is not an Azure resource id: %w", id, err)
	}
	var nic networkInterface
	err := c.readNetwork(ctx, runtime.JoinPaths(c.network.Endpoint(), id), &nic)
	return toInterface(&nic), translate(err, readInterface)
}

func (c *client) readNetwork(ctx context.Context, address string, into any) error {
	request, err := runtime.NewRequest(ctx, http.MethodGet, address)
	if err != nil {
		return err
	}
	response, err := c.network.Pipeline().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return runtime.NewResponseError(response)
	}
	return runtime.UnmarshalAsJSON(response, into)
}
