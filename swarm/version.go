package swarm

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/docker/docker/api"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
)

// versionRefusal is what an engine says, with a 400, before it looks at the rest of a request.
var versionRefusal = regexp.MustCompile(`client version [\d.]+ is too (old|new)\. M..imum supported API version`)

// renegotiator agrees on a new API version when the engine refuses the old one, as after an upgrade.
// Docker's client can only lower its version, and not while it is in use, so the version is replaced in each request.
// That also limits what is sent again to the one request that was refused, which the engine has not acted on.
type renegotiator struct {
	next          http.RoundTripper
	docker        *client.Client
	versionInPath *regexp.Regexp
	version       atomic.Pointer[string] // nil until the first refusal
}

func newRenegotiator(next http.RoundTripper, docker *client.Client, basePath string) *renegotiator {
	pattern := `^(` + regexp.QuoteMeta(strings.TrimSuffix(basePath, "/")) + `)/v[\d.]+/`
	return &renegotiator{next: next, docker: docker, versionInPath: regexp.MustCompile(pattern)}
}

// RoundTrip sends a request at most twice.
func (r *renegotiator) RoundTrip(request *http.Request) (*http.Response, error) {
	if !r.versionInPath.MatchString(request.URL.Path) { // a ping
		return r.next.RoundTrip(request)
	}
	response, err := r.next.RoundTrip(r.withVersion(request))
	if err != nil || !refusesVersion(response) {
		return response, err
	}
	canResend := request.Body == nil || request.GetBody != nil
	if !r.negotiate(request.Context()) || !canResend {
		return response, nil
	}
	_ = response.Body.Close()
	again := r.withVersion(request)
	if request.Body != nil {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return r.next.RoundTrip(again)
}

func (r *renegotiator) withVersion(request *http.Request) *http.Request {
	version := r.version.Load()
	if version == nil {
		return request
	}
	request = request.Clone(request.Context())
	request.URL.Path = r.versionInPath.ReplaceAllString(request.URL.Path, "${1}/v"+*version+"/")
	return request
}

// negotiate takes the newest version that both sides know, and reports whether the engine answered.
func (r *renegotiator) negotiate(ctx context.Context) bool {
	ping, err := r.docker.Ping(ctx)
	if err != nil || ping.APIVersion == "" {
		return false
	}
	version := api.DefaultVersion
	if versions.LessThan(ping.APIVersion, version) {
		version = ping.APIVersion
	}
	r.version.Store(&version)
	return true
}

// refusesVersion leaves the whole body to be read again.
func refusesVersion(response *http.Response) bool {
	if response.StatusCode != http.StatusBadRequest {
		return false
	}
	const longestRefusal = 256
	start, _ := io.ReadAll(io.LimitReader(response.Body, longestRefusal)) // the next reader meets the same error
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return versionRefusal.Match(start)
}
