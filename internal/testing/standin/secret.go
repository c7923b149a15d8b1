package standin

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/sim"
)

const secretName = "swarm-join"

// Secret is a store of one secret. Its Env sets join.secret, and goes beside that of the cloud's own stand-in.
type Secret struct {
	*Server
	// ID is the value of join.secret.
	ID    string
	value atomic.Pointer[string]
}

// Value is what the secret holds, or "".
func (s *Secret) Value() string {
	if value := s.value.Load(); value != nil {
		return *value
	}
	return ""
}

// Set replaces the value.
func (s *Secret) Set(value string) { s.value.Store(&value) }

// SecretsManager serves a secret with no value. A request's line in the log is its action.
func SecretsManager(tb testing.TB) *Secret {
	tb.Helper()
	s := &Secret{Server: &Server{}, ID: secretName}
	server := httptest.NewServer(http.HandlerFunc(s.serveAWS))
	tb.Cleanup(server.Close)
	s.URL, s.Env = server.URL, []string{"AWS_ENDPOINT_URL_SECRETS_MANAGER=" + server.URL, "NODEKEEPER_JOIN_SECRET=" + s.ID}
	return s
}

// SecretsManagerError answers as Secrets Manager does when it refuses a request.
func SecretsManagerError(code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		sendJSON(w, http.StatusBadRequest, object{"__type": code, "Message": "refused by the stand-in"})
	}
}

func (s *Secret) serveAWS(w http.ResponseWriter, r *http.Request) {
	var input struct{ SecretID, SecretString string }
	action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "secretsmanager.")
	if json.NewDecoder(r.Body).Decode(&input) != nil || s.intercepted(action, w, r) {
		return
	}
	value, answer := s.Value(), object{"Name": secretName}
	switch unwritten := action == "GetSecretValue" && value == ""; {
	case input.SecretID != secretName || unwritten:
		SecretsManagerError("ResourceNotFoundException")(w, r)
		return
	case action == "GetSecretValue":
		answer["SecretString"] = value
	case action == "PutSecretValue":
		s.Set(input.SecretString)
	case value != "":
		answer["VersionIdsToStages"] = object{"1": []string{"AWSCURRENT"}}
	}
	sendJSON(w, http.StatusOK, answer)
}

// KeyVault serves an empty secret, under the certificate of the Azure stand-in. A request's line in the log is its method.
func KeyVault(tb testing.TB) *Secret {
	tb.Helper()
	s := &Secret{Server: &Server{}}
	s.Set(`{"format": 1}`)
	server := httptest.NewTLSServer(http.HandlerFunc(s.serveAzure))
	tb.Cleanup(server.Close)
	s.URL, s.ID = server.URL, server.URL+"/secrets/"+secretName
	s.Env = []string{"NODEKEEPER_JOIN_SECRET=" + s.ID}
	return s
}

func (s *Secret) serveAzure(w http.ResponseWriter, r *http.Request) {
	var input struct{ Value string }
	switch {
	case !strings.HasPrefix(r.URL.Query().Get("api-version"), "7."):
		// As a vault of a national cloud has done with versions that it did not know yet.
		AzureError(http.StatusBadRequest, "BadParameter", 0)(w, r)
	case r.Header.Get("Authorization") == "":
		// The SDK wants the resource to be the vault's host less its first label.
		w.Header().Set("Www-Authenticate", `Bearer authorization="`+s.URL+"/"+sim.Subscription+`", resource="`+strings.Replace(s.URL, "127.", "", 1)+`"`)
		AzureError(http.StatusUnauthorized, "Unauthorized", 0)(w, r)
	case s.intercepted(r.Method, w, r):
	case strings.TrimSuffix(r.URL.Path, "/") != "/secrets/"+secretName:
		AzureError(http.StatusNotFound, "SecretNotFound", 0)(w, r)
	default:
		if r.Method == http.MethodPut && json.NewDecoder(r.Body).Decode(&input) == nil {
			s.Set(input.Value)
		}
		sendJSON(w, http.StatusOK, object{"id": s.ID + "/1", "value": s.Value()})
	}
}
