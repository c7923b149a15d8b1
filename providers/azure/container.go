package azure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	blobActions = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/"
	// storageVersion is old on purpose. The SDK's own can be newer than an account's region serves.
	storageVersion = "2023-11-03"
)

// As in the SDK, a host that is an IP address has the account in the path. That is how an emulator is reached.
var containerURL = regexp.MustCompile(`^(https://(?:[\d.]+(?::\d+)?/[a-z0-9]+|[^/?#@\s]+)/[a-z0-9-]+)(?:/([^?#\s]*))?$`)

// Container is the blobs under one prefix of a container in Blob Storage.
type Container struct {
	prefix string
	blobs  *container.Client
}

// SplitContainerURL gives the container's URL, and the prefix, which is empty or ends in a slash.
// Its error does not quote the address, whose query may be a signature.
func SplitContainerURL(address string) (url, prefix string, err error) {
	parts := containerURL.FindStringSubmatch(address)
	if parts == nil {
		return "", "", errors.New("it is not the URL of a container; write https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX, with no query")
	}
	if prefix = strings.Trim(parts[2], "/"); prefix != "" {
		prefix += "/"
	}
	return parts[1], prefix, nil
}

// NewContainer takes a container's URL with any prefix, and a cloud as in Options. It sends no request.
func NewContainer(address, cloud string) (*Container, error) {
	url, prefix, err := SplitContainerURL(address)
	if err != nil {
		return nil, err
	}
	credential, endpoints, err := credentialFor(Options{Cloud: cloud})
	if err != nil {
		return nil, err
	}
	options := policy.ClientOptions{Cloud: endpoints}
	options.PerCallPolicies = []policy.Policy{pinStorageVersion{}}
	blobs, err := container.NewClient(url, credential, &container.ClientOptions{ClientOptions: options})
	if err != nil {
		return nil, fmt.Errorf("prepare the Blob Storage client: %w", err)
	}
	return &Container{prefix, blobs}, nil
}

type pinStorageVersion struct{}

func (pinStorageVersion) Do(request *policy.Request) (*http.Response, error) {
	request.Raw().Header["x-ms-version"] = []string{storageVersion} // the SDK writes the name in lower case
	return request.Next()
}

// List gives the blobs whose names start with the prefix.
func (c *Container) List(ctx context.Context, prefix string) (objects []fleet.Object, err error) {
	pages := c.blobs.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: new(c.prefix + prefix)})
	for pages.More() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, translate(err, blobActions+"read")
		}
		for _, item := range deref(page.Segment).BlobItems {
			objects = append(objects, fleet.Object{Name: strings.TrimPrefix(deref(item.Name), c.prefix), Bytes: deref(deref(item.Properties).ContentLength)})
		}
	}
	return objects, nil
}

// Open gives fleet.ErrNotFound if there is no such blob.
func (c *Container) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	response, err := c.blobs.NewBlobClient(c.prefix+name).DownloadStream(ctx, nil)
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return nil, fleet.ErrNotFound
	}
	return response.Body, translate(err, blobActions+"read")
}

// Create gives fleet.ErrExists if the name is taken. It sends one request, since the SDK drops the condition from an upload in blocks.
func (c *Container) Create(ctx context.Context, name string, body io.ReadSeeker) error {
	onlyNew := &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
	_, err := c.blobs.NewBlockBlobClient(c.prefix+name).Upload(ctx, streaming.NopCloser(body), &blockblob.UploadOptions{AccessConditions: onlyNew})
	if bloberror.HasCode(err, bloberror.BlobAlreadyExists, bloberror.ConditionNotMet) {
		return fleet.ErrExists
	}
	return translate(err, blobActions+"write")
}

// Delete leaves the blob's versions, in an account that keeps them.
func (c *Container) Delete(ctx context.Context, name string) error {
	_, err := c.blobs.NewBlobClient(c.prefix+name).Delete(ctx, nil)
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return nil
	}
	return translate(err, blobActions+"delete")
}
