//go:build deploy

package deploy_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Every value is given text that a shell, YAML, Terraform, Systems Manager or the preamble would act on.
const (
	awkward       = `it's "a" $HOME $(false) ${x} %{y} {{ z }} @SETTINGS@ #é`
	ownerName     = "owner " + awkward
	groupName     = "group " + awkward
	resourceGroup = "resources " + awkward
	claimGlob     = `host "1" $x's`
	packageSum    = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	subscription  = "00000000-0000-0000-0000-000000000001"
	managerCount  = 5
	clientID      = "22222222-2222-2222-2222-222222222222"
)

// The module for AWS refuses a query, which user data would show.
var packageURLs = map[string]string{
	"azure": "https://packages.example/it's/$(false);`false`?sig=a%2B&b=${c}@SETTINGS@",
	"aws":   "https://packages.example/it's/$(false);`false`/a%2B&b=${c}@SETTINGS@",
}

// joinSecrets are those of the modules' mocks.
var joinSecrets = map[string]string{
	"azure": "https://vault.example/secrets/nodekeeper-join", "aws": "arn:aws:secretsmanager:eu-west-1:123456789012:secret:nodekeeper-join",
}

// So are these.
var (
	backupStores = map[string]string{"azure": "https://account.example/backups", "aws": "s3://nodekeeper-backups"}
	backupKeys   = map[string]string{"azure": joinSecrets["azure"] + "-backup-key", "aws": "arn:aws:secretsmanager:eu-west-1:123456789012:secret:nodekeeper-backup-key"}
)

// One dotted key, and one nested beside a dotted key of the template's own.
var extraSettings = map[string]any{
	"policy.failed.grace": "7h",
	"service":             map[string]any{"audit": "11m"},
	"claim":               []any{claimGlob},
}

// rendering is what a template hands to the cloud for one set of switches.
type rendering struct {
	Settings string   `json:"settings"`
	Actions  []string `json:"actions"`
	// Scripts are the install script behind a preamble, once for each way that it travels.
	Scripts []string `json:"scripts"`
	// WorkerScript installs the agent alone. It is read only with that switch on.
	WorkerScript string `json:"workerScript"`
	// variables are those of a run command, which needs no preamble.
	variables map[string]string
}

func TestTemplates(t *testing.T) {
	common := [][]string{{}, {"dry_run"}, {"drain"}, {"agent"}, {"promote"}, {"repair"}, {"cascade"}, {"scale"}, {"drain", "agent", "promote", "repair", "cascade"},
		{"agent", "backup"}, {"agent", "backup", "promote"}}
	azure := append(slices.Clone(common), []string{"flexible"}, []string{"promote", "flexible"}, []string{"repair", "flexible"}, []string{"cascade", "flexible"}, []string{"scale", "flexible"})
	for _, template := range []struct {
		name, cloud string
		switchSets  [][]string
		render      func(*testing.T, [][]string) []rendering
	}{
		{"ARM", "azure", azure, renderARM},
		{"Terraform for Azure", "azure", azure, renderAzureModule},
		{"Terraform for AWS", "aws", common, renderAWSModule},
	} {
		t.Run(template.name, func(t *testing.T) {
			renderings := template.render(t, template.switchSets)
			for i, switches := range template.switchSets {
				t.Run(fmt.Sprint(switches), func(t *testing.T) {
					checkSettings(t, renderings[i].Settings, template.cloud, switches)
					checkDelivery(t, renderings[i], template.cloud, switches)
					if slices.Contains(switches, "agent") {
						checkWorkerScript(t, renderings[i].WorkerScript, template.cloud)
					}
					granted := slices.Sorted(slices.Values(renderings[i].Actions))
					if diff := cmp.Diff(actionsNeeded(t, template.cloud, switches), granted); diff != "" {
						t.Errorf("permissions (-called by the provider +granted):\n%s", diff)
					}
				})
			}
		})
	}
}

// resourceGroupWith gives a name that Azure allows where a storage account is created in it, since the provider checks that one.
func resourceGroupWith(switches []string) string {
	if slices.Contains(switches, "backup") {
		return "resources_(1).a-b"
	}
	return resourceGroup
}

