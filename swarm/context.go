package swarm

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/errdefs"
	dockercontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/store"
	"github.com/docker/go-connections/tlsconfig"
)

// DefaultContext is the Docker context that is stored nowhere: DOCKER_HOST, or else the local socket.
const DefaultContext = "default"

// engineEndpoint is the name under which a context stores its engine.
const engineEndpoint = "docker"

// NewFromContext prepares a connection to the engine of a context that `docker context create` stored.
// The context's own certificates apply, and Docker's TLS variables do not.
func NewFromContext(name string) (*Client, error) {
	if name == DefaultContext {
		return New("")
	}
	folder := filepath.Join(configFolder(), "contexts")
	endpointType := store.EndpointTypeGetter(engineEndpoint, func() any { return &dockercontext.EndpointMetaBase{} })
	contexts := store.New(folder, store.NewConfig(nil, endpointType))
	stored, err := contexts.GetMetadata(name)
	if errdefs.IsNotFound(err) {
		return nil, fmt.Errorf("there is no docker context %q in %s; the contexts are %s", name, folder, namesOf(contexts))
	}
	if err != nil {
		return nil, fmt.Errorf("read docker context %q: %w", name, err)
	}
	// An empty host must not fall back on the local engine, which may be in another swarm.
	endpoint, _ := stored.Endpoints[engineEndpoint].(dockercontext.EndpointMetaBase)
	if endpoint.Host == "" {
		return nil, fmt.Errorf("docker context %q names no engine; give it one with `docker context update`", name)
	}
	c, err := newClient(endpoint.Host, func() (*tls.Config, error) { return tlsOfContext(contexts, name, endpoint.SkipTLSVerify) })
	if err != nil {
		return nil, fmt.Errorf("docker context %q: %w", name, err)
	}
	c.certificates, c.tlsAskedBy = fmt.Sprintf("docker context %q", name), fmt.Sprintf("docker context %q", name)
	return c, nil
}

func namesOf(contexts store.Lister) string {
	names, _ := store.Names(contexts) // it is only a hint
	return strings.Join(append([]string{DefaultContext}, names...), ", ")
}

// tlsOfContext gives nil for a context that asks for no TLS.
func tlsOfContext(contexts store.Reader, name string, skipVerify bool) (*tls.Config, error) {
	files, err := dockercontext.LoadTLSData(contexts, name, engineEndpoint)
	if err != nil || files == nil && !skipVerify {
		return nil, err
	}
	files = cmp.Or(files, &dockercontext.TLSData{})
	// With no authority of its own, Go would trust the system's.
	if files.CA == nil && !skipVerify {
		return nil, errors.New("it has no ca.pem to check the engine's certificate against; give it one with `docker context update`")
	}
	config := tlsconfig.ClientDefault()
	config.InsecureSkipVerify = skipVerify
	if files.CA != nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(files.CA) {
			return nil, errors.New("its ca.pem holds no certificate")
		}
	}
	if files.Cert != nil {
		pair, err := tls.X509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fmt.Errorf("read its cert.pem and key.pem: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// CurrentContext gives the context that `docker context use` chose, or DefaultContext.
func CurrentContext() (string, error) {
	path := filepath.Join(configFolder(), "config.json")
	data, err := os.ReadFile(path) //nolint:gosec // it is the user's own file
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return DefaultContext, nil
	}
	var settings struct{ CurrentContext string }
	if err == nil {
		err = json.Unmarshal(data, &settings)
	}
	if err != nil {
		return "", fmt.Errorf("read the current docker context from %s: %w", path, err)
	}
	return cmp.Or(settings.CurrentContext, DefaultContext), nil
}
