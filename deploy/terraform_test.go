//go:build deploy

package deploy_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// workspace is an initialised copy of one module or example.
type workspace struct {
	dir       string
	cliConfig string
}

func newWorkspace(t *testing.T, module string) workspace {
	t.Helper()
	root := scratchCopy(t)
	w := workspace{dir: filepath.Join(root, "terraform", module), cliConfig: filepath.Join(root, "tofurc")}
	writeFile(t, w.cliConfig, fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", cached(t, "providers")))
	output(t, w.tofu(t, "init"))
	return w
}

func (w workspace) tofu(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := command(t, cached(t, "conda/bin/tofu"), args...)
	cmd.Dir = w.dir
	cmd.Env = append(cmd.Env, "TF_CLI_CONFIG_FILE="+w.cliConfig, "TF_CLI_ARGS=-no-color", "TF_INPUT=0", "CHECKPOINT_DISABLE=1")
	return cmd
}

func TestTerraformValidatesAndPassesItsTests(t *testing.T) {
	for _, module := range []string{"azure", "aws", "examples/azure", "examples/aws"} {
		t.Run(module, func(t *testing.T) {
			w := newWorkspace(t, module)
			output(t, w.tofu(t, "fmt", "-check", "-recursive", "-diff"))
			if printed := output(t, w.tofu(t, "validate")); strings.Contains(printed, "Warning") {
				t.Error(printed)
			}
			if printed := output(t, w.tofu(t, "test")); !strings.Contains(printed, "... pass") {
				t.Errorf("no test ran:\n%s", printed)
			}
		})
	}
}

// plan is the part of OpenTofu's JSON plan that the tests read.
type plan struct {
	Outputs map[string]struct {
		After any `json:"after"`
	} `json:"output_changes"`
	Resources []struct {
		Address string `json:"address"`
		Type    string `json:"type"`
		Change  struct {
			After any `json:"after"`
		} `json:"change"`
	} `json:"resource_changes"`
}

func (p plan) output(name string) string { return fmt.Sprint(p.Outputs[name].After) }

// planned gives the first resource of a type.
func planned[T any](t *testing.T, p plan, resourceType string) T {
	t.Helper()
	for _, resource := range p.Resources {
		if resource.Type == resourceType {
			return decodeJSON[T](t, encodeJSON(t, resource.Change.After))
		}
	}
	t.Fatalf("the plan has no %s", resourceType)
	return *new(T)
}

// planEach plans a module once for each set of switches, against the mocks of its own tests.
func planEach(t *testing.T, module string, variables map[string]any, switchSets [][]string) []plan {
	t.Helper()
	w := newWorkspace(t, module)
	testFile := filepath.Join(w.dir, "tests", "module.tftest.hcl")
	mocks, _, _ := strings.Cut(readFile(t, testFile), "\nvariables {")
	runs := []string{mocks}
	for i, switches := range switchSets {
		runs = append(runs, fmt.Sprintf("run \"case_%d\" {\ncommand = plan\nvariables {", i))
		for _, name := range switches {
			runs = append(runs, name+" = true")
		}
		if name := resourceGroupWith(switches); module == "azure" && name != resourceGroup {
			runs = append(runs, fmt.Sprintf("resource_group_name = %q", name))
		}
		runs = append(runs, "}\n}\n")
	}
	writeFile(t, testFile, strings.Join(runs, "\n"))
	writeFile(t, filepath.Join(w.dir, "inputs.tfvars.json"), encodeJSON(t, variables))

	var plans []plan
	for line := range strings.Lines(output(t, w.tofu(t, "test", "-json", "-verbose", "-var-file=inputs.tfvars.json"))) {
		event := decodeJSON[struct {
			Plan *plan `json:"test_plan"`
		}](t, line)
		if event.Plan != nil {
			plans = append(plans, *event.Plan)
		}
	}
	if len(plans) != len(switchSets) {
		t.Fatalf("got %d plans for %d runs", len(plans), len(switchSets))
	}
	return plans
}
