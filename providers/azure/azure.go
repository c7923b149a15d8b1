// Package azure is the provider for Azure virtual machine scale sets, Uniform and Flexible.
package azure

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// apiVersion is pinned because the government and China clouds lag behind the SDK's own.
const apiVersion = "2024-03-01"

// Options say which scale sets to read, and where.
type Options struct {
	Subscription  string
	ResourceGroup string
	ScaleSets     []string // names or whole resource ids; none means every set in the resource group
	Cloud         string   // public (the default), usgov or china
	Endpoint      string   // another Resource Manager URL
	// OnRequest, if set, is told the result of each request: ok, not_found, denied, throttled or error.
	OnRequest func(result string)
}

// Open makes a provider with the SDK's default chain of credentials. It sends no request.
func Open(options Options) (*Provider, error) {
	scope := Scope{ResourceGroupID: ResourceGroupID(options.Subscription, options.ResourceGroup)}
	placed := options.Subscription != "" && options.ResourceGroup != ""
	for _, set := range options.ScaleSets {
		if !IsSetID(set) {
			if !placed {
				return nil, fmt.Errorf("scale set %q needs a subscription and a resource group", set)
			}
			set = SetID(scope.ResourceGroupID, set)
		}
		scope.SetIDs = append(scope.SetIDs, set)
	}
	if len(scope.SetIDs) == 0 && !placed {
		return nil, errors.New("finding scale sets needs a subscription and a resource group")
	}
	credential, endpoints, err := credentialFor(options)
	if err != nil {
		return nil, err
	}
	c := &client{credential: credential, onRequest: options.OnRequest}
	c.options = &arm.ClientOptions{DisableRPRegistration: true, ClientOptions: policy.ClientOptions{
		Cloud: endpoints, APIVersion: apiVersion, PerRetryPolicies: []policy.Policy{observer{c}},
		// A longer Retry-After comes back at once, and then only that one set waits.
		Retry: policy.RetryOptions{MaxRetries: 2, TryTimeout: tryTimeout, RetryDelay: 300 * time.Millisecond, MaxRetryDelay: 2 * time.Second},
	}}
	plainOptions := c.options.Clone()
	plainOptions.APIVersion = "" // each of its calls names its own
	if c.plain, err = arm.NewClient("nodekeeper", "v1.0.0", credential, plainOptions); err != nil {
		return nil, fmt.Errorf("prepare the Azure client: %w", err)
	}
	return New(c, scope), nil
}

// credentialFor gives the SDK's default chain of credentials, and the cloud that it signs in to. It sends no request.
func credentialFor(options Options) (azcore.TokenCredential, azcloud.Configuration, error) {
	endpoints, err := endpointsOf(options)
	if err != nil {
		return nil, endpoints, err
	}
	credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: policy.ClientOptions{Cloud: endpoints}})
	if err != nil {
		return nil, endpoints, fmt.Errorf("prepare Azure credentials: %w", err)
	}
	return credential, endpoints, nil
}

func endpointsOf(options Options) (azcloud.Configuration, error) {
	endpoints, known := map[string]azcloud.Configuration{
		"": azcloud.AzurePublic, "public": azcloud.AzurePublic, "usgov": azcloud.AzureGovernment, "china": azcloud.AzureChina,
	}[options.Cloud]
	if !known {
		return endpoints, fmt.Errorf("unknown Azure cloud %q; use public, usgov or china", options.Cloud)
	}
	if options.Endpoint != "" {
		endpoints.Services = maps.Clone(endpoints.Services)
		manager := endpoints.Services[azcloud.ResourceManager]
		manager.Endpoint = options.Endpoint
		endpoints.Services[azcloud.ResourceManager] = manager
	}
	return endpoints, nil
}

// observer sees each request that goes out, retries included.
type observer struct{ client *client }

func (o observer) Do(request *policy.Request) (*http.Response, error) {
	response, err := request.Next()
	result := cloud.Failed
	if err == nil {
		o.client.clock.Observe(response.Header)
		result = cloud.ResultOf(response.StatusCode)
	}
	if o.client.onRequest != nil {
		o.client.onRequest(string(result))
	}
	return response, err
}
