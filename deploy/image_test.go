//go:build deploy

package deploy_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// skopeo reads the archive as a registry's client would, and checks each digest and size as it copies.
func TestImageHoldsEachArchitecturesBinaryAndOnlyCertificatesBesides(t *testing.T) {
	archive := onlyMatch(t, "../dist/nodekeeper_*_image.tar")
	for _, arch := range []string{"amd64", "arm64"} {
		copied, root := t.TempDir(), t.TempDir()
		output(t, command(t, "skopeo", "--insecure-policy", "--override-arch", arch, "copy", "oci-archive:"+archive, "dir:"+copied))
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
