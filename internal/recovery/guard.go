package recovery

import (
	"context"
	"errors"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/swarm"
)

var errUnfinished = errors.New("a recovery has not finished on this engine; if the agent does not finish it, run `nodekeeper recover` again")

// Guarded is a manager that refuses to be worked on while a recovery is unfinished on it. Every pass and backup starts with Engine.
// Until then the swarm has a backup's old orders, its manager has a dead machine's labels, and a promotion would cost it its leader.
type Guarded struct{ *swarm.Client }

// Engine looks for the mark second: a recovery makes its mark before its swarm has a leader.
func (g Guarded) Engine(ctx context.Context) (fleet.Engine, error) {
	engine, err := g.Client.Engine(ctx)
	if err != nil {
		return engine, err
	}
	mark, err := g.RecoveryMark(ctx)
	if err == nil && mark != "" {
		err = errUnfinished
	}
	return engine, err
}
