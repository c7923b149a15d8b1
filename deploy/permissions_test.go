package deploy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// switchesOf says which switches must all be on before an action is granted. Most reads need none.
func switchesOf(t *testing.T, action string) []string {
	t.Helper()
	var scope []string
	if strings.HasPrefix(action, "Microsoft.Compute/virtualMachines/") {
		scope = []string{"flexible"}
	}
	switch {
	case strings.HasPrefix(action, "secretsmanager:"), strings.HasPrefix(action, "Microsoft.KeyVault/"):
		return []string{"agent"}
	case strings.HasPrefix(action, "s3:"), strings.HasPrefix(action, "Microsoft.Storage/"):
		return []string{"backup"}
	case strings.Contains(action, "LifecycleAction"), action == "ec2:DescribeSpotInstanceRequests":
		return []string{"drain"}
	case strings.HasSuffix(action, ":DescribePolicies"), strings.HasSuffix(action, ":DescribeScheduledActions"), strings.HasPrefix(action, "Microsoft.Insights/"),
		strings.HasSuffix(action, ":SetDesiredCapacity"), strings.HasSuffix(action, "ScaleSets/write"):
		return []string{"scale"}
	case strings.HasSuffix(action, "/read"), strings.Contains(action, ":Describe"):
		return nil
	case strings.HasSuffix(action, "/reimage/action"), strings.HasSuffix(action, ":SetInstanceHealth"):
		return append([]string{"repair"}, scope...)
	case strings.HasSuffix(action, "/virtualMachines/delete"), strings.Contains(action, ":TerminateInstance"):
		return append([]string{"cascade"}, scope...)
	}
	t.Fatalf("a provider needs %s, a write that no switch covers", action)
	return nil
}

// actionsNeeded is what a template must grant with these switches on: no less, and no more.
func actionsNeeded(t *testing.T, cloud string, on []string) []string {
	t.Helper()
	if slices.Contains(on, "scale") { // scaling in is a cascade
		on = append(slices.Clone(on), "cascade")
	}
	isOff := func(name string) bool { return !slices.Contains(on, name) }
	return slices.DeleteFunc(slices.Clone(actionsCalled(t, cloud)), func(action string) bool {
		return slices.ContainsFunc(switchesOf(t, action), isOff)
	})
}

func TestPermissionsAreExactlyWhatTheProvidersCall(t *testing.T) {
	listed := decodeJSON[map[string]map[string][]string](t, readFile(t, "permissions.json"))
	for _, cloud := range []string{"azure", "aws"} {
		called := map[string][]string{}
		for _, action := range actionsCalled(t, cloud) {
			key := strings.Join(switchesOf(t, action), "_")
			if key == "" {
				key = "read"
			}
			called[key] = append(called[key], action)
		}
		for _, actions := range listed[cloud] {
			slices.Sort(actions)
		}
		if diff := cmp.Diff(called, listed[cloud]); diff != "" {
			t.Errorf("%s (-called by the provider +in permissions.json):\n%s", cloud, diff)
		}
	}
}

func TestReferenceNamesEveryPermission(t *testing.T) {
	page := readFile(t, "../docs/reference.md")
	for _, action := range slices.Concat(actionsCalled(t, "azure"), actionsCalled(t, "aws")) {
		if !strings.Contains(page, "`"+action+"`") {
			t.Errorf("docs/reference.md does not name %s", action)
		}
	}
}
