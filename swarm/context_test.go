package swarm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	dockercontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/store"
)

func TestAContextReachesItsOwnEngineWithItsOwnCertificates(t *testing.T) {
	_, _, local := connect(t)
	secure, files := tlsEngine(t)
	host := "tcp://" + secure.Listener.Addr().String()
	ca, cert, key := files["ca.pem"], files["cert.pem"], files["key.pem"]
	for name, c := range map[string]struct {
		endpoint      dockercontext.EndpointMetaBase
		ca, cert, key []byte
		ask, want     string
	}{
		"certificates":          {dockercontext.EndpointMetaBase{Host: host}, ca, cert, key, "prod", "<nil>"},
		"no check":              {dockercontext.EndpointMetaBase{Host: host, SkipTLSVerify: true}, nil, cert, key, "prod", "<nil>"},
		"another authority":     {dockercontext.EndpointMetaBase{Host: host}, files["other/ca.pem"], cert, key, "prod", `ca.pem in docker context "prod"`},
		"no client certificate": {dockercontext.EndpointMetaBase{Host: host}, ca, nil, nil, "prod", "check the client certificate"},
		"no authority":          {dockercontext.EndpointMetaBase{Host: host}, nil, cert, key, "prod", "it has no ca.pem"},
		"a damaged authority":   {dockercontext.EndpointMetaBase{Host: host}, []byte("x"), cert, key, "prod", "holds no certificate"},
		"no key":                {dockercontext.EndpointMetaBase{Host: host}, ca, cert, nil, "prod", "cert.pem and key.pem"},
		"no host":               {ask: "prod", want: "names no engine"},
		"a wrong name":          {ask: "prdo", want: "the contexts are default, prod"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			t.Setenv("DOCKER_CONFIG", folder)
			contexts := store.New(filepath.Join(folder, "contexts"), store.NewConfig(nil))
			certificates := &dockercontext.TLSData{CA: c.ca, Cert: c.cert, Key: c.key}
			if err := errors.Join(
				contexts.CreateOrUpdate(store.Metadata{Name: "prod", Endpoints: map[string]any{"docker": c.endpoint}}),
				contexts.ResetEndpointTLSMaterial("prod", "docker", certificates.ToStoreTLSData()),
			); err != nil {
				t.Fatal(err)
			}
			client, err := NewFromContext(c.ask)
			if err == nil {
				defer client.Close()
				_, err = client.Nodes(t.Context())
				if warning := client.TLSWarning(); (warning != "") != c.endpoint.SkipTLSVerify {
					t.Errorf("the warning is %q", warning)
				}
			}
			if !strings.Contains(fmt.Sprint(err), c.want) || local.Count("") > 0 {
				t.Errorf("got %v, want %s; DOCKER_HOST had %d requests", err, c.want, local.Count(""))
			}
		})
	}
}

func TestCurrentContext(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("DOCKER_CONFIG", folder)
	if name, err := CurrentContext(); name != DefaultContext || err != nil {
		t.Errorf("with no file: %q, %v", name, err)
	}
	for content, want := range map[string]string{"": "default", "{}": "default", `{"currentContext": "prod"}`: "prod", "{": ""} {
		if err := os.WriteFile(filepath.Join(folder, "config.json"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if name, err := CurrentContext(); name != want || (err != nil) != (want == "") {
			t.Errorf("with %q: %q, %v", content, name, err)
		}
	}
}
