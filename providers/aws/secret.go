package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/smithy-go/logging"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	// secretTimeout is well under the default of managers.settle, which must outlast a founder's write.
	secretTimeout  = 10 * time.Second
	secretNotFound = "ResourceNotFoundException"
)

// Secret is one secret in Secrets Manager.
type Secret struct {
	id      string
	secrets *secretsmanager.Client
}

// NewSecret takes a secret's name or ARN. An ARN's own region wins, and with none the SDK's chain decides. It sends no request.
func NewSecret(ctx context.Context, id, region string) (*Secret, error) {
	if parsed, err := arn.Parse(id); err == nil {
		region = parsed.Region
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("load the AWS SDK's settings: %w", err)
	}
	if settings.Region == "" {
		return nil, fmt.Errorf("no AWS region is set for secret %s; give its ARN, aws.region or AWS_REGION", id)
	}
	return &Secret{id, secretsmanager.NewFromConfig(settings)}, nil
}

// Read gives the value, or "" for a secret that exists and has none. A missing secret is an error.
func (s *Secret) Read(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, secretTimeout)
	defer cancel()
	output, err := s.secrets.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &s.id})
	switch err = explainSecret(err, "GetSecretValue"); {
	case cloud.Code(err) == secretNotFound:
		return "", s.checkUnwritten(ctx)
	case err != nil:
		return "", err
	case sdk.ToString(output.SecretString) == "":
		return "", errors.New("its value is not text")
	default:
		return *output.SecretString, nil
	}
}

// checkUnwritten tells a secret with no value from a mistyped name, which GetSecretValue answers alike.
func (s *Secret) checkUnwritten(ctx context.Context) error {
	output, err := s.secrets.DescribeSecret(ctx, &secretsmanager.DescribeSecretInput{SecretId: &s.id})
	isCurrent := func(stages []string) bool { return slices.Contains(stages, "AWSCURRENT") }
	switch err = explainSecret(err, "DescribeSecret"); {
	case cloud.Code(err) == secretNotFound:
		return errors.New("it does not exist; check its name, the region and the account")
	case resultOf(cloud.Code(err)) == cloud.Denied:
		return errors.New("it has no value yet, or does not exist; to tell which takes secretsmanager:DescribeSecret, which only managers need")
	case err != nil:
		return err
	case output.Name == nil:
		return errors.New("the answer to DescribeSecret was empty")
	case output.DeletedDate != nil:
		return errors.New("it is marked for deletion")
	case slices.ContainsFunc(slices.Collect(maps.Values(output.VersionIdsToStages)), isCurrent):
		return errors.New("its value cannot be read yet")
	default:
		return nil
	}
}

// Write stores a new version.
func (s *Secret) Write(ctx context.Context, value string) error {
	ctx, cancel := context.WithTimeout(ctx, secretTimeout)
	defer cancel()
	_, err := s.secrets.PutSecretValue(ctx, &secretsmanager.PutSecretValueInput{SecretId: &s.id, SecretString: &value})
	return explainSecret(err, "PutSecretValue")
}

func explainSecret(err error, action string) error {
	return new(client).answered(err, "secretsmanager:"+action)
}
