package cloud

import "github.com/nodekeeper/nodekeeper/fleet"

// Inventory is the groups that exist where the configured ones were looked for. It serves hints, and is never evidence.
type Inventory struct {
	// Title says what was listed, as in "Auto Scaling groups in eu-west-1".
	Title string
	// Names are sorted, and written as the settings take them.
	Names []string
	// LacksConfigured says that the settings name a group that is not among them.
	LacksConfigured bool
	// Locate names the unconfigured group that a node is from, in a clause, or gives "". The machine may be empty.
	Locate func(node *fleet.Node, machine *fleet.Instance) string
}
