package swarm

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// newerSpec has fields of API 1.52 and later, and a number that a float would round.
const newerSpec = `{"Later":true,"Name":"web","TaskTemplate":{"ForceUpdate":4,"Resources":{"SwapBytes":9007199254740993,"MemorySwappiness":0}}}`

func TestAForcedUpdateKeepsFieldsThatTheClientDoesNotKnow(t *testing.T) {
	sent := make(chan string, 1)
	routes := http.NewServeMux()
	routes.HandleFunc("/behind/proxy/_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.52") })
	routes.HandleFunc("GET /behind/proxy/v1.52/services/web", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"Spec": %s}`, newerSpec) })
	routes.HandleFunc("POST /behind/proxy/v1.52/services/web/update", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "registryAuthFrom=spec&version=7" {
			standin.EngineError(http.StatusInternalServerError, "rpc error: code = Unknown desc = update out of sequence")(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		sent <- string(body)
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	client, err := New("tcp://" + server.Listener.Addr().String() + "/behind/proxy")
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	if err := client.ForceUpdate(t.Context(), "web", 7); err != nil {
		t.Fatal(err)
	}
	if got, want := <-sent, strings.Replace(newerSpec, `"ForceUpdate":4`, `"ForceUpdate":5`, 1); got != want {
		t.Errorf("want %s, got %s", want, got)
	}
	if err := client.ForceUpdate(t.Context(), "web", 6); !errors.Is(err, fleet.ErrConflict) {
		t.Errorf("an old version gives %v", err)
	}
	if err := client.ForceUpdate(t.Context(), "absent", 7); !errors.Is(err, fleet.ErrNotFound) {
		t.Errorf("a missing service gives %v", err)
	}
}
