package swarm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// TestMain keeps the developer's own Docker settings from the tests and the example.
func TestMain(m *testing.M) {
	if socket := os.Getenv(envRelayTo); socket != "" {
		relay(socket)
		return
	}
	for _, name := range []string{"DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "DOCKER_CONFIG", "DOCKER_API_VERSION"} {
		os.Unsetenv(name)
	}
	m.Run()
}

// versionedEngine accepts a range of API versions, and logs the requests that it acts on.
type versionedEngine struct {
	mu             sync.Mutex
	oldest, newest string
	accepted       []string
}

func (e *versionedEngine) install(oldest, newest string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.oldest, e.newest, e.accepted = oldest, newest, nil
}

func (e *versionedEngine) log() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.accepted)
}

func (e *versionedEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	w.Header().Set("Api-Version", e.newest)
	version, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v"), "/")
	refuse := func(format string, args ...any) {
		standin.EngineError(http.StatusBadRequest, fmt.Sprintf(format, args...))(w, r)
	}
	switch {
	case r.URL.Path == "/_ping":
		return
	case version < e.oldest:
		refuse("client version %s is too old. Minimum supported API version is %s, please upgrade your client to a newer version", version, e.oldest)
		return
	case version > e.newest:
		refuse("client version %s is too new. Maximum supported API version is %s", version, e.newest)
		return
	}
	body, _ := io.ReadAll(r.Body)
	e.accepted = append(e.accepted, fmt.Sprintf("%s %s %s", version, path, body))
	switch path {
	case "events":
		fmt.Fprint(w, `{"Type": "node"}`)
	case "nodes/ready":
		refuse("node %s is not down and can't be removed", strings.Repeat("x", 300))
	default:
		fmt.Fprint(w, "[]")
	}
}

// connectToOldEngine gives a client that has settled on version 1.41.
func connectToOldEngine(t *testing.T) (*Client, *versionedEngine) {
	t.Helper()
	engine := &versionedEngine{oldest: "1.12", newest: "1.41"}
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	client, err := New("tcp://" + server.Listener.Addr().String())
	if err == nil {
		t.Cleanup(client.Close)
		_, err = client.Nodes(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return client, engine
}

func TestWritesOutliveAnUpgradeAndADowngrade(t *testing.T) {
	client, engine := connectToOldEngine(t)
	for _, c := range []struct{ oldest, newest, want string }{{"1.44", "1.99", api.DefaultVersion}, {"1.24", "1.45", "1.45"}} {
		engine.install(c.oldest, c.newest)
		const writes = 20
		var writers sync.WaitGroup
		for range writes {
			writers.Go(func() {
				if err := client.UpdateNode(t.Context(), "a", 1, fleet.Spec{Name: "whole"}); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		isWrong := func(line string) bool { return !strings.HasPrefix(line, c.want+` nodes/a/update {"Name":"whole"`) }
		if accepted := engine.log(); len(accepted) != writes || slices.ContainsFunc(accepted, isWrong) {
			t.Errorf("the engine of version %s acted on %q", c.newest, accepted)
		}
	}
}

func TestEventsOutliveAnUpgrade(t *testing.T) {
	client, engine := connectToOldEngine(t)
	engine.install("1.44", "1.52")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := client.Watch(ctx, "", cancel); ctx.Err() == nil {
		t.Errorf("no event came: %v", err)
	}
}

func TestOtherRefusalsAreNotSentAgain(t *testing.T) {
	client, engine := connectToOldEngine(t)
	engine.install("1.12", "1.41")
	if err := client.RemoveNode(t.Context(), "ready", false); !errors.Is(err, fleet.ErrNotDown) || len(engine.log()) != 1 {
		t.Error(err, engine.log())
	}
}

func TestEngineWithNoVersionInCommonIsAnError(t *testing.T) {
	client, engine := connectToOldEngine(t)
	engine.install("1.98", "1.99")
	if _, err := client.Nodes(t.Context()); err == nil || !strings.Contains(err.Error(), "too old") {
		t.Error(err)
	}
}

func TestVersionFromTheEnvironmentStays(t *testing.T) {
	t.Setenv("DOCKER_API_VERSION", "1.40")
	client, engine := connectToOldEngine(t)
	engine.install("1.44", "1.52")
	if _, err := client.Nodes(t.Context()); err == nil || !strings.Contains(err.Error(), "unset DOCKER_API_VERSION") {
		t.Error(err)
	}
}
