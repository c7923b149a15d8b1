package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

var bucketURL = regexp.MustCompile(`^s3://([a-z0-9][a-z0-9.-]+)(?:/([^?#\s]*))?$`)

// Bucket is the objects under one prefix of an S3 bucket.
type Bucket struct {
	name, prefix string
	objects      *s3.Client
}

// SplitBucketURL gives the bucket of s3://BUCKET/PREFIX, and the prefix, which is empty or ends in a slash.
func SplitBucketURL(address string) (bucket, prefix string, err error) {
	parts := bucketURL.FindStringSubmatch(address)
	if parts == nil {
		return "", "", fmt.Errorf("%q is not the URL of a bucket; write s3://BUCKET/PREFIX", address)
	}
	if prefix = strings.Trim(parts[2], "/"); prefix != "" {
		prefix += "/"
	}
	return parts[1], prefix, nil
}

// NewBucket takes s3://BUCKET/PREFIX. With no region, the SDK's chain decides. It sends no request.
func NewBucket(ctx context.Context, address, region string) (*Bucket, error) {
	name, prefix, err := SplitBucketURL(address)
	if err != nil {
		return nil, err
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("load the AWS SDK's settings: %w", err)
	}
	if settings.Region == "" {
		return nil, errors.New("no AWS region is set for " + address + "; give aws.region or AWS_REGION")
	}
	return &Bucket{name, prefix, s3.NewFromConfig(settings)}, nil
}

// List gives the objects whose names start with the prefix.
func (b *Bucket) List(ctx context.Context, prefix string) (objects []fleet.Object, err error) {
	pages := s3.NewListObjectsV2Paginator(b.objects, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(b.prefix + prefix)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explainObject(err, "ListBucket")
		}
		for _, object := range page.Contents {
			objects = append(objects, fleet.Object{Name: strings.TrimPrefix(sdk.ToString(object.Key), b.prefix), Bytes: sdk.ToInt64(object.Size)})
		}
	}
	return objects, nil
}

// Open gives fleet.ErrNotFound if there is no such object.
func (b *Bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	output, err := b.objects.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: new(b.prefix + name)})
	if err != nil {
		return nil, explainObject(err, "GetObject")
	}
	return output.Body, nil
}

// Create gives fleet.ErrExists if the name is taken.
func (b *Bucket) Create(ctx context.Context, name string, body io.ReadSeeker) error {
	_, err := b.objects.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: new(b.prefix + name), Body: body, IfNoneMatch: new("*")})
	return explainObject(err, "PutObject")
}

// Delete only hides the object in a bucket that keeps versions.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	_, err := b.objects.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: new(b.prefix + name)})
	return explainObject(err, "DeleteObject")
}

func explainObject(err error, action string) error {
	switch err = new(client).answered(err, "s3:"+action); cloud.Code(err) {
	case "NoSuchKey":
		return fleet.ErrNotFound
	case "PreconditionFailed":
		return fleet.ErrExists
	default:
		return err
	}
}