func checkSettings(t *testing.T, settings, cloud string, switches []string) {
	t.Helper()
	want := map[string]any{
		"name":            ownerName,
		"drain.enabled":   slices.Contains(switches, "drain"),
		"service.dry_run": slices.Contains(switches, "dry_run"),
	}
	maps.Copy(want, extraSettings)
	if slices.Contains(switches, "repair") {
		want["policy.failed.action"] = "repair"
	}
	if slices.Contains(switches, "agent") {
		want["join.secret"] = joinSecrets[cloud]
	}
	if slices.Contains(switches, "promote") {
		want["managers.groups"], want["managers.count"] = []any{groupName}, float64(managerCount)
	}
	if slices.Contains(switches, "backup") {
		want["backup.store"], want["backup.key_secret"] = backupStores[cloud], backupKeys[cloud]
	}
	if slices.Contains(switches, "backup") && slices.Contains(switches, "promote") {
		want["recovery.auto"] = true
	}
	if cloud == "azure" {
		want["azure.subscription"], want["azure.resource_group"], want["azure.scale_sets"] = subscription, resourceGroupWith(switches), []any{groupName}
	} else {
		want["aws.region"], want["aws.groups"] = "eu-west-1", []any{groupName}
		if slices.Contains(switches, "drain") {
			want["aws.lifecycle_hook"] = "nodekeeper"
		}
	}
	if diff := cmp.Diff(want, decodeJSON[map[string]any](t, settings)); diff != "" {
		t.Errorf("settings (-want +got):\n%s", diff)
	}

	inForce := settingsInForce(t, settings)
	groups := map[string]string{"azure": "azure.scale_sets", "aws": "aws.groups"}[cloud]
	for key, value := range map[string]string{
		"name": ownerName, groups: "[" + groupName + "]", "claim": "[" + claimGlob + "]", "policy.failed.grace": "7h", "service.audit": "11m",
	} {
		wantEqual(t, key+" in force", value, inForce[key])
	}
}

// settingsInForce gives what `nodekeeper config check` makes of a file that it must accept.
func settingsInForce(t *testing.T, text string) map[string]string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nodekeeper.yaml")
	writeFile(t, path, text)
	report := decodeJSON[struct{ Settings []struct{ Key, Value string } }](t,
		output(t, command(t, "../bin/nodekeeper", "config", "check", "--config", path, "-o", "json")))
	values := map[string]string{}
	for _, setting := range report.Settings {
		values[setting.Key] = setting.Value
	}
	return values
}

// checkDelivery checks that the install script gets each value unchanged.
func checkDelivery(t *testing.T, r rendering, cloud string, switches []string) {
	t.Helper()
	want := map[string]string{
		"AGENT":           map[bool]string{true: "on", false: "off"}[slices.Contains(switches, "agent")],
		"LABEL_ENGINE":    "on",
		"BLOCK_METADATA":  map[bool]string{true: "off", false: "on"}[slices.Contains(switches, "dry_run")],
		"PACKAGE_URL":     packageURLs[cloud],
		"PACKAGE_SHA256":  packageSum,
		"SETTINGS_BASE64": base64.StdEncoding.EncodeToString([]byte(r.Settings)),
		"AZURE_CLIENT_ID": map[string]string{"azure": clientID}[cloud],
	}
	if r.variables != nil && !cmp.Equal(want, r.variables) {
		t.Errorf("run command (-want +got):\n%s", cmp.Diff(want, r.variables))
	}
	for i, script := range r.Scripts {
		preamble, found := strings.CutSuffix(script, readFile(t, "install/install.sh"))
		if !found {
			t.Fatalf("this does not end with install.sh:\n%s", script)
		}
		// Of a module's two scripts, the first is its user data.
		if isUserData := i == 0 && len(r.Scripts) == 2; strings.Contains(preamble, "export ONLY_IF_ABSENT=1\n") != isUserData {
			t.Errorf("user data, and nothing else, must leave an install alone:\n%s", preamble)
		}
		for name, value := range want {
			if got := output(t, command(t, "sh", "-c", preamble+"printenv "+name)); got != value+"\n" {
				t.Errorf("%s arrives as %q, want %q", name, got, value)
			}
		}
	}
}

