package azure

import (
	"context"
	"net/netip"
	"net/url"
	"unique"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// The network SDK would add tens of megabytes for these few reads, so they go through the plain pipeline.
const (
	interfacesVersion = "?api-version=2018-10-01" // a scale set's interfaces are served in no later one
	networksVersion   = "?api-version=2023-09-01"

	readSetInterfaces = "Microsoft.Compute/virtualMachineScaleSets/networkInterfaces/read"
	readInterface     = "Microsoft.Network/networkInterfaces/read"
	readNetwork       = "Microsoft.Network/virtualNetworks/read"
	checkAddress      = "Microsoft.Network/virtualNetworks/checkIpAddressAvailability/read"
)

type ipConfiguration struct {
	reference
	Properties struct {
		Address netip.Addr `json:"privateIPAddress"`
		Subnet  reference  `json:"subnet"`
	} `json:"properties"`
}

type networkInterface struct {
	Properties *struct {
		VirtualMachine   reference         `json:"virtualMachine"`
		IPConfigurations []ipConfiguration `json:"ipConfigurations"`
	} `json:"properties"`
}

type subnet struct {
	reference
	Properties struct {
		Range            netip.Prefix      `json:"addressPrefix"`
		Ranges           []netip.Prefix    `json:"addressPrefixes"`
		IPConfigurations []ipConfiguration `json:"ipConfigurations"`
	} `json:"properties"`
}

func toInterface(from *networkInterface) Interface {
	properties := deref(from.Properties)
	nic := Interface{VM: properties.VirtualMachine.ID}
	for _, configuration := range properties.IPConfigurations {
		// The id is long and is kept for each VM, so they share one copy.
		nic.Subnets = append(nic.Subnets, unique.Make(configuration.Properties.Subnet.ID).Value())
		if address := configuration.Properties.Address; address.IsValid() {
			nic.Addresses = append(nic.Addresses, address)
		}
	}
	return nic
}

func toSubnet(from *subnet) Subnet {
	converted := Subnet{ID: from.ID, Ranges: from.Properties.Ranges}
	if from.Properties.Range.IsValid() {
		converted.Ranges = append(converted.Ranges, from.Properties.Range)
	}
	inUse := map[netip.Addr]string{}
	for _, configuration := range from.Properties.IPConfigurations {
		inUse[configuration.Properties.Address] = configuration.ID
	}
	if _, lacksAddress := inUse[netip.Addr{}]; len(inUse) > 0 && !lacksAddress {
		converted.InUse = inUse
	}
	return converted
}

func (c *client) Interfaces(ctx context.Context, ownerID string) ([]Interface, error) {
	path, permission := ownerID+"/providers/Microsoft.Network/networkInterfaces", readInterface
	if IsSetID(ownerID) {
		path, permission = ownerID+"/networkInterfaces", readSetInterfaces
	}
	// These are the network provider's pages, and are not charged to the set's budget.
	return listResources(cloud.Uncounted(ctx), c, path, interfacesVersion, permission, toInterface)
}

func (c *client) Interface(ctx context.Context, id string) (Interface, error) {
	var nic networkInterface
	err := c.readResource(ctx, id, interfacesVersion, &nic)
	if err == nil && nic.Properties == nil {
		err = cloud.ErrEmptyAnswer
	}
	return toInterface(&nic), translate(err, readInterface)
}

func (c *client) Subnets(ctx context.Context, networkID string, withAddresses bool) ([]Subnet, error) {
	query := networksVersion
	if withAddresses {
		query += "&$expand=subnets/ipConfigurations"
	}
	var network struct {
		Properties struct {
			Subnets []*subnet `json:"subnets"`
		} `json:"properties"`
	}
	err := c.readResource(ctx, networkID, query, &network)
	if err == nil && network.Properties.Subnets == nil {
		err = cloud.ErrEmptyAnswer
	}
	return convertAll(network.Properties.Subnets, toSubnet), translate(err, readNetwork)
}

func (c *client) AddressIsFree(ctx context.Context, networkID string, address netip.Addr) (bool, error) {
	var answer struct {
		Available *bool `json:"available"`
	}
	err := c.readResource(ctx, networkID+"/CheckIPAddressAvailability", networksVersion+"&ipAddress="+url.QueryEscape(address.String()), &answer)
	if err == nil && answer.Available == nil {
		err = cloud.ErrEmptyAnswer
	}
	return deref(answer.Available), translate(err, checkAddress)
}
