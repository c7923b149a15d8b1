//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/internal/testing/storetest"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// create makes a bucket or a container, and reports whether that worked.
func create(t *testing.T, client *http.Client, url string, header http.Header) bool {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusMultipleChoices
}

func TestStoreInS3(t *testing.T) {
	cloud := startMoto(t)
	(&standin.Server{Env: standin.AWSEnv(cloud.url)}).Setenv(t)
	// moto takes the service from the signature's scope, and checks nothing else in it.
	signed := http.Header{"Authorization": {"AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/s3/aws4_request, SignedHeaders=host, Signature=0"}}
	if !create(t, http.DefaultClient, cloud.url+"/backups", signed) {
		t.Fatal("moto made no bucket")
	}
	open := func(address string) backup.Store {
		bucket, err := aws.NewBucket(t.Context(), address, "us-east-1")
		if err != nil {
			t.Fatal(err)
		}
		return bucket
	}
	storetest.Check(t, open("s3://backups/prod"), open("s3://backups/prod2/"), open("s3://mistyped/prod"))
}

func TestStoreInBlobStorage(t *testing.T) {
	account, client := startAzurite(t)
	// Azurite checks a token's issuer, audience and times, and not its signature.
	claims := fmt.Sprintf(`{"aud":"https://storage.azure.com","iss":"https://sts.windows.net/test/","iat":%[1]d,"nbf":%[1]d,"exp":%d}`,
		time.Now().Add(-time.Hour).Unix(), time.Now().Add(time.Hour).Unix())
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"none","typ":"JWT"}`)) + "." + encode([]byte(claims)) + "."
	identity := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_on": "%d"}`, token, time.Now().Add(time.Hour).Unix())
	}))
	defer identity.Close()
	// With either IDENTITY_ variable missing, the SDK would turn to the real metadata address.
	(&standin.Server{Env: []string{"AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential", "IDENTITY_ENDPOINT=" + identity.URL, "IDENTITY_HEADER=stand-in"}}).Setenv(t)

	lab.Within(t, 3*time.Minute, "Azurite has made a container", func() bool {
		return create(t, client, account+"/backups?restype=container", http.Header{"Authorization": {"Bearer " + token}, "X-Ms-Version": {"2023-11-03"}})
	})
	open := func(address string) backup.Store {
		container, err := azure.NewContainer(address, "public")
		if err != nil {
			t.Fatal(err)
		}
		return container
	}
	storetest.Check(t, open(account+"/backups/prod"), open(account+"/backups/prod2/"), open(account+"/mistyped/prod"))
}

// startAzurite gives the URL of its account, and has this process trust its certificate, which is that of every stand-in.
func startAzurite(t *testing.T) (account string, client *http.Client) {
	t.Helper()
	folder, tools := t.TempDir(), filepath.Join(os.Getenv("NK_TOOLS"), "azurite")
	lender := httptest.NewTLSServer(http.NotFoundHandler())
	client, certificate, address := lender.Client(), lender.TLS.Certificates[0], lender.Listener.Addr().String()
	lender.Close()
	certFile, keyFile := writeKeyPair(t, folder, certificate)
	t.Setenv("SSL_CERT_FILE", certFile)

	host, port, _ := net.SplitHostPort(address)
	server := exec.CommandContext(t.Context(), filepath.Join(tools, "bin", "node"), filepath.Join(tools, "bin", "azurite-blob"),
		"--blobHost", host, "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry", "--silent", "--oauth", "basic", "--cert", certFile, "--key", keyFile)
	server.Dir, server.Env, server.Stderr = folder, []string{}, t.Output()
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		t.Fatalf("this test needs Azurite, which .ci/install-deploy-tools installs: %v", err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	return "https://" + address + "/devstoreaccount1", client
}

func writeKeyPair(t *testing.T, folder string, pair tls.Certificate) (certFile, keyFile string) {
	t.Helper()
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certFile, keyFile = filepath.Join(folder, "cert.pem"), filepath.Join(folder, "key.pem")
	for file, block := range map[string]*pem.Block{certFile: {Type: "CERTIFICATE", Bytes: pair.Certificate[0]}, keyFile: {Type: "PRIVATE KEY", Bytes: key}} {
		if err := os.WriteFile(file, pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return certFile, keyFile
}
