package deploy_test

import (
	"regexp"
	"strings"
	"testing"
)

// These read the source, since a mocked plan shows neither what is hidden nor what would be replaced.

func TestNoApplyPrintsTheSettings(t *testing.T) {
	hidden := regexp.MustCompile(`(?s)output "settings" \{[^}]*sensitive += true`)
	for _, module := range []string{"azure", "aws", "examples/azure", "examples/aws"} {
		if !hidden.MatchString(readFile(t, "terraform/"+module+"/outputs.tf")) {
			t.Errorf("%s prints its settings, which can hold the webhook's URL", module)
		}
	}
}

func TestTheAzureExampleKeepsASetThatHasZoneBalance(t *testing.T) {
	if !strings.Contains(readFile(t, "terraform/examples/azure/machines.tf"), "ignore_changes = [zone_balance, instances]") {
		t.Error("azurerm would recreate the managers' set of an earlier deployment")
	}
}

func TestTheAzureExampleCreatesItsSecretAfterTheWait(t *testing.T) {
	if !strings.Contains(readFile(t, "terraform/examples/azure/nodekeeper.tf"), "key_vault_id = time_sleep.") {
		t.Error("the secret can be created before the role on the vault applies")
	}
}

func TestTheExamplesHaveNoDryRun(t *testing.T) {
	for _, cloud := range []string{"azure", "aws"} {
		if strings.Contains(readFile(t, "terraform/examples/"+cloud+"/nodekeeper.tf"), "dry_run") {
			t.Errorf("a dry run of the example for %s creates no swarm, and uses up the hour in which one can be created", cloud)
		}
	}
}
