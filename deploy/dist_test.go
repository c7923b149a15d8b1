//go:build deploy

package deploy_test

import (
	"debug/buildinfo"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// distFile gives the one file in dist/ that has this ending.
func distFile(t *testing.T, ending string) string {
	t.Helper()
	return onlyMatch(t, "../dist/nodekeeper_*_linux_"+ending)
}

func onlyMatch(t *testing.T, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) != 1 {
		t.Fatalf("want one %s, found %v: run make deploy-test", pattern, paths)
	}
	return paths[0]
}

func TestDistHasAChecksumForEveryPackage(t *testing.T) {
	check := command(t, "sha256sum", "--check", "SHA256SUMS")
	check.Dir = "../dist"
	if printed := output(t, check); strings.Count(printed, ": OK") != 9 {
		t.Errorf("want three formats and an SBOM for two architectures, and the image:\n%s", printed)
	}
}

func TestDistSBOMNamesEveryModuleOfItsBinary(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		dir := t.TempDir()
		output(t, command(t, "tar", "-xf", distFile(t, arch+".tar.gz"), "-C", dir))
		built, err := buildinfo.ReadFile(filepath.Join(dir, "nodekeeper", "nodekeeper"))
		must(t, err)
		type component struct{ Name, Version string }
		listed := decodeJSON[struct{ Components []component }](t, readFile(t, distFile(t, arch+".cdx.json"))).Components
		for _, module := range built.Deps {
			if !slices.Contains(listed, component{module.Path, module.Version}) && !slices.Contains(listed, component{module.Path, strings.TrimSuffix(module.Version, "+incompatible")}) {
				t.Errorf("the SBOM for %s lacks %s %s", arch, module.Path, module.Version)
			}
		}
		if len(built.Deps) == 0 {
			t.Errorf("the binary for %s names no module", arch)
		}
	}
}

// The check is the one that docs/install.md gives.
func TestAReleaseIsSignedWithTheGivenKey(t *testing.T) {
	keys := t.TempDir()
	key, signers := filepath.Join(keys, "key"), filepath.Join(keys, "signers")
	output(t, command(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key))
	writeFile(t, signers, "nodekeeper "+readFile(t, key+".pub"))
	sums := filepath.Join(buildLaterRelease(t, runtime.GOARCH, "SIGNING_KEY="+key), "SHA256SUMS")
	verify := func(text string) *exec.Cmd {
		cmd := command(t, "ssh-keygen", "-Y", "verify", "-n", "nodekeeper-release", "-I", "nodekeeper", "-f", signers, "-s", sums+".sig")
		cmd.Stdin = strings.NewReader(text)
		return cmd
	}
	output(t, verify(readFile(t, sums)))
	refusal(t, verify(readFile(t, sums)+packageSum+"  another.deb\n"), "incorrect signature")
}

func TestDistBinariesAreStaticStrippedAndSmall(t *testing.T) {
	for arch, processor := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		dir := t.TempDir()
		output(t, command(t, "tar", "-xf", distFile(t, arch+".tar.gz"), "-C", dir))
		path := filepath.Join(dir, "nodekeeper", "nodekeeper")
		binary, err := elf.Open(path)
		must(t, err)
		if binary.Machine != processor || binary.Section(".interp") != nil || binary.Section(".symtab") != nil {
			t.Errorf("the %s binary is for %v, or is dynamic, or has symbols", arch, binary.Machine)
		}
		must(t, binary.Close())
		info, err := os.Stat(path)
		must(t, err)
		t.Logf("%s: %d bytes", arch, info.Size())
		if info.Size() >= 35e6 {
			t.Errorf("the %s binary has %d bytes, and the limit is 35 MB", arch, info.Size())
		}
	}
}

func TestDistPackagesAreCompleteAndNameTheirArchitecture(t *testing.T) {
	for arch, rpmArch := range map[string]string{"amd64": "x86_64", "arm64": "aarch64"} {
		deb, rpm := distFile(t, arch+".deb"), distFile(t, arch+".rpm")
		labels := output(t, command(t, "dpkg-deb", "--field", deb, "Architecture")) + output(t, command(t, "rpm", "-qp", "--qf", "%{ARCH}", rpm))
		if labels != arch+"\n"+rpmArch {
			t.Errorf("the %s packages say %q", arch, labels)
		}
		for _, list := range [][]string{{"tar", "-tf", distFile(t, arch+".tar.gz")}, {"dpkg-deb", "--contents", deb}, {"rpm", "-qlp", rpm}} {
			contents := output(t, command(t, list[0], list[1:]...))
			if isPackage := list[0] != "tar"; isPackage && !strings.Contains(contents, "/usr/libexec/docker/cli-plugins/docker-nodekeeper") {
				t.Errorf("%s lacks the docker plugin:\n%s", list[2], contents)
			}
			for _, part := range []string{
				"nodekeeper.service", "nodekeeper-agent.service", "nodekeeper-label.service", "nodekeeper-firewall.service",
				"nodekeeper.yaml", "install.sh", "firewall.sh", "install.md", "LICENSE", "bash", "zsh", "fish",
			} {
				if !strings.Contains(contents, part) {
					t.Errorf("%s lacks %s:\n%s", list[2], part, contents)
				}
			}
		}
	}
}

func TestPackagedSettingsFileShowsRealKeysAndDefaults(t *testing.T) {
	refusal(t, command(t, "../bin/nodekeeper", "config", "check", "--config", "package/nodekeeper.yaml"), "no cloud is set")

	// Prose has one space after the "#". A setting has none, or its indentation.
	uncommented := regexp.MustCompile(`(?m)^#([a-z]|  [a-z])`).ReplaceAllString(readFile(t, "package/nodekeeper.yaml"), "$1")
	examples := regexp.MustCompile(`(?m)^(azure:|aws:|.*# example.*)$`).FindAllString(uncommented, -1)
	if diff := cmp.Diff(settingsInForce(t, strings.Join(examples, "\n")), settingsInForce(t, uncommented)); diff != "" {
		t.Errorf("a value in the file is not the default (-default +file):\n%s", diff)
	}
}
