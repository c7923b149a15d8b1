//go:build deploy

package deploy_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// cached gives the path of something that .ci/install-deploy-tools puts in NK_TOOLS.
func cached(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(os.Getenv("NK_TOOLS"), name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run .ci/install-deploy-tools, then make deploy-test", err)
	}
	return path
}

// command prepares a program with none of the caller's credentials or settings in its environment.
func command(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	if cmd.Err != nil {
		t.Fatalf("%v: run .ci/install-deploy-tools", cmd.Err)
	}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

// output gives the standard output of a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%.8000s\n%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// refusal checks that a command fails, and says why.
func refusal(t *testing.T, cmd *exec.Cmd, why string) {
	t.Helper()
	printed, err := cmd.CombinedOutput()
	if err == nil || !strings.Contains(string(printed), why) {
		t.Fatalf("want a failure that says %q, got %v:\n%s", why, err, printed)
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func encodeJSON(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	return string(data)
}

func wantEqual(t *testing.T, what, want, got string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// scratchCopy copies this folder, so that tools leave nothing in the checkout.
func scratchCopy(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	// An operator's own providers, state and variables stay behind.
	output(t, command(t, "sh", "-c", `tar -c --exclude='.terraform*' --exclude='*.tfstate*' --exclude='*.tfvars' . | tar -x -C "$1"`, "sh", dir))
	return dir
}

// eventually waits for a condition. Its limit only ends a hung test.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
