//go:build deploy

//nolint:thelper // The steps are subtests, and a failure should point at its own line.
package deploy_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

const (
	settingsPath = "/etc/nodekeeper/nodekeeper.yaml"
	goodSettings = "aws: {region: eu-west-1, groups: [workers]}\n"
	badSettings  = goodSettings + "policy: {failed: {grace: 30}}\n"
)

// lifecycle takes one machine, which has no Docker yet, from nothing to an install and back.
type lifecycle struct {
	machine
	format       string
	first, later release
	// unstartable settings pass "config check", but name a port that is taken.
	unstartable string
}

func TestInstallScript(t *testing.T) {
	laterDir := buildLaterRelease(t, runtime.GOARCH)
	occupant := httptest.NewServer(http.NotFoundHandler())
	defer occupant.Close()

	for _, format := range []string{"deb", "rpm"} {
		t.Run(format, func(t *testing.T) {
			l := lifecycle{
				machine:     bootMachine(t),
				format:      format,
				first:       serve(t, distFile(t, runtime.GOARCH+"."+format)),
				later:       serve(t, onlyMatch(t, filepath.Join(laterDir, "*."+format))),
				unstartable: goodSettings + fmt.Sprintf("service: {listen: %q}\n", occupant.Listener.Addr()),
			}
			l.setServiceEnvironment(t, standin.AWSEnv(occupant.URL))
			for _, step := range []struct {
				name string
				run  func(*testing.T)
			}{
				{"a failed first install leaves nothing", l.failFirstInstall},
				{"an install starts an unprivileged service", l.installFirst},
				{"a second run changes nothing", l.installAgain},
				{"a package in S3 is fetched by the AWS command", l.fetchFromS3},
				{"bad input leaves the service alone", l.refuseBadInput},
				{"an upgrade that cannot start is undone", l.failUpgrade},
				{"an upgrade keeps the settings", l.upgrade},
				{"new settings restart the service", l.changeSettings},
				{"so do settings that were only saved", l.applyEditedSettings},
				{"user data leaves an install alone", l.runStaleUserData},
				{"the package manager alone keeps the settings", l.changeVersionByHand},
				{"a failed upgrade of an install by hand is undone", l.failUpgradeOfInstallByHand},
				{"an uninstall leaves nothing", l.uninstall},
			} {
				if !t.Run(step.name, step.run) {
					t.Fatal(l.run(t, "journalctl", "--unit", "nodekeeper", "--lines", "40"))
				}
			}
		})
	}
}

func (l lifecycle) failFirstInstall(t *testing.T) {
	refusal(t, l.install(t, l.first, ""), "no settings to keep")
	refusal(t, l.install(t, l.first, badSettings), "policy.failed.grace")
	refusal(t, l.install(t, l.first, l.unstartable), "did not start")
	wantEqual(t, "what is left", "", l.footprint(t))
}

func (l lifecycle) installFirst(t *testing.T) {
	output(t, l.install(t, l.first, goodSettings, "AZURE_CLIENT_ID="+clientID, "ONLY_IF_ABSENT=1"))
	wantEqual(t, "state", "active enabled", l.unit(t, "ActiveState")+" "+l.unit(t, "UnitFileState"))
	wantEqual(t, "settings", goodSettings, readFile(t, l.path(settingsPath)))
	wantEqual(t, "access to the settings", "root:nodekeeper 640", l.run(t, "stat", "--format", "%U:%G %a", settingsPath))
	process := "/proc/" + l.unit(t, "MainPID")
	wantEqual(t, "user", "nodekeeper", l.run(t, "stat", "--format", "%U", process))
	l.run(t, "grep", "-zx", "AZURE_CLIENT_ID="+clientID, process+"/environ")
}

func (l lifecycle) installAgain(t *testing.T) {
	before, pid := l.footprint(t), l.unit(t, "MainPID")
	output(t, l.install(t, l.first, goodSettings, "AZURE_CLIENT_ID="+clientID, "PACKAGE_SHA256="+strings.ToUpper(l.first.sha256)))
	wantEqual(t, "files", before, l.footprint(t))
	wantEqual(t, "process", pid, l.unit(t, "MainPID"))
}

func (l lifecycle) fetchFromS3(t *testing.T) {
	writeFile(t, l.path("/root/bucket/nodekeeper package"), readFile(t, l.first.path))
	writeFile(t, l.path("/usr/local/bin/aws"), `#!/bin/sh
		[ "$1 $2 $4" = 's3 cp s3://bucket/$(false)' ] && cp '/root/bucket/nodekeeper package' "$5"`)
	l.run(t, "chmod", "+x", "/usr/local/bin/aws")
	defer l.run(t, "rm", "-r", "/root/bucket", "/usr/local/bin/aws")
	const inS3 = "PACKAGE_URL=s3://bucket/$(false)"
	wantEqual(t, "the script", "nodekeeper install: already up to date\n", output(t, l.install(t, l.first, "", inS3)))
	refusal(t, l.install(t, l.later, "", inS3), "wrong checksum")
	refusal(t, l.install(t, l.first, "", "PACKAGE_URL=s3://bucket/absent"), "could not download")
}

