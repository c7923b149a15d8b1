//go:build deploy

package deploy_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const laterVersion = "v99.0.0-rc.1"

// release is a file that a loopback server offers.
type release struct{ url, sha256, path string }

func serve(t *testing.T, path string) release {
	t.Helper()
	// The install script must send the query as it is, though a shell or curl would expand it.
	const query = "sig=$(false)'`false`;{a,b}[1-2]&c=%2B"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != query {
			http.NotFound(w, r)
			return
		}
		http.ServeFile(w, r, path)
	}))
	t.Cleanup(server.Close)
	return release{
		url:    server.URL + "/package?" + query,
		sha256: fmt.Sprintf("%x", sha256.Sum256([]byte(readFile(t, path)))),
		path:   path,
	}
}

// buildLaterRelease packages the same source as laterVersion, and gives the folder.
func buildLaterRelease(t *testing.T, arch string, variables ...string) string {
	t.Helper()
	dir := t.TempDir()
	build := command(t, "deploy/package/build.sh", dir, arch)
	build.Dir = ".."
	build.Env = append(os.Environ(), "VERSION="+laterVersion, "LDFLAGS=-X github.com/nodekeeper/nodekeeper/internal/cli.version="+laterVersion)
	build.Env = append(build.Env, variables...)
	output(t, build)
	return dir
}

// install prepares the install script. Later variables replace earlier ones.
func (m machine) install(t *testing.T, r release, settings string, variables ...string) *exec.Cmd {
	t.Helper()
	args := []string{"PACKAGE_URL=" + r.url, "PACKAGE_SHA256=" + r.sha256, "SETTINGS_BASE64=" + base64.StdEncoding.EncodeToString([]byte(settings))}
	return m.command(t, append(append(args, variables...), "sh", "-c", readFile(t, "install/install.sh"))...)
}

// footprint describes all that an install leaves on a machine, but for the running process.
func (m machine) footprint(t *testing.T) string {
	t.Helper()
	return m.run(t, "sh", "-c", `
		find /etc /usr /var/cache /var/lib -path '*nodekeeper*' ! -path '/var/lib/dpkg/*' ! -type d -printf '%p %u:%g %m ' -exec sha256sum {} ';' | sort
		ls -d /var/lib/nodekeeper-install.* 2>/dev/null
		dpkg-query --show --showformat '${Status} ${Version}\n' nodekeeper 2>/dev/null | grep -v not-installed
		rpm --query --all nodekeeper
		systemctl is-active nodekeeper | grep -x active
		true`)
}

// runningVersion asks the very file that the service was started from.
func (m machine) runningVersion(t *testing.T) string {
	t.Helper()
	return m.run(t, "/proc/"+m.unit(t, "MainPID")+"/exe", "version")
}

// setServiceEnvironment uses a drop-in for all services, which is no part of the footprint.
func (m machine) setServiceEnvironment(t *testing.T, variables []string) {
	t.Helper()
	text := "[Service]\nEnvironment=" + strings.Join(variables, " ") + "\n"
	writeFile(t, filepath.Join(m.root, "etc/systemd/system/service.d/stand-ins.conf"), text)
	m.run(t, "systemctl", "daemon-reload")
}
