package swarm

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	types "github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/client"
)

// object is a JSON object whose values pass through as they are.
type object map[string]json.RawMessage

// ForceUpdate has a service replace its tasks by its own update policy, unless it has changed since that version.
func (c *Client) ForceUpdate(ctx context.Context, id string, version uint64) error {
	return c.call(ctx, "force an update of service "+id, func(ctx context.Context) error { return c.rewriteSpec(ctx, id, version, forcedSpec) })
}

// rewriteSpec updates a service to the spec that edit makes of its JSON. The manager keeps the registry credentials that it has stored.
//
// An update replaces the whole spec, and a newer engine has fields that Docker's client does not know.
// So the spec goes back as the JSON that it came in, at the engine's own API version.
func (c *Client) rewriteSpec(ctx context.Context, id string, version uint64, edit func(service []byte) ([]byte, error)) error {
	ping, err := c.docker.Ping(ctx)
	if err != nil {
		return err
	}
	path := "/v" + ping.APIVersion + "/services/" + url.PathEscape(id)
	service, err := c.raw.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	spec, err := edit(service)
	if err != nil {
		return fmt.Errorf("read its spec: %w", err)
	}
	query := url.Values{"version": {strconv.FormatUint(version, 10)}, "registryAuthFrom": {types.RegistryAuthFromSpec}}
	_, err = c.raw.send(ctx, http.MethodPost, path+"/update?"+query.Encode(), spec)
	return err
}

// forcedSpec gives a service's spec with its ForceUpdate counter one higher.
func forcedSpec(service []byte) ([]byte, error) {
	var whole struct{ Spec object }
	if err := json.Unmarshal(service, &whole); err != nil {
		return nil, err
	}
	template := object{}
	if err := json.Unmarshal(whole.Spec["TaskTemplate"], &template); err != nil {
		return nil, err
	}
	var known struct{ ForceUpdate uint64 }
	if err := json.Unmarshal(whole.Spec["TaskTemplate"], &known); err != nil {
		return nil, err
	}
	template["ForceUpdate"] = strconv.AppendUint(nil, known.ForceUpdate+1, 10)
	forced, err := json.Marshal(template)
	if err != nil {
		return nil, err
	}
	whole.Spec["TaskTemplate"] = forced
	return json.Marshal(whole.Spec)
}

// rawClient sends requests over the connection of Docker's client, which has no call for JSON that it does not understand.
type rawClient struct {
	http *http.Client
	base string
}

func newRawClient(docker *client.Client, usesTLS bool) rawClient {
	address, _ := client.ParseHostURL(docker.DaemonHost()) // the client has parsed it already
	base := url.URL{Scheme: "http", Host: client.DummyHost, Path: address.Path}
	if address.Scheme == "tcp" {
		base.Host = address.Host
	}
	if usesTLS {
		base.Scheme = "https"
	}
	return rawClient{http: docker.HTTPClient(), base: strings.TrimSuffix(base.String(), "/")}
}

func (r rawClient) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := r.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusOK {
		return answer, err
	}
	refusal := struct{ Message string }{response.Status}
	_ = json.Unmarshal(answer, &refusal) // a proxy's answer may be no JSON
	if response.StatusCode == http.StatusNotFound {
		return nil, errdefs.ErrNotFound.WithMessage(refusal.Message)
	}
	return nil, fmt.Errorf("the engine answered: %s", refusal.Message)
}