func (l lifecycle) refuseBadInput(t *testing.T) {
	before, pid := l.footprint(t), l.unit(t, "MainPID")
	tarball := serve(t, distFile(t, runtime.GOARCH+".tar.gz"))
	for _, bad := range []struct {
		release            release
		settings, variable string
		why                string
	}{
		{l.later, goodSettings, "PACKAGE_SHA256=" + l.first.sha256, "wrong checksum"},
		{l.later, goodSettings, "PACKAGE_SHA256=", "64 hex digits"},
		{l.later, goodSettings, "PACKAGE_URL=" + l.later.url + "-absent", "could not download"},
		{l.later, goodSettings, "PACKAGE_URL=" + l.later.url + "\"\noutput = /tmp/other", "percent-encode"},
		{l.later, goodSettings, "PACKAGE_URL=--version", "set PACKAGE_URL"},
		{l.later, goodSettings, "SETTINGS_BASE64=aws: {}", "not base64"},
		{l.later, goodSettings, "AZURE_CLIENT_ID=1\nHOME=/", "GUID"},
		{l.later, badSettings, "AZURE_CLIENT_ID=", "policy.failed.grace"},
		// The service would not see the variable that completes these settings.
		{l.later, "aws: {region: eu-west-1}\n", "NODEKEEPER_AWS_GROUPS=workers", "config check"},
		{tarball, goodSettings, "AZURE_CLIENT_ID=", "not a nodekeeper deb or rpm"},
	} {
		refusal(t, l.install(t, bad.release, bad.settings, bad.variable), bad.why)
	}
	wantEqual(t, "files", before, l.footprint(t))
	wantEqual(t, "process", pid, l.unit(t, "MainPID"))
}

func (l lifecycle) failUpgrade(t *testing.T) {
	before, version := l.footprint(t), l.runningVersion(t)
	refusal(t, l.install(t, l.later, l.unstartable), "the earlier install is back")
	wantEqual(t, "files", before, l.footprint(t))
	wantEqual(t, "version", version, l.runningVersion(t))
}

func (l lifecycle) upgrade(t *testing.T) {
	edited := goodSettings + "# edited on this machine\n"
	writeFile(t, l.path(settingsPath), edited)

	// Another install holds the package manager's lock until the script says that it waits.
	lockPath := "/var/lib/dpkg/lock-frontend"
	if l.format == "rpm" {
		lockPath = l.run(t, "rpm", "--eval", "%{_rpmlock_path}")
	}
	lock, err := os.OpenFile(l.path(lockPath), os.O_RDWR, 0)
	must(t, err)
	defer lock.Close()
	must(t, syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))
	install := l.install(t, l.later, "")
	install.Stderr = t.Output()
	stdout, err := install.StdoutPipe()
	must(t, err)
	must(t, install.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.Contains(lines.Text(), "waiting for the package manager") {
			must(t, syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_UNLCK}))
		}
	}
	must(t, install.Wait())

	if version := l.runningVersion(t); !strings.Contains(version, laterVersion) {
		t.Errorf("the service runs %s", version)
	}
	wantEqual(t, "settings", edited, readFile(t, l.path(settingsPath)))
	wantEqual(t, "identity", "AZURE_CLIENT_ID="+clientID+"\n", readFile(t, l.path("/etc/nodekeeper/identity")))
}

func (l lifecycle) changeSettings(t *testing.T) {
	output(t, l.install(t, l.later, goodSettings+"service: {listen: '127.0.0.1:9478'}\n"))
	l.run(t, "curl", "--fail", "--silent", "--show-error", "http://127.0.0.1:9478/metrics")
	l.run(t, "test", "!", "-e", "/etc/nodekeeper/identity")
}

func (l lifecycle) applyEditedSettings(t *testing.T) {
	edited := goodSettings + "service: {listen: '127.0.0.1:9479'}\n"
	writeFile(t, l.path(settingsPath), edited)
	output(t, l.install(t, l.later, edited))
	l.run(t, "curl", "--fail", "--silent", "--show-error", "http://127.0.0.1:9479/metrics")
}

func (l lifecycle) runStaleUserData(t *testing.T) {
	before := l.footprint(t)
	output(t, l.install(t, l.first, goodSettings, "ONLY_IF_ABSENT=1"))
	wantEqual(t, "files", before, l.footprint(t))
}

func (l lifecycle) changeVersionByHand(t *testing.T) {
	settings := readFile(t, l.path(settingsPath))
	writeFile(t, l.path("/root/first"), readFile(t, l.first.path))
	l.run(t, map[string][]string{"deb": {"dpkg", "--install", "/root/first"}, "rpm": {"rpm", "--upgrade", "--oldpackage", "/root/first"}}[l.format]...)
	if version := l.runningVersion(t); strings.Contains(version, laterVersion) {
		t.Errorf("the service still runs %s", version)
	}
	wantEqual(t, "settings", settings, readFile(t, l.path(settingsPath)))
	wantEqual(t, "state", "enabled", l.unit(t, "UnitFileState"))
}

// The script has no copy of this package, so it can only put its files back.
func (l lifecycle) failUpgradeOfInstallByHand(t *testing.T) {
	settings, version := readFile(t, l.path(settingsPath)), l.runningVersion(t)
	refusal(t, l.install(t, l.later, l.unstartable), "the earlier install is back")
	wantEqual(t, "settings", settings, readFile(t, l.path(settingsPath)))
	wantEqual(t, "version", version, l.runningVersion(t))
}

func (l lifecycle) uninstall(t *testing.T) {
	pid := l.unit(t, "MainPID")
	l.run(t, "/usr/share/nodekeeper/install.sh", "uninstall")
	wantEqual(t, "what is left", "", l.footprint(t))
	l.run(t, "test", "!", "-e", "/proc/"+pid)
	l.run(t, "sh", "-c", readFile(t, "install/install.sh"), "install.sh", "uninstall")
}
