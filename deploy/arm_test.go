package deploy_test

import (
	"slices"
	"strings"
	"testing"
)

type armTemplate struct {
	Parameters map[string]struct {
		Type      string `json:"type"`
		Default   any    `json:"defaultValue"`
		MinLength int    `json:"minLength"`
		Allowed   []any  `json:"allowedValues"`
	} `json:"parameters"`
	Variables map[string]any `json:"variables"`
	Resources map[string]struct {
		DependsOn  []string `json:"dependsOn"`
		Properties struct {
			Template    *armTemplate `json:"template"`
			FailsLoudly bool         `json:"treatFailureAsDeploymentFailure"`
			Protected   []struct {
				Name string `json:"name"`
			} `json:"protectedParameters"`
		} `json:"properties"`
	} `json:"resources"`
}

func readARMTemplate(t *testing.T) armTemplate {
	t.Helper()
	// Bicep writes a list, and not an object, for a module that has no resource and no type of its own.
	return decodeJSON[armTemplate](t, strings.ReplaceAll(readFile(t, "arm/azuredeploy.json"), `"resources": []`, `"resources": {}`))
}

func TestARMSwitchesAreOffAndReachTheirOwnOption(t *testing.T) {
	template := readARMTemplate(t)
	options := template.Variables["options"].(map[string]any)
	for _, name := range []string{"dryRun", "drain", "agent", "promote", "repair", "cascade", "scale", "flexible"} {
		if got := template.Parameters[name].Default; got != false {
			t.Errorf("%s defaults to %v", name, got)
		}
		if got := options[name]; got != "[parameters('"+name+"')]" {
			t.Errorf("the option %s is %v", name, got)
		}
	}
}

func TestARMDemandsAScaleSetBecauseNoneMeansAll(t *testing.T) {
	sets := readARMTemplate(t).Parameters["scaleSetNames"]
	if sets.MinLength != 1 || sets.Default != nil {
		t.Errorf("scaleSetNames is %+v", sets)
	}
}

func TestARMReportsAFailedInstall(t *testing.T) {
	install := readARMTemplate(t).Resources["install"].Properties.Template
	if !install.Resources["runCommands"].Properties.FailsLoudly {
		t.Error("the run command lacks treatFailureAsDeploymentFailure")
	}
}

func TestARMHidesWhatCanHoldASecret(t *testing.T) {
	outer := readARMTemplate(t)
	inner := outer.Resources["install"].Properties.Template
	for _, kind := range []string{
		outer.Parameters["packageUrl"].Type, outer.Parameters["extraSettings"].Type,
		inner.Parameters["packageUrl"].Type, inner.Parameters["settings"].Type,
	} {
		if !strings.HasPrefix(kind, "secure") {
			t.Errorf("a parameter that can hold a secret has the type %q", kind)
		}
	}
	protected := inner.Resources["runCommands"].Properties.Protected
	if len(protected) != 2 || protected[0].Name != "PACKAGE_URL" || protected[1].Name != "SETTINGS_BASE64" {
		t.Errorf("the run command protects %v", protected)
	}
}

func TestARMDemandsAScaleSetToPromoteFrom(t *testing.T) {
	check := readARMTemplate(t).Resources["promotionCheck"].Properties.Template
	if sets := check.Parameters["promoteFrom"]; sets.MinLength != 1 {
		t.Errorf("promoteFrom is %+v", sets)
	}
}

func TestARMInstallsOnManagersOnlyIfTheirSetIsUpgradedByHand(t *testing.T) {
	resources := readARMTemplate(t).Resources
	if !slices.Contains(resources["install"].DependsOn, "upgradePolicyChecks") {
		t.Fatalf("the install waits only for %v", resources["install"].DependsOn)
	}
	policy := resources["upgradePolicyChecks"].Properties.Template.Parameters["upgradePolicyOfTheManagers"]
	if !slices.Equal(policy.Allowed, []any{"Manual"}) {
		t.Errorf("the policy may be %v", policy.Allowed)
	}
}

func TestARMBacksUpASwarmThatItKeepsAndNeverEmptiesTheKeyUnasked(t *testing.T) {
	template := readARMTemplate(t)
	if backup, create := template.Parameters["backup"].Default, template.Parameters["createBackupKey"].Default; backup != "[parameters('promote')]" || create != false {
		t.Errorf("backup defaults to %v, and createBackupKey to %v", backup, create)
	}
	for name := range template.Resources["backups"].Properties.Template.Parameters {
		if strings.Contains(strings.ToLower(name), "worker") {
			t.Errorf("the module of the backups takes %s", name)
		}
	}
}