// checkWorkerScript checks that a worker runs only the agent, on settings that pass and hold none of the extra ones.
func checkWorkerScript(t *testing.T, script, cloud string) {
	t.Helper()
	preamble, found := strings.CutSuffix(script, readFile(t, "install/install.sh"))
	if !found {
		t.Fatalf("this does not end with install.sh:\n%s", script)
	}
	wantEqual(t, "AGENT", "only\n", output(t, command(t, "sh", "-c", preamble+"printenv AGENT")))
	wantEqual(t, "LABEL_ENGINE and BLOCK_METADATA", map[string]string{"azure": "on\non\n", "aws": "on\noff\n"}[cloud],
		output(t, command(t, "sh", "-c", preamble+"printenv LABEL_ENGINE BLOCK_METADATA")))
	inForce := settingsInForce(t, output(t, command(t, "sh", "-c", preamble+"printenv SETTINGS_BASE64 | base64 -d")))
	wantEqual(t, "a worker's store and key", "", inForce["backup.store"]+inForce["backup.key_secret"])
	wantEqual(t, "a worker's secret, groups and claims", joinSecrets[cloud]+" [] []", inForce["join.secret"]+" "+inForce["managers.groups"]+" "+inForce["claim"])
}

func armOptions(switches []string) map[string]any {
	options := map[string]any{
		"environment": "AzureCloud", "blockMetadata": true,
		"name": ownerName, "subscription": subscription, "resourceGroup": resourceGroupWith(switches), "scaleSets": []string{groupName},
		"dryRun": slices.Contains(switches, "dry_run"), "promoteFrom": []string{groupName}, "managerCount": managerCount, "joinSecret": joinSecrets["azure"],
		"backupStore": backupStores["azure"], "backupKeySecret": backupKeys["azure"],
	}
	for _, name := range []string{"backup", "drain", "agent", "promote", "repair", "cascade", "scale", "flexible"} {
		options[name] = slices.Contains(switches, name)
	}
	return options
}

func renderARM(t *testing.T, switchSets [][]string) []rendering {
	t.Helper()
	var expressions []string
	for _, switches := range switchSets {
		options := bicepLiteral(t, armOptions(switches))
		settings := fmt.Sprintf("renderSettings(%s, %s)", options, bicepLiteral(t, extraSettings))
		script := func(agent, settings string) string {
			return fmt.Sprintf("'${preamble(%s, '%s', '%s', '%s', blocking(%s), %s)}${installScript()}'",
				bicepLiteral(t, packageURLs["azure"]), packageSum, clientID, agent, options, settings)
		}
		agent, actions := "off", "roleActions("+options+")"
		if slices.Contains(switches, "agent") {
			agent, actions = "on", "concat("+actions+", secretActions('manager'))"
		}
		if slices.Contains(switches, "backup") {
			actions = "concat(" + actions + ", backupActions())"
		}
		expressions = append(expressions, fmt.Sprintf("{settings: %s, actions: %s, scripts: [%s], workerScript: %s}",
			settings, actions, script(agent, settings), script("only", "workerSettings("+options+")")))
	}
	return evaluate[rendering](t, expressions)
}

