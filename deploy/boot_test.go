//go:build deploy

package deploy_test

import (
	"os"
	"path/filepath"
	"testing"
)

// Each stub records its call. The first use of the secret store fails, as it does before a new
// role applies, and so does the first join, as it does before the manager is up.
const stubs = `#!/bin/sh
first() { [ ! -e "$1.failed" ] && : >"$1.failed"; }
name=${0##*/}
case "$name $*" in
"docker swarm join-token"*) echo SWMTKN-1-secret ;;
"docker swarm join "*) echo "docker $*" >>calls; ! first join ;;
docker*) echo "docker $*" >>calls ;;
curl*oauth2*) echo '{"access_token": "bearer"}' ;;
curl*PUT*) ! first store && jq -j .value >"$STORE" ;;
curl*) ! first store && jq -Rs '{value: .}' "$STORE" ;;
aws*put-secret-value*) ! first store && cat >"$STORE" ;;
aws*get-secret-value*) ! first store && cat "$STORE" ;;
esac
`

func TestExampleWorkersJoinWithTheTokenThatTheManagerStored(t *testing.T) {
	for _, store := range []string{"key-vault.sh", "secrets-manager.sh"} {
		t.Run(store, func(t *testing.T) {
			secret := filepath.Join(t.TempDir(), "secret")
			boot := func(role string) string {
				dir := t.TempDir()
				programs := map[string]string{
					"join.sh":        readFile(t, "terraform/examples/boot/join.sh"),
					"token-store.sh": readFile(t, "terraform/examples/boot/"+store),
					"aws":            stubs, "curl": stubs, "docker": stubs, "sleep": stubs, "systemctl": stubs,
				}
				for name, text := range programs {
					must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
				}
				writeFile(t, filepath.Join(dir, "swarm.json"), encodeJSON(t, map[string]string{"role": role, "manager_address": "10.42.0.4"}))
				join := command(t, filepath.Join(dir, "join.sh"))
				join.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "STORE=" + secret}
				output(t, join)
				return readFile(t, filepath.Join(dir, "calls"))
			}

			wantEqual(t, "the manager's calls", "docker swarm init --advertise-addr 10.42.0.4\n", boot("manager"))
			const join = "docker swarm join --token SWMTKN-1-secret 10.42.0.4:2377\n"
			wantEqual(t, "the worker's calls", join+"docker swarm leave --force\n"+join, boot("worker"))
		})
	}
}
