package daemon

import (
	"context"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

// candidateLife is how long the record lists a candidate whose promotion was never made.
const candidateLife = 5 * time.Minute

// ListVoters has the record say what a recovery needs, and gives the function that is told the store's id. Call it before Run.
func (p *Publisher) ListVoters() (setStoreID func(string)) {
	p.listsVoters = true
	return func(id string) {
		if before := p.storeID.Swap(&id); before == nil || *before != id {
			p.nudge()
		}
	}
}

// AnnounceCandidate returns once the record lists a node among the voters. Its promotion waits for that:
// an agent that finds every listed voter terminated restores a backup, and must not do so beside a manager that it never heard of.
func (p *Publisher) AnnounceCandidate(ctx context.Context, candidate *fleet.Node) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	view := p.view.Load()
	if view == nil { // this copy has only just taken the lease
		return gate.ErrOutdated
	}
	p.candidate, p.candidateAt = candidate.ID, time.Now()
	p.known = nil // someone may have changed the secret
	if _, err := p.bringUpToDate(ctx, view); err != nil {
		return fmt.Errorf("list it in the join record first, as recovery.auto needs: %w", err)
	}
	return nil
}

func (p *Publisher) readRaft(ctx context.Context, facts *join.Swarm) error {
	recovery, err := store.ReadRecovery(ctx, p.swarm)
	if facts.Generation = recovery.Generation; err != nil || !p.listsVoters {
		return err
	}
	nodes, err := p.swarm.Nodes(ctx)
	if err != nil {
		return err
	}
	for i := range nodes {
		if nodes[i].ID == p.candidate && nodes[i].Role == fleet.Manager { // its role now keeps it listed
			p.candidate = ""
		}
	}
	if time.Since(p.candidateAt) > candidateLife {
		p.candidate = ""
	}
	facts.Raft = &join.Raft{Nodes: nodes, Candidate: p.candidate}
	if id := p.storeID.Load(); id != nil {
		facts.Raft.Store = *id
	}
	return nil
}
