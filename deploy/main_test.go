//go:build deploy

package deploy_test

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

const isolatedMark = "DEPLOY_TEST_ISOLATED"

// TestMain moves the tests into an empty network namespace, where no tool, provider or SDK
// can reach a cloud or a metadata service.
func TestMain(m *testing.M) {
	if os.Getenv(isolatedMark) == "" {
		fmt.Fprintln(os.Stderr, "cannot enter a network namespace:", isolate())
		os.Exit(1)
	}
	m.Run()
}

// isolate returns only if it fails.
func isolate() error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("these tests need root: %w", os.ErrPermission)
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	args := append([]string{"unshare", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}, os.Args...)
	return syscall.Exec(unshare, args, append(os.Environ(), isolatedMark+"=1"))
}
