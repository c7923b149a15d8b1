package agent

import (
	"context"

	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// noteOf gives the note of a fact about one machine, engine or node. It reads the disk only the first time.
func (m *member) noteOf(fact, id string) *note {
	key := fact + "-" + id
	if m.notes[key] == nil {
		m.notes[key] = new(readNote(m.StateDir, fact, id))
	}
	return m.notes[key]
}

func (m *member) retiredNote() *note { return m.noteOf("retired", m.machine.ID) }

func (m *member) joiningNote() *note { return m.noteOf("joining", m.machine.ID) }

func (m *member) revivedNote(engine *swarm.Membership) *note {
	return m.noteOf("revived", engine.NodeID)
}

// managerNote goes by the engine's id, which is kept beside the swarm's files.
// So it follows a disk that is restored to another machine, and ends when Docker's folder is wiped.
func (m *member) managerNote(engine *swarm.Membership) *note {
	return m.noteOf("manager", engine.EngineID)
}

// memberNote says that the node is one of the record's swarm. A worker's engine does not know its cluster id.
func (m *member) memberNote(engine *swarm.Membership, record *join.Record) *note {
	return m.noteOf("member", engine.NodeID+"-of-"+record.Swarm)
}

// rememberRole notes whether the engine holds a manager's data, which it no longer shows once it is inactive.
func (m *member) rememberRole(ctx context.Context, engine *swarm.Membership) {
	switch {
	case engine.Manager, engine.State == swarm.Locked:
		m.save(ctx, m.managerNote(engine), true)
	case engine.State == swarm.Active:
		m.save(ctx, m.managerNote(engine), false)
	}
}

// rememberSwarm notes the node's swarm while its managers still show which that is.
func (m *member) rememberSwarm(ctx context.Context, engine *swarm.Membership, record *join.Record) {
	if engine.State == swarm.Active && record.HasManager(engine.Managers) {
		m.save(ctx, m.memberNote(engine, record), true)
	}
}

// save changes only the memory in a dry run.
func (m *member) save(ctx context.Context, n *note, set bool) {
	if m.DryRun {
		n.set = set
		return
	}
	if err := n.save(set); err != nil {
		m.log.failure(ctx, "cannot write to the state directory, so a restart forgets what the agent knows", err)
	}
}
