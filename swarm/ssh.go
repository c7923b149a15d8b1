package swarm

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/docker/client"
)

// sshConnections stays under the ten logins at once above which sshd, by default, starts to refuse some.
const sshConnections = 8

func isSSH(host string) bool { return strings.HasPrefix(host, "ssh://") }

// throughSSH makes each connection a run of the ssh command, as the docker command does, so ~/.ssh/config applies.
func throughSSH(host string, transport *http.Transport) (client.Opt, error) {
	helper, err := connhelper.GetConnectionHelper(host)
	if err != nil {
		return nil, fmt.Errorf("docker host %q: %w", withoutPassword(host), err)
	}
	return func(docker *client.Client) error {
		err := client.WithHost(helper.Host)(docker) // this sets a dialer and a proxy, so it goes first
		transport.DialContext, transport.Proxy, transport.MaxConnsPerHost = helper.Dialer, nil, sshConnections
		return err
	}, nil
}

func withoutPassword(host string) string {
	if address, err := url.Parse(host); err == nil {
		return address.Redacted()
	}
	return host
}

// sshFailure keeps what ssh said, and drops the request's URL, whose host is only a placeholder.
func sshFailure(host string, err error) error {
	cause := err.Error()
	if _, stderr, found := strings.Cut(cause, "stderr="); found && strings.TrimSpace(stderr) != "" {
		cause = stderr
	} else if _, afterURL, found := strings.Cut(cause, `": `); found {
		cause = afterURL
	}
	return fmt.Errorf("no Docker engine answers at %s; check that ssh logs in there, and that its user can run docker: %s", host, strings.Join(strings.Fields(cause), " "))
}
