// Package swarm talks to a Docker Swarm manager. No Docker type shows in its API.
package swarm

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// callTimeout outlasts the 20 s for which a manager holds a request during an election.
	callTimeout     = 30 * time.Second
	idleConnections = 64
)

// Client is a connection to one engine. It is safe for concurrent use.
type Client struct {
	docker *client.Client
	raw    rawClient
	host   string
	// For messages: where the TLS certificates are kept, and what turned TLS on.
	certificates, tlsAskedBy string
	skipsVerify              bool

	dataRoot atomic.Pointer[string] // the engine's folder, once it has said
}

// New prepares a connection to a unix://, tcp:// or ssh:// host. An empty one means DOCKER_HOST, or else the local socket.
// DOCKER_TLS_VERIFY, DOCKER_TLS, DOCKER_CERT_PATH and DOCKER_API_VERSION apply.
func New(host string) (*Client, error) {
	return newClient(cmp.Or(host, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost), tlsFromEnv)
}

func newClient(host string, readTLS func() (*tls.Config, error)) (*Client, error) {
	address, err := client.ParseHostURL(host)
	if err != nil || !slices.Contains([]string{"unix", "tcp", "npipe", "ssh"}, address.Scheme) {
		return nil, fmt.Errorf("docker host %q must start with unix://, tcp:// or ssh://, and go on with an address", host)
	}
	transport := &http.Transport{MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: callTimeout}
	withHost := client.WithHost(host)
	switch address.Scheme {
	case "tcp": // an engine serves no TLS on a local socket
		if transport.TLSClientConfig, err = readTLS(); err != nil {
			return nil, fmt.Errorf("docker host %q: %w", host, err)
		}
	case "ssh":
		if withHost, err = throughSSH(host, transport); err != nil {
			return nil, err
		}
	}
	httpClient := &http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}
	docker, err := client.NewClientWithOpts(client.WithHTTPClient(httpClient), withHost, client.WithVersionFromEnv(), client.WithAPIVersionNegotiation())
	if err != nil {
		return nil, fmt.Errorf("docker host %q: %w", host, err)
	}
	raw := newRawClient(docker, transport.TLSClientConfig != nil)
	// This comes last, because Docker's client can set up only a plain http.Transport.
	if os.Getenv(client.EnvOverrideAPIVersion) == "" {
		httpClient.Transport = newRenegotiator(httpClient.Transport, docker, address.Path)
	}
	httpClient.Transport = listTransport{httpClient.Transport}
	return &Client{
		docker:       docker,
		raw:          raw,
		host:         host,
		certificates: certificateFolder(),
		tlsAskedBy:   tlsVariable(),
		skipsVerify:  transport.TLSClientConfig != nil && transport.TLSClientConfig.InsecureSkipVerify,
	}, nil
}

// IsLocal reports whether the engine is reached through a socket of this machine. A loopback port does not count: it is often a tunnel.
func (c *Client) IsLocal() bool { return strings.HasPrefix(c.host, "unix://") }

// Close drops the idle connections.
func (c *Client) Close() { _ = c.docker.Close() }

// call gives one request its deadline, and its error a meaning.
func (c *Client) call(ctx context.Context, doing string, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := request(ctx); err != nil {
		return fmt.Errorf("%s: %w", doing, c.explain(err))
	}
	return nil
}

// explain goes by the text where it must: the engine reports most of raft's answers as a plain 500.
func (c *Client) explain(err error) error {
	text := err.Error()
	switch {
	case isSSH(c.host) && client.IsErrConnectionFailed(err):
		return sshFailure(c.host, err)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("no permission to use %s; run as root, or as a member of the docker group", c.host)
	case isUntrustedEngine(err):
		return fmt.Errorf("the certificate of %s is not trusted; check the host's name, and ca.pem in %s: %w", c.host, c.certificates, err)
	case isRefusedClient(err):
		return fmt.Errorf("%s refused the TLS connection; check the client certificate, cert.pem and key.pem in %s: %w", c.host, c.certificates, err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s does not speak TLS, which %s asks for", c.host, c.tlsAskedBy)
	case versionRefusal.MatchString(text) && os.Getenv(client.EnvOverrideAPIVersion) != "":
		return fmt.Errorf("%w; change or unset DOCKER_API_VERSION", err)
	case client.IsErrConnectionFailed(err):
		return fmt.Errorf("no Docker engine answers at %s; start it, or name a manager with -H", c.host)
	case strings.Contains(text, "update out of sequence"), strings.Contains(text, "can't find manager in raft memberlist"):
		return fleet.ErrConflict
	case strings.Contains(text, "is not down and can't be removed"):
		return fleet.ErrNotDown
	case strings.Contains(text, "not a swarm manager"):
		return fleet.ErrNotManager
	case strings.Contains(text, "does not have a leader"), strings.Contains(text, "no elected cluster leader"),
		strings.Contains(text, "code = DeadlineExceeded"), strings.Contains(text, "lost leader status"):
		return fleet.ErrNoQuorum
	case errdefs.IsNotFound(err):
		return fleet.ErrNotFound
	case errdefs.IsConflict(err), errdefs.IsAlreadyExists(err):
		return fleet.ErrExists
	default:
		return err
	}
}

// Engine says which manager this is, and what time it has. Unlike other calls, it fails at once without a quorum.
func (c *Client) Engine(ctx context.Context) (engine fleet.Engine, err error) {
	err = c.call(ctx, "ask the engine about itself", func(ctx context.Context) error {
		info, err := c.docker.Info(ctx)
		switch {
		case err != nil:
			return err
		case info.Swarm.Error != "":
			return errors.New(info.Swarm.Error)
		case !info.Swarm.ControlAvailable:
			return fleet.ErrNotManager
		}
		engine = fleet.Engine{NodeID: info.Swarm.NodeID, Hostname: info.Name, Version: info.ServerVersion}
		if cluster := info.Swarm.Cluster; cluster != nil {
			engine.Autolock = cluster.Spec.EncryptionConfig.AutoLockManagers
		}
		engine.Time, err = time.Parse(time.RFC3339Nano, info.SystemTime)
		return err
	})
	return engine, err
}

// Watch calls changed for each event of a node or a service, and of the config object of that name.
// It returns when the stream ends, by which time events have been lost.
func (c *Client) Watch(ctx context.Context, configName string, changed func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// This waits for the API version to be negotiated. Events reads it without waiting, and would race with another call.
	if err := c.docker.NewVersionError(ctx, "1.30", "following a swarm's events"); err != nil {
		return fmt.Errorf("follow the engine's events: %w", c.explain(err))
	}
	messages, failure := c.docker.Events(ctx, events.ListOptions{Filters: filters.NewArgs(
		filters.Arg("type", string(events.NodeEventType)), filters.Arg("type", string(events.ServiceEventType)), filters.Arg("type", string(events.ConfigEventType)))})
	for {
		select {
		case message := <-messages:
			if message.Type != events.ConfigEventType || message.Actor.Attributes["name"] == configName {
				changed()
			}
		case err := <-failure:
			return fmt.Errorf("follow the engine's events: %w", c.explain(err))
		}
	}
}
