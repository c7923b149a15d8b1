package join

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// These keep a record under the 25 KB that Key Vault allows a secret.
const (
	mostRemoved = 200
	mostBytes   = 25_000
)

// Swarm is what the lease holder knows when it writes the record.
type Swarm struct {
	swarm.JoinInfo
	Owner   string
	Nodes   []Node
	Groups  []Group
	History []store.Removal // newest first
	// Dead are the addresses that managers advertise and do not have. No machine is sent to one.
	Dead []netip.Addr

	Generation int
	Raft       *Raft // nil if the swarm has no backups
}

// Node is a node of the swarm, with the id of its machine if that is known.
type Node struct {
	fleet.Node
	Instance      string
	MachineIsGone bool
}

// Group is a configured group, as it was last read.
type Group struct {
	Name     string
	Machines map[string]bool // the ids of the members that are neither gone nor going
	// UnreadSince is zero while the group can be read.
	UnreadSince time.Time
}

// Next gives the record that the secret should hold in place of the current one, or says why that must stay.
func (s *Swarm) Next(current *Record) (*Record, error) {
	if len(s.Dead) > 0 {
		return s.nextWithoutDead(current)
	}
	if err := s.mayOverwrite(current); err != nil {
		return nil, err
	}
	if s.WorkerToken == "" || len(s.Managers) == 0 {
		return nil, errors.New("the engine gave no worker token, or no manager's address")
	}
	next := &Record{Swarm: s.ClusterID, Owner: s.Owner, Token: s.WorkerToken, Managers: s.Managers, Removed: s.removed(current.Removed), Generation: s.Generation}
	if s.Raft != nil {
		next.Store = cmp.Or(s.Raft.Store, current.Store)
		next.Voters = s.voters()
		next.Restored = s.restoredNode()
	}
	for len(next.Removed) > 0 && len(next.Encode()) > mostBytes {
		next.Removed = next.Removed[:len(next.Removed)-1]
	}
	return next, nil
}

// ErrDeadAddress says that there is no address to publish.
var ErrDeadAddress = errors.New("no manager advertises an address that is its own; `nodekeeper doctor` says more")

func (s *Swarm) nextWithoutDead(current *Record) (*Record, error) {
	living := *s
	living.Dead = nil
	living.Managers = slices.DeleteFunc(slices.Clone(s.Managers), func(manager string) bool {
		address, err := netip.ParseAddrPort(manager)
		return err == nil && slices.Contains(s.Dead, address.Addr())
	})
	if len(living.Managers) == 0 {
		return nil, ErrDeadAddress
	}
	return living.Next(current)
}

// mayOverwrite keeps one swarm from taking the new machines of another. The cluster id alone
// does not tell them apart: a backup that is restored for a rehearsal has the same one.
func (s *Swarm) mayOverwrite(current *Record) error {
	isFounder := func(n Node) bool { return n.Role == fleet.Manager && strings.EqualFold(n.Instance, current.Founder) }
	switch {
	case !current.Published() && (current.Founder == "" || slices.ContainsFunc(s.Nodes, isFounder)):
		return nil
	case !current.Published():
		return fmt.Errorf("it holds the claim of machine %s, which is not a manager of this swarm", current.Founder)
	case current.Swarm != s.ClusterID:
		return fmt.Errorf("it holds the record of swarm %s, and this is %s", current.Swarm, s.ClusterID)
	case current.Owner != s.Owner:
		return fmt.Errorf("it holds the record of the nodekeeper named %q, and this is %q", current.Owner, s.Owner)
	case current.Generation > s.Generation:
		return fmt.Errorf("it holds the record of generation %d, and this swarm is of generation %d: it has been recovered elsewhere", current.Generation, s.Generation)
	case current.Generation < s.Generation: // only the winner of a claim raises it
		return nil
	case !current.HasManager(s.Managers) && !slices.ContainsFunc(current.Managers, s.hasReadyNodeAt):
		return fmt.Errorf("none of its managers (%s) is in this swarm, which may be a restored backup", strings.Join(current.Managers, ", "))
	default:
		return nil
	}
}

// hasReadyNodeAt covers a sole manager that was demoted before it could publish its successor.
func (s *Swarm) hasReadyNodeAt(manager string) bool {
	address, err := netip.ParseAddrPort(manager)
	return err == nil && slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.State == fleet.NodeReady && n.Address() == address.Addr() })
}

