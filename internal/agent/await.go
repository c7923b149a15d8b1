package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const awaitPoll = 2 * time.Second

// AwaitJoined returns once the engine is an active node of the record's swarm. If the context ends first, it says what was missing.
func (a *Agent) AwaitJoined(ctx context.Context) error {
	machine := a.identify(ctx)
	if machine == nil {
		return errors.New("cannot tell which machine this is")
	}
	if machine.Secret == nil {
		return errors.New("join.secret is not set, so there is no swarm to wait for")
	}
	var missing error
	for ctx.Err() == nil {
		err := a.checkJoined(ctx, machine.Secret)
		if err == nil {
			return nil
		}
		if missing == nil || ctx.Err() == nil { // a call that the deadline cut short explains nothing
			missing = err
		}
		a.idle(ctx, awaitPoll, nil)
	}
	return fmt.Errorf("this machine has not joined the swarm: %w; see `journalctl -u nodekeeper-agent`", cmp.Or(missing, ctx.Err()))
}

func (a *Agent) checkJoined(ctx context.Context, secret join.Secret) error {
	engine, err := a.Engine.Membership(ctx)
	if err != nil {
		return err
	}
	if engine.State != swarm.Active {
		return fmt.Errorf("the engine's swarm state is %q", engine.State)
	}
	record, err := join.Read(ctx, secret)
	if err != nil {
		return fmt.Errorf("read the secret: %w", err)
	}
	if !record.Published() {
		return errors.New("the secret holds no join record")
	}
	if isOfAnotherSwarm(record, &engine) {
		return fmt.Errorf("the engine is not in swarm %s, which the join record names", record.Swarm)
	}
	return nil
}
