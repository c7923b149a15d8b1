package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// Join says where the join record is kept.
type Join struct {
	Secret string
}

// InKeyVault reports whether the secret is Azure's. Otherwise it is in Secrets Manager.
func (j *Join) InKeyVault() bool { return strings.Contains(j.Secret, "://") }

var awsSecret = regexp.MustCompile(`^((arn:[\w-]+:secretsmanager:[\w-]+:\d+:secret:)?[\w/+=.@-]+)?$`)

func secretName(value string) (string, error) {
	if (&Join{value}).InKeyVault() {
		_, _, err := azure.SplitSecretURL(value)
		return value, err
	}
	if !awsSecret.MatchString(value) {
		return "", fmt.Errorf("%q is neither the name or ARN of a secret in Secrets Manager, nor the URL of one in Key Vault", value)
	}
	return value, nil
}
