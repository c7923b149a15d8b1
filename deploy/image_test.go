//go:build deploy

package deploy_test

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
)

func distImage(t *testing.T) (archive, version string) {
	t.Helper()
	archive = onlyMatch(t, "../dist/nodekeeper_*_image.tar")
	return archive, strings.Split(filepath.Base(archive), "_")[1]
}

// A fresh Docker 29 has the containerd store, and an upgraded one the classic store.
func TestImageRunsUnderItsDocumentedTagInBothStores(t *testing.T) {
	t.Setenv("PATH", cached(t, "docker-newest/usr/sbin")+":"+os.Getenv("PATH"))
	archive, version := distImage(t)
	host := lab.New(t).AddHost("host", netip.MustParseAddr("10.99.0.1"))
	for containerd, tags := range map[bool][]string{false: {version + "-" + runtime.GOARCH}, true: {version + "-" + runtime.GOARCH, version}} {
		host.Configure(fmt.Sprintf(`{"features": {"containerd-snapshotter": %t}}`, containerd))
		host.Reimage()
		if store := host.Docker("info", "--format", "{{.DriverStatus}}"); strings.Contains(store, "io.containerd.snapshotter") != containerd {
			t.Fatalf("the engine has the wrong store: %s", store)
		}
		t.Log(host.Docker("load", "--input", archive))
		for _, tag := range tags {
			ran := host.Docker("run", "--rm", "--pull", "never", "--network", "none", "nodekeeper:"+tag, "version")
			wantEqual(t, "the version in nodekeeper:"+tag, strings.TrimSpace(output(t, command(t, "../bin/nodekeeper", "version"))), ran)
		}
	}
}

// skopeo reads the archive as a registry's client would, and checks each digest and size as it copies.
func TestImageHoldsEachArchitecturesBinaryAndOnlyCertificatesBesides(t *testing.T) {
	archive, version := distImage(t)
	for _, arch := range []string{"amd64", "arm64"} {
		copied, root := t.TempDir(), t.TempDir()
		output(t, command(t, "skopeo", "--insecure-policy", "--override-arch", arch, "copy", "oci-archive:"+archive+":"+version, "dir:"+copied))
		layers := decodeJSON[struct{ Layers []struct{ Digest string } }](t, readFile(t, filepath.Join(copied, "manifest.json"))).Layers
		if len(layers) != 1 {
			t.Fatalf("%s has the layers %v", arch, layers)
		}
		output(t, command(t, "tar", "-xf", filepath.Join(copied, strings.TrimPrefix(layers[0].Digest, "sha256:")), "-C", root))
		if files := strings.Fields(output(t, command(t, "find", root, "-type", "f"))); len(files) != 2 {
			t.Errorf("%s has the files %q", arch, files)
		}
		if count := strings.Count(readFile(t, filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")), "\n-----END CERTIFICATE-----\n"); count < 50 {
			t.Errorf("%s has %d CA certificates", arch, count)
		}
		output(t, command(t, "tar", "-xf", distFile(t, arch+".tar.gz"), "-C", root))
		sum := func(path string) string {
			return fmt.Sprintf("%x", sha256.Sum256([]byte(readFile(t, filepath.Join(root, path)))))
		}
		if sum("usr/bin/nodekeeper") != sum("nodekeeper/nodekeeper") {
			t.Errorf("the image's binary for %s is not the package's", arch)
		}
	}
}
