package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// ledger follows a pass's removals from their intent to the history.
type ledger struct {
	intents    []store.Intent
	intendedAt map[string]time.Time // by node id, on the local clock
	done       []store.Removal
	uncertain  map[string]store.Removal // by node id: the delete was sent, and not answered

	releasedTasks []string // the ids of those that the removed nodes had
}

func (p *pass) removalOf(v *policy.Verdict) store.Removal {
	row := rowOf(v)
	return store.Removal{
		ID:       row.ID,
		Hostname: row.Hostname,
		Role:     row.Role,
		Group:    row.Group,
		Instance: row.Instance,
		Class:    string(row.Class),
		Reason:   row.Reason,
		Time:     p.clock.now().UTC(),
		By:       p.config.Identity,
		Labels:   v.Node.Labels,
		Joined:   v.Node.Joined.UTC(),
	}
}

// recordRemovals stores the intent of all the removals among some steps, in one write. If it cannot, it leaves them out.
func (p *pass) recordRemovals(ctx context.Context, verdicts []*policy.Verdict) []*policy.Verdict {
	var removals []store.Removal
	for _, v := range verdicts {
		if v.Removes() && p.retries.Err(retryKey(v)) == nil { // one that backs off is not sent
			removals = append(removals, p.removalOf(v))
		}
	}
	if len(removals) == 0 {
		return verdicts
	}
	asked := time.Now()
	err := p.write(ctx, nil, func(ctx context.Context) error {
		intent, err := store.Intend(ctx, p.config.Swarm, removals, p.clock.now())
		p.ledger.intents = append(p.ledger.intents, intent)
		return err
	})
	if err != nil {
		if p.again = p.again || isNormal(err); !isNormal(err) {
			p.report.fail(fmt.Errorf("no node is removed, since its removal cannot be recorded first: %w", err))
		}
		return slices.DeleteFunc(verdicts, (*policy.Verdict).Removes)
	}
	for i := range removals {
		p.ledger.intendedAt[removals[i].ID] = asked
	}
	return verdicts
}

// settleHistory moves this pass's removals into the history, and those that a crash left.
func (p *pass) settleHistory(ctx context.Context) {
	ctx, records := context.WithoutCancel(ctx), p.bookkeeping()
	err := store.Settle(ctx, records, p.ledger.intents, p.ledger.done, slices.Collect(maps.Values(p.ledger.uncertain)), p.clock.now())
	if err == nil && !p.stopped() {
		err = store.SettleAbandoned(ctx, p.config.Swarm, records, p.clock.now())
	}
	if err != nil && !p.report.localDemoted {
		p.report.warn("the history could not be tidied: " + err.Error())
	}
}
