package standin

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

const azurePageSize = 100

// providerPath ignores letter case, as Azure does: a network is asked for by an id in lower case.
var providerPath = regexp.MustCompile(`(?i)/providers/Microsoft\.(Compute|Network|Insights)/`)

type arm struct {
	*Server
	world *sim.World
	api   azure.API
}

// Azure serves the world as Resource Manager, with a managed identity's token endpoint beside it.
// Its Env also carries nodekeeper's settings for every scale set of the world.
func Azure(tb testing.TB, world *sim.World) *Server {
	tb.Helper()
	link := world.Connect(world.Control)
	a := arm{&Server{Link: link}, world, link.Azure()}
	manager := httptest.NewTLSServer(a)
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		expires := strconv.FormatInt(time.Now().Add(24*time.Hour).Unix(), 10)
		sendJSON(w, http.StatusOK, object{"access_token": "stand-in", "token_type": "Bearer", "expires_on": expires, "resource": r.URL.Query().Get("resource")})
	}))
	tb.Cleanup(manager.Close)
	tb.Cleanup(tokens.Close)
	certificate := filepath.Join(tb.TempDir(), "azure.pem")
	if err := os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: manager.Certificate().Raw}), 0o600); err != nil {
		tb.Fatal(err)
	}
	a.URL = manager.URL
	// With either IDENTITY_ variable missing, the SDK would turn to the real metadata address.
	a.Env = []string{
		"AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential", "IDENTITY_ENDPOINT=" + tokens.URL, "IDENTITY_HEADER=stand-in", "SSL_CERT_FILE=" + certificate,
		"NODEKEEPER_AZURE_METADATA_ENDPOINT=" + tokens.URL, "AWS_EC2_METADATA_DISABLED=true",
		"NODEKEEPER_AZURE_ENDPOINT=" + a.URL, "NODEKEEPER_AZURE_SUBSCRIPTION=" + sim.Subscription, "NODEKEEPER_AZURE_RESOURCE_GROUP=" + sim.ResourceGroup,
	}
	return a.Server
}

// AzureError answers as Resource Manager does when it refuses a request.
func AzureError(status int, code string, retryAfter time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if retryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(retryAfter.Seconds())))
		}
		sendJSON(w, status, object{"error": object{"code": code, "message": "refused by the stand-in"}})
	}
}

func (a arm) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Date", a.world.Now().UTC().Format(http.TimeFormat))
	if a.intercepted(r.Method+" "+r.URL.RequestURI(), w, r) {
		return
	}
	body, err := a.route(r)
	switch refusal, refused := errors.AsType[*cloud.Error](err); {
	case refused:
		AzureError(refusal.Status, refusal.Code, refusal.RetryAfter)(w, r)
	case err != nil:
		AzureError(http.StatusInternalServerError, "InternalServerError", 0)(w, r)
	case r.Method == http.MethodGet, r.Method == http.MethodPatch:
		sendJSON(w, http.StatusOK, body)
	default:
		w.Header().Set("Azure-Asyncoperation", a.URL+"/operation")
		w.Header().Set("Location", a.URL+"/operation")
		w.WriteHeader(http.StatusAccepted)
	}
}

// shapeOf gives a request without its names, such as "GET virtualMachineScaleSets/* virtualMachines".
func shapeOf(method string, path []string) string {
	words := []string{method}
	for pair := range slices.Chunk(path, 2) {
		words = append(words, pair[0]+strings.Repeat("/*", len(pair)-1))
	}
	return strings.Join(words, " ")
}

func (a arm) route(r *http.Request) (any, error) {
	ctx, id := r.Context(), r.URL.Path
	group, rest := id, ""
	if at := providerPath.FindStringIndex(id); at != nil {
		group, rest = id[:at[0]], id[at[1]:]
	}
	parts := strings.Split(rest, "/")
	shape := strings.Replace(shapeOf(r.Method, parts), "virtualnetworks", "virtualNetworks", 1)
	viewed := strings.EqualFold(r.URL.Query().Get("$expand"), "instanceView")
	vmJSON := func(vm azure.VM) object { return describeVM(vm, viewed) }
	switch shape {
	case "GET virtualMachineScaleSets":
		return azurePage(a, r, describeSet, func() ([]azure.Set, error) { return a.api.Sets(ctx, group) })
	case "GET virtualMachineScaleSets/*":
		set, err := a.api.Set(ctx, id)
		return describeSet(set), err
	case "GET virtualMachineScaleSets/* virtualMachines":
		return azurePage(a, r, vmJSON, func() ([]azure.VM, error) {
			return a.api.SetVMs(ctx, azure.Set{ID: azure.SetID(group, parts[1])})
		})
	case "GET virtualMachines":
		return azurePage(a, r, vmJSON, func() ([]azure.VM, error) {
			_, setID, _ := strings.Cut(r.URL.Query().Get("$filter"), "'virtualMachineScaleSet/id' eq ")
			return a.api.SetVMs(ctx, azure.Set{ID: strings.Trim(setID, "'")})
		})
	case "GET virtualMachines/*", "GET virtualMachineScaleSets/* virtualMachines/*":
		vm, err := a.api.VM(ctx, id)
		return vmJSON(vm), err
	case "GET virtualMachineScaleSets/* networkInterfaces":
		return azurePage(a, r, describeInterface, func() ([]azure.Interface, error) { return a.api.Interfaces(ctx, azure.SetID(group, parts[1])) })
	case "GET networkInterfaces":
		return azurePage(a, r, describeInterface, func() ([]azure.Interface, error) { return a.api.Interfaces(ctx, group) })
	case "GET virtualNetworks/*":
		subnets, err := a.api.Subnets(ctx, id, r.URL.Query().Get("$expand") == "subnets/ipConfigurations")
		return object{"properties": object{"subnets": each(subnets, describeAzureSubnet)}}, err
	case "GET virtualNetworks/* CheckIPAddressAvailability":
		free, err := a.api.AddressIsFree(ctx, id, netip.MustParseAddr(r.URL.Query().Get("ipAddress")))
		return object{"available": free}, err
	case "GET networkInterfaces/*":
		nic, err := a.api.Interface(ctx, id)
		return describeInterface(nic), err
	case "GET autoscalesettings":
		return azurePage(a, r, describeAutoscale, func() ([]azure.AutoscaleSetting, error) { return a.api.AutoscaleSettings(ctx, group) })
	case "PATCH virtualMachineScaleSets/*":
		return object{}, a.resize(r)
	case "DELETE virtualMachines/*", "DELETE virtualMachineScaleSets/* virtualMachines/*":
		return nil, a.api.Delete(ctx, id)
	case "POST virtualMachines/* reimage", "POST virtualMachineScaleSets/* virtualMachines/* reimage":
		return nil, a.api.Reimage(ctx, strings.TrimSuffix(id, "/reimage"))
	default:
		return nil, sim.Refusal(http.StatusBadRequest, "NotServedByTheStandIn")
	}
}

