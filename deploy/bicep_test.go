//go:build deploy

package deploy_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func bicep(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := command(t, "arm/bicep.sh", args...)
	cmd.Env = append(cmd.Env, "NK_TOOLS="+cached(t, "."))
	return cmd
}

// compile treats a warning as an error: to Bicep a misspelt property is only a warning.
func compile(t *testing.T, args ...string) {
	t.Helper()
	if printed, err := bicep(t, args...).CombinedOutput(); err != nil || len(printed) > 0 {
		t.Fatalf("bicep %s: %v\n%s", args[0], err, printed)
	}
}

func TestARMTemplateIsWhatItsBicepCompilesTo(t *testing.T) {
	compiled := filepath.Join(t.TempDir(), "azuredeploy.json")
	compile(t, "build", "arm/main.bicep", "--outfile", compiled)
	if readFile(t, compiled) != readFile(t, "arm/azuredeploy.json") {
		t.Error("arm/azuredeploy.json is out of date: run make arm-template")
	}
}

func TestARMParametersExampleFitsTheTemplate(t *testing.T) {
	example := decodeJSON[armParameters[any]](t, readFile(t, "arm/azuredeploy.parameters.json"))
	source := "using 'main.bicep'\n"
	for name, parameter := range example.Parameters {
		source += "param " + name + " = " + bicepLiteral(t, parameter.Value) + "\n"
	}
	path := filepath.Join(scratchCopy(t), "arm", "example.bicepparam")
	writeFile(t, path, source)
	compile(t, "build-params", path)
}

func TestARMRefusesASettingGivenTwice(t *testing.T) {
	options := bicepLiteral(t, armOptions(nil))
	path := evaluationFile(t, "renderSettings("+options+", {'service.dry_run': true})")
	refusal(t, bicep(t, "build-params", path), "duplicate key 'service.dry_run'")
}

type armParameters[T any] struct {
	Parameters map[string]struct {
		Value T `json:"value"`
	} `json:"parameters"`
}

func bicepLiteral(t *testing.T, value any) string {
	t.Helper()
	quoted := strings.NewReplacer(`\`, `\\`, `'`, `\'`, `$`, `\$`).Replace(encodeJSON(t, value))
	return "json('" + quoted + "')"
}

// evaluationFile wraps an expression over the template's functions in a parameters file,
// which Bicep evaluates with no call to Azure.
func evaluationFile(t *testing.T, expression string) string {
	t.Helper()
	dir := filepath.Join(scratchCopy(t), "arm")
	writeFile(t, filepath.Join(dir, "sink.bicep"), "param results array\noutput copy array = results\n")
	path := filepath.Join(dir, "evaluate.bicepparam")
	writeFile(t, path, "using 'sink.bicep'\n"+
		"import { backupActions, blocking, networkActions, renderSettings, roleActions, secretActions, workerSettings, preamble, installScript } from 'render.bicep'\n"+
		"param results = ["+expression+"]\n")
	return path
}

func evaluate[T any](t *testing.T, expressions []string) []T {
	t.Helper()
	path := evaluationFile(t, strings.Join(expressions, ", "))
	results := filepath.Join(t.TempDir(), "results.json")
	compile(t, "build-params", path, "--outfile", results)
	return decodeJSON[armParameters[[]T]](t, readFile(t, results)).Parameters["results"].Value
}

func TestARMLetsWorkersOnlyReadTheSecret(t *testing.T) {
	wantEqual(t, "a worker's actions", "Microsoft.KeyVault/vaults/secrets/getSecret/action", evaluate[string](t, []string{"join(secretActions('worker'), ' ')"})[0])
}

func TestARMGrantsOnlyTheNetworksReadsElsewhere(t *testing.T) {
	wantEqual(t, "the actions", "networkInterfaces/read virtualNetworks/read virtualNetworks/checkIpAddressAvailability/read",
		strings.ReplaceAll(evaluate[string](t, []string{"join(networkActions(), ' ')"})[0], "Microsoft.Network/", ""))
}

func TestARMSetsTheNationalCloudUnlessTheSettingsDo(t *testing.T) {
	render := func(environment, extra string) string {
		options := armOptions(nil)
		options["environment"] = environment
		return "renderSettings(" + bicepLiteral(t, options) + ", " + extra + ")"
	}
	var clouds []string
	for _, settings := range evaluate[string](t, []string{
		render("AzureCloud", "{}"), render("AzureUSGovernment", "{}"), render("AzureChinaCloud", "{}"),
		render("AzureUSGovernment", "{'azure.cloud': 'usgov'}"), render("AzureChinaCloud", "{azure: {cloud: 'china'}}"),
	}) {
		clouds = append(clouds, settingsInForce(t, settings)["azure.cloud"])
	}
	wantEqual(t, "azure.cloud", "public usgov china usgov china", strings.Join(clouds, " "))
}
