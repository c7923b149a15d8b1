package providers

import (
	"net/http"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

func wantUnreadable(t *testing.T, secret join.Secret, why string) {
	t.Helper()
	if value, err := secret.Read(t.Context()); err == nil || !strings.Contains(err.Error(), why) {
		t.Errorf("want an error that says %q, got %q and %v", why, value, err)
	}
}

func TestOnlyASecretThatIsKnownToHaveNoValueIsEmptyOnAWS(t *testing.T) {
	standin.AWS(t, sim.New()).Setenv(t)
	store := standin.SecretsManager(t)
	store.Setenv(t)
	secret, err := aws.NewSecret(t.Context(), store.ID, "")
	if err != nil {
		t.Fatal(err)
	}
	if value, err := secret.Read(t.Context()); value != "" || err != nil {
		t.Errorf("a secret with no value gives %q and %v", value, err)
	}
	store.Answer("DescribeSecret", standin.SecretsManagerError("AccessDeniedException"))
	wantUnreadable(t, secret, "no value yet, or does not exist")
	store.Heal()
	store.Answer("DescribeSecret", func(http.ResponseWriter, *http.Request) {})
	wantUnreadable(t, secret, "was empty")
	store.Heal()
	store.Set("written a moment ago")
	store.Answer("GetSecretValue", standin.SecretsManagerError("ResourceNotFoundException"))
	wantUnreadable(t, secret, "cannot be read yet")
	store.Heal()
	store.Answer("GetSecretValue", standin.SecretsManagerError("AccessDeniedException"))
	wantUnreadable(t, secret, "grant secretsmanager:GetSecretValue")
}

func TestKeyVault(t *testing.T) {
	standin.Azure(t, sim.New()).Setenv(t)
	vault := standin.KeyVault(t)
	secret, err := azure.NewSecret(vault.ID, "")
	if err == nil {
		err = secret.Write(t.Context(), "new")
	}
	if err != nil {
		t.Fatal(err)
	}
	if value, err := secret.Read(t.Context()); value != "new" || err != nil {
		t.Errorf("it gives %q and %v", value, err)
	}
	for why, answer := range map[string]http.HandlerFunc{
		"SecretNotFound":   standin.AzureError(http.StatusNotFound, "SecretNotFound", 0),
		"getSecret/action": standin.AzureError(http.StatusForbidden, "Forbidden", 0),
		"held no value":    func(http.ResponseWriter, *http.Request) {},
	} {
		vault.Heal()
		vault.Answer("GET", answer)
		wantUnreadable(t, secret, why)
	}
	if _, err := azure.NewSecret(vault.ID+"/version", ""); err == nil {
		t.Error("a URL with a version was taken")
	}
}
