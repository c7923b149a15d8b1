package azure

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/security/keyvault/azsecrets"
)

const (
	// secretTimeout is well under the default of managers.settle, which must outlast a founder's write.
	secretTimeout = 10 * time.Second
	vaultSecrets  = "Microsoft.KeyVault/vaults/secrets"
	// vaultAPIVersion is pinned because vaults of the government and China clouds have refused the SDK's own.
	vaultAPIVersion = "7.4"
)

// Secret is one secret in a Key Vault.
type Secret struct {
	name  string
	vault *azsecrets.Client
}

// NewSecret takes a secret's URL, with no version, and a cloud as in Options. It sends no request.
func NewSecret(address, cloud string) (*Secret, error) {
	vaultURL, name, err := SplitSecretURL(address)
	if err != nil {
		return nil, err
	}
	credential, endpoints, err := credentialFor(Options{Cloud: cloud})
	if err != nil {
		return nil, err
	}
	options := policy.ClientOptions{Cloud: endpoints}
	options.APIVersion = vaultAPIVersion
	options.Retry.MaxRetries = -1 // callers retry, and read again before they write
	vault, err := azsecrets.NewClient(vaultURL, credential, &azsecrets.ClientOptions{ClientOptions: options})
	if err != nil {
		return nil, fmt.Errorf("prepare the Key Vault client: %w", err)
	}
	return &Secret{name, vault}, nil
}

// Read gives the latest value. A missing secret is an error.
func (s *Secret) Read(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, secretTimeout)
	defer cancel()
	response, err := s.vault.GetSecret(ctx, s.name, "", nil)
	if err == nil && response.Value == nil {
		return "", errors.New("the vault's answer held no value")
	}
	return deref(response.Value), translate(err, vaultSecrets+"/getSecret/action")
}

// Write stores a new version.
func (s *Secret) Write(ctx context.Context, value string) error {
	ctx, cancel := context.WithTimeout(ctx, secretTimeout)
	defer cancel()
	_, err := s.vault.SetSecret(ctx, s.name, azsecrets.SetSecretParameters{Value: &value}, nil)
	return translate(err, vaultSecrets+"/setSecret/action")
}
