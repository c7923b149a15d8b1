package config

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// Join says where the join record is kept, and how the agent creates a swarm.
type Join struct {
	Secret      string
	AddressPool netip.Prefix // zero lets the agent choose
}

// InKeyVault reports whether the secret is Azure's. Otherwise it is in Secrets Manager.
func (j *Join) InKeyVault() bool { return strings.Contains(j.Secret, "://") }

var awsSecret = regexp.MustCompile(`^((arn:[\w-]+:secretsmanager:[\w-]+:\d+:secret:)?[\w/+=.@-]+)?$`)

func secretName(value string) (string, error) {
	if (&Join{Secret: value}).InKeyVault() {
		_, _, err := azure.SplitSecretURL(value)
		return value, err
	}
	if !awsSecret.MatchString(value) {
		return "", fmt.Errorf("%q is neither the name or ARN of a secret in Secrets Manager, nor the URL of one in Key Vault", value)
	}
	return value, nil
}

// smallestPool has room for two overlay networks, of which ingress takes one.
const smallestPool = 23

func addressPool(value string) (netip.Prefix, error) {
	if value == "" {
		return netip.Prefix{}, nil
	}
	pool, err := netip.ParsePrefix(value)
	switch {
	case err != nil || !pool.Addr().Is4():
		return netip.Prefix{}, fmt.Errorf("%q is not a range of IPv4 addresses; write one like 172.24.0.0/14", value)
	case pool != pool.Masked():
		return netip.Prefix{}, fmt.Errorf("%q does not begin at the start of its range; write %s", value, pool.Masked())
	case pool.Bits() > smallestPool:
		return netip.Prefix{}, fmt.Errorf("%q is too small: ingress and each overlay network take a /24", value)
	default:
		return pool, nil
	}
}