// resize refuses any field but the sku, since a whole model needs more permissions.
func (a arm) resize(r *http.Request) error {
	var update struct {
		SKU struct {
			Name, Tier string
			Capacity   int
		}
	}
	body := json.NewDecoder(r.Body)
	body.DisallowUnknownFields()
	if err := body.Decode(&update); err != nil {
		return sim.Refusal(http.StatusBadRequest, "MoreThanTheSKU")
	}
	return a.api.SetCapacity(r.Context(), azure.Set{ID: r.URL.Path, ETag: r.Header.Get("If-Match")}, update.SKU.Capacity)
}

func describeAutoscale(setting azure.AutoscaleSetting) object {
	return object{"name": setting.Name, "properties": object{"enabled": setting.Enabled, "targetResourceUri": setting.Target}}
}

func azurePage[Item any](a arm, r *http.Request, describe func(Item) object, list func() ([]Item, error)) (any, error) {
	query := r.URL.Query()
	items, next, err := page(a.Server, query.Get("$skiptoken"), azurePageSize, list)
	body := object{"value": each(items, describe)}
	if next != "" {
		query.Set("$skiptoken", next)
		body["nextLink"] = a.URL + r.URL.EscapedPath() + "?" + query.Encode()
	}
	return body, err
}

func describeSet(set azure.Set) object {
	return object{
		"id": set.ID, "name": set.ID[strings.LastIndex(set.ID, "/")+1:], "sku": object{"capacity": set.Capacity}, "location": set.Location, "tags": set.Tags, "etag": set.ETag,
		"properties": object{
			"provisioningState": map[bool]string{true: "Succeeded", false: "Updating"}[set.Succeeded],
			"orchestrationMode": map[bool]string{true: "Flexible", false: "Uniform"}[set.Flexible],
			"overprovision":     set.Overprovision,
			"virtualMachineProfile": object{
				"osProfile": object{"computerNamePrefix": set.Prefix},
				"networkProfile": object{"networkInterfaceConfigurations": each(set.Subnets, func(id string) object {
					return object{"properties": object{"ipConfigurations": []object{{"properties": object{"subnet": object{"id": id}}}}}}
				})},
				"scheduledEventsProfile": object{"terminateNotificationProfile": object{"enable": set.TerminateNotice}},
			},
		},
	}
}

func describeVM(vm azure.VM, viewed bool) object {
	properties := object{"vmId": vm.VMID, "timeCreated": vm.Created.UTC(), "provisioningState": vm.Provisioning, "osProfile": object{"computerName": vm.ComputerName}}
	properties["hardwareProfile"], properties["priority"] = object{"vmSize": vm.Size}, map[bool]string{true: "Spot", false: "Regular"}[vm.Spot]
	properties["networkProfile"] = object{"networkInterfaces": each(vm.Interfaces, func(id string) object { return object{"id": id} })}
	properties["protectionPolicy"] = object{"protectFromScaleIn": vm.Protected}
	if vm.SetID != "" {
		properties["virtualMachineScaleSet"] = object{"id": strings.ToUpper(vm.SetID)} // Azure's letter case varies from call to call
	}
	if viewed {
		properties["instanceView"] = object{"computerName": vm.GuestName, "isVMInStandbyPool": vm.Standby, "statuses": []object{
			{"code": "ProvisioningState/" + strings.ToLower(vm.Provisioning), "time": vm.LastOperation.UTC()}, {"code": "PowerState/" + vm.Power},
		}}
	}
	return object{"name": vm.Name, "instanceId": vm.InstanceID, "zones": strings.Fields(vm.Zone), "properties": properties}
}

func describeInterface(nic azure.Interface) object {
	return object{"properties": object{
		"virtualMachine": object{"id": nic.VM},
		"ipConfigurations": each(nic.Addresses, func(address netip.Addr) object {
			return object{"properties": object{"privateIPAddress": address, "subnet": object{"id": nic.Subnets[0]}}}
		}),
	}}
}

func describeAzureSubnet(subnet azure.Subnet) object {
	var configurations []object
	for address, id := range subnet.InUse {
		configurations = append(configurations, object{"id": id, "properties": object{"privateIPAddress": address}})
	}
	return object{"id": subnet.ID, "properties": object{"addressPrefix": subnet.Ranges[0], "ipConfigurations": configurations}}
}
