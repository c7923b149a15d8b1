//go:build e2e

package e2e

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/providers/aws"
)

// callSecrets makes one request of Secrets Manager's JSON API.
func (m moto) callSecrets(action, body string) {
	m.t.Helper()
	request, _ := http.NewRequestWithContext(m.t.Context(), http.MethodPost, m.url, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", "secretsmanager."+action)
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=stand-in/20260101/"+sim.Region+"/secretsmanager/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		m.t.Fatal(err)
	}
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		m.t.Fatalf("%s: %s", action, response.Status)
	}
}

func TestTheSecretAgainstMoto(t *testing.T) {
	m := startMoto(t)
	(&standin.Server{Env: standin.AWSEnv(m.url)}).Setenv(t)
	secret, err := aws.NewSecret(t.Context(), "swarm-join", "")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := secret.Read(t.Context()); err == nil || !strings.Contains(err.Error(), "does not exist") {
		t.Errorf("a missing secret gives %v", err)
	}
	m.callSecrets("CreateSecret", `{"Name": "swarm-join"}`)
	if value, err := secret.Read(t.Context()); value != "" || err != nil {
		t.Errorf("a secret with no value gives %q and %v", value, err)
	}
	for _, want := range []string{"first", "second"} {
		if err := secret.Write(t.Context(), want); err != nil {
			t.Fatal(err)
		}
		if value, err := secret.Read(t.Context()); value != want || err != nil {
			t.Errorf("want %q, got %q and %v", want, value, err)
		}
	}
	m.callSecrets("DeleteSecret", `{"SecretId": "swarm-join"}`)
	if value, err := secret.Read(t.Context()); err == nil {
		t.Errorf("a secret that is marked for deletion gives %q", value)
	}
}

// startMetadataMock runs AWS's own stand-in for the metadata service, which here demands a session token.
func startMetadataMock(t *testing.T, args ...string) {
	t.Helper()
	program, err := exec.LookPath(os.Getenv("EC2_METADATA_MOCK"))
	if err != nil {
		t.Fatal("this test needs EC2_METADATA_MOCK to name amazon-ec2-metadata-mock; `make e2e` installs it")
	}
	probe, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := probe.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	probe.Close()
	server := exec.CommandContext(t.Context(), program, append(args, "--hostname", "127.0.0.1", "--port", port, "--imdsv2")...)
	server.Env, server.SysProcAttr = []string{"HOME=" + t.TempDir()}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://"+address)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address); err == nil {
			connection.Close()
			return
		}
	}
	t.Fatal("the mock did not start")
}

func TestTheMetadataClientAgainstAWSsMock(t *testing.T) {
	for name, c := range map[string]struct {
		args   []string
		notice string
	}{
		"no notice":         {[]string{"spot", "--mock-delay-sec", "3600"}, ""},
		"a spot notice":     {[]string{"spot"}, "spot"},
		"a group's notice":  {[]string{"asglifecycle", "--asg-termination-delay-sec", "-1"}, "Terminated"},
		"in service, still": {[]string{"asglifecycle", "--asg-termination-delay-sec", "3600"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			startMetadataMock(t, c.args...)
			instance, err := aws.ReadMetadata(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if got := instance.InstanceID + " " + instance.Region + " " + instance.Address.String(); got != "i-1234567890abcdef0 us-east-1 10.0.7.10" {
				t.Errorf("the instance is %s", got)
			}
			if networks, err := instance.Networks(t.Context()); err != nil || len(networks) == 0 {
				t.Errorf("the VPC's ranges are %v: %v", networks, err)
			}
			notice, err := instance.Notice(t.Context())
			if err != nil || !strings.Contains(notice, c.notice) || (notice == "") != (c.notice == "") {
				t.Errorf("want a notice of %q, got %q and %v", c.notice, notice, err)
			}
		})
	}
}
