package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Metadata is the metadata service of the instance that this process runs on.
type Metadata struct {
	InstanceID, Region string
	Address            netip.Addr

	service *imds.Client
}

// ReadMetadata asks the service which instance this is. AWS_EC2_METADATA_SERVICE_ENDPOINT names another service.
func ReadMetadata(ctx context.Context) (*Metadata, error) {
	// A transport of its own, since a proxy would answer for the proxy's instance.
	service := imds.New(imds.Options{HTTPClient: &http.Client{Transport: &http.Transport{}}, Retryer: sdk.NopRetryer{}})
	document, err := service.GetInstanceIdentityDocument(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("ask AWS's metadata service: %w", err)
	}
	address, err := netip.ParseAddr(document.PrivateIP)
	if err != nil || document.InstanceID == "" {
		return nil, errors.New("AWS's metadata service gave no instance id, or no private address")
	}
	return &Metadata{InstanceID: document.InstanceID, Region: document.Region, Address: address, service: service}, nil
}

// GroupsInVPC names the Auto Scaling groups that launch instances in this instance's VPC. It needs only the permissions of a survey.
func (m *Metadata) GroupsInVPC(ctx context.Context) ([]string, error) {
	c, err := newClient(ctx, m.Region, nil)
	if err != nil {
		return nil, err
	}
	return GroupsBeside(ctx, c, m.InstanceID)
}

// Networks gives the ranges of the instance's VPC.
func (m *Metadata) Networks(ctx context.Context) ([]netip.Prefix, error) {
	mac, err := m.optional(ctx, "mac")
	if err != nil {
		return nil, err
	}
	listed, err := m.optional(ctx, "network/interfaces/macs/"+mac+"/vpc-ipv4-cidr-blocks")
	if err != nil {
		return nil, err
	}
	var networks []netip.Prefix
	for block := range strings.FieldsSeq(listed) {
		network, err := netip.ParsePrefix(block)
		if err != nil {
			return nil, fmt.Errorf("read the VPC's ranges from AWS's metadata service: %w", err)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

// Notice says why the instance is about to go or stop. It is "" if nothing of the kind is announced.
func (m *Metadata) Notice(ctx context.Context) (string, error) {
	target, targetErr := m.optional(ctx, "autoscaling/target-lifecycle-state")
	if target == "Terminated" || strings.HasPrefix(target, "Warmed:") {
		return "its group is moving it to the state " + target, nil
	}
	action, actionErr := m.optional(ctx, "spot/instance-action")
	if action != "" {
		return "it has a spot interruption notice", nil
	}
	return "", errors.Join(targetErr, actionErr)
}

// optional gives "" for an item that the instance does not have.
func (m *Metadata) optional(ctx context.Context, path string) (string, error) {
	output, err := m.service.GetMetadata(ctx, &imds.GetMetadataInput{Path: path})
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && answer.HTTPStatusCode() == http.StatusNotFound {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("ask AWS's metadata service for %s: %w", path, err)
	}
	defer output.Content.Close()
	value, err := io.ReadAll(output.Content)
	return strings.TrimSpace(string(value)), err
}
