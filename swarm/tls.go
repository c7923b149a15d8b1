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

// tlsFromEnv gives nil if neither variable asks for TLS. Docker's own client library looks only at DOCKER_CERT_PATH,
// and would speak plain HTTP in spite of DOCKER_TLS_VERIFY.
func tlsFromEnv() (*tls.Config, error) {
	verify := os.Getenv(client.EnvTLSVerify) != ""
	if !verify && os.Getenv(client.EnvOverrideCertPath) == "" {
		return nil, nil //nolint:nilnil // to http.Transport, nil is no TLS settings
	}
	folder := certificateFolder()
	options := tlsconfig.Options{CAFile: filepath.Join(folder, "ca.pem"), InsecureSkipVerify: !verify}
	// With the default folder, only ca.pem is trusted, as by the docker command. With DOCKER_CERT_PATH,
	// the system's authorities are trusted too, as by Docker's client library.
	options.ExclusiveRootPools = os.Getenv(client.EnvOverrideCertPath) == ""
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
