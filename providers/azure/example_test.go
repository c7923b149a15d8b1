package azure_test

import (
	"fmt"

	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// New sends no request: the first is made by the first pass.
func ExampleNew() {
	provider, err := azure.New(azure.Options{Subscription: "00000000-0000-0000-0000-000000000001", ResourceGroup: "swarm", ScaleSets: []string{"agents"}})
	if err != nil {
		fmt.Println(err)
		return
	}
	config := reconcile.Config{Providers: []reconcile.Provider{provider}}
	fmt.Println(config.Providers[0].Name())
	// Output: azure
}