func renderAzureModule(t *testing.T, switchSets [][]string) []rendering {
	t.Helper()
	type parameter struct{ Name, Value string }
	var renderings []rendering
	for _, p := range planEach(t, "azure", map[string]any{
		"name": ownerName, "resource_group_name": resourceGroup, "scale_set_names": []string{groupName},
		"manager_vm_names": []string{"manager"}, "manager_scale_set_names": []string{"managers"}, "manager_resource_group_name": "control", "location": "westeurope",
		"join_secret":   map[string]string{"key_vault_id": "/subscriptions/" + subscription + "/resourceGroups/swarm/providers/Microsoft.KeyVault/vaults/swarm"},
		"principal_ids": []string{clientID}, "identity_client_id": clientID, "promote_from": []string{groupName}, "manager_count": managerCount,
		"package_url": packageURLs["azure"], "package_sha256": packageSum, "extra_settings": extraSettings,
	}, switchSets) {
		extension := planned[struct {
			Protected string `json:"protected_settings"`
		}](t, p, "azurerm_virtual_machine_scale_set_extension")
		runCommand := planned[struct {
			Open      []parameter `json:"parameter"`
			Protected []parameter `json:"protected_parameter"`
		}](t, p, "azurerm_virtual_machine_run_command")

		variables := map[string]string{}
		for _, given := range slices.Concat(runCommand.Open, runCommand.Protected) {
			variables[given.Name] = given.Value
		}
		renderings = append(renderings, rendering{
			Settings:     p.output("settings"),
			Actions:      managerActions(t, p),
			WorkerScript: p.output("worker_cloud_init"),
			Scripts:      []string{p.output("cloud_init"), string(decodeJSON[struct{ Script []byte }](t, extension.Protected).Script)},
			variables:    variables,
		})
	}
	return renderings
}

// managerActions adds up every role of the plan but the workers'.
func managerActions(t *testing.T, p plan) (actions []string) {
	t.Helper()
	for _, resource := range p.Resources {
		if resource.Type != "azurerm_role_definition" || strings.Contains(resource.Address, "worker") {
			continue
		}
		granted := decodeJSON[struct {
			Permissions []struct {
				Actions     []string
				DataActions []string `json:"data_actions"`
			}
		}](t, encodeJSON(t, resource.Change.After)).Permissions[0]
		actions = slices.Concat(actions, granted.Actions, granted.DataActions)
	}
	return actions
}

type iamPolicy struct {
	Statement []struct{ Action, Resource []string }
}

func (p iamPolicy) actions() []string {
	var actions []string
	for _, statement := range p.Statement {
		actions = append(actions, statement.Action...)
	}
	return actions
}

func renderAWSModule(t *testing.T, switchSets [][]string) []rendering {
	t.Helper()
	var renderings []rendering
	for _, p := range planEach(t, "aws", map[string]any{
		"name": ownerName, "group_names": []string{groupName}, "manager_role_names": []string{"manager"},
		"manager_tag": map[string]any{"key": "Name", "values": []string{"manager"}}, "promote_from": []string{groupName}, "manager_count": managerCount,
		"package_url": packageURLs["aws"], "package_sha256": packageSum, "extra_settings": extraSettings,
	}, switchSets) {
		policy := planned[struct{ Policy string }](t, p, "aws_iam_policy")
		renderings = append(renderings, rendering{
			Settings:     p.output("settings"),
			WorkerScript: p.output("worker_cloud_init"),
			Actions:      decodeJSON[iamPolicy](t, policy.Policy).actions(),
			Scripts:      []string{p.output("cloud_init"), expandSSMDocument(t, p)},
		})
	}
	return renderings
}

// expandSSMDocument does what Systems Manager does: it checks each parameter and pastes it in.
func expandSSMDocument(t *testing.T, p plan) string {
	t.Helper()
	document := decodeJSON[struct {
		Parameters map[string]struct{ AllowedPattern string }
		MainSteps  []struct{ Inputs struct{ RunCommand []string } }
	}](t, planned[struct{ Content string }](t, p, "aws_ssm_document").Content)

	script := strings.Join(document.MainSteps[0].Inputs.RunCommand, "\n")
	for name, value := range planned[struct{ Parameters map[string]string }](t, p, "aws_ssm_association").Parameters {
		allowed := regexp.MustCompile(document.Parameters[name].AllowedPattern)
		if !allowed.MatchString(value) || allowed.MatchString(value+"'") {
			t.Errorf("the pattern %q of %s must take base64 and refuse a quote", allowed, name)
		}
		script = strings.ReplaceAll(script, "{{ "+name+" }}", value)
	}
	if strings.Contains(script, "{{") {
		t.Errorf("Systems Manager would read a parameter that has no value:\n%s", script)
	}
	return script
}