// removed lists the removed nodes whose engines may still believe that they are members, newest first.
// Entries of the current record are carried over, since the history is pruned and a machine can be off for months.
func (s *Swarm) removed(carried []Removed) []Removed {
	var entries []Removed
	// An agent stops its tasks on the strength of an entry, so no node of the swarm is ever listed.
	// A restored backup brings removed nodes back.
	settled := map[string]bool{}
	for i := range s.Nodes {
		settled[s.Nodes[i].ID] = true
	}
	// Only a machine's latest removal counts: it may have been retired once, and joined again by hand.
	seenMachines := map[string]bool{}
	listed := map[string]bool{}
	for _, entry := range carried {
		listed[entry.Node] = true
	}
	consider := func(entry Removed, removal *store.Removal) {
		isLatest := entry.Instance == "" || !seenMachines[entry.Instance]
		if !settled[entry.Node] && isLatest && s.awaitsAgent(entry.Instance, removal, listed[entry.Node]) {
			entries = append(entries, entry)
		}
		settled[entry.Node], seenMachines[entry.Instance] = true, true
	}
	for i := range s.History {
		consider(entryOf(&s.History[i]), &s.History[i])
	}
	for _, entry := range carried {
		consider(entry, &store.Removal{})
	}
	if len(entries) > mostRemoved { // those with no machine never expire, and must not push the others out
		slices.SortStableFunc(entries, func(a, b Removed) int { return cmp.Compare(min(len(b.Instance), 1), min(len(a.Instance), 1)) })
	}
	return entries[:min(len(entries), mostRemoved)]
}

func entryOf(removal *store.Removal) Removed {
	node := fleet.Node{ID: removal.ID, Spec: fleet.Spec{Labels: removal.Labels}}
	adoption, _ := node.Adoption()
	op, _ := node.Operation() // a node with a damaged label is held, and not removed
	retired := op != nil && (op.Kind == fleet.OpRetire || op.Kind == fleet.OpCascade)
	return Removed{Node: removal.ID, Instance: adoption.Instance, Rejoin: !retired && policy.Class(removal.Class) != policy.Leaving}
}

// awaitsAgent reports whether a removed node's machine may exist, and has no new node.
// The removal is zero where the history has lost it.
func (s *Swarm) awaitsAgent(instance string, removal *store.Removal, listed bool) bool {
	if slices.Contains([]policy.Class{policy.Overprovisioned, policy.ScaledIn, policy.Replaced, policy.Superseded}, policy.Class(removal.Class)) {
		return false
	}
	if instance == "" {
		return true
	}
	isSuccessor := func(n Node) bool {
		joinedSince := !removal.Time.IsZero() && n.Joined.After(cmp.Or(removal.Joined, removal.Time))
		return n.Instance == instance && (joinedSince || n.State == fleet.NodeReady)
	}
	mayHoldIt := func(g Group) bool { return g.mayHold(instance, removal, listed) }
	return !slices.ContainsFunc(s.Nodes, isSuccessor) && slices.ContainsFunc(s.Groups, mayHoldIt)
}

// mayHold keeps an unread group from changing the record: what is listed stays, and what had expired does not come back.
func (g *Group) mayHold(instance string, removal *store.Removal, listed bool) bool {
	switch {
	case g.Machines[instance]:
		return true
	case g.UnreadSince.IsZero():
		return false
	case listed:
		return true
	case removal.Group != "" && removal.Group != g.Name:
		return false
	default:
		// The machine of a later removal may be newer than the last reading.
		return !removal.Time.Before(g.UnreadSince)
	}
}

// State is how the secret stands to this swarm.
type State string

// The states of the secret. Foreign is a value that this swarm will not overwrite.
const (
	Current    State = "current"
	Stale      State = "stale"
	Unwritten  State = "empty"
	Foreign    State = "foreign"
	Unreadable State = "unreadable"
)

// Judge says whether a machine could join by the current record, and if not, why. It does not judge Removed.
func (s *Swarm) Judge(current *Record) (State, string) {
	next, err := s.Next(current)
	switch {
	case errors.Is(err, ErrDeadAddress):
		return Stale, err.Error()
	case err != nil:
		return Foreign, err.Error()
	case !current.Published():
		return Unwritten, "no record has been written yet"
	case current.Token != next.Token:
		return Stale, "the worker token has been rotated"
	case !slices.Equal(current.Managers, next.Managers):
		return Stale, "the managers have changed"
	default:
		return Current, ""
	}
}
