package daemon

import (
	"context"
	"slices"
	"sync"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// roster finds the nodes that were removed by someone else while their machines exist.
// One that was cut off at that moment still runs its tasks, and only the join record can tell its agent.
type roster struct {
	mu      sync.Mutex
	present map[string]store.Removal // by node id: the entry that each node would get
	missing []store.Removal          // not yet looked for in the history
}

// observe takes the lease holder's reports. With nil, it forgets: another copy watches the nodes now.
func (r *roster) observe(report *reconcile.Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if report == nil {
		r.present = nil
		return
	}
	before := r.present
	r.present = make(map[string]store.Removal, len(before))
	for i := range report.Nodes {
		row := &report.Nodes[i]
		node := row.Verdict.Node
		delete(before, node.ID)
		adoption, adopted := node.Adoption()
		mayStillRun := !row.Verdict.Finding.Machine.State.Departed() && row.Class != policy.Superseded
		isOurs := adopted && row.Class != policy.Unmanaged
		if !isOurs || !mayStillRun || row.Removed() {
			continue
		}
		r.present[node.ID] = store.Removal{
			ID: node.ID, Hostname: node.Hostname, Role: node.Role, Group: row.Group, Instance: adoption.Instance, Labels: node.Labels, Joined: node.Joined,
			// The class keeps its machine out of the swarm, as after `retire`.
			Class:  string(policy.Leaving),
			Reason: "it was removed by hand, as with `docker node rm`, while its machine existed",
			By:     "someone other than nodekeeper",
		}
	}
	for _, removal := range before {
		removal.Time = report.Time
		r.missing = append(r.missing, removal)
	}
}

// take gives the missing nodes. Take them before the history is read: nodekeeper records its own removals before it makes them.
func (r *roster) take() []store.Removal {
	r.mu.Lock()
	defer r.mu.Unlock()
	missing := r.missing
	r.missing = nil
	return missing
}

func (r *roster) putBack(missing []store.Removal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.missing = append(r.missing, missing...)
}

// readHistory gives the history, after adding the removals that others have made. There they outlast this copy.
// What a damaged or unread history lacks is carried over from the record, so no error stops the writing of that.
func (p *Publisher) readHistory(ctx context.Context, records store.Records) []store.Removal {
	missing := p.roster.take()
	history, err := store.History(ctx, p.swarm)
	if err != nil {
		p.roster.putBack(missing)
		return history
	}
	missing = slices.DeleteFunc(missing, func(removal store.Removal) bool {
		return slices.ContainsFunc(history, func(recorded store.Removal) bool { return recorded.ID == removal.ID })
	})
	if len(missing) == 0 {
		return history
	}
	now := missing[0].Time
	for i := range missing {
		now = fleet.Later(now, missing[i].Time)
	}
	if err := store.Settle(ctx, records, nil, missing, nil, now); err != nil {
		p.roster.putBack(missing)
	}
	return slices.Concat(missing, history)
}
