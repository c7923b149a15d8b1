package swarm

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"

	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"
)

// envTLS asks the docker command for TLS with no check of the engine's certificate.
const envTLS = "DOCKER_TLS"

// tlsVariable gives the variable that decides how TLS is used, or "" if none asks for it.
func tlsVariable() string {
	for _, name := range []string{client.EnvTLSVerify, envTLS, client.EnvOverrideCertPath} {
		if os.Getenv(name) != "" {
			return name
		}
	}
	return ""
}

// tlsFromEnv gives nil if no variable asks for TLS. Docker's own client library will not do: it speaks plain HTTP
// in spite of DOCKER_TLS_VERIFY, checks nothing with DOCKER_CERT_PATH alone, and also trusts the system's authorities.
func tlsFromEnv() (*tls.Config, error) {
	askedBy := tlsVariable()
	if askedBy == "" {
		return nil, nil //nolint:nilnil // to http.Transport, nil is no TLS settings
	}
	folder := certificateFolder()
	options := tlsconfig.Options{
		CAFile:             filepath.Join(folder, "ca.pem"),
		ExclusiveRootPools: true,
		InsecureSkipVerify: askedBy == envTLS,
	}
	// As for the docker command, a client certificate is optional.
	certificate := filepath.Join(folder, "cert.pem")
	if _, err := os.Stat(certificate); !errors.Is(err, fs.ErrNotExist) {
		options.CertFile, options.KeyFile = certificate, filepath.Join(folder, "key.pem")
	}
	config, err := tlsconfig.Client(options)
	if err != nil {
		return nil, fmt.Errorf("read the TLS certificates in %s, or name their folder with DOCKER_CERT_PATH: %w", folder, err)
	}
	return config, nil
}

// TLSWarning says that the engine's certificate is not checked, if that is so. Otherwise it is "".
func (c *Client) TLSWarning() string {
	if !c.skipsVerify {
		return ""
	}
	return fmt.Sprintf("the certificate of %s is not checked, as %s asks; use DOCKER_TLS_VERIFY, or a context that has a ca.pem and no skip-tls-verify", c.host, c.tlsAskedBy)
}

func certificateFolder() string {
	return cmp.Or(os.Getenv(client.EnvOverrideCertPath), configFolder())
}

// configFolder is where the docker command keeps its settings.
func configFolder() string {
	home, _ := os.UserHomeDir() // a service may have no HOME
	if account, err := user.Current(); err == nil {
		home = cmp.Or(home, account.HomeDir)
	}
	return cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(cmp.Or(home, "/"), ".docker"))
}

func isUntrustedEngine(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

// isRefusedClient reports whether the engine sent a TLS alert, as it does for a missing or unknown client certificate.
func isRefusedClient(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}
