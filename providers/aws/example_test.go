package aws_test

import (
	"context"
	"fmt"

	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// New sends no request: the first is made by the first pass.
func ExampleNew() {
	provider, err := aws.New(context.Background(), aws.Options{Region: "eu-west-1", Groups: []string{"workers"}, LifecycleHook: "nodekeeper"})
	if err != nil {
		fmt.Println(err)
		return
	}
	config := reconcile.Config{Providers: []reconcile.Provider{provider}}
	fmt.Println(config.Providers[0].Name())
	// Output: aws
}
