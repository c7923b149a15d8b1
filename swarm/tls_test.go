package swarm

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// tlsEngine starts an engine that asks for a client certificate, and gives the files that a client of it needs.
func tlsEngine(t *testing.T) (*httptest.Server, map[string][]byte) {
	t.Helper()
	server := httptest.NewUnstartedServer(&versionedEngine{oldest: "1.12", newest: "1.41"})
	// In TLS 1.2 the refusal is part of the handshake, so it cannot race with the client's first write.
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
	server.StartTLS()
	t.Cleanup(server.Close)
	private := server.TLS.Certificates[0].PrivateKey
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "other"}, IsCA: true, BasicConstraintsValid: true}
	other, otherErr := x509.CreateCertificate(rand.Reader, authority, authority, server.Certificate().PublicKey, private)
	if err := errors.Join(keyErr, otherErr); err != nil {
		t.Fatal(err)
	}
	encode := func(kind string, data []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}) }
	own := encode("CERTIFICATE", server.Certificate().Raw)
	return server, map[string][]byte{"ca.pem": own, "cert.pem": own, "key.pem": encode("PRIVATE KEY", key), "other/ca.pem": encode("CERTIFICATE", other)}
}

func TestTLSVerifyNeverMeansPlainHTTP(t *testing.T) {
	secure, files := tlsEngine(t)
	plainEngine := &versionedEngine{oldest: "1.12", newest: "1.41"}
	plain := httptest.NewServer(plainEngine)
	defer plain.Close()
	secureAddress, all := secure.Listener.Addr().String(), []string{"ca.pem", "cert.pem", "key.pem"}
	for name, c := range map[string]struct {
		address, folderVariable string
		files                   []string
		want                    string
	}{
		"in the home folder":    {secureAddress, "", all, "<nil>"},
		"in DOCKER_CONFIG":      {secureAddress, "DOCKER_CONFIG", all, "<nil>"},
		"in DOCKER_CERT_PATH":   {secureAddress, "DOCKER_CERT_PATH", all, "<nil>"},
		"no certificates":       {plain.Listener.Addr().String(), "", nil, "read the TLS certificates in"},
		"a plain engine":        {plain.Listener.Addr().String(), "", all, "does not speak TLS"},
		"no client certificate": {secureAddress, "", all[:1], "check the client certificate"},
		"another authority":     {secureAddress, "", []string{"other/ca.pem", "cert.pem", "key.pem"}, "is not trusted"},
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			t.Setenv("HOME", home)
			t.Setenv("DOCKER_TLS_VERIFY", "1")
			folder := filepath.Join(home, ".docker")
			if c.folderVariable != "" {
				folder = filepath.Join(home, "other")
				t.Setenv(c.folderVariable, folder)
			}
			err := os.Mkdir(folder, 0o700)
			for _, file := range c.files {
				err = errors.Join(err, os.WriteFile(filepath.Join(folder, filepath.Base(file)), files[file], 0o600))
			}
			if err != nil {
				t.Fatal(err)
			}
			client, err := New("tcp://" + c.address)
			if err == nil {
				defer client.Close()
				_, err = client.Nodes(t.Context())
			}
			if !strings.Contains(fmt.Sprint(err), c.want) || len(plainEngine.log()) > 0 {
				t.Errorf("got %v, want %s; in plain HTTP: %q", err, c.want, plainEngine.log())
			}
		})
	}
}

func TestTLSVerifyLeavesTheLocalSocketAlone(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_TLS_VERIFY", "1")
	client, _, _ := connect(t)
	if _, err := client.Nodes(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestOnlyDockerTLSSkipsTheCheckOfTheEngine(t *testing.T) {
	secure, files := tlsEngine(t)
	for name, c := range map[string]struct {
		variables []string
		authority string
		want      string
	}{
		"the folder alone, right authority": {nil, "ca.pem", "<nil>"},
		"the folder alone, wrong authority": {nil, "other/ca.pem", "is not trusted"},
		"DOCKER_TLS":                        {[]string{"DOCKER_TLS"}, "other/ca.pem", "<nil>"},
		"DOCKER_TLS and DOCKER_TLS_VERIFY":  {[]string{"DOCKER_TLS", "DOCKER_TLS_VERIFY"}, "other/ca.pem", "is not trusted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("DOCKER_CERT_PATH", certificatesWith(t, files, c.authority))
			for _, variable := range c.variables {
				t.Setenv(variable, "1")
			}
			if err := listNodes(t, secure); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
		})
	}
}

func TestDockerTLSAloneTurnsOnTLS(t *testing.T) {
	secure, files := tlsEngine(t)
	t.Setenv("DOCKER_CONFIG", certificatesWith(t, files, "other/ca.pem"))
	t.Setenv("DOCKER_TLS", "1")
	if err := listNodes(t, secure); err != nil {
		t.Error(err)
	}
}

func TestTheSystemsAuthoritiesAreNotTrusted(t *testing.T) {
	_, files := tlsEngine(t)
	t.Setenv("DOCKER_CERT_PATH", certificatesWith(t, files, "ca.pem"))
	t.Setenv("DOCKER_TLS_VERIFY", "1")
	config, err := tlsFromEnv()
	if err != nil {
		t.Fatal(err)
	}
	want := x509.NewCertPool()
	want.AppendCertsFromPEM(files["ca.pem"])
	if !config.RootCAs.Equal(want) {
		t.Error("more than ca.pem is trusted")
	}
}

// certificatesWith gives a folder with the client's certificate, and that file as its ca.pem.
func certificatesWith(t *testing.T, files map[string][]byte, authority string) string {
	t.Helper()
	folder := t.TempDir()
	for _, file := range []string{authority, "cert.pem", "key.pem"} {
		if err := os.WriteFile(filepath.Join(folder, filepath.Base(file)), files[file], 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func listNodes(t *testing.T, engine *httptest.Server) error {
	t.Helper()
	client, err := New("tcp://" + engine.Listener.Addr().String())
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = client.Nodes(t.Context())
	return err
}
