package report

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// These put an operation into words. A kind or phase that is left out is given by its name.
var (
	operationKinds = map[fleet.OpKind]string{
		fleet.OpLeave:    "leaving, since the cloud gave notice",
		fleet.OpRetire:   "being retired, and its machine kept",
		fleet.OpCascade:  "being retired, and its machine deleted",
		fleet.OpRepair:   "having its machine repaired",
		fleet.OpMaintain: "in maintenance",
	}
	operationPhases = map[fleet.Phase]string{
		fleet.PhasePaused:    "it takes no new tasks, and waits for its turn to drain",
		fleet.PhaseDraining:  "its tasks are moving",
		fleet.PhaseDrained:   "its tasks have moved",
		fleet.PhaseDemoting:  "it is leaving raft",
		fleet.PhaseCommitted: "the last step may have been taken",
		fleet.PhaseRefused:   "the cloud refused the last step",
		fleet.PhaseSent:      "the cloud accepted the last step",
	}
)

// describeOperation words the operation in a node's labels, or gives "" if there is none.
func describeOperation(labels map[string]string, nodeID string, now time.Time) string {
	op, err := (&fleet.Node{ID: nodeID, Spec: fleet.Spec{Labels: labels}}).Operation()
	switch {
	case err != nil:
		return err.Error()
	case op == nil:
		return ""
	default:
		return fmt.Sprintf("%s; %s. The nodekeeper named %q began it at %s, with the deadline %s", cmp.Or(operationKinds[op.Kind], string(op.Kind)),
			cmp.Or(operationPhases[op.Phase], string(op.Phase)), op.Owner, when(op.Started, now), when(op.Deadline, now))
	}
}
