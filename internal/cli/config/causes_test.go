package config

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestARefusalNamesItsCause(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"a.json", "// ours\n{}", "line 1: JSON allows no comment"},
		{"a.json", "{\n\"name\": \"a\" /* ours */}", "line 2: JSON allows no comment"},
		{"a.json", "{\n# ours\n}", "line 2: JSON allows no comment"},
		{"a.json", "{\"name\": \"a\",\n}", "JSON allows no comma after the last item"},
		{"a.json", `{"claim": ["a", ]}`, "JSON allows no comma after the last item"},
		{"a.json", `{"name": "https:/`, "unexpected end"},
		{"a.yaml", "policy:\n  failed: &a {action: keep}\n  stopped: {<<: [*a, *a]}", "line 3: `<<` takes one section"},
	} {
		if _, err := load(t, c.name, c.content); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gives %v, not %q", c.content, err, c.want)
		}
	}
}

func TestAWebhookUnderTheWrongKeyStaysSecret(t *testing.T) {
	const webhook = "https://hooks.example.invalid/T0/swordfish"
	t.Setenv(envConfig, os.DevNull)
	t.Setenv("NODEKEEPER_NOTIFY_FORMAT", webhook)
	_, asFormat := Load(pflag.NewFlagSet("", pflag.ContinueOnError))
	_, asFile := (&Notify{URLFile: webhook}).WebhookURL()
	for _, err := range []error{asFormat, asFile} {
		if err == nil || strings.Contains(err.Error(), "swordfish") || !strings.Contains(err.Error(), "hooks.example.invalid") {
			t.Error(err)
		}
	}
}
