package deploy_test

import (
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Azure names a permission after the resource that a client serves, and the verb of the method.
var (
	azureResources = map[string]string{
		"VirtualMachineScaleSetsClient":   "Microsoft.Compute/virtualMachineScaleSets",
		"VirtualMachineScaleSetVMsClient": "Microsoft.Compute/virtualMachineScaleSets/virtualMachines",
		"VirtualMachinesClient":           "Microsoft.Compute/virtualMachines",
		"Client":                          "Microsoft.KeyVault/vaults/secrets", // of azsecrets
	}
	azureVerbs = map[string]string{
		"Get": "read", "NewListPager": "read", "BeginReimage": "reimage/action", "BeginDelete": "delete", "BeginUpdate": "write",
		"GetSecret": "getSecret/action", "SetSecret": "setSecret/action",
	}
)

// No typed client reads VMs, the network or the autoscale settings, so those reads are known by the permission that their errors name.
var plainRead = regexp.MustCompile(`^Microsoft\.[\w/]+/read$`)

var azurePackage = regexp.MustCompile(`/sdk/resourcemanager/|/azsecrets$`)

var actionsByCloud = map[string][]string{}

// actionsCalled reads a provider's source, and names the permission of each SDK call in it.
func actionsCalled(t *testing.T, cloud string) []string {
	t.Helper()
	if actionsByCloud[cloud] == nil {
		info := typeCheck(t, filepath.Join("..", "providers", cloud))
		if cloud == "aws" {
			actionsByCloud[cloud] = awsActions(info)
		} else {
			actionsByCloud[cloud] = azureActions(t, info)
		}
	}
	return actionsByCloud[cloud]
}

// Every AWS call takes a type named after its action, with or without a paginator.
func awsActions(info *types.Info) []string {
	actions := map[string]bool{}
	for _, used := range info.Uses {
		_, isType := used.(*types.TypeName)
		action, isInput := strings.CutSuffix(used.Name(), "Input")
		if isType && isInput && strings.Contains(used.Pkg().Path(), "aws-sdk-go-v2/service/") {
			actions[used.Pkg().Name()+":"+action] = true
		}
	}
	if actions["s3:ListObjectsV2"] { // Its permission has another name.
		delete(actions, "s3:ListObjectsV2")
		actions["s3:ListBucket"] = true
	}
	delete(actions, "sts:GetCallerIdentity") // Anyone may call it.
	return slices.Sorted(maps.Keys(actions))
}

func azureActions(t *testing.T, info *types.Info) []string {
	t.Helper()
	actions := map[string]bool{}
	for _, selection := range info.Selections {
		if action := blobAction(t, selection); action != "" {
			actions[action] = true
		}
		client, method := azureTypeName(selection.Recv()), selection.Obj().Name()
		if !strings.HasSuffix(client, "Client") {
			continue
		}
		if azureResources[client] == "" || azureVerbs[method] == "" {
			t.Fatalf("providers/azure calls %s.%s: add its permission here and to permissions.json", client, method)
		}
		actions[azureResources[client]+"/"+azureVerbs[method]] = true
	}
	// An instance view has a permission of its own. It is asked for by Expand in a call's options.
	for expression, typed := range info.Types {
		client, _, isOptions := strings.Cut(azureTypeName(typed.Type), "Client")
		if literal, ok := expression.(*ast.CompositeLit); ok && isOptions && slices.ContainsFunc(literal.Elts, setsExpand) {
			actions[azureResources[client+"Client"]+"/instanceView/read"] = true
		}
	}
	for _, typed := range info.Types {
		isText := typed.Value != nil && typed.Value.Kind() == constant.String
		if isText && plainRead.MatchString(constant.StringVal(typed.Value)) {
			actions[constant.StringVal(typed.Value)] = true
		}
	}
	return slices.Sorted(maps.Keys(actions))
}

// blobAction is empty for anything but a request of one of Blob Storage's clients.
func blobAction(t *testing.T, selection *types.Selection) string {
	t.Helper()
	receiver, method := selection.Recv().String(), selection.Obj().Name()
	if !strings.Contains(receiver, "/azblob/") || !strings.HasSuffix(receiver, ".Client") || strings.HasSuffix(method, "Client") {
		return ""
	}
	verb := map[string]string{"NewListBlobsFlatPager": "read", "DownloadStream": "read", "Upload": "write", "Delete": "delete"}[method]
	if verb == "" {
		t.Fatalf("providers/azure calls %s.%s: add its permission here and to permissions.json", receiver, method)
	}
	return "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/" + verb
}

func setsExpand(element ast.Expr) bool {
	field, ok := element.(*ast.KeyValueExpr)
	return ok && types.ExprString(field.Key) == "Expand"
}

// azureTypeName is empty for a type that is not from one of Azure's resource-manager packages, or Key Vault's.
func azureTypeName(of types.Type) string {
	if pointer, ok := of.(*types.Pointer); ok {
		of = pointer.Elem()
	}
	named, ok := of.(*types.Named)
	if !ok || named.Obj().Pkg() == nil || !azurePackage.MatchString(named.Obj().Pkg().Path()) {
		return ""
	}
	return named.Obj().Name()
}

func typeCheck(t *testing.T, dir string) *types.Info {
	t.Helper()
	// With the flags of `make build`, so that the SDKs are not compiled again.
	list := exec.CommandContext(t.Context(), "go", "list", "-trimpath", "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}", dir)
	list.Env = append(os.Environ(), "CGO_ENABLED=0")
	list.Stderr = t.Output()
	listing, err := list.Output()
	must(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listing)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}

	positions := token.NewFileSet()
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	must(t, err)
	var files []*ast.File
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			file, err := parser.ParseFile(positions, path, nil, 0)
			must(t, err)
			files = append(files, file)
		}
	}

	info := &types.Info{
		Uses:       map[*ast.Ident]types.Object{},
		Selections: map[*ast.SelectorExpr]*types.Selection{},
		Types:      map[ast.Expr]types.TypeAndValue{},
	}
	checker := types.Config{Importer: importer.ForCompiler(positions, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})}
	_, err = checker.Check(dir, positions, files, info)
	must(t, err)
	return info
}
