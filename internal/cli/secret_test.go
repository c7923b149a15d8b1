package cli

import (
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

func TestAJoinSecretThatCannotBeOneIsRefused(t *testing.T) {
	s := newShell(t, 1)
	for value, code := range map[string]int{
		"prod/swarm-join": 0, "arn:aws:secretsmanager:eu-west-1:000000000001:secret:join-AbC123": 0, "https://vault.example/secrets/join/": 0,
		"swarm join": 2, "arn:aws:ssm:eu-west-1:000000000001:parameter/join": 2,
		"http://vault.example/secrets/join": 2, "https://vault.example/secrets/join/version": 2, "https://vault.example/": 2,
	} {
		t.Setenv("NODEKEEPER_JOIN_SECRET", value)
		s.run(code, "config check")
	}
}

func TestStatusAndALiveCheckNameASecretThatCannotBeRead(t *testing.T) {
	s := newShell(t, 1)
	secret := standin.SecretsManager(t)
	secret.Setenv(t)
	s.run(0, "config check --live")
	secret.Set("hunter2")
	if out := s.run(1, "status -o json"); !strings.Contains(out, `"state": "unreadable"`) {
		t.Error(out)
	}
	s.run(1, "config check --live")
	if said := s.transcript.String(); !strings.Contains(said, "read secret swarm-join: its value is not a join record") || strings.Contains(said, "hunter2") {
		t.Error(said)
	}
}

func TestOnlyTheAgentAsksTheMetadataService(t *testing.T) {
	s := newShell(t, 1)
	standin.SecretsManager(t).Setenv(t)
	metadata := standin.Metadata(t, s.World, s.nodes[0].Machine)
	metadata.Setenv(t)
	for _, line := range []string{"plan", "cleanup", "doctor", "config check --live", "history", "status"} {
		s.run(0, line)
	}
	if asked := metadata.Count(""); asked > 0 {
		t.Errorf("it was asked %d times", asked)
	}
}
