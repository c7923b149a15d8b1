package providers_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/providers/aws"
)

// A group's error reaches the log, the webhook, the page and saved plans.
func TestNoErrorOfAWSQuotesACredential(t *testing.T) {
	for want, arrange := range map[string]func(*testing.T, *standin.Server){
		"does not match": func(_ *testing.T, server *standin.Server) {
			server.Answer("Describe", standin.AWSError(http.StatusForbidden, "SignatureDoesNotMatch", "The signature does not match.\n\nx-amz-security-token:swordfish"))
		},
		"credential_process": func(t *testing.T, _ *standin.Server) {
			t.Helper()
			profile := filepath.Join(t.TempDir(), "config")
			if err := os.WriteFile(profile, []byte("[default]\ncredential_process = echo welcome swordfish\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			t.Setenv("AWS_CONFIG_FILE", profile)
			t.Setenv("AWS_ACCESS_KEY_ID", "")
		},
	} {
		t.Run(want, func(t *testing.T) {
			server := standin.AWS(t, sim.New())
			server.Setenv(t)
			arrange(t, server)
			provider, err := aws.Open(t.Context(), aws.Options{Groups: []string{"workers"}})
			if err != nil {
				t.Fatal(err)
			}
			surveys, _ := cloud.NewReader(provider).Read(t.Context(), cloud.Request{Clock: time.Now, All: true})
			if got := surveys[0].Groups[0].Err.Error(); strings.Contains(got, "swordfish") || !strings.Contains(got, want) {
				t.Error(got)
			}
		})
	}
}
