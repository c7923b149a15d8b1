package fleet_test

import (
	"fmt"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func ExampleNode_Adoption() {
	var node fleet.Node
	node.Spec = node.WithLabels(fleet.Adoption{Owner: "default", Group: "aws:111122223333:eu-west-1:workers", Instance: "i-0abc"}.Labels())

	adoption, adopted := node.Adoption()
	fmt.Println(adopted, adoption.Instance)
	// Output: true i-0abc
}
