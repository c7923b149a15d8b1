package azure

import (
	"fmt"
	"regexp"
)

// A URL with a version would never show a later record.
var secretURL = regexp.MustCompile(`^(https://[^/?#@\s]+)/secrets/([0-9A-Za-z-]+)/?$`)

// SplitSecretURL gives the vault's URL and the name of a Key Vault secret.
func SplitSecretURL(address string) (vault, name string, err error) {
	parts := secretURL.FindStringSubmatch(address)
	if parts == nil {
		return "", "", fmt.Errorf("%q is not a Key Vault secret's URL; write https://VAULT/secrets/NAME, with no version", address)
	}
	return parts[1], parts[2], nil
}
